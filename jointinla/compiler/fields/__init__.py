"""Smooth, spatial and other structured terms: their arguments, their nodes and their priors."""
