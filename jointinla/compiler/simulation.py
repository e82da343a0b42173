"""Draw responses from a model, given a value for each parameter."""

from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np

from jointinla.algebra.arrays import Array, places_within
from jointinla.errors import ArgumentError, some, suggest
from jointinla.model.effects import Effects, sds_and_correlations
from jointinla.model.families.hazards import Exposed
from jointinla.model.families.survival import Survival, records
from jointinla.model.fields import Field
from jointinla.model.model import Model, Outcome
from jointinla.model.piecewise import Piecewise, as_observed, has_law, observation_count, record_chunks

_ROUNDING = 1e-10
_REACH = {"log": 30, "logit": 300}  # of a predictor, beyond which NumPy's samplers give up
_DRAWS_AT_ONCE = 64
_CERTAIN = 1e3  # a cumulative hazard


def draw_effects(model: Model, roots: Sequence[Array], coefficients: Array, rng: np.random.Generator) -> Array:
    """The nodes before any field, with new random effects, given a batch of roots of each block's covariance."""
    count = coefficients.shape[1]
    effects = [
        np.einsum("ijd,ljd->lid", root, rng.standard_normal((block.levels, block.size, count))).reshape(-1, count)
        for block, root in zip(model.effects, roots, strict=True)
    ]
    return np.vstack([coefficients, *effects])


def replicate(model: Model, scalars: Array, nodes: Array, rng: np.random.Generator) -> Array:
    """New responses for the stacked rows, with a column for each draw. A binomial gives its successes."""
    stops = np.cumsum(list(map(observation_count, model.outcomes)))
    found = np.empty((stops[-1], nodes.shape[1]))
    for fitted, own in zip(model.outcomes, np.split(found, stops[:-1]), strict=True):
        if isinstance(fitted, Piecewise) and not has_law(fitted):
            own[:] = _event_times(fitted, nodes, scalars, rng)
            continue
        outcome, values = as_observed(fitted, scalars, nodes.__getitem__)
        family, reach = outcome.family, _REACH.get(outcome.family.link, np.inf)
        centre = 0 if family.discrete else outcome.working.mean()
        for start in range(0, nodes.shape[1], _DRAWS_AT_ONCE):
            some_draws = slice(start, start + _DRAWS_AT_ONCE)
            for j, eta in enumerate(outcome.predictor(nodes[:, some_draws], scalars[:, some_draws]).T, start):
                parameters = values[list(outcome.scalars), j].tolist()
                with np.errstate(over="ignore"):
                    y = family.sample(outcome.response, eta.clip(centre - reach, centre + reach), parameters, rng)
                own[:, j] = y.reshape(len(y), -1)[:, 0]
                if family.link == "log" and not isinstance(family, Survival):
                    own[eta > centre + reach, j] = np.inf
    return found


def draw_nodes(model: Model, values: Mapping[str, float], rng: np.random.Generator) -> tuple[Array, Array]:
    """The latent field and the scalars, as a column each."""
    _check(model, values)
    coefficients = [values[parameter.label] for parameter in model.coefficients.parameters]
    effects = np.concatenate([coefficients, *(_draw_effects(block, values, rng) for block in model.effects)])
    scalars = np.array([values.get(scalar.parameter.label, scalar.held) for scalar in model.scalars], float)[:, None]
    return np.vstack([effects[:, None], *(_draw_field(own, model, scalars, rng) for own in model.fields)]), scalars


def simulate_response(fitted: Outcome, nodes: Array, scalars: Array, rng: np.random.Generator) -> Array:
    if isinstance(fitted, Piecewise) and not has_law(fitted):
        times, (end, _, _, entry) = _event_times(fitted, nodes, scalars, rng)[:, 0], fitted.records.response.T
        return records(np.minimum(times, end), times <= end, entry=entry)
    outcome, own = as_observed(fitted, scalars, nodes.__getitem__)
    return _draw_response(outcome, outcome.predictor(nodes, own)[:, 0], own[list(outcome.scalars), 0].tolist(), rng)


