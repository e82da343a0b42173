"""Evaluate a log density for many thetas, a few at a time."""

from collections.abc import Callable

import numpy as np

from jointinla.algebra.arrays import Array, chunks
from jointinla.algebra.simd.lanes import WIDTH

_CELLS_AT_ONCE = 2**17  # keeps a batch's temporary arrays in the processor's cache
LARGE = 2**18  # cells for each theta, from which memory matters more than a second thread


def in_batches(
    step: Callable[[Array], tuple[Array, Array]], theta: Array, rows: int, cells: int
) -> tuple[Array, Array]:
    """`step` gives a log density and `rows` more rows, at `cells` numbers for each theta. A failure gets no mass."""
    points = theta.shape[1]
    log_density, extra = np.empty(points), np.empty((rows, points))
    with np.errstate(all="ignore"):  # far-out thetas overflow
        for batch in chunks(points, cells, _CELLS_AT_ONCE, WIDTH if cells > LARGE else 2 * WIDTH):
            log_density[batch], extra[:, batch] = step(theta[:, batch])
    failed = ~(np.isfinite(log_density) & np.isfinite(extra).all(axis=0))
    log_density[failed], extra[:, failed] = -np.inf, 0.0
    return log_density, extra
