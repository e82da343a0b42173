"""The result of `ji.fit`."""

import html
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jointinla import arguments
from jointinla.algebra.arrays import Array
from jointinla.compiler.compiled import CompiledModel
from jointinla.compiler.landmarks import Landmark
from jointinla.compiler.stacked import StackedModel
from jointinla.engines.mcmc import MCMC
from jointinla.engines.posterior import Diagnostics, Drawing, Posterior
from jointinla.engines.progress import reporting
from jointinla.errors import ArgumentError, require_choice
from jointinla.results.association.averaged import population_averaged
from jointinla.results.association.slopes import Association
from jointinla.results.checking import Checking
from jointinla.results.events import courses, proportional
from jointinla.results.events.prognosis import Prognosis
from jointinla.results.exporting import Exporting
from jointinla.results.predicting import Predicting
from jointinla.results.summaries import marginals, mixtures, sampling, statistics
from jointinla.results.summaries.combined import combined
from jointinla.results.summaries.statistics import STATISTICS
from jointinla.results.validation import against_chains
from jointinla.threads import serial_blas

_RATIO_DRAWS = 2**16
_EVENT_DRAWS, _EVENT_CELLS = (256, 4096), 2**18  # for each person, and for all


class Fit(Checking, Predicting, Exporting, Prognosis):
    """A fitted model. `model` is the compiled model, as `ji.build` returns it. Each table is a fresh copy."""

    def __init__(self, model: CompiledModel | StackedModel, posterior: Posterior) -> None:
        super().__init__(model, posterior)
        self._coefficients = model.model.coefficients.parameters
        self._hyperparameters = model.model.hyperparameters
        self._labels = [parameter.label for parameter in model.model.parameters]

    @property
    def diagnostics(self) -> Diagnostics:
        """What was checked; `.ok` says whether all checks passed."""
        return self.posterior.diagnostics

    def summary(self) -> pd.DataFrame:
        """The fixed effects and the hyperparameters, indexed by label."""
        return self._summary.copy()

    @property
    def fixed(self) -> pd.DataFrame:
        """The rows of `summary()` for the fixed effects."""
        return self._summary.iloc[: len(self._coefficients)].copy()

    @property
    def hyper(self) -> pd.DataFrame:
        """The rows of `summary()` for the hyperparameters."""
        return self._summary.iloc[len(self._coefficients) :].copy()

    @property
    def random(self) -> pd.DataFrame:
        """A row for each level of each group and each of its effects, under the user's own ids."""
        return self._random.copy()

    def hazard_ratios(self) -> pd.DataFrame:
        """For one unit more of each term of a proportional hazard, and of each marker that it copies."""
        labels = proportional.ratio_labels(self.written)
        with np.errstate(over="ignore", invalid="ignore"):
            return proportional.ratios(self._summary.loc[labels], *self._ratio_moments(labels))

    def baseline_hazard(self, at: Any) -> pd.DataFrame:
        """A row for each proportional hazard, stratum and time, with all terms at zero but the intercept."""
        if (times := arguments.numbers("at", at)).min() <= 0:
            raise ArgumentError("at= must hold times above 0.")
        return proportional.baselines(self.written, self.draws_of(np.zeros(0, int)), times)

    def covariance(self, group: str | None = None) -> pd.DataFrame:
        """The covariance matrix of a group's random effects, with a row for each entry.

        `fit.covariance()["mean"].unstack(sort=False)` is the square matrix. `group` is needed if there are several.
        """
        blocks, (theta, weights) = self.block_labels(), self.posterior.draws
        groups = list(dict.fromkeys(name for name, _ in blocks))
        if not groups:
            raise ArgumentError("This model has no random effects, and so no covariance matrix.")
        if group is None and len(groups) > 1:
            raise ArgumentError(f"Name the group, one of {groups}.")
        require_choice("group", group := groups[0] if group is None else group, groups)
        own = [pair for pair in zip(blocks, self.model.model.by_block(theta), strict=True) if pair[0][0] == group]
        labels = [label for (_, effects), _ in own for label in effects]
        table, start = np.zeros((len(labels), len(labels), len(STATISTICS))), 0
        for _, (effects, own_theta) in own:
            root, (i, j) = effects.root(own_theta), np.tril_indices(effects.size)
            entries = statistics.of_draws(np.einsum("ikd,jkd->ijd", root, root)[i, j], weights)
            table[start + i, start + j] = table[start + j, start + i] = entries
            start += effects.size
        row, column = np.divmod(np.arange(len(labels) ** 2), len(labels))
        index = pd.MultiIndex([labels, labels], [row, column], names=["row", "column"])
        return pd.DataFrame(table.reshape(len(index), -1), index, STATISTICS)

    def association(
        self,
        outcome: str,
        covariate: str | Sequence[str],
        *,
        at: Any = None,
        lag: float = 0,
        adjust: str | Sequence[str] | None = None,
        profile: Mapping[str, Any] | None = None,
        value: float | Mapping[str, float] | None = None,
        kind: str = "mean",
    ) -> pd.DataFrame:
        """The slope of E[outcome at t | observed covariate at t - lag], with a row for each time t in `at`.

        `adjust` lists other outcomes to hold fixed, also at t - lag. A list of covariates gives each one's slope with
        the others held fixed, indexed by time and covariate. `profile` sets the other columns that the slope depends
        on; by default it is averaged over subjects. `value` is the covariate's value, or a dict of values by name; by
        default each is at its mean at that time. For a discrete covariate the slope is the change from `value` to one
        more. `kind` is "mean" for the outcome's own scale, or "link" for its predictor. If all are Gaussian, neither
        `value` nor `kind` changes the slope.
        """
        covariates, adjust = arguments.listed(covariate), arguments.listed(adjust)
        given, lag = [*covariates, *adjust], arguments.number("lag", lag)
        for name in (outcome, *given):
            require_choice("sub-model", name, self.written.observed)
        if not covariates or len(set(given)) < len(given):
            raise ArgumentError("Give one or more covariates, and name each only once, also counting adjust=.")
        if outcome in given and not lag:
            raise ArgumentError(f"The outcome {outcome!r} can be its own covariate only at another time. Give a lag=.")
        require_choice("kind", kind, ["mean", "link"])
        if not isinstance(value, Mapping):
            value = {} if value is None else dict.fromkeys(covariates, value)
        for name in value:
            require_choice("covariate in value=:", name, given)
        values = {name: arguments.number("value", own) for name, own in value.items()}
        if not isinstance(profile, Mapping | None):
            raise ArgumentError("profile= must be a dict from columns to values, such as {'age': 60}.")
        times = None if at is None else arguments.numbers("at", at)
        question = Association(
            self.written, self.posterior, outcome, covariates, adjust, lag, profile or {}, values, kind
        )
        table = question.table(times)
        return table.droplevel(1) if isinstance(covariate, str) else table

    def population_averaged(self, outcome: str) -> pd.DataFrame:
        """The coefficients of the link of the outcome's mean over all subjects, with its copies folded in."""
        require_choice("sub-model", outcome, self.written.observed)
        return population_averaged(self.written, self.posterior, outcome)

    def combined(self, outcome: str) -> pd.DataFrame:
        """An outcome's coefficients, sds and correlations with its copies folded in, comparable to a mixed model's."""
        require_choice("sub-model", outcome, self.written.observed)
        return combined(self.written, self.posterior, outcome)

    def sample(self, n: int = 1000, seed: Any = None) -> pd.DataFrame:
        """Joint draws from the posterior, with a column for each label."""
        n, rng = arguments.count("n", n), arguments.generator(seed)
        (theta, weights), size = self.posterior.draws, len(self._coefficients)
        chosen = rng.choice(len(weights), n, p=weights)
        coefficients = sampling.coefficients_at(self.posterior, theta, chosen, rng.standard_normal((n, size)))
        values = self.model.model.values(theta[:, chosen])
        return pd.DataFrame(np.hstack([coefficients, values.T]), columns=self._labels)

    def marginal(self, label: str) -> pd.DataFrame:
        """A parameter's posterior density, as the columns `x` and `density`. The points are closest near its peak."""
        require_choice("label", label, self._labels)
        row, posterior = self._labels.index(label), self.posterior
        if row < len(self._coefficients):
            own = mixtures.select(posterior.coefficients, slice(row, row + 1))
            x, density = marginals.mixture_density(own, posterior.points.weights)
        else:
            row -= len(self._coefficients)
            domain = self._hyperparameters[row].domain
            x, density = marginals.smoothed_density(self._values[row], posterior.draws.weights, domain)
        return pd.DataFrame({"x": x, "density": density})

    def validate(self, engine: MCMC | None = None, *, progress: bool | None = None) -> pd.DataFrame:
        """Run MCMC from this fit, and say for each parameter how far the fit is from it. It needs the extra `[mcmc]`.

        The columns `d_` are the fit's statistics less the chains', and `mc_error` is the Monte Carlo error of the
        chains' mean, all in posterior sds. `ok` says whether they agree. `engine` is a configured `ji.MCMC(...)`.
        """
        if not isinstance(engine := MCMC() if engine is None else engine, MCMC):
            raise ArgumentError("engine= must be a ji.MCMC(...), or None.")
        with reporting(progress) as report:
            chains = Fit(self.model, engine.after(self.model.model, self.posterior, report))
        chains.diagnostics.warn_if_failed()
        return against_chains(self._summary, chains._summary, chains.diagnostics)

    def __repr__(self) -> str:
        tables = [f"{title}\n{table.to_string(float_format=number)}" for title, table in self._sections()]
        return "\n\n".join([self.model.description(), *tables, self._closing()])

    def _repr_html_(self) -> str:
        tables = [f"<h4>{title}</h4>{table.to_html(float_format=number)}" for title, table in self._sections()]
        before, after = (f"<pre>{html.escape(part)}</pre>" for part in (self.model.description(), self._closing()))
        return "".join([before, *tables, after])

    def _closing(self) -> str:
        return repr(self.diagnostics)

    def _ratio_moments(self, labels: list[str]) -> tuple[pd.Series, pd.Series]:
        draws = np.exp(self.sample(_RATIO_DRAWS, seed=0)[labels])
        return draws.mean(), draws.std()

    def _chances(self, known: Landmark, at: Array) -> Iterator[courses.Chances]:
        draws = int(np.clip(_EVENT_CELLS // len(known.current(known.causes[0])) // 64 * 64, *_EVENT_DRAWS))
        return courses.chances(known, at, self.draws_of, draws)

    def _sections(self) -> list[tuple[str, pd.DataFrame]]:
        halves = {"Fixed effects": self.fixed, "Hyperparameters": self.hyper}
        return [(title, table[STATISTICS].rename_axis(None)) for title, table in halves.items() if len(table)]

    @cached_property
    def _values(self) -> Array:
        return self.model.model.values(self.posterior.draws.theta)

    @cached_property
    @serial_blas
    def numbers(self) -> Array:
        """Of `summary()`."""
        fixed = statistics.of_mixture(self.posterior.coefficients, self.posterior.points.weights)
        return np.vstack([fixed, statistics.of_draws(self._values, self.posterior.draws.weights)])

    @cached_property
    def _summary(self) -> pd.DataFrame:
        return statistics.labelled(self.model.model.parameters, self.numbers)

    @cached_property
    @serial_blas
    def _random(self) -> pd.DataFrame:
        nodes, engine, first = self.model.random_nodes(), self.posterior.conditional, len(self._coefficients)
        table, (theta, weights) = np.empty((len(nodes), len(STATISTICS))), self.posterior.draws
        drawn = engine.shared[first:] - first if isinstance(engine, Drawing) else np.zeros(0, int)
        if len(drawn) < len(nodes):
            points, moments = self.effect_mixture
            table = statistics.of_mixture(moments, points.weights, rough=True)
        if isinstance(engine, Drawing) and len(drawn):  # these need every draw
            table[drawn] = statistics.of_draws(engine.shared_nodes(theta)[first:], weights)
        return pd.concat([nodes, pd.DataFrame(table, columns=STATISTICS)], axis=1)


def number(value: float) -> str:
    return f"{value:#.4g}".removesuffix(".")
