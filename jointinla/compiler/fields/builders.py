"""Each latent model's nodes and structure, from its arguments and the ids that the data hold."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from jointinla.compiler.fields import ids as identify
from jointinla.compiler.fields.given import Given
from jointinla.compiler.graphs import read_graph, read_matrix, read_square
from jointinla.errors import some
from jointinla.model.fields import intrinsic, structures
from jointinla.model.fields.structures import Structure

_MOST_EXCHANGEABLE = 2_000
_MOST_FILLED = 200  # steps for each value that the data hold
_ASYMMETRY = 1e-8


class Built(NamedTuple):
    ids: pd.Index  # what the index may be
    structure: Structure
    outputs: sparse.csr_array | None = None  # from the structure's nodes to R-INLA's, if they differ


def independent(given: Given, met: pd.Index) -> Built:
    ids = _ids(given, met, 1)
    return Built(ids, intrinsic.Scaled(sparse.eye_array(len(ids), format="csr")))


def exchangeable(given: Given, met: pd.Index) -> Built:
    if len(ids := _ids(given, met, 2)) > _MOST_EXCHANGEABLE:
        raise given.error(f"There are {len(ids):,} exchangeable groups; the limit is {_MOST_EXCHANGEABLE:,}.")
    return Built(ids, structures.Exchangeable(len(ids)))


def walk(order: int, given: Given, met: pd.Index) -> Built:
    cyclic = given.flag("cyclic")
    ids = _ids(given, _stepped(given, met) if cyclic else met, order + 1 + cyclic)
    places = positions(ids)
    if not cyclic and (np.diff(places) <= 0).any():
        raise given.error("The values= of a random walk must be in increasing order.")
    return Built(ids, intrinsic.random_walk(places, order, cyclic, _scaled(given)))


def autoregression(given: Given, met: pd.Index) -> Built:
    cyclic = given.flag("cyclic")
    ids = _ids(given, _stepped(given, met), 2 + cyclic)
    return Built(ids, structures.AR1(len(ids), cyclic))


def seasonal(given: Given, met: pd.Index) -> Built:
    length = given.read("season.length", lambda _: given.count("season.length", 2))
    ids = _ids(given, _stepped(given, met), length + 1)
    return Built(ids, intrinsic.seasonal(len(ids), length, given.flag("cyclic"), _scaled(given)))


def besag(given: Given, met: pd.Index) -> Built:
    graph, scaled = given.read("graph", read_graph), given.flag("scale.model", given.auto or given.model == "bym2")
    if not graph.adjacency.nnz:
        raise given.error('The graph has no edges. Check it, or use model="iid".')
    if given.model == "bym2" and not scaled:
        raise given.error('The model "bym2" is always scaled. Leave scale.model= out.')
    structure = intrinsic.besag(graph.adjacency, scaled, given.flag("adjust.for.con.comp", True))
    return Built(_sized(given, graph.n, graph.labels), structure)


def mixed(kind: type[structures.BYM | structures.BYM2], given: Given, met: pd.Index) -> Built:
    ids, spatial, _ = besag(given, met)
    return Built(ids, kind(spatial))


def generic(given: Given, met: pd.Index) -> Built:
    structure, labels = _from_matrix(given)
    return Built(_sized(given, structure.size, labels), structure)


def design(given: Given, met: pd.Index) -> Built:
    """The field holds `z` alone. R-INLA's nodes, `Z z` and then `z`, are exact functions of it."""
    matrix = given.read("Z", lambda own: read_matrix(own, "Z"))
    one, frame = sparse.eye_array(matrix.shape[1], format="csr"), given.arguments["Z"]
    structure = _from_matrix(given)[0] if "Cmatrix" in given.arguments else intrinsic.Scaled(one)
    if structure.size != matrix.shape[1]:
        raise given.error(f"Z has {matrix.shape[1]} columns, but Cmatrix has {structure.size}.")
    labelled = isinstance(frame, pd.DataFrame) and not frame.index.equals(pd.RangeIndex(len(frame)))
    if labelled and not frame.index.is_unique:
        raise given.error("The index of Z must hold each label once.")
    ids = _sized(given, matrix.shape[0], frame.index if labelled else None)
    return Built(ids, structure, sparse.vstack([matrix, one], format="csr"))


def positions(ids: pd.Index) -> np.ndarray:
    """Ids that are not numbers are one step apart."""
    return ids.to_numpy(float) if identify.is_numeric(ids) else np.arange(len(ids), dtype=float)


def _scaled(given: Given) -> bool:
    return given.flag("scale.model", given.auto)


def _from_matrix(given: Given) -> tuple[Structure, pd.Index | None]:
    matrix, labels = given.read("Cmatrix", lambda own: read_square(own, "Cmatrix"))
    if abs(matrix - matrix.T).max() > _ASYMMETRY * abs(matrix).max() or not matrix.nnz:
        raise given.error("Cmatrix must be symmetric, with both of its triangles, and not zero.")
    try:
        return intrinsic.generic((matrix + matrix.T) / 2, given.flag("scale.model")), labels
    except ValueError as error:
        raise given.error(f"Cmatrix is no precision matrix: {error}.") from None


def _ids(given: Given, met: pd.Index, least: int) -> pd.Index:
    count = given.count("n") or (None if (values := given.values()) is None else len(values))
    ids = met if count is None else _sized(given, count, None)
    if identify.is_numeric(ids) and np.isinf(ids.to_numpy(float)).any():
        raise given.error("This term's ids must be finite. Correct those that are not, or set them to missing.")
    if len(ids) < least:
        raise given.error(f"The model {given.model!r} needs {least} or more distinct values here, and has {len(ids)}.")
    return ids


def _sized(given: Given, size: int, labels: pd.Index | None) -> pd.Index:
    values = given.values()
    for name, count in {"n": given.count("n"), "values": None if values is None else len(values)}.items():
        if count not in (None, size):
            raise given.error(f"This term has {size} nodes, but {name}= says {count}.")
    if values is not None and labels is not None and not values.equals(labels):
        raise given.error("The nodes have labels of their own, which values= contradicts. Leave it out.")
    return next(own for own in (values, labels, pd.RangeIndex(1, size + 1)) if own is not None)


def _stepped(given: Given, met: pd.Index) -> pd.Index:
    """R-INLA takes one step from each value to the next, and so closes any gaps. With `auto` they get nodes."""
    if not (given.auto and identify.is_numeric(met)) or "values" in given.arguments:
        return met
    if (grid := identify.filled(_ids(given, met, 2), _MOST_FILLED * len(met))) is None:
        raise given.error(
            f"The model {given.model!r} takes equal steps, and {some(met.tolist())} are not on one grid. Round them, "
            "use visit numbers, or list the values in order with values=, to put each one step after the last."
        )
    return grid
