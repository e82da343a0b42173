"""The neighbours of some regions: from a file, a matrix, lists or a dict."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError, some


@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """`n`, `nnbs`, `nbs` and `cc` are R-INLA's, in which nodes and components are numbered from 1."""

    adjacency: sparse.csr_array  # symmetric, of ones, with an empty diagonal
    labels: pd.Index | None = None  # of the nodes, if they have others than their numbers

    @property
    def n(self) -> int:
        return int(self.adjacency.shape[0])

    @property
    def nnbs(self) -> Array:
        return np.diff(self.adjacency.indptr)

    @cached_property
    def nbs(self) -> list[Array]:
        return np.split(self.adjacency.indices + 1, self.adjacency.indptr[1:-1])

    @cached_property
    def cc(self) -> dict[str, Any]:
        """The connected components: each node's `id`, their number `n`, and the `nodes` of each."""
        count, component = connected_components(self.adjacency, directed=False)
        nodes = np.split(np.argsort(component, kind="stable") + 1, np.cumsum(np.bincount(component))[:-1])
        return {"id": component + 1, "n": count, "nodes": nodes}

    def __repr__(self) -> str:
        return f"Graph of {self.n} nodes, {self.adjacency.nnz // 2} edges and {self.cc['n']} component(s)"


def read_graph(given: Any) -> Graph:
    """From the path of an R-INLA graph file, a square matrix, a list of each node's neighbours, or a dict of them.

    In a matrix, every entry off the diagonal that is not zero is an edge. Nested lists are a matrix if they are
    square: in a list of neighbours, no node has as many as there are nodes.
    """
    if isinstance(given, Graph):
        return given
    if isinstance(given, str | PathLike):
        return _from_file(Path(given))
    if isinstance(given, Mapping):
        return _from_dict(given)
    if isinstance(given, list | tuple) and any(np.size(own) != len(given) for own in map(_listed, given)):
        return _from_lists([_listed(own) for own in given])
    matrix, labels = read_square(given, "A graph")
    row, column = matrix.nonzero()
    return _graph(row, column, matrix.shape[0], labels)


def read_matrix(given: Any, what: str) -> sparse.csr_array:
    """A copy of a dense or sparse matrix, or of a list of rows."""
    try:
        matrix = sparse.csr_array(given if sparse.issparse(given) else np.asarray(given, float), dtype=float, copy=True)
    except TypeError, ValueError:
        matrix = None
    if matrix is None or matrix.ndim != 2 or 0 in matrix.shape or not np.isfinite(matrix.data).all():
        raise ArgumentError(f"{what} must be a matrix of finite numbers: an array, a sparse matrix or a list of rows.")
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    return matrix


def read_square(given: Any, what: str) -> tuple[sparse.csr_array, pd.Index | None]:
    """With its labels, if it is a DataFrame that has an index of its own."""
    labels = None
    if isinstance(given, pd.DataFrame):
        if not given.index.equals(pd.RangeIndex(len(given))):
            labels, columns = given.index, given.columns.astype(str)  # a file's header is read as text
            if not (labels.is_unique and sorted(columns) == sorted(labels.astype(str))):
                raise ArgumentError(f"{what} must have the same labels in its index and its columns, each once.")
            given = given.iloc[:, columns.get_indexer(labels.astype(str))]
        given = given.sparse.to_coo() if hasattr(given, "sparse") else given.to_numpy()
    matrix = read_matrix(given, what)
    if matrix.shape[0] != matrix.shape[1]:
        raise ArgumentError(f"{what} must be a square matrix, but it is {matrix.shape[0]} by {matrix.shape[1]}.")
    return matrix, labels


