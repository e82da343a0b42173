"""DIC, WAIC and CPO, laid out over the rows of the call's response."""

import math
from typing import NamedTuple

import numpy as np

from jointinla.model.priors import LOG_2PI
from jointinla.results.fit import Fit
from jointinla.results.scores.rows import Scores
from jointinla.rinla.plan import Plan
from jointinla.rinla.results.named import Later, Named


class MarginalLikelihood(NamedTuple):
    """R-INLA's two estimates of its logarithm. Both hold the one accurate integral."""

    integration: float
    gaussian: float


class Criteria:
    def __init__(self, plan: Plan, fit: Fit) -> None:
        self._plan, self._fit, self._count = plan, fit, len(plan.likelihoods)
        self._rows, self._family = self._laid_out(fit.scores()), np.full(len(plan.link), np.nan)
        for number, own in enumerate(plan.likelihoods, 1):
            self._family[own.rows] = number
        self._seen = ~np.isnan(self._family)

    def dic(self) -> Named:
        rows, family = self._rows, self._family[self._seen].astype(int) - 1
        by_family = [np.bincount(family, own[self._seen], self._count) for own in (rows.dic, rows.p_dic)]
        dic, p_eff = (float(own.sum()) for own in by_family)
        totals = {"dic": dic, "p.eff": p_eff, "mean.deviance": dic - p_eff, "deviance.mean": dic - 2 * p_eff}
        shares = {"family.dic": by_family[0], "family.p.eff": by_family[1], "family": self._family}
        return Named.of("dic", totals | shares | {"local.dic": rows.dic, "local.p.eff": rows.p_dic})

    def waic(self) -> Named:
        rows = self._rows
        totals = {"waic": float(rows.waic[self._seen].sum()), "p.eff": float(rows.p_waic[self._seen].sum())}
        return Named.of("waic", totals | {"local.waic": rows.waic, "local.p.eff": rows.p_waic})

    def cpo(self) -> Named:
        failure = np.where(self._seen, ~np.isfinite(self._rows.log_cpo), np.nan)
        pit = Later(lambda: self._laid_out(self._fit.scores(chances=True)).up_to)
        return Named.of("cpo", {"cpo": np.exp(self._rows.log_cpo), "pit": pit, "failure": failure})

    def po(self) -> Named:
        return Named.of("po", {"po": np.exp(self._rows.p_waic - self._rows.waic / 2)})

    def _laid_out(self, of_model: Scores) -> Scores:
        table, starts = np.full((len(of_model), len(self._plan.link)), np.nan), self._fit.model.model.row_starts
        for own in self._plan.likelihoods:
            if own.outcome is not None:
                scores = Scores(*(part[starts[own.outcome] : starts[own.outcome + 1]] for part in of_model))
                table[:, own.rows] = scores if own.noise is None else _of_pseudo_observations(scores, own.noise)
        return Scores(*table)


def _of_pseudo_observations(solved: Scores, noise: float) -> Scores:
    """In the limit, each row's error keeps its normal prior. Without the row, the term's own prior predicts it."""
    ones, deviance = np.ones(len(solved.dic)), LOG_2PI + 2 * math.log(noise)
    return solved._replace(
        dic=(deviance + 2) * ones, p_dic=ones, waic=(deviance + math.log(2) + 1) * ones, p_waic=ones / 2
    )
