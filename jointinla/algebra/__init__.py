"""Numerical tools that know no model: arrays, quadratic forms, symbols, SIMD lanes and Gaussian solvers."""
