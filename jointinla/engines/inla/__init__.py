"""The INLA engine: find the modes of p(theta | y), then integrate over theta."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from jointinla.algebra.solvers import SOLVERS
from jointinla.engines.field import GaussianField
from jointinla.engines.inla import routes
from jointinla.engines.inla.designs import DESIGNS
from jointinla.engines.laplace import Laplace
from jointinla.engines.posterior import Posterior, Report
from jointinla.engines.sites.step import SiteLaplace
from jointinla.engines.sites.strategies import STRATEGIES
from jointinla.errors import ArgumentError, ConvergenceError, require_choice
from jointinla.model.effects import Effects
from jointinla.model.model import Coefficients, Model, Part
from jointinla.threads import serial_blas


@dataclass(frozen=True, kw_only=True)
class INLA:
    """Integrated nested Laplace approximation. The defaults measure their own error, and work until it is small.

    integration: "eb", "grid" and "ccd" are the classical rules over the hyperparameters, which are not checked.
    strategy: "gaussian", "simplified_laplace" and "laplace" are the classical approximations to the latent
        marginals. They keep Laplace's approximation, whose error is then reported. Gaussian outcomes need none.
    correct: False is classical INLA, which measures no error. "auto" then means the simplified Laplace strategy, and
        a grid up to two hyperparameters or else "ccd".
    solver: "arrow" or "sparse" overrides the choice made from the model's sparsity.
    """

    integration: str = "auto"
    correct: bool = True
    strategy: str = "auto"
    solver: str = "auto"

    def __post_init__(self) -> None:
        require_choice("integration", self.integration, ["auto", *DESIGNS])
        require_choice("strategy", self.strategy, ["auto", *STRATEGIES])
        require_choice("solver", self.solver, SOLVERS)
        if not isinstance(self.correct, bool):
            raise ArgumentError("correct= must be True or False.")

    @serial_blas
    def fit(self, model: Model, report: Report) -> Posterior:
        posterior = self.uncorrected(model, report)
        if isinstance(posterior.conditional, SiteLaplace):
            return routes.with_strategy(posterior, self.strategy, self.correct, report)
        return posterior

    def uncorrected(self, model: Model, report: Report) -> Posterior:
        """Without the strategy, which the hyperparameters and the marginal likelihood do not depend on."""
        posterior = self._route(GaussianField(model), report)
        held = sum(_log_prior_mass(block) for block in model.effects if len(block.free) < len(block.held))
        return replace(posterior, log_evidence=posterior.log_evidence - held)

    def _route(self, field: GaussianField, report: Report) -> Posterior:
        design = None if self.integration == "auto" else self.integration
        best = self.correct and self.strategy == "auto"
        if not (design or self.correct):
            design = "grid" if len(field.model.hyperparameters) <= 2 else "ccd"
        if all(outcome.gaussian for outcome in field.model.outcomes):
            return routes.exactly(Laplace(field, self.solver), design, report)
        if best and not design and self.solver != "sparse":
            return routes.as_needed(field, self.solver, report)
        return routes.given_theta(*routes.settled(SiteLaplace(field, self.solver), best, report), design, report)


def _log_prior_mass(block: Effects) -> float:
    """What is left of a block's prior where some coordinates are held: the marginal likelihood of no data."""
    no_rows = Part((), sparse.csr_array((0, block.size)), np.zeros(0))
    none = Coefficients((), np.eye(0), {(): np.zeros(0)}, (no_rows,), 0.0)
    model = Model((), none, (replace(block, start=0, levels=1),), ())
    try:
        return routes.exactly(Laplace(GaussianField(model)), None, lambda stage: None).log_evidence
    except ConvergenceError:  # a flat prior, which has no mass to speak of
        return 0.0
