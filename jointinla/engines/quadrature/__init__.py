"""Integrate each subject's effects by adaptive quadrature, given theta and the coefficients."""
