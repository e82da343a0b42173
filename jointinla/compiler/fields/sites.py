"""Where in a field some rows are."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from jointinla.compiler.columns import one_category_per_row
from jointinla.compiler.rows import Rows
from jointinla.formula.evaluation import Evaluator
from jointinla.formula.latent import Axes
from jointinla.formula.syntax import Name, Node
from jointinla.formula.values import Categories


class Sites(NamedTuple):
    """Each row's id on each of the `axes` that is written. Its code is -1 if the rows' table lacks that column."""

    axes: Axes
    ids: tuple[Categories | None, ...]

    @staticmethod
    def read(axes: Axes, evaluate: Evaluator, rows: Rows) -> Sites:
        return Sites(axes, tuple(None if node is None else read_ids(node, evaluate, rows) for node in axes))


def read_ids(node: Node, evaluate: Evaluator, rows: Rows) -> Categories:
    """A plain column keeps its own type, since ids need not be numbers that a float can hold."""
    dataset = rows.dataset
    if not (isinstance(node, Name) and dataset.has(node.name)) or node.name in rows.profile:
        return one_category_per_row(evaluate, node, rows)
    if node.name == dataset.time and rows.times is not None:
        return Categories.of(rows.times)
    if (codes := rows.codes(node.name)) is None:
        return Categories(np.full(len(rows), -1), pd.Index([]))
    rows.require(node.name, codes < 0, f"Column {node.name!r} is missing")
    return Categories(codes, dataset.levels(node.name))
