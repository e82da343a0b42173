"""The accuracy that the default integration works toward, and the checks that it reports."""

from dataclasses import dataclass

import numpy as np

from jointinla.engines import weighted
from jointinla.engines.posterior import Check, Moments, Points
from jointinla.model.model import Model

# A fifth of the promise: each mean within 0.1 posterior sd, each sd within 10%, each 95% limit within 0.25 sd.
TARGET = weighted.Errors(mean=0.02, sd=0.02, limit=0.05)
_SLACK = 2  # a run that ends on its budget still passes with errors this many times the target
_MOST_DISAGREEMENT = 4.5  # standard errors; exceeded by chance about once in 1,000 fits of 70 parameters


@dataclass(frozen=True, eq=False)
class Assessment:
    errors: weighted.Errors
    disagreement: float

    @staticmethod
    def of(model: Model, points: Points, chains: int) -> "Assessment":
        with np.errstate(all="ignore"):  # degenerate weights give NaN, which fails every check
            values = model.values(points.theta)
            return Assessment(
                *(judge(values, points.weights, chains) for judge in (weighted.errors, weighted.disagreement))
            )

    @property
    def shortfall(self) -> float:
        """How many times as many draws would reach the target."""
        return float(np.nan_to_num(np.max(np.divide(self.errors, TARGET)) ** 2, nan=np.inf))

    @property
    def settled(self) -> bool:
        return self.disagreement <= _MOST_DISAGREEMENT

    def checks(self) -> list[Check]:
        names = "means", "sds", "95% limits"
        return [
            *(
                Check(f"Monte Carlo error of the {name}, in posterior sds", error, _SLACK * target)
                for name, error, target in zip(names, self.errors, TARGET, strict=True)
            ),
            Check("gap between the halves of the run, in standard errors", self.disagreement, _MOST_DISAGREEMENT),
        ]


@dataclass(frozen=True, eq=False)
class Integration:
    """The outcome of one way to integrate over theta."""

    method: str
    points: Points
    coefficients: Moments
    checks: list[Check]
    draws: Points | None = None  # if not the points
