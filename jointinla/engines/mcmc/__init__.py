"""The MCMC engine: the No-U-Turn sampler on the exact posterior, from where INLA ends."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral, Real

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines.field import GaussianField
from jointinla.engines.inla import INLA
from jointinla.engines.laplace import Laplace, integrated
from jointinla.engines.mcmc import sampler
from jointinla.engines.mcmc.drawn import Drawn, Numbered
from jointinla.engines.mcmc.joint import Joint
from jointinla.engines.posterior import Check, Diagnostics, Moments, Points, Posterior, Report
from jointinla.engines.quadrature.marginal import Marginal
from jointinla.errors import ArgumentError
from jointinla.model.model import Model
from jointinla.threads import serial_blas

_LEAST = {"chains": 2, "warmup": 20, "draws": 8, "seed": 0}
_MOST_CHAINS = 128
_DRAWS, _LONGER = 250, 4
_MOST_R_HAT, _LEAST_SIZE, _MOST_DIVERGENT = 1.05, 400, 0.0025  # the last as a share of the draws
_SITE_DRAWS = 256
_ADVICE = (
    "The chains have not mixed. Run longer ones with ji.MCMC(draws=), and against divergences raise target_accept=. "
    "If that fails, the data say little about some parameters: give them more informative priors."
)


@dataclass(frozen=True, kw_only=True)
class MCMC:
    """The No-U-Turn sampler, from the extra `[mcmc]`. The chains run in step, so many cost little more than few.

    warmup, draws: of each chain. By default there are 250 draws, and then a run of 1,000 if those fail a check.
    seed: the same one gives the same draws.
    target_accept: a higher one takes shorter steps, which diverge less often.
    """

    chains: int = 16
    warmup: int = 200
    draws: int | None = None
    seed: int = 0
    target_accept: float = 0.8

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            value = _DRAWS if name == "draws" and self.draws is None else getattr(self, name)
            if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
                raise ArgumentError(f"{name}= must be a whole number from {least}, not {value!r}.")
        if self.chains > _MOST_CHAINS:
            raise ArgumentError(f"chains= can be at most {_MOST_CHAINS}, since each has a thread.")
        if not (isinstance(self.target_accept, Real) and 0 < self.target_accept < 1):
            raise ArgumentError(f"target_accept= must lie between 0 and 1, not {self.target_accept!r}.")

    def fit(self, model: Model, report: Report) -> Posterior:
        sampler.require_sampler()
        return self.after(model, INLA().fit(model, report), report)

    @serial_blas
    def after(self, model: Model, start: Posterior, report: Report) -> Posterior:
        """From another posterior of the model, which also lends its marginal likelihood."""
        sampler.require_sampler()
        if not model.nodes and not model.hyperparameters:
            raise ArgumentError("This model has no parameters, and so nothing to sample.")
        chains = _Chains(model, start)
        first = chains.run(self, self.warmup, self.draws or _DRAWS, self.target_accept, report)
        if self.draws or first.diagnostics.ok:
            return first
        report("a check has failed, so the chains run again, for longer")
        accept = max(self.target_accept, 0.95) if first.diagnostics.divergences else self.target_accept
        return chains.run(self, 2 * self.warmup, _LONGER * _DRAWS, accept, report)


class _Chains:
    """A state holds theta, whitened by the first posterior, and then the normal numbers of any `Joint`."""

    def __init__(self, model: Model, start: Posterior) -> None:
        self._model, self._start, self._hyper = model, start, len(model.hyperparameters)
        self._first = Points(start.draws.theta[: self._hyper], start.draws.weights)
        mean, covariance = self._first.moments()
        self._mean, self._root = mean[:, None], np.linalg.cholesky(covariance + 1e-12 * np.eye(self._hyper))
        self._target: Laplace | Joint
        if all(outcome.gaussian for outcome in model.outcomes):
            self._target, self._normals = integrated(model), int(not self._hyper)  # a chain needs one
        else:
            theta = start.draws.matched(_SITE_DRAWS)
            nodes = start.conditional.draw(theta, np.random.default_rng(0))
            self._target = Joint(GaussianField(model), theta[: self._hyper], nodes)
            self._normals = self._target.size - self._hyper

    def run(self, engine: MCMC, warmup: int, draws: int, accept: float, report: Report) -> Posterior:
        report(f"starting {engine.chains} chains in {self._hyper + self._normals} dimensions")
        seed = int(np.random.default_rng(engine.seed).integers(2**63))
        lengths = {"chains": int(engine.chains), "warmup": int(warmup), "draws": int(draws)}
        run = sampler.sample(self._gradient, self._initial, report, **lengths, seed=seed, target_accept=float(accept))
        state = self._unwhitened(run.states.reshape(len(run.states), -1))
        theta, weights = state[: self._hyper], np.full(state.shape[1], 1 / state.shape[1])
        conditional: Laplace | Drawn
        if isinstance(target := self._target, Laplace):
            points, conditional, coefficients = Points(theta, weights), target, target.coefficients(theta)[1]
            noise = np.random.default_rng(seed).standard_normal(coefficients.mean.shape)
            drawn = coefficients.mean + np.sqrt(coefficients.variance) * noise
        else:
            nodes, first = target.nodes(state), self._start.conditional
            drawn = nodes[: len(self._model.coefficients.parameters)]
            above = first.state(theta, nodes[first.shared]) if isinstance(first, Marginal) else theta
            points = Numbered(np.vstack([above, np.arange(len(weights))]), weights)
            conditional, coefficients = Drawn(nodes, len(drawn), first), Moments(drawn, 0 * drawn)
        values = np.vstack([drawn, self._model.values(theta)]).reshape(-1, engine.chains, draws)
        diagnostics = _diagnose([own.label for own in self._model.parameters], values, warmup, run.divergences)
        start = self._start
        return Posterior(points, coefficients, conditional, points, diagnostics, start.log_evidence, start.mode)

    def _initial(self, rng: np.random.Generator) -> Array:
        theta = self._first.theta[:, rng.choice(len(self._first.weights), p=self._first.weights)]
        return np.append(np.linalg.solve(self._root, theta - self._mean[:, 0]), rng.standard_normal(self._normals))

    def _unwhitened(self, state: Array) -> Array:
        return np.vstack([self._mean + self._root @ state[: self._hyper], state[self._hyper :]])

    def _gradient(self, state: Array) -> tuple[Array, Array]:
        if isinstance(self._target, Laplace) and not self._hyper:
            return -(state[0] ** 2) / 2, -state
        log_density, slopes = self._target.gradient(self._unwhitened(state))
        slopes[: self._hyper] = self._root.T @ slopes[: self._hyper]
        return log_density, slopes


def _diagnose(labels: list[str], values: Array, warmup: int, divergences: int) -> Diagnostics:
    """`values` are by parameter, chain and draw."""
    from arviz_stats.base import array_stats

    def by_label(statistic: Callable[..., Array], **options: object) -> dict[str, float]:
        return {label: float(statistic(own, **options)) for label, own in zip(labels, standard, strict=True)}

    _, chains, draws = values.shape
    standard = (values - values.mean(axis=(1, 2), keepdims=True)) / values.std(axis=(1, 2), keepdims=True)
    r_hat, sizes = by_label(array_stats.rhat), by_label(array_stats.ess)
    checks = (
        Check("largest R-hat", float(np.max([*r_hat.values()], initial=1)), _MOST_R_HAT),
        Check(
            "smallest effective size", int(np.nan_to_num([*sizes.values(), chains * draws]).min()), _LEAST_SIZE, True
        ),
        Check("divergences", divergences, int(_MOST_DIVERGENT * chains * draws)),
    )
    return Diagnostics(
        f"MCMC by NUTS: {chains} chains, each of {draws:,} draws after {warmup:,} to warm up.",
        checks,
        _ADVICE,
        r_hat=r_hat,
        effective_size=sizes,
        mc_error=by_label(array_stats.mcse),
        divergences=divergences,
    )
