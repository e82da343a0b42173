"""The latent Gaussian model: arrays and maths, with no tables and no formulas."""
