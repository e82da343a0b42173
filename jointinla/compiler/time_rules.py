"""Quadrature rules over the follow-up of survival records."""

from typing import NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array, gauss_legendre, ranges
from jointinla.compiler.intervals import cut
from jointinla.model.families.hazards import AT_ZERO, FIRST, NEAR_ZERO

_MOST_RATIO = 8  # of a stretch's end to its start, under a power of time
_POWER_DIGITS = 0.5  # the log of the accuracy for a power of time, over twice the points of a whole follow-up
_JUST_BEFORE = 1e-10  # of the latest time; above the rounding that locf() allows


class Rule(NamedTuple):
    """The rows, in the order of their records and then of time."""

    record: Array
    time: Array  # at which the predictor is read
    weight: Array
    event: Array
    role: Array


class Stretches(NamedTuple):
    """Parts of the records, in order, within which the hazard is smooth."""

    record: Array
    start: Array
    stop: Array

    @staticmethod
    def of(y: Array, cutpoints: Array) -> Stretches:
        pieces = cut(y[:, 3], y[:, 0], y[:, 1], cutpoints)
        return Stretches(pieces.row, pieces.start, pieces.stop)

    def split(self, stretch: Array, time: Array) -> Stretches:
        """At those of the times that lie inside their stretch."""
        slack = _JUST_BEFORE * self.stop.max(initial=0)
        inside = (time > self.start[stretch] * (1 + _JUST_BEFORE)) & (time < self.stop[stretch] - slack)
        stretch, time = np.append(np.arange(len(self.start)), stretch[inside]), np.append(self.start, time[inside])
        order = np.lexsort([time, stretch])
        stretch, start = stretch[order], time[order]
        stop = np.where(np.diff(stretch, append=-1) == 0, np.roll(start, -1), self.stop[stretch])
        return Stretches(*(own[stop > start] for own in (self.record[stretch], start, stop)))

    def graded(self) -> Stretches:
        """So that none that starts above zero starts too near it."""
        ratio = self.stop / np.where(self.start > 0, self.start, self.stop)
        counts = np.ceil(np.log(ratio) / np.log(_MOST_RATIO)).astype(int).clip(1)
        stretch, step = ranges(np.ones_like(counts), counts - 1)
        return self.split(stretch, self.start[stretch] * ratio[stretch] ** (step / counts[stretch]))


def just_before(y: Array) -> Array:
    """The time at which an event's hazard is read. What changes at the event itself has not yet acted."""
    return np.asarray(y[:, 0] - np.minimum(_JUST_BEFORE * y[:, 0].max(initial=0), (y[:, 0] - y[:, 3]) / 2))


def midpoints(y: Array, stretches: Stretches) -> Rule:
    """Exact if the hazard is constant within each stretch, so the event needs no row of its own."""
    record, start, stop = stretches
    event = (np.diff(record, append=-1) != 0) * y[record, 1]
    return _whole(y, [(record, (start + stop) / 2, stop - start, event, 0 * start)])


def gauss(y: Array, stretches: Stretches, points: int, span: float, power: bool) -> Rule:
    """`points` would cover a stretch as long as `span`. With `power`, the hazard has a power of time as a factor."""
    record, start, stop = stretches.graded() if power else stretches
    counts = np.round(points * np.sqrt((stop - start) / span)).clip(points // 3, 2 * points).astype(int)
    if power:  # Gauss's error falls with the size of the largest ellipse that avoids zero
        root = np.sqrt(start / stop)
        size = np.log1p(2 * root / np.maximum(1 - root, 1e-16))
        needed = np.ceil(_POWER_DIGITS * points / np.maximum(size, _POWER_DIGITS)).astype(int)
        counts = np.where(start > 0, np.maximum(counts, needed), points)
    first, ended = (start == 0) & power, np.flatnonzero(y[:, 1])
    rows: list[tuple[Array, ...]] = []
    for count in np.unique(counts).tolist():
        own, (nodes, weights) = counts == count, gauss_legendre(count)
        length = (stop - start)[own, None]
        times, none = np.ravel(start[own, None] + length * nodes), np.zeros(count * own.sum())
        roles = np.outer(first[own], FIRST * (nodes == nodes[0])).ravel()
        rows.append((record[own].repeat(count), times, np.ravel(length * weights), none, roles))
    near_zero, none = NEAR_ZERO * gauss_legendre(points)[0][0] * stop[first], start[first]
    rows.append((record[first], near_zero, none, none, none + AT_ZERO))
    rows.append((ended, just_before(y)[ended], 0.0 * ended, y[ended, 1], 0.0 * ended))
    return _whole(y, rows)


def _whole(y: Array, rows: list[tuple[Array, ...]]) -> Rule:
    """A record that is never at risk gets an empty row."""
    never = np.flatnonzero(y[:, 0] == y[:, 3])
    columns = [np.concatenate(own) for own in zip(*rows, (never, y[never, 0], *[0.0 * never] * 3), strict=True)]
    order = np.lexsort(columns[1::-1])
    return Rule(*(own[order] for own in columns))
