"""Joint draws, in the shapes that R-INLA gives them."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from types import FunctionType
from typing import Any

import numpy as np
import pandas as pd

from jointinla import arguments
from jointinla.algebra.arrays import Array
from jointinla.errors import ArgumentError, require_choice, some, suggest
from jointinla.results.summaries.linear import as_outcome
from jointinla.rinla.helpers import floats
from jointinla.rinla.results.layout import Section, joined
from jointinla.rinla.results.misc import correlations
from jointinla.rinla.results.named import Named
from jointinla.rinla.results.result import Result
from jointinla.threads import serial_blas

__all__ = ["hyperpar_sample", "iidkd_sample", "posterior_sample", "posterior_sample_eval"]

_PROCESS = "use_improved_mean", "skew_corr", "add_names", "num_threads", "parallel_configs", "verbose"
_AT_ONCE = 64


class Samples(Sequence[Named]):
    """Each has `hyperpar` and `latent`, as labelled vectors. `hyperpar` and `latent` here have a column for each."""

    def __init__(self, result: Result, theta: Array, nodes: Array, chosen: Mapping[str, Array], intern: bool) -> None:
        by_tag = {section.tag: section for section in result.layout.sections}
        self._field = as_outcome(
            joined([Section(tag, as_outcome(by_tag[tag].rows).keep(rows).parts) for tag, rows in chosen.items()])
        )
        self._nodes, self._scalars, self._chosen = nodes, result.fit.model.model.scalar_values(theta), chosen
        self._hyper = result.hyperparameters.values(theta, intern)
        self._tags = pd.Index(result.hyperparameters.labels(intern))
        self._batch: tuple[int, Array] = -1, np.zeros(0)

    @property
    def hyperpar(self) -> pd.DataFrame:
        return pd.DataFrame(self._hyper, self._tags, copy=True)

    @property
    def latent(self) -> pd.DataFrame:
        return pd.DataFrame(self._field.predictor(self._nodes, self._scalars), self._labels)

    def __len__(self) -> int:
        return int(self._nodes.shape[1])

    def __getitem__(self, position: Any) -> Any:
        draw = range(len(self))[position]
        if isinstance(draw, range):
            return [self[j] for j in draw]
        parts = (
            lambda: pd.Series(self._hyper[:, draw], self._tags, copy=True),
            lambda: pd.Series(self._values(draw), self._labels),
        )
        return Named("A sample", ["hyperpar", "latent"], lambda j: parts[j]())

    def __repr__(self) -> str:
        return f"{len(self)} posterior samples of {some(self._chosen, 12)} and {len(self._tags)} hyperparameters"

    def variables(self, draw: int) -> dict[str, Any]:
        """By name: each term as a vector, each fixed effect as a number, and the hyperparameters as `theta`."""
        values, found, start = self._values(draw), {"theta": self._hyper[:, draw].copy()}, 0
        for tag, rows in self._chosen.items():
            own = values[start : (start := start + len(rows))]
            found[tag] = found[tag.strip("()").replace(".", "_")] = own[0] if len(own) == 1 else own
        return found

    def _values(self, draw: int) -> Array:
        """Draws are mostly read in turn, so the neighbours are kept."""
        (batch, within), (known, values) = divmod(draw, _AT_ONCE), self._batch
        if batch != known:
            own = slice(batch * _AT_ONCE, (batch + 1) * _AT_ONCE)
            self._batch = _, values = batch, self._field.predictor(self._nodes[:, own], self._scalars[:, own])
        return values[:, within].copy()

    @cached_property
    def _labels(self) -> pd.Index:
        return pd.Index([f"{tag}:{row}" for tag, rows in self._chosen.items() for row in (rows + 1).tolist()])


@serial_blas
def posterior_sample(
    n: int = 1,
    result: Any = None,
    selection: Mapping[str, Any] | None = None,
    intern: bool = False,
    *,
    seed: Any = None,
    **process: Any,
) -> Samples:
    """Joint draws of the latent field and the hyperparameters.

    selection: by term, the nodes to keep, counted from 1. 0 keeps all, and negative numbers drop those nodes.
    intern: whether the hyperparameters are on the internal scale.
    process: R-INLA's options for its own sampler, such as `num_threads`, which change nothing here.
    """
    for name in process:
        require_choice("argument", name, _PROCESS)
    theta, rng = _thetas(n, result, seed, of_field=True)
    chosen = _selected(result.layout.sections, selection)
    return Samples(result, theta, result.fit.posterior.conditional.draw(theta, rng), chosen, bool(intern))


def posterior_sample_eval(fun: Any, samples: Samples, return_matrix: bool = True, **others: Any) -> Any:
    """A matrix with a column for each sample, of the terms that `fun` names or of what the function returns.

    A function gets the terms as arguments of those names, or as in R finds them as free names. The intercept is
    `Intercept`, and the hyperparameters are `theta`.
    """
    if not isinstance(samples, Samples):
        raise ArgumentError("samples must be the result of rinla.posterior_sample.")
    evaluate = _caller(fun, samples.variables(0), others) if callable(fun) else _picker(fun, samples.variables(0))
    found = [evaluate(samples.variables(draw)) for draw in range(len(samples))]
    if not return_matrix:
        return found
    return np.column_stack([np.hstack(own) if isinstance(own, list | tuple) else np.ravel(own) for own in found])


def hyperpar_sample(
    n: int, result: Result, intern: bool = False, improve_marginals: bool = False, *, seed: Any = None
) -> pd.DataFrame:
    """A row for each draw. They follow the reported marginals, with or without `improve_marginals`."""
    theta, _ = _thetas(n, result, seed)
    hyper = result.hyperparameters
    return pd.DataFrame(hyper.values(theta, bool(intern)).T, columns=hyper.labels(bool(intern)))


def iidkd_sample(n: int, result: Result, name: str, return_cov: bool = False, *, seed: Any = None) -> list[Array]:
    """Matrices with a term's sds on the diagonal and its correlations elsewhere, or else its covariances."""
    theta, _ = _thetas(n, result, seed)
    known = {label: term.covariance for label, term in result.plan.terms.items() if term.covariance}
    require_choice("term of correlated effects", name, known)
    covariance = np.moveaxis(known[name](theta), -1, 0)
    if return_cov:
        return list(covariance)
    return list(np.where(np.eye(covariance.shape[1], dtype=bool), np.sqrt(abs(covariance)), correlations(covariance)))


