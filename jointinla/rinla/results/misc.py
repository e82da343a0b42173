"""The field `misc`."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.engines.posterior import Points
from jointinla.results.summaries.linear import Linear
from jointinla.rinla.results.layout import Layout
from jointinla.rinla.results.named import Named, NoSuchItem
from jointinla.rinla.results.tables import Hyperparameters


def misc(layout: Layout, hyper: Hyperparameters, names: pd.Index, lincomb: Linear) -> Named:
    def of_theta() -> Array:
        return Points(hyper.values(hyper.draws.theta, internal=True), hyper.draws.weights).moments()[1]

    items: dict[str, Callable[[], Any]] = {
        "cov.intern": of_theta,
        "cor.intern": lambda: correlations(of_theta()),
        "theta.tags": lambda: hyper.labels(internal=True),
        "lincomb.derived.covariance.matrix": lambda: pd.DataFrame(lincomb.covariance(), names, names),
        "lincomb.derived.correlation.matrix": lambda: pd.DataFrame(correlations(lincomb.covariance()), names, names),
        "configs": lambda: _Configs(layout),
    }
    return Named("misc", list(items), lambda j: list(items.values())[j]())


def correlations(covariance: Array) -> Array:
    """Of a matrix, or of several along the first axis. A constant has none."""
    sd = np.sqrt(np.einsum("...ii->...i", covariance))
    with np.errstate(invalid="ignore"):
        return np.asarray(covariance / (sd[..., None] * sd[..., None, :]))


class _Configs(Named):
    """Only where each term is in a sample's `latent`, counted from 1."""

    def __init__(self, layout: Layout) -> None:
        lengths = np.array([section.length for section in layout.sections])
        tags, starts = [section.tag for section in layout.sections], lengths.cumsum() - lengths + 1
        contents = Named.of("misc.configs.contents", {"tag": tags, "start": starts, "length": lengths})
        super().__init__("misc.configs", ["contents"], lambda _: contents)

    def _absent(self, key: object) -> NoSuchItem:
        return NoSuchItem(
            f"misc.configs has only 'contents', and no {key!r}: the fit keeps no matrices for each configuration. "
            "rinla.posterior_sample gives joint draws."
        )
