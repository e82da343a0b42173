"""The INLA engine: find the modes of p(theta | y), then integrate over theta."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jointinla.engines import lattice
from jointinla.engines.field import GaussianField
from jointinla.engines.inla.accuracy import Integration
from jointinla.engines.inla.basins import Basin
from jointinla.engines.inla.designs import DESIGNS
from jointinla.engines.inla.hamiltonian import hamiltonian_sample
from jointinla.engines.inla.importance import importance_sample
from jointinla.engines.inla.mode import find_modes
from jointinla.engines.inla.target import Target
from jointinla.engines.laplace import Laplace
from jointinla.engines.likelihood import Likelihood
from jointinla.engines.posterior import Check, Diagnostics, Moments, Posterior, Report
from jointinla.engines.quadrature.blocks import Blocks
from jointinla.engines.quadrature.kernel import TASKS
from jointinla.engines.quadrature.marginal import Marginal
from jointinla.engines.quadrature.refinement import laplace_error, refine
from jointinla.engines.solvers import SOLVERS
from jointinla.errors import ArgumentError, require_choice
from jointinla.model.model import Model
from jointinla.threads import serial_blas

_ADVICE = (
    "The summaries may be off by more than 0.1 posterior sd. The data say little about some hyperparameters: "
    "simplify the random effects, or give those parameters more informative priors."
)


@dataclass(frozen=True, kw_only=True)
class INLA:
    """Integrated nested Laplace approximation.

    integration: "auto" measures its own error and works until it is small; "eb", "grid" and "ccd" are the
        classical rules, which are not checked.
    correct: False is classical INLA, for which "auto" means a grid up to two hyperparameters and "ccd" above.
    strategy: the approximation to the latent marginals. For Gaussian outcomes all of them are exact, and the same.
    solver: "arrow" or "sparse" overrides the choice made from the model's sparsity.
    """

    integration: str = "auto"
    correct: bool = True
    strategy: str = "auto"
    solver: str = "auto"

    def __post_init__(self) -> None:
        require_choice("integration", self.integration, ["auto", *DESIGNS])
        require_choice("strategy", self.strategy, ["auto", "gaussian", "simplified_laplace", "laplace"])
        require_choice("solver", self.solver, SOLVERS)
        if not isinstance(self.correct, bool):
            raise ArgumentError("correct= must be True or False.")

    @serial_blas
    def fit(self, model: Model, report: Report) -> Posterior:
        field = GaussianField(model)
        if not all(outcome.gaussian for outcome in model.outcomes):
            likelihood = Likelihood(model, field.basis, TASKS)
            return fit_by_quadrature(Marginal(field, likelihood, Blocks(field, likelihood)), report)
        laplace = Laplace(field, self.solver)
        report(f"searching for the mode of {len(model.hyperparameters)} hyperparameters")
        modes = find_modes(laplace)
        if self.integration == "auto" and self.correct:
            basins = [Basin(laplace, modes, own, report) for own in range(len(modes))]
            result, caveat = checked_integration(laplace, basins, report), ""
        else:
            classical = "grid" if len(modes[0].theta) <= 2 else "ccd"
            result = DESIGNS.get(self.integration, DESIGNS[classical])(laplace, modes[0])
            caveat = " The error of this rule is not checked."
        found = f"; {len(modes)} modes" * (len(modes) > 1)
        method = f"INLA with the {laplace.solver.name} solver{found}; {result.method}.{caveat}"
        diagnostics = Diagnostics(method, tuple(result.checks), _ADVICE)
        return Posterior(result.points, result.coefficients, laplace, result.draws or result.points, diagnostics)


def fit_by_quadrature(marginal: Marginal, report: Report) -> Posterior:
    modes = find_modes(marginal)
    marginal.warm_start(modes[0].theta)
    z = lattice.normals(len(marginal.parameters), 32)
    marginal, _ = refine(marginal, modes[0].theta[:, None] + modes[0].root @ z, 0.15)
    basins = [Basin(marginal, modes, own, report) for own in range(len(modes))]
    theta = basins[0].warp(z)[0]
    marginal, error = refine(marginal, theta, 0.03)
    result = checked_integration(marginal, basins, report)
    checks = (Check("quadrature", error, 0.05), *result.checks)
    diagnostics = Diagnostics(
        f"{np.bincount(marginal.levels)} {result.method}", checks, _ADVICE, laplace_error(marginal, theta)
    )
    drawn = marginal.drawn_coefficients(result.points.theta)
    return Posterior(result.points, Moments(drawn, np.zeros_like(drawn)), marginal, result.points, diagnostics)


def checked_integration(target: Target, basins: Sequence[Basin], report: Report) -> Integration:
    """Importance sampling, or Hamiltonian moves if its checks fail."""
    for basin in basins:
        basin.settle(target, report)
    result = importance_sample(basins, report)
    if all(check.ok for check in result.checks):
        return result
    return hamiltonian_sample(target, result.points, basins[0].warp.mode.root, report)