def _thetas(n: int, result: Any, seed: Any, of_field: bool = False) -> tuple[Array, np.random.Generator]:
    """The field is mixed over a classical rule's own points, as its tables are."""
    if not isinstance(result, Result):
        raise ArgumentError("Give the number of draws and then the result of rinla.inla, as in (1000, r).")
    posterior = result.fit.posterior
    (theta, weights), rng = posterior.points if of_field else posterior.draws, arguments.generator(seed)
    return theta[:, rng.choice(len(weights), arguments.count("n", n), p=weights)], rng


def _selected(sections: list[Section], selection: Mapping[str, Any] | None) -> dict[str, Array]:
    every = {section.tag: np.arange(section.length) for section in sections}
    if not isinstance(selection, Mapping) and arguments.listed(selection):
        raise ArgumentError('selection must be a dict from terms to nodes, such as {"id": [1, 2], "x": 1}.')
    chosen = {}
    for tag, given in (selection or {}).items():
        require_choice("term in selection:", tag, every)
        nodes, size = floats(f"selection[{tag!r}]", given).ravel(), len(every[tag])
        if not np.isin(abs(nodes), range(size + 1)).all() or len(set(np.sign(nodes))) != 1:
            raise ArgumentError(f"selection[{tag!r}] must be 0, or nodes from 1 to {size} that all have one sign.")
        chosen[tag] = every[tag][np.isin(every[tag] + 1, abs(nodes)) == (nodes[0] > 0)]
    return {tag: chosen[tag] for tag in every if tag in chosen} or every


def _picker(names: Any, known: Mapping[str, Any]) -> Callable[[dict[str, Any]], Any]:
    wanted = arguments.listed(names)
    for name in wanted or [names]:
        require_choice("term", name, known)
    return lambda variables: np.hstack([variables[name] for name in wanted])


def _caller(fun: Any, known: Mapping[str, Any], others: Mapping[str, Any]) -> Callable[[dict[str, Any]], Any]:
    parameters = inspect.signature(fun).parameters.values()
    named = [own for own in parameters if own.kind not in (own.VAR_POSITIONAL, own.VAR_KEYWORD)]
    for own in named:
        if own.default is own.empty and own.name not in known and own.name not in others:
            raise ArgumentError(f"The samples have no term {own.name!r} for fun. {suggest(own.name, known)}")
    everything = any(own.kind is own.VAR_KEYWORD for own in parameters)
    wanted = [name for name in known if everything or any(own.name == name for own in named)]
    scope = dict(getattr(fun, "__globals__", {}))
    if isinstance(original := fun, FunctionType):  # a twin that sees the terms, and leaves the user's globals alone
        fun = FunctionType(original.__code__, scope, original.__name__, original.__defaults__, original.__closure__)
        fun.__kwdefaults__ = original.__kwdefaults__

    def call(variables: dict[str, Any]) -> Any:
        scope.update(variables)
        return fun(**{name: variables[name] for name in wanted} | dict(others))

    return call
