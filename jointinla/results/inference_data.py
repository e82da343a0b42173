"""A posterior as ArviZ's groups. Their layout is a stored format, described in docs/results.md.

NetCDF restricts names, so the user's text goes only into coordinates and attributes.
"""

import re
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.model.piecewise import log_likelihoods
from jointinla.results.result import Draws, Result

FORMAT = 1  # raise it when a name, a dimension or a meaning changes
_CHAINS = 4


def convert(fit: Result, count: int, rng: np.random.Generator, log_likelihood: bool) -> Any:
    try:
        from xarray import Dataset, DataTree
    except ImportError as error:
        raise ImportError('to_arviz needs ArviZ. Install it with: pip install "jointinla[arviz]"') from error

    compiled, draws = fit.written, fit.draw_latent(_CHAINS * count, rng)
    attrs = {
        "inference_library": "jointinla",
        "inference_library_version": version("jointinla"),
        "jointinla_format": FORMAT,
        "formula": _text(compiled.formula),
        "diagnostics": _text(repr(fit.posterior.diagnostics)),
    }
    sample = {"chain": np.arange(_CHAINS), "draw": np.arange(count)}

    def by_chain(values: Array) -> Array:
        return np.moveaxis(values, -1, 0).reshape(_CHAINS, count, *values.shape[:-1])

    posterior = Dataset(coords=sample, attrs=attrs)
    for name, values, coordinates, own in _parameters(compiled, draws):
        if values.size:
            posterior = posterior.assign_coords(coordinates)
            posterior[name] = [*sample, *coordinates], by_chain(values), own
    rows, about = compiled.rows, _observations(compiled)
    groups = {"posterior": posterior, "observed_data": Dataset({"y": ("observation", rows["response"])}, about, attrs)}
    if details := {name: ("observation", rows[name]) for name in rows.columns.drop(["outcome", "row", "response"])}:
        groups["constant_data"] = Dataset(details, about, attrs)
    if log_likelihood:
        scalars = compiled.model.scalar_values(draws.theta)
        logs = [log_likelihoods(own, draws.nodes, scalars) for own in compiled.model.outcomes]
        variable = [*sample, "observation"], by_chain(np.concatenate(logs))
        groups["log_likelihood"] = Dataset({"y": variable}, sample | about, attrs)
    return DataTree.from_dict({"/": Dataset(attrs=attrs), **groups})


def _parameters(compiled: CompiledModel, draws: Draws) -> Iterator[tuple[str, Array, dict[str, Array], dict[str, str]]]:
    """Each variable's name, draws, coordinates and attributes."""
    model, blocks = compiled.model, compiled.layout.blocks
    fixed, hyper = ([own.label for own in part] for part in (model.coefficients.parameters, model.hyperparameters))
    yield "fixed", draws.nodes[: len(fixed)], {"coefficient": _storable(fixed)}, {}
    yield "hyper", model.values(draws.theta), {"hyperparameter": _storable(hyper)}, {}
    taken: set[str] = set()
    for group in dict.fromkeys(block.group for block in blocks):
        name = _free_name(group.name, taken)
        own = [block for block in blocks if block.group is group]
        values = [draws.nodes[block.start : block.stop].reshape(len(group), len(block.effects), -1) for block in own]
        effects = [effect.label for block in own for effect in block.effects]
        coordinates = {f"level_{name}": _storable(group.levels()), f"effect_{name}": _storable(effects)}
        yield f"random_{name}", np.concatenate(values, axis=1), coordinates, {"group": _text(group.name)}
    for placed in compiled.fields:
        name, axes = _free_name(f"{placed.outcome}_{placed.name}_{placed.index}", taken), placed.axes
        nodes = draws.nodes[placed.start : placed.stop].reshape(*map(len, axes.values()), -1)
        coordinates = {f"{axis}_{name}": _storable(ids) for axis, ids in axes.items()}
        yield f"field_{name}", nodes, coordinates, {"label": _text(placed.label)}


def _free_name(wanted: str, taken: set[str]) -> str:
    name = re.sub(r"\W", "_", wanted, flags=re.ASCII)[:100]
    while name in taken:
        name += "_"
    taken.add(name)
    return name


def _observations(compiled: CompiledModel) -> dict[str, Any]:
    """The coordinates of the stacked rows."""
    rows, subject = compiled.rows, compiled.dataset.subject
    columns = {"outcome": _storable(rows["outcome"]), "row": _storable(rows["row"])}
    if subject and all(seen.rows.locate(subject) for seen in compiled.observed.values()):
        codes = np.concatenate([np.asarray(seen.rows.codes(subject)) for seen in compiled.observed.values()])
        if (codes >= 0).all():
            columns["subject"] = _storable(compiled.dataset.levels(subject))[codes]
    return {"observation": np.arange(len(rows))} | {name: ("observation", values) for name, values in columns.items()}


def _storable(values: Iterable[Any]) -> Array:
    """Numbers stay numbers. All else becomes text."""
    items = pd.Index(values, tupleize_cols=False).tolist()
    for kind in (int, float):
        if all(type(item) is kind for item in items) and (numbers := np.array(items)).dtype.kind == kind.__name__[0]:
            return numbers
    return np.array([_text(item) for item in items], object)


def _text(item: object) -> str:
    """HDF5 holds neither the null character nor broken Unicode."""
    parts = f"({', '.join(map(str, item))})" if isinstance(item, tuple) else str(item)
    return parts.replace("\0", r"\x00").encode(errors="backslashreplace").decode()
