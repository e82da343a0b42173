"""Plots of data and of fits. Each takes `ax=` and returns the axes. They need matplotlib, the extra `[plot]`."""

from jointinla.plot.checks import pit, predictive, qq, residuals
from jointinla.plot.data import trajectories, visits
from jointinla.plot.estimates import association, forest, posterior, random_effects
from jointinla.plot.events import calibration, cox_snell, survival
from jointinla.plot.paths import path
from jointinla.plot.volcano import volcano

__all__ = [
    "association",
    "calibration",
    "cox_snell",
    "forest",
    "path",
    "pit",
    "posterior",
    "predictive",
    "qq",
    "random_effects",
    "residuals",
    "survival",
    "trajectories",
    "visits",
    "volcano",
]