def _event_times(outcome: Piecewise, nodes: Array, scalars: Array, rng: np.random.Generator) -> Array:
    """For records without events; infinite beyond their end. Each row's hazard is spread evenly over its weight."""
    found = []
    for own in map(outcome.of_records, record_chunks(outcome, nodes.shape[1])):
        assert isinstance(own.family, Exposed)
        cells = own.record, places_within(own.record)
        hazards = np.zeros((len(own.records.response), cells[1].max() + 1, nodes.shape[1]))
        lengths = np.zeros((*hazards.shape[:2], 1))
        with np.errstate(all="ignore"):
            hazards[cells] = np.fmin(-own.log_density(own.predictor(nodes, scalars), scalars), _CERTAIN).clip(1e-300)
            lengths[cells] = own.family.weights(own.response)[:, None]
            left = rng.standard_exponential(hazards[:, :1].shape) - np.cumsum(hazards, axis=1)
            passed = np.nansum(lengths * np.clip(1 + left / hazards, 0, 1), axis=1)
        entry = own.records.response[:, 3:]
        found.append(np.where(left[:, -1] > 0, np.inf, np.maximum(entry + passed, np.nextafter(entry, np.inf))))
    return np.vstack(found)


def _draw_response(outcome: Outcome, eta: Array, parameters: list[float], rng: np.random.Generator) -> Array:
    try:
        with np.errstate(over="raise", divide="raise", invalid="raise"):
            return outcome.family.sample(outcome.response, eta, parameters, rng)
    except (ArithmeticError, ValueError) as error:
        raise ArgumentError(
            f"Outcome {outcome.name!r} cannot be drawn ({error}). Check the values of the family's parameters, and "
            f"those that make its predictor run from {eta.min():.3g} to {eta.max():.3g}."
        ) from error


def _check(model: Model, values: Mapping[str, float]) -> None:
    domains = {parameter.label: parameter.domain for parameter in model.parameters}
    for label, value in values.items():
        if label not in domains:
            raise ArgumentError(f"The model has no parameter {label!r}. {suggest(label, domains)}")
        low, high = domains[label].low, domains[label].high
        if not (isinstance(value, Real) and np.isfinite(value) and low <= value <= high):
            raise ArgumentError(f"{label} must be a finite number from {low} to {high}, not {value!r}.")
    if absent := [label for label in domains if label not in values]:
        raise ArgumentError(f"Give a value for every parameter. These have none: {some(absent, 20)}.")


def _draw_field(field: Field, model: Model, scalars: Array, rng: np.random.Generator) -> Array:
    """What its parameters do not govern, such as the straight line of an `rw2`, is zero."""
    for j in field.scalars:
        if not (parameter := model.scalars[j].parameter).domain.holds(scalars[j]).all():
            raise ArgumentError(f"{parameter.label} must be inside its range. Move it a little from {scalars[j, 0]:g}.")
    return field.anchored().draw(scalars, rng)


def _draw_effects(block: Effects, values: Mapping[str, float], rng: np.random.Generator) -> Array:
    held = sds_and_correlations(block.root(block.initial()[:, None]))[:, 0]
    entries = np.array([values.get(entry.label, value) for entry, value in zip(block.entries, held, strict=True)])
    correlation, (i, j) = np.eye(block.size), np.triu_indices(block.size, 1)
    correlation[i, j] = correlation[j, i] = entries[block.size :]
    if np.linalg.eigvalsh(correlation)[0] < -_ROUNDING:
        labels = some(entry.label for entry in block.entries[block.size :])
        raise ArgumentError(f"{labels} do not form a correlation matrix: it is not positive semi-definite.")
    standard = rng.multivariate_normal(np.zeros(block.size), correlation, block.levels, method="eigh")
    return np.ravel(standard * entries[: block.size])
