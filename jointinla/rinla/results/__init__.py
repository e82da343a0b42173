"""A fit under R-INLA's labels."""
