"""From a `Model` to its `Posterior`."""
