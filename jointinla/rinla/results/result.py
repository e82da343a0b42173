"""The result of `rinla.inla`."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jointinla.results.fit import Fit
from jointinla.results.summaries.linear import Latent, Linear, as_outcome
from jointinla.rinla.plan import Plan
from jointinla.rinla.results import tables
from jointinla.rinla.results.criteria import Criteria, MarginalLikelihood
from jointinla.rinla.results.layout import Layout, joined
from jointinla.rinla.results.misc import misc
from jointinla.rinla.results.named import Named, NoSuchItem
from jointinla.rinla.results.predictors import Predictors
from jointinla.rinla.results.summary import Summary


class Result(Named):
    """R-INLA's fields, as `r.summary_fixed` or `r["summary.fixed"]`. See docs/rinla-results.md.

    Each is worked out when it is first asked for, and each table is a fresh copy. `fit` is the native result.
    `seconds` are those that the translation and the engine took.
    """

    __eq__, __hash__ = object.__eq__, object.__hash__  # a mapping's would work out every field

    def __init__(self, plan: Plan, fit: Fit, seconds: tuple[float, float] = (np.nan, np.nan)) -> None:
        super().__init__("The result", _FIELDS, self._field)
        self.plan, self.fit, self._seconds = plan, fit, seconds
        self.layout, self._latent = Layout(plan), Latent(fit, plan.quantiles)
        self.hyperparameters = tables.Hyperparameters(plan.hyperparameters, fit.posterior.draws, plan.quantiles)
        self._maps: dict[int, Linear] = {}

    @property
    def names_fixed(self) -> list[str]:
        return list(self.plan.fixed)

    @property
    def summary_fixed(self) -> pd.DataFrame:
        return tables.summary(self._fixed, self.plan.quantiles, self.names_fixed)

    @property
    def marginals_fixed(self) -> Named:
        return tables.marginals("marginals.fixed", self.names_fixed, self._fixed.density)

    @property
    def model_random(self) -> list[str]:
        return [term.model for term in self.plan.terms.values()]

    @property
    def summary_random(self) -> Named:
        ids = [term.ids for term in self.plan.terms.values()]
        return Named(
            "summary.random",
            list(self.plan.terms),
            lambda j: tables.summary(self._term(j), self.plan.quantiles, None, ids[j]),
        )

    @property
    def marginals_random(self) -> Named:
        def of_term(j: int) -> Named:
            labels = [f"index.{node}" for node in range(1, self._term(j).size + 1)]
            return tables.marginals(f"marginals.random[{list(self.plan.terms)[j]!r}]", labels, self._term(j).density)

        return Named("marginals.random", list(self.plan.terms), of_term)

    @property
    def summary_hyperpar(self) -> pd.DataFrame:
        return self.hyperparameters.summary(internal=False)

    @property
    def marginals_hyperpar(self) -> Named:
        return self.hyperparameters.marginals(internal=False)

    @property
    def internal_summary_hyperpar(self) -> pd.DataFrame:
        return self.hyperparameters.summary(internal=True)

    @property
    def internal_marginals_hyperpar(self) -> Named:
        return self.hyperparameters.marginals(internal=True)

    @property
    def summary_linear_predictor(self) -> pd.DataFrame:
        return tables.summary(self._predictors.rows, self.plan.quantiles, self._predictors.labels)

    @property
    def marginals_linear_predictor(self) -> Named:
        return tables.marginals("marginals.linear.predictor", self._predictors.labels, self._predictors.rows.density)

    @property
    def summary_fitted_values(self) -> pd.DataFrame:
        return self._predictors.fitted()

    @property
    def marginals_fitted_values(self) -> Named:
        own = self._predictors
        return tables.marginals("marginals.fitted.values", own.fitted_labels, own.fitted_density)

    @property
    def summary_lincomb_derived(self) -> pd.DataFrame:
        names, rows = self._lincomb
        return tables.summary(rows, self.plan.quantiles, names.copy(), np.arange(1, len(names) + 1))

    @property
    def marginals_lincomb_derived(self) -> Named:
        names, rows = self._lincomb
        return tables.marginals("marginals.lincomb.derived", names, rows.density)

    @property
    def mlik(self) -> MarginalLikelihood:
        value = float(self.fit.posterior.log_evidence - self.plan.missing_constant)
        return MarginalLikelihood(value, value)

    @property
    def dic(self) -> Named:
        return self._criteria.dic()

    @property
    def waic(self) -> Named:
        return self._criteria.waic()

    @property
    def cpo(self) -> Named:
        return self._criteria.cpo()

    @property
    def po(self) -> Named:
        return self._criteria.po()

    @property
    def mode(self) -> Named:
        """`x` is the latent field's mean given the modal `theta`."""
        tags, theta = self.hyperparameters.labels(internal=True), self.fit.posterior.mode[:, None]

        def x() -> Any:
            field = as_outcome(joined(self.layout.sections))
            return field.predictor(self._latent.mean_at(theta), self._latent.model.scalar_values(theta))[:, 0]

        items = [lambda: pd.Series(self.hyperparameters.values(theta, internal=True)[:, 0], tags), x, tags.copy]
        return Named("mode", ["theta", "x", "theta.tags"], lambda j: items[j]())

    @property
    def misc(self) -> Named:
        return misc(self.layout, self.hyperparameters, *self._lincomb)

    @property
    def cpu_used(self) -> pd.Series:
        """In seconds. The tables are worked out later, on demand."""
        return pd.Series([*self._seconds, 0.0, sum(self._seconds)], ["Pre", "Running", "Post", "Total"])

    @property
    def ok(self) -> bool:
        """Whether the fit passed its own checks."""
        return self.fit.diagnostics.ok

    @property
    def args(self) -> Mapping[str, Any]:
        """R's `.args`."""
        return Named.of(".args", self.plan.arguments)

    def summary(self) -> Summary:
        """What `print` shows."""
        return Summary(self)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _field(self, position: int) -> Any:
        return getattr(self, _FIELDS[position].lstrip(".").replace(".", "_"))

    def _absent(self, key: object) -> NoSuchItem:
        if str(key).replace("_", ".") in ("summary.lincomb", "marginals.lincomb"):
            return NoSuchItem(f"Linear combinations are always derived ones. Use '{key}.derived'.")
        return super()._absent(key)

    def _term(self, position: int) -> Linear:
        """A copy with no factor shares the work of its source."""
        if position not in self._maps:
            new = Linear(self._latent, list(self.plan.terms.values())[position].rows)
            self._maps[position] = next((known for known in self._maps.values() if known.equals(new)), new)
        return self._maps[position]

    @cached_property
    def _fixed(self) -> Linear:
        return Linear(self._latent, self.layout.nodes(list(self.plan.fixed.values())))

    @cached_property
    def _lincomb(self) -> tuple[pd.Index, Linear]:
        names, rows = self.plan.lincomb or (pd.Index([]), self.layout.nodes([]))
        return names, Linear(self._latent, rows)

    @cached_property
    def _predictors(self) -> Predictors:
        return Predictors(self.plan, self._latent, self.layout.predictors)

    @cached_property
    def _criteria(self) -> Criteria:
        return Criteria(self.plan, self.fit)


_FIELDS = [
    ".args" if name == "args" else name.replace("_", ".")
    for name, field in vars(Result).items()
    if isinstance(field, property)
]
