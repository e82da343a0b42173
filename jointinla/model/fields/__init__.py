"""Latent fields: Gaussian terms whose nodes depend on their neighbours in time or space."""
