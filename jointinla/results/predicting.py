"""The methods of a fit that predict."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from jointinla import arguments
from jointinla.algebra.arrays import Array
from jointinla.compiler.events import events_of, people_are_rows
from jointinla.compiler.landmarks import Landmark
from jointinla.compiler.new_data import NewData
from jointinla.compiler.simulation import draw_effects
from jointinla.engines.posterior import Drawing
from jointinla.errors import ArgumentError, require_choice
from jointinla.model.piecewise import has_law
from jointinla.results.prediction import prediction, residuals
from jointinla.results.prediction.residuals import Aligned
from jointinla.results.result import Draws, Result
from jointinla.results.summaries import derived
from jointinla.threads import serial_blas

_LEAST_DRAWS = 256  # fewer stratified draws would miss the tails


class Predicting(Result):
    def predict(
        self,
        newdata: Any = None,
        given: Any = None,
        *,
        effects: str = "subject",
        kind: str = "mean",
        outcome: str | Sequence[str] | None = None,
        per_subject: Any = None,
        landmark: float | None = None,
    ) -> pd.DataFrame:
        """A row for each outcome and row of `newdata`, under its index. By default: the rows of `given`, or of the fit.

        `effects` is "subject" for each row's own subject, who is new if the id is unknown or there is no id column;
        "population" for the mean over subjects; or "typical" for random effects of zero. `kind` is "mean",
        "observation" or "link". `given` holds the history of new subjects, who never inherit a fitted one's effects.
        With a `landmark`, only their history up to that time counts, and that they were then free of the event.

        previous() reads the subject's earlier rows in `newdata`, and in `given` or else the fit. A row that has none
        gets NaN. A column of `newdata` that is named as the term, such as "previous(y)", states its value instead.
        """
        require_choice("effects", effects, ["subject", "population", "typical"])
        require_choice("kind", kind, ["mean", "observation", "link"])
        if given is not None and effects != "subject":
            raise ArgumentError(f"given= is a subject's history, which effects={effects!r} would not use. Drop one.")
        newdata = given if newdata is None else newdata
        if newdata is None and per_subject is not None:
            raise ArgumentError("per_subject= describes the subjects of newdata. Give newdata too.")
        if landmark is not None and given is None:
            raise ArgumentError("landmark= cuts the history in given=. Give that too.")
        compiled, time = self.written, None if landmark is None else arguments.landmark(landmark)
        data = None if newdata is None else NewData(compiled, newdata, given, per_subject, time)
        known = list(compiled.observed if data is None else data.wanted)
        lawless = [own.name for own in compiled.model.outcomes if not has_law(own)]
        names = arguments.listed(outcome) if outcome is not None else [n for n in known if n not in lawless] or known
        for name in names:
            require_choice("outcome", name, self.model.observed)
            if name not in known:
                raise ArgumentError(f"newdata has no table for the outcome {name!r}. Add one.")
            if name in lawless and kind != "link":
                raise ArgumentError(f'{name!r} has a hazard, and no mean. Use fit.survival, or kind="link".')
        if not names or len(set(names)) < len(names):
            raise ArgumentError("outcome= must name one or more outcomes, each once.")
        events = events_of(compiled.observed)
        causes = compiled.competing or events * (len(events) == 1)
        if time is not None and people_are_rows(compiled.observed, causes):
            raise ArgumentError("landmark= needs subjects who are single people. Fit with subject= as their column.")
        known_then = Landmark(compiled, data, causes) if data and time is not None else None
        return prediction.predict(compiled, self._draws, data, names, effects, kind, known_then)

    def fitted(self) -> Aligned:
        """Each row's posterior mean, with the index of the data, a column by outcome and NaN where it is not used."""
        return residuals.aligned(self.written, residuals.fitted(self.written, self._draws))

    def residuals(self, kind: str = "response", seed: Any = 0) -> Aligned:
        """Laid out as `fitted()`. `kind` is "response", "pearson" or "quantile"; `seed` spreads a discrete quantile.

        "cox_snell" and "martingale" are for times to an event.
        """
        require_choice("kind", kind, ["response", "pearson", "quantile", *residuals.OF_EVENTS])
        return residuals.aligned(
            self.written, residuals.of_kind(self.written, self._draws, kind, arguments.generator(seed))
        )

    def simulate(self, n: int = 100, seed: Any = None, *, subjects: str = "same") -> pd.DataFrame:
        """Posterior predictive responses, indexed by outcome and the user's row, with a column for each of `n` draws.

        With `subjects="new"`, all random effects are drawn anew. Trends and maps stay as they were fitted.
        previous() reads the observed values, so each row is drawn given its real history.
        """
        require_choice("subjects", subjects, ["same", "new"])
        n, rng, model = arguments.count("n", n), arguments.generator(seed), self.model.model
        draws = self.draw_latent(max(n, _LEAST_DRAWS), rng)
        chosen = rng.permutation(draws.nodes.shape[1])[:n]
        theta, nodes = (np.take(own, chosen, axis=1) for own in draws)
        if subjects == "new":
            roots = [block.root(own) for block, own in model.by_block(theta)]
            effects = draw_effects(model, roots, nodes[: len(model.coefficients.parameters)], rng)
            nodes[: len(effects)] = effects
            for placed in self.written.series if model.fields else ():
                placed.require_proper(field := self.written.fields[placed])
                nodes[field.nodes] = field.draw(model.scalar_values(theta), rng)
        return self.model.replicates(model.scalar_values(theta), nodes, rng)

    def simulate_prior(self, n: int = 100, seed: Any = None) -> pd.DataFrame:
        """Prior predictive responses, laid out as by `simulate`."""
        return self.written.simulate_prior(n, seed)

    def derive(self, quantities: Any) -> pd.DataFrame:
        """Summarise a dict of weights by label, a function of a table like `sample()`, or a dict of these by name."""
        return derived.derive(self.model.model, self.posterior, quantities)

    def draws_of(self, nodes: Array) -> Draws:
        """Only these nodes, the coefficients and the fields may be read: the subjects' own take most of the work."""
        engine = self.posterior.conditional
        return self._shared if isinstance(engine, Drawing) and np.isin(nodes, engine.shared).all() else self._draws

    @cached_property
    @serial_blas
    def _shared(self) -> Draws:
        engine, theta = self.posterior.conditional, self.posterior.draws.matched(self.draw_count(fine=True))
        assert isinstance(engine, Drawing)
        nodes = np.zeros((self.model.model.nodes, theta.shape[1]))
        nodes[engine.shared] = engine.shared_nodes(theta)
        return Draws(theta[: len(self.model.model.hyperparameters)], nodes)

    @cached_property
    def _draws(self) -> Draws:
        count = self.draw_count(fine=True)
        return self.latent if count == self.draw_count() else self.draw_latent(count, np.random.default_rng(0))
