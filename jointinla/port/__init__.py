"""Translate R-INLA scripts to Python."""

from jointinla.port.script import Ported, port

__all__ = ["Ported", "port"]
