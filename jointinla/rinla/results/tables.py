"""R-INLA's tables and marginals, for maps of the latent field and for hyperparameters."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.engines.posterior import Points
from jointinla.errors import ArgumentError
from jointinla.results.summaries.curves import Density, Smoothed
from jointinla.results.summaries.linear import Linear
from jointinla.rinla.plan import Hyperparameter
from jointinla.rinla.results.named import Named
from jointinla.threads import serial_blas

Labels = Any  # a list or an index


def columns(levels: Sequence[float]) -> list[str]:
    return ["mean", "sd", *(f"{level:g}quant" for level in levels), "mode"]


@serial_blas
def summary(rows: Linear, levels: Sequence[float], labels: Labels, ids: Array | None = None) -> pd.DataFrame:
    """`kld` is the leading term of a marginal's divergence from the normal law with its mean and sd."""
    table = np.column_stack([rows.table[:, :-1], rows.table[:, -1] ** 2 / 12])
    if ids is None:
        return pd.DataFrame(table, labels, [*columns(levels), "kld"])
    return pd.DataFrame(dict(zip(["ID", *columns(levels), "kld"], [ids, *table.T], strict=True)), labels)


def marginals(what: str, labels: Labels, density: Callable[[int], Density]) -> Named:
    @serial_blas
    def marginal(row: int) -> pd.DataFrame:
        x, y, _ = density(row)
        if len(x) < 3:
            raise ArgumentError(f"{labels[row]!r} of {what} is known to be {x[0]:g}, and so has no density.")
        return pd.DataFrame({"x": x, "y": y})

    return Named(what, list(labels), marginal)


class Hyperparameters:
    """Each is smoothed on the internal scale, where its posterior is close to normal, and then transformed."""

    def __init__(self, rows: Sequence[Hyperparameter], draws: Points, levels: Sequence[float]) -> None:
        self._rows, self.draws, self._levels = rows, draws, levels

    def labels(self, internal: bool) -> list[str]:
        return [row.internal_label if internal else row.label for row in self._rows]

    def values(self, theta: Array, internal: bool) -> Array:
        found = [(row.internal if internal else row.value)(theta) for row in self._rows]
        return np.reshape(found, (len(found), theta.shape[1]))

    def summary(self, internal: bool) -> pd.DataFrame:
        table, levels = np.empty((len(self._rows), len(self._levels) + 3)), np.array(self._levels)
        for row, law in zip(table, self._laws, strict=True):
            row[[0, 1, -1]] = (law.internal if internal else law.density).statistics()[:3]
            row[2:-1] = law.internal_quantiles(levels) if internal else law.quantiles(levels)
        return pd.DataFrame(table, self.labels(internal), columns(self._levels))

    def marginals(self, internal: bool) -> Named:
        return marginals(
            "internal." * internal + "marginals.hyperpar",
            self.labels(internal),
            lambda row: self._laws[row].internal if internal else self._laws[row].density,
        )

    @cached_property
    @serial_blas
    def _laws(self) -> list[Smoothed]:
        theta, weights = self.draws

        def law(row: Hyperparameter, values: Array) -> Smoothed:
            return Smoothed(values, weights, lambda chosen: row.internal(theta[:, chosen]))

        return list(map(law, self._rows, self.values(theta, internal=False), strict=True))
