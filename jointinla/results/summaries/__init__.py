"""From weighted draws and mixtures to the statistics of a table."""
