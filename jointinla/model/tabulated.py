"""The distribution function of any density on one number, by summing it over a grid that follows its mass."""

from collections.abc import Callable

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.model.domains import Domain

_POINTS, _ROUNDS = 2001, 4
_REACH, _BOUNDED_REACH = 300, 36  # of the coordinate: beyond them, squares overflow and values round to an end


def tabulate(log_density: Callable[[Array], Array], domain: Domain) -> tuple[Array, Array]:
    """Rising coordinates, and the mass below each."""
    reach = np.arcsinh(_BOUNDED_REACH if np.isfinite(domain.high) else _REACH)
    grid = np.sinh(np.linspace(-reach, reach, _POINTS))
    for _ in range(_ROUNDS):
        below, _ = _summed(log_density, domain, grid)
        grid = np.union1d(grid, np.interp(np.linspace(0, below[-1], _POINTS), below, grid))
    below, top = _summed(log_density, domain, grid)
    return grid, below * np.exp(top)


def _summed(log_density: Callable[[Array], Array], domain: Domain, grid: Array) -> tuple[Array, float]:
    """By Simpson's rule, and relative to the highest density, whose log comes second."""
    with np.errstate(all="ignore"):
        values = domain.value(np.concatenate([grid, (grid[1:] + grid[:-1]) / 2]))
        logs = log_density(values) + np.log(domain.slope(values))
    logs[~np.isfinite(logs)] = -np.inf
    ends, middles = np.split(np.exp(logs - (top := max(logs.max(), -1e300))), [len(grid)])
    return np.append(0, np.cumsum((ends[1:] + 4 * middles + ends[:-1]) * np.diff(grid) / 6)), top
