"""How well rows and subjects are predicted."""
