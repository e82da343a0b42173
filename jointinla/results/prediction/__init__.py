"""Predictions for any rows and subjects, and residuals."""
