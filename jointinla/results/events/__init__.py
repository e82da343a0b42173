"""Predictions of events, and how good they are."""
