"""From a `Posterior` to tables."""
