"""Compiled arithmetic on many values of theta at once."""
