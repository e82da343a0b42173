"""Draws of a walk or an autoregression at new places, given its draws at the nodes.

Each takes a free path of the process through the nodes and the new places, and adds what the interpolated difference
between the draws and that path is there. For a Gaussian process this is an exact draw given the nodes.
"""

import numpy as np

from jointinla.model.arrays import Array


def walk(order: int, nodes: Array, draws: Array, new: Array, sd: Array, rng: np.random.Generator) -> Array:
    """`sd` is that of the increments, or of those of the slope, over a distance of 1. Places are sorted."""
    from scipy.interpolate import make_interp_spline

    places, rank = np.unique(np.append(nodes, new), return_inverse=True)
    gaps = np.diff(places)[:, None]
    rises = np.sqrt(gaps) * rng.standard_normal((len(gaps), len(sd)))
    if order == 2:  # those were the slope's
        rises = gaps * (_summed(rises)[1:] - rises / 2 + np.sqrt(gaps / 12) * rng.standard_normal(rises.shape))
    at_nodes, found = np.split(sd * _summed(rises)[rank], [len(nodes)])
    rest, inside = draws - at_nodes, new.clip(nodes[0], nodes[-1])
    found += make_interp_spline(nodes, rest, 2 * order - 1, bc_type="natural" if order == 2 else None)(inside)
    for end, inner, outside in ((0, 1, new < inside), (-1, -2, new > inside)) if order == 2 else ():
        rows = np.flatnonzero(outside)[:: 1 if end else -1]
        step, far = abs(nodes[end] - nodes[inner]), abs(new - inside)[rows, None]
        # A walk in steps varies more than its continuous limit. With this, whole steps ahead have exactly its law.
        wander = np.sqrt(np.diff(far, axis=0, prepend=0)) * rng.standard_normal((len(rows), len(sd)))
        more = far * np.sqrt(step) * rng.standard_normal(len(sd)) + step * wander.cumsum(axis=0)
        found[rows] += far * (rest[end] - rest[inner]) / step + sd * more / np.sqrt(6)
    return found


def autoregression(draws: Array, new: Array, sd: Array, rho: Array, rng: np.random.Generator) -> Array:
    """`new` are sorted whole steps from the first node, before it or after the last."""
    found = np.empty((len(new), len(sd)))
    for rows, at in ((np.flatnonzero(new < 0)[::-1], 0), (np.flatnonzero(new > 0), len(draws) - 1)):
        last = draws[at]
        for row in rows:
            kept, at = rho ** abs(new[row] - at), new[row]
            last = found[row] = kept * last + sd * np.sqrt(1 - kept**2) * rng.standard_normal(len(sd))
    return found


def _summed(rises: Array) -> Array:
    return np.vstack([np.zeros(rises.shape[1]), rises.cumsum(axis=0)])
