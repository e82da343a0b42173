"""The linear predictor and the fitted value of every row."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.model.links import LINKS
from jointinla.results.summaries.curves import Density
from jointinla.results.summaries.linear import Latent, Linear
from jointinla.rinla.helpers import padded
from jointinla.rinla.plan import Plan
from jointinla.rinla.results import tables
from jointinla.rinla.results.layout import Section, joined
from jointinla.threads import serial_blas


class Predictors:
    def __init__(self, plan: Plan, latent: Latent, sections: list[Section]) -> None:
        self._plan, self.rows = plan, Linear(latent, joined(sections))
        width = max(section.length for section in sections)
        self.labels = [label for own in sections for label in padded(f"{own.tag}.", width)[: own.length]]
        self._link = np.append(plan.link, np.full(self.rows.size - len(plan.link), -1))

    @property
    def fitted_labels(self) -> list[str]:
        return [f"fitted.{label}" for label in self.labels]

    def fitted(self) -> pd.DataFrame:
        return pd.DataFrame(self._fitted, self.fitted_labels, tables.columns(self._plan.quantiles), copy=True)

    def fitted_density(self, row: int) -> Density:
        density = self.rows.density(row)
        return density.transformed(self._inverse(self._link[row])(density.x))

    def _inverse(self, link: int) -> Callable[[Array], Array]:
        return LINKS["identity"].inverse if link < 0 else self._plan.likelihoods[link].inverse_link

    @cached_property
    @serial_blas
    def _fitted(self) -> Array:
        table = self.rows.table[:, :-1].copy()
        for link in np.unique(self._link):
            if (inverse := self._inverse(link)) is not LINKS["identity"].inverse:
                rows = np.flatnonzero(self._link == link)
                table[rows] = self.rows.transformed(rows, inverse)
        return table
