"""The Laplace step for rows that are not Gaussian: each is replaced by a Gaussian site that is fitted to it."""
