"""A fit, as R-INLA's tables."""

from jointinla.rinla.results.result import Result

__all__ = ["Result"]
