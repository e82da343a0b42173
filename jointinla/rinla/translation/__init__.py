"""From the arguments of an R-INLA call to a model."""