def _from_file(path: Path) -> Graph:
    """The number of nodes, and then for each: its own number, how many neighbours it has, and their numbers."""
    try:
        numbers = np.array(re.sub("#.*", "", path.read_text(encoding="utf-8-sig")).split(), np.int64)
    except (OSError, OverflowError, ValueError) as error:
        raise ArgumentError(f"The graph file {str(path)!r} cannot be read as whole numbers: {error}.") from None
    starts, at = [], 1
    while at + 1 < len(numbers) and numbers[at + 1] >= 0:
        starts.append(at)
        at += 2 + int(numbers[at + 1])
    nodes = numbers[starts]
    first = int(0 not in nodes)
    if at != len(numbers) or numbers[0] != len(nodes) or (np.sort(nodes) != first + np.arange(len(nodes))).any():
        raise ArgumentError(
            f"The graph file {str(path)!r} must hold the number of nodes, and then once for each node: its number, "
            "how many neighbours it has, and their numbers."
        )
    heads = np.array(starts, int)
    neighbours = np.delete(numbers, np.concatenate([[0], heads, heads + 1]))
    return _graph(np.repeat(nodes, numbers[heads + 1]) - first, neighbours - first, len(nodes), first=first)


def _from_dict(given: Mapping[Any, Any]) -> Graph:
    labels, lists = pd.Index(list(given), tupleize_cols=False), [_listed(own) for own in given.values()]
    named = pd.Index([label for own in lists for label in own], dtype=object, tupleize_cols=False)
    if (unknown := (found := labels.get_indexer(named)) < 0).any():
        raise ArgumentError(f"The graph has {some(named[unknown].unique())} as a neighbour, but not as a key.")
    return _graph(_owners(lists), found, len(labels), labels)


def _from_lists(lists: Sequence[list[Any]]) -> Graph:
    """They count from 1, where a lone 0 is no neighbour, or from 0. Symmetry tells which."""
    numbers, owners = np.array([number for own in lists for number in own]), _owners(lists)
    if numbers.dtype.kind not in "iuf" or numbers.ndim > 1 or (numbers != np.round(numbers)).any():
        raise ArgumentError("Lists of neighbours must hold the nodes' numbers. For other labels, give a dict of lists.")
    numbers = numbers.clip(-2, 2**53).astype(np.int64)
    real = (numbers != 0) | (np.bincount(owners)[owners] > 1)
    readings = []
    for row, column in ((owners[real], numbers[real] - 1), (owners, numbers)):
        with suppress(ArgumentError):
            readings += [_graph(row, column, len(lists))] * bool((row != column).all())
    if len(readings) == 2 and len(numbers):
        raise ArgumentError("These lists of neighbours could count from 0 or from 1. Give a dict of lists by node.")
    if readings:
        return readings[0]
    first = int(real.sum() == np.count_nonzero(numbers))
    _graph(owners[real], numbers[real] - first, len(lists), first=first)  # says what is wrong with the likelier reading
    raise ArgumentError("In lists of neighbours, no node may list itself. A matrix given as lists must be square.")


def _listed(own: Any) -> list[Any]:
    return list(own) if pd.api.types.is_list_like(own) else [] if own is None else [own]


def _owners(lists: Sequence[list[Any]]) -> Array:
    return np.repeat(np.arange(len(lists)), np.array([len(own) for own in lists], int))


def _graph(row: Array, column: Array, size: int, labels: pd.Index | None = None, first: int = 1) -> Graph:
    """From each edge in both directions. `first` is the number by which the user knows the first node."""
    if not size:
        raise ArgumentError("The graph has no nodes.")
    if (outside := (column < 0) | (column >= size)).any():
        unknown = some(np.unique(column[outside]) + first)
        raise ArgumentError(f"The graph has the nodes {first} to {size - 1 + first}, but the neighbour {unknown}.")
    apart = row != column
    adjacency = sparse.csr_array((np.ones(apart.sum()), (row[apart], column[apart])), (size, size)).sign()
    i, j = (adjacency > adjacency.T).nonzero()
    if len(i):
        names = pd.RangeIndex(first, size + first) if labels is None else labels
        raise ArgumentError(
            f"The graph is not symmetric: {some([names[i[0]]])} has the neighbour {some([names[j[0]]])}, but not the "
            f"other way round. Give each edge in both directions; {len(i)} lack one."
        )
    return Graph(adjacency, labels)
