"""Draws of a walk, an autoregression or a season at new places, given its draws at the nodes."""

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.fields import ids as identify
from jointinla.compiler.fields.shape import Shape

_MOST_STEPS = 10_000  # beyond the nodes, for a season


def locate(shape: Shape, values: Array) -> tuple[Array, Array]:
    """For ids that are no nodes: the node that a cycle brings each back to, or -1; its place for `draw`, or NaN."""
    nodes, places = np.full(len(values), -1), np.full(len(values), np.nan)
    if not (shape.latent.ordered and identify.is_numeric(shape.ids) and identify.is_numeric(pd.Index(list(values)))):
        return nodes, places
    if shape.model in ("rw1", "rw2") and not shape.cyclic:
        places = values.astype(float)
    elif identify.is_even(shape.ids):
        places = identify.on_grid(shape.ids, values.astype(float))
    if shape.cyclic:
        return np.nan_to_num(places % len(shape.ids), nan=-1).astype(int), places * np.nan
    on_node = (places >= 0) & (places < len(shape.ids)) & (shape.model in ("ar1", "seasonal"))
    nodes[on_node] = places[on_node]
    too_far = shape.model == "seasonal" and abs(places) > len(shape.ids) + _MOST_STEPS
    return nodes, np.where(on_node | too_far | (shape.group is not None), np.nan, places)


def draw(shape: Shape, parameters: Array, draws: Array, new: Array, rng: np.random.Generator) -> Array:
    """At sorted places, for each column of the structure's parameters and of the nodes."""
    if shape.model == "ar1":
        return _autoregression(draws, new, parameters[0], parameters[1], rng)
    # The first node is in one term of the density only, so its precision shows any scaling.
    first = 2 * np.eye(1, len(draws))[0] - shape.structure.basis[:, [0]].toarray()[:, 0]
    sd = parameters[0] / np.sqrt(first @ shape.structure.matrices[0] @ first)
    if shape.model == "seasonal":
        return _season(shape.structure.null.shape[1], draws, new.astype(int), sd, rng)
    nodes = shape.ids.to_numpy(float)
    gap, span = nodes[1] - nodes[0], nodes[:3][-1] - nodes[0]
    order, variance = (1, gap) if shape.model == "rw1" else (2, gap**2 * span / 2)
    return _walk(order, nodes, draws, new, sd / np.sqrt(variance), rng)


def _walk(order: int, nodes: Array, draws: Array, new: Array, sd: Array, rng: np.random.Generator) -> Array:
    """`sd` is that of the increments, or of those of the slope, over a distance of 1.

    It takes a free path through the nodes and the new places, and adds the interpolated difference between the draws
    and that path. For a Gaussian process this is an exact draw given the nodes.
    """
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


def _autoregression(draws: Array, new: Array, sd: Array, rho: Array, rng: np.random.Generator) -> Array:
    """`new` are sorted whole steps from the first node, before it or after the last."""
    found = np.empty((len(new), len(sd)))
    for rows, at in ((np.flatnonzero(new < 0)[::-1], 0), (np.flatnonzero(new > 0), len(draws) - 1)):
        last = draws[at]
        for row in rows:
            kept, at = rho ** abs(new[row] - at), new[row]
            last = found[row] = kept * last + sd * np.sqrt(1 - kept**2) * rng.standard_normal(len(sd))
    return found


def _season(others: int, draws: Array, new: Array, sd: Array, rng: np.random.Generator) -> Array:
    """Each step and the `others` before it add up to noise. `new` are as for an autoregression."""
    before, after = list(draws[:others][::-1]), list(draws[-others:])
    for path, steps in ((before, -new.min()), (after, new.max() - len(draws) + 1)):
        for _ in range(steps):
            path.append(sd * rng.standard_normal(len(sd)) - sum(path[-others:]))
    return np.array([before[others - 1 - at] if at < 0 else after[others + at - len(draws)] for at in new])


def _summed(rises: Array) -> Array:
    return np.vstack([np.zeros(rises.shape[1]), rises.cumsum(axis=0)])
