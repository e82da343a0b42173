"""Estimates from right-censored times. At a tie, the events come before the censoring."""

from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array

_Z = 1.959964


class Counts(NamedTuple):
    """At each distinct time."""

    times: Array
    at_risk: Array
    events: Array
    each: Array  # by person: the position of their time

    @staticmethod
    def of(time: Array, event: Array) -> Counts:
        times, each, leaving = np.unique(time, return_inverse=True, return_counts=True)
        return Counts(times, np.cumsum(leaving[::-1])[::-1] * 1.0, np.bincount(each, event), each)

    @property
    def survival(self) -> Array:
        """Kaplan and Meier's, just after each time."""
        return np.cumprod(1 - self.events / self.at_risk)

    @property
    def greenwood(self) -> Array:
        """What each time adds to the variance of the log survival."""
        return np.asarray(self.events / self.at_risk / np.maximum(self.at_risk - self.events, 1))


def censoring_weights(time: Array, event: Array, horizon: float) -> Array:
    """One over the chance of being followed until one's state at the horizon is known; 0 for those who were not."""
    counts = Counts.of(time, event)
    exposed = counts.at_risk - counts.events
    followed = np.cumprod(np.append(1, np.append(counts.at_risk[1:], 0) / np.maximum(exposed, 1) + (exposed == 0)))
    before = followed[np.searchsorted(counts.times, np.minimum(time, horizon))]
    return np.asarray((event | (time >= horizon)) / before)


def auc(risk: Array, case: Array, weights: Array) -> float:
    """The chance that a case has a higher risk than a control, with ties counted as half."""
    rank = np.unique(risk, return_inverse=True)[1]
    cases, controls = np.bincount(rank, weights * case), np.bincount(rank, weights * ~case)
    pairs = cases.sum() * controls.sum()
    return float(cases @ (np.cumsum(controls) - controls / 2) / pairs) if pairs else np.nan


def observed_incidence(time: Array, event: Array, case: Array) -> tuple[float, ...]:
    """Aalen and Johansen's estimate of the chance of the events marked as cases, with a 95% interval."""
    counts = Counts.of(time, event)
    share = np.bincount(counts.each, case) / counts.at_risk
    before = np.append(1, counts.survival[:-1])
    total = float(before @ share)
    later = total - np.cumsum(before * share)
    variance = later**2 @ counts.greenwood + (before * share / counts.at_risk) @ (before * (1 - share) - 2 * later)
    size = total * (1 - total) / variance if variance > 1e-12 else len(time)
    centre, half = total + _Z**2 / size / 2, _Z * np.sqrt(max(total * (1 - total), 0) / size + (_Z / size / 2) ** 2)
    return total, *np.clip(np.array([centre - half, centre + half]) / (1 + _Z**2 / size), 0, 1)  # Wilson's
