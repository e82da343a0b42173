"""The observed values that an association conditions on."""

from dataclasses import dataclass

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.compiler.observations import Observations
from jointinla.errors import ArgumentError

_STEP = 1e-6  # of the response's sd, for a derivative


@dataclass(frozen=True)
class Covariate:
    """A binomial's value counts the successes in its usual number of trials."""

    name: str
    seen: Observations

    @property
    def normal(self) -> bool:
        """Whether its working response is the predictor plus normal noise."""
        return self.seen.family.normal

    @property
    def trials(self) -> float:
        return max(1, round(np.median(self.seen.family.trials(self.seen.response))))

    def responses(self, values: Array) -> Array:
        return self.seen.family.form(values, np.full(len(values), self.trials))

    def log_density(self, value: float, eta: Array, parameters: Array) -> Array:
        y = self.responses(np.array([value]))
        density = next(density for rows, density in self.seen.family.cases(y) if rows[0])
        return np.asarray(density(y[0], eta, *parameters))

    def ends(self, value: float | None, mean: float, varied: bool) -> Array:
        """The two values to compare, which are equal for a covariate that is held fixed."""
        family, mean = self.seen.family, mean * self.trials
        if family.discrete:
            default = np.floor(mean * (1 - 1e-9)) if varied else np.round(mean)
            ends = (default if value is None else value) + np.array([0.0, varied])
        else:
            ends = (mean if value is None else value) + _STEP * self.seen.response.std() * np.array([-1, 1]) * varied
        if not family.inside(self.responses(ends)).all():
            rule = "must be a possible response"
            if varied:
                rule += ", and so must one more" if family.discrete else ", and not at the end of its range"
            raise ArgumentError(
                f"value={ends[0] if family.discrete else ends.mean():g} for {self.name!r} {rule}. "
                f"A {family.name} response is {family.support}."
            )
        return np.asarray(ends)
