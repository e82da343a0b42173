"""R-INLA's calls, fitted by our engine."""
