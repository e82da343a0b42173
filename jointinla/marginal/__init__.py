"""Marginal models: the population's mean, by generalised estimating equations."""
