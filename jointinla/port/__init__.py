"""From an R script to a Python script."""
