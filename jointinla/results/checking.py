"""The methods of a fit that score and check it."""

from functools import cached_property

import numpy as np
import pandas as pd

from jointinla.engines.leave_out import Refits
from jointinla.errors import ArgumentError, require_choice
from jointinla.model.piecewise import Piecewise, observation_count
from jointinla.results import priors
from jointinla.results.result import Result
from jointinla.results.scores.records import score_records
from jointinla.results.scores.rows import Scores, score_rows
from jointinla.results.scores.subjects import subjects_out
from jointinla.threads import serial_blas


class Checking(Result):
    def criteria(self) -> pd.DataFrame:
        """By outcome and in total: DIC and WAIC with their effective parameters, and `cpo`, minus the sum of log CPO.

        Lower is better for those. The log marginal likelihood `mlik` belongs to the whole model, and higher is better.
        """
        scores, names = self.scores(), list(self.model.observed)
        if "total" in names:
            raise ArgumentError("The last row of the criteria is called 'total'. Give that sub-model another name.")
        starts = np.cumsum([0, *map(observation_count, self.model.model.outcomes[:-1])])
        by_row = np.array([scores.dic, scores.waic, -scores.log_cpo, scores.p_dic, scores.p_waic])
        sums = np.add.reduceat(by_row, starts, axis=1).T
        index = pd.Index([*names, "total"], name="outcome")
        table = pd.DataFrame(np.vstack([sums, sums.sum(axis=0)]), index, ["dic", "waic", "cpo", "p_dic", "p_waic"])
        own = self.posterior.log_evidence if len(names) == 1 else np.nan
        table.insert(0, "mlik", [own] * len(names) + [self.posterior.log_evidence])
        return table

    @serial_blas
    def loo(self, by: str | None = None, outcome: str | None = None) -> pd.DataFrame:
        """Leave out each row in turn, or with `by`, all rows of each value of that column, such as a subject.

        For rows: `cpo` is the density of the response given all other rows, and `pit` the chance of one no higher.
        `uniform_pit` spreads that at random over the chance of a tie. `dic` and `waic` are the row's shares of those.
        With `by`: `log_density` is that of the subject's rows given all other subjects. With `outcome` too, it is that
        of this outcome's rows, also given the subject's other outcomes.
        """
        if outcome is not None:
            require_choice("sub-model", outcome, self.model.observed)
        if by is not None:
            return subjects_out(self.written, self.posterior, self._refits, by, outcome)
        scores, table = self.scores(chances=True), self.model.rows[["outcome", "row"]]
        share = np.random.default_rng(0).random(len(table))
        table = table.assign(
            cpo=np.exp(scores.log_cpo),
            log_cpo=scores.log_cpo,
            pit=scores.up_to,
            uniform_pit=scores.below + share * (scores.up_to - scores.below),
            dic=scores.dic,
            waic=scores.waic,
        )
        return table if outcome is None else table[table["outcome"] == outcome]

    def scores(self, chances: bool = False) -> Scores:
        """Distribution functions can cost more than all the rest, so `below` and `up_to` need `chances`."""
        return self._all_scores if chances or "_all_scores" in vars(self) else self._quick_scores

    @cached_property
    def _all_scores(self) -> Scores:
        return self._score(chances=True)

    @cached_property
    def _quick_scores(self) -> Scores:
        return self._score(chances=False)

    @serial_blas
    def _score(self, chances: bool) -> Scores:
        model, posterior, refits = self.model.model, self.posterior, self._refits
        plain = [not isinstance(own, Piecewise) for own in model.outcomes]
        of_outcome = np.repeat(np.arange(len(plain)), list(map(observation_count, model.outcomes)))
        table = np.empty((len(Scores._fields), len(of_outcome)))
        if any(plain):
            table[:, np.array(plain)[of_outcome]] = score_rows(model, posterior, refits, plain, chances)
        for j, own in enumerate(model.outcomes):
            if isinstance(own, Piecewise):
                table[:, of_outcome == j] = score_records(self.written, own, posterior, refits, self.latent)
        return Scores(*table)

    @cached_property
    def _refits(self) -> Refits:
        return Refits(self.model.model, flat=bool(priors.flat(self.model)))
