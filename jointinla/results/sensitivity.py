"""How the posterior depends on the priors, by reweighting its draws."""

import warnings
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.priors import Priors
from jointinla.engines import weighted
from jointinla.engines.posterior import Points, Posterior
from jointinla.errors import AccuracyWarning, ArgumentError
from jointinla.model.domains import Domain
from jointinla.model.priors import Prior
from jointinla.results import priors
from jointinla.results.summaries import sampling, statistics

_LEAST_DRAWS, _LEAST_THETAS = 16_384, 100
_MOST_EFFECT, _MOST_OVERLAP = 0.25, 0.8  # beyond which the prior is said to drive a parameter
_MOST_SHAPE, _MOST_ERROR, _LEAST_MOVED = 0.7, 0.1, 0.02


class Sensitivity:
    """Weighted joint draws of all parameters, with each factor of the prior at each."""

    def __init__(self, compiled: CompiledModel, posterior: Posterior) -> None:
        self.compiled, self.parameters = compiled, compiled.model.parameters
        (theta, weights), size = posterior.draws, len(compiled.model.coefficients.parameters)
        kept = np.flatnonzero(weights > 1e-200)
        # Each theta is used again with other coefficients, in mirrored pairs.
        self.repeats = 2 * -(-_LEAST_DRAWS // (2 * len(kept)))
        chosen = np.tile(kept, self.repeats)
        normal = np.random.default_rng(0).standard_normal((len(chosen) // 2, size))
        self.coefficients = sampling.coefficients_at(posterior, theta, chosen, np.vstack([normal, -normal])).T
        self.theta, self.weights = theta[:, chosen], weights[chosen] / self.repeats
        self.values = np.vstack([self.coefficients, compiled.model.values(self.theta)])
        self.mean, sd = weighted.mean_and_sd(self.values, self.weights)
        self.sd = np.where(np.ptp(self.values, axis=1) > 0, sd, np.nan)  # an engine may leave theta at one value
        self.factors = priors.log_factors(compiled, self.theta, self.coefficients, {})

    def by_prior(self) -> pd.DataFrame:
        """The derivatives with respect to each factor's power, which are posterior covariances with its logarithm."""
        scores = self._scores()
        logs = np.reshape([*self.factors.values()], (-1, len(self.weights)))
        shift, share = scores @ self._centred(logs).T
        index = pd.MultiIndex.from_product([self._labels, map(_name, self.factors)], names=["label", "prior"])
        return pd.DataFrame({"shift": shift.ravel(), "share": share.ravel()}, index)

    def overall(self) -> pd.DataFrame:
        terms = self._scores() * self._centred(self._total(self.factors))
        effects = terms.sum(axis=-1)
        error = self._error(terms - effects[..., None] * self.weights).max(axis=0)
        size = abs(effects).max(axis=0)
        if (error > np.maximum(_MOST_ERROR, size / 4)).any():
            _warn(f"The sensitivities are uncertain by up to {np.nanmax(error):.2f}; see the column 'error'")
        table = pd.DataFrame({"shift": effects[0], "share": effects[1], "error": error}, self._labels)
        table["overlap"] = self._overlaps()
        moved = size > np.maximum(_MOST_EFFECT, 2 * error)
        table["driven"] = moved | (table["overlap"] > _MOST_OVERLAP)
        sizes = self.by_prior().abs().max(axis=1)
        own = {label: _name(labels) for labels in self.factors for label in labels}
        table["by"] = [
            (sizes[label].idxmax() if is_moved else own[label]) if driven else ""
            for label, is_moved, driven in zip(self._labels, moved, table["driven"], strict=True)
        ]
        return table

    def reweighted(self, given: Mapping[str, str] | None, power: float) -> pd.DataFrame:
        others = Priors(given, "auto", self.parameters).overrides
        if stuck := [label for label in self._labels[np.isnan(self.sd)] if label in others or power != 1]:
            raise ArgumentError(f"The engine left {stuck[0]} at one value, so it cannot be reweighted. Refit instead.")
        new = priors.log_factors(self.compiled, self.theta, self.coefficients, others)
        change = power * self._total(new) - self._total(self.factors)
        draws = Points.from_logs(self.theta, np.log(self.weights) + change)
        table = statistics.labelled(self.parameters, statistics.of_draws(self.values, draws.weights))
        table["shift"] = (table["mean"] - self.mean) / self.sd
        shape, error = self._reliability(draws.weights, table["mean"].to_numpy(), table["sd"].to_numpy())
        if shape > _MOST_SHAPE or error > _MOST_ERROR:
            _warn(
                f"These priors are too far from the fitted ones for reweighting: the weights' Pareto shape is "
                f"{shape:.2f} (limit {_MOST_SHAPE}), and the error {error:.2f} posterior sds (limit {_MOST_ERROR})"
            )
        return table

    def _reliability(self, weights: Array, mean: Array, sd: Array) -> tuple[float, float]:
        """The Pareto shape of new weights, and the largest error of a mean in sds."""
        terms = (self.values - mean[:, None]) / np.maximum(sd, 1e-300)[:, None] * weights
        error = self._error(terms)[np.isfinite(self.sd)].max(initial=np.linalg.norm(weights))
        # Weights that hardly change have a tail that matters little, whatever its shape.
        moved = abs(weights - self.weights).sum() > _LEAST_MOVED
        return weighted.pareto_shape(weights) if moved else -np.inf, float(error)

    def _error(self, terms: Array) -> Array:
        """Of a sum of centred terms. Those at one theta count as one, unless there are too few thetas to tell."""
        groups = len(self.weights) // self.repeats
        together = self.repeats if groups > _LEAST_THETAS else 2
        return np.asarray(np.linalg.norm(terms.reshape(*terms.shape[:-1], together, -1).sum(axis=-2), axis=-1))

    @property
    def _labels(self) -> pd.Index:
        return pd.Index([parameter.label for parameter in self.parameters], name="label")

    def _scores(self) -> Array:
        """Their covariances with a log density are the changes in each mean, in sds, and in each log precision."""
        z = (self.values - self.mean[:, None]) / self.sd[:, None]
        return np.stack([z, 1 - z * z])

    def _centred(self, logs: Array) -> Array:
        return np.asarray((logs - (logs @ self.weights)[..., None]) * self.weights)

    def _total(self, factors: Mapping[priors.Labels, Array]) -> Array:
        return np.asarray(sum(factors.values(), np.zeros(len(self.weights))))

    def _overlaps(self) -> list[float]:
        """The prior probability of each 95% interval."""
        own = priors.marginals(self.compiled, self.theta @ self.weights)
        ends = weighted.quantiles(self.values, self.weights, np.array([0.025, 0.975]))
        return [_mass(own[p.label], p.domain, *pair) for p, pair in zip(self.parameters, ends, strict=True)]


def _mass(prior: Prior | None, domain: Domain, low: float, high: float) -> float:
    if prior is None or not prior.proper or low == high:
        return np.nan
    edges = (np.geomspace if domain.low >= 0 else np.linspace)(low, high, 513)
    return float(priors.density(prior, domain, (edges[1:] + edges[:-1]) / 2) @ np.diff(edges))


def _name(labels: priors.Labels) -> str:
    return labels[0] + f" and {len(labels) - 1} more" * (len(labels) > 1)


def _warn(problem: str) -> None:
    warnings.warn(f"{problem}. Refit with other priors= to be sure.", AccuracyWarning, stacklevel=5)
