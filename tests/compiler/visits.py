"""A small trial, and the pieces for building its matrices by hand."""

import numpy as np
import pandas as pd

IDS = [3, 10, 11, 40, 57]


def visits():
    """Five subjects with four visits each, in shuffled rows. Subject 40 has no y; x and y each lack other visits."""
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"t": np.tile([0.0, 1, 2, 4], 5), "id": np.repeat(IDS, 4)})
    table["arm"], table["site"] = np.repeat(list("ABABA"), 4), np.repeat(list("nnsss"), 4)
    table["age"], table["rater"] = np.repeat([50.0, 61, 47, 70, 55], 4), np.resize(list("pqr"), 20)
    table[["dose", "x", "y", "z"]] = rng.normal(size=(20, 4))
    table.loc[[1, 6], "x"] = np.nan
    table.loc[[2, 12, 13, 14, 15], "y"] = np.nan
    return table.iloc[rng.permutation(20)]


def seen(table, outcome):
    return table[table[outcome].notna()]


def columns(rows, *values):
    return np.column_stack([np.broadcast_to(value, len(rows)) for value in values]).astype(float)


def by_level(ids, values, levels=IDS):
    """Random-effect columns: for each level in turn, `values` in its rows and zero in the others."""
    return np.hstack([values * (np.asarray(ids) == level)[:, None] for level in levels])


def dense(built):
    return {key: matrix.toarray() for key, matrix in built.matrices.items()}


def stack(*blocks):
    """Like np.block, with None for zeros."""
    heights = [next(len(block) for block in row if block is not None) for row in blocks]
    widths = [next(block.shape[1] for block in column if block is not None) for column in zip(*blocks, strict=True)]
    return np.block(
        [
            [np.zeros((height, width)) if block is None else block for block, width in zip(row, widths, strict=True)]
            for row, height in zip(blocks, heights, strict=True)
        ]
    )
