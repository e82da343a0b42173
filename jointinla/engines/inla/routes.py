"""The three ways from a model to its posterior: exactly, by quadrature over subjects, or by sites."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines import lattice
from jointinla.engines.field import GaussianField
from jointinla.engines.inla.accuracy import Integration
from jointinla.engines.inla.basins import Basin
from jointinla.engines.inla.designs import DESIGNS
from jointinla.engines.inla.hamiltonian import hamiltonian_sample
from jointinla.engines.inla.importance import importance_sample
from jointinla.engines.laplace import Laplace
from jointinla.engines.mode import Mode, climb, find_modes, polish
from jointinla.engines.posterior import Check, Diagnostics, Moments, Points, Posterior, Report
from jointinla.engines.quadrature import refinement
from jointinla.engines.quadrature.charts import Whitened
from jointinla.engines.quadrature.marginal import MOST_SHARED, Marginal
from jointinla.engines.sites import errors
from jointinla.engines.sites.corrected import Corrected
from jointinla.engines.sites.newton import Newton
from jointinla.engines.sites.propagation import Propagation
from jointinla.engines.sites.step import SiteLaplace
from jointinla.engines.sites.strategies import STRATEGIES, adaptive
from jointinla.engines.target import Section, Target
from jointinla.errors import ConvergenceError
from jointinla.model.piecewise import Piecewise, observation_count

_PROBES = 32  # draws over which an approximation's error is measured
_ROUGH, _FINE = 0.2, 0.05  # errors of the quadrature that will do for the warp, and for the answer
_MOST_CHEAP_RANK = 3  # dimensions of a subject's rule
_MOST_CHEAP_NODES, _MANY_RECORDS = 24, 1000
_MOST_ERROR = 0.1  # in posterior sds

_VAGUE = (
    "The summaries may be off by more than 0.1 posterior sd. The data say little about some hyperparameters: "
    "simplify the random effects, or give those parameters more informative priors."
)
_FAR_FROM_NORMAL = (
    "The summaries may be off by about the error that is left. The random effects are far from normal given the "
    "data, as when many subjects have a constant response. "
)
_USE_QUADRATURE = (
    f"The default engine corrects this in full where subjects share at most {MOST_SHARED} coefficients and nodes."
)


def exactly(laplace: Laplace, design: str | None, report: Report) -> Posterior:
    return given_theta(laplace, _modes(laplace, report), design, report)


def by_quadrature(marginal: Marginal, report: Report) -> Posterior:
    """Coarse rules find the posterior's shape, and then each subject gets the rule that the answer needs."""
    try:
        modes = _modes(marginal, report)
    except ConvergenceError:  # perhaps only for the rules' own error
        modes = _modes(marginal := marginal.at_levels(marginal.levels + 3), report)
    marginal.warm_start(modes[0].theta)
    report("measuring the error of the quadrature")
    ladder = refinement.Ladder(marginal, _around(modes))
    rough = ladder.refine(_ROUGH)
    if rough is not marginal:
        modes = polish(rough, modes)
    if marginal.parameters:
        basins = [Basin(rough, modes, own, report, isinstance(rough.chart, Whitened)) for own in range(len(modes))]
        z = lattice.normals(len(marginal.parameters), _PROBES)
        ladder = refinement.Ladder(rough, _spread_over(modes, [basin.warp(z)[0] for basin in basins]))
        marginal = ladder.refine(_FINE)
        result = _sample(marginal, basins, report)
    else:
        result = _integrate(marginal, modes, None, report)

    found = ladder.laplace_error()
    note = (
        f"Laplace's approximation would be off by up to {found:.2f} posterior sds. Quadrature took its place, "
        f"with up to {marginal.points.max():,} points for a subject."
    )
    check = Check("error left in the quadrature, in posterior sds", ladder.error, _MOST_ERROR)
    diagnostics = Diagnostics(
        f"INLA with quadrature over subjects; {result.method}.",
        (*[check] * bool(marginal.rank.any()), *result.checks),
        _VAGUE if check.ok else _FAR_FROM_NORMAL + "Use fewer random effects, or informative priors on their sds.",
        found,
        (note if marginal.rank.any() else "No random effect needs Laplace's approximation.",),
    )
    drawn = marginal.drawn_coefficients(result.points.theta)
    return Posterior(
        result.points,
        Moments(drawn, np.zeros_like(drawn)),
        marginal,
        result.points,
        diagnostics,
        result.log_integral + ladder.bias,
        modes[0].theta,
    )


def as_needed(field: GaussianField, solver: str, report: Report) -> Posterior:
    """Quadrature where it is cheap. Elsewhere sites, unless their measured error asks for it and it can be had."""
    small = Marginal.if_small(field)
    if small and small.rank.max() <= _MOST_CHEAP_RANK:
        return by_quadrature(small, report)
    if found := _for_hazards(field, small, report):
        return found
    try:
        laplace, modes = settled(SiteLaplace(field, solver), True, report)
    except ConvergenceError:
        if small is None:
            raise
        return by_quadrature(small, report)
    if field.model.effects and not errors.negligible(laplace, _around(modes)):
        centre = modes[0].theta[:, None]
        nodes = np.append(laplace.coefficients(centre)[1].mean, laplace.effects(centre).mean)
        if small:
            return by_quadrature(small, report)
        if marginal := Marginal.sharing(field):
            return by_quadrature(marginal.charted(centre[:, 0], nodes[marginal.blocks.shared]), report)
    return given_theta(laplace, modes, None, report)


def _for_hazards(field: GaussianField, small: Marginal | None, report: Report) -> Posterior | None:
    """A record has many rows along few directions, which sites would follow one by one."""
    model = field.model
    records = sum(observation_count(own) for own in model.outcomes if isinstance(own, Piecewise))
    chart_costs_more = not model.effects and model.nodes > _MOST_CHEAP_NODES and records < _MANY_RECORDS
    if not records or chart_costs_more:
        return None
    if small:
        return by_quadrature(small, report)
    if field.has_targets or not (plain := Marginal.sharing(field)):
        return None
    try:
        charted = _charted_at_mode(plain)
    except ConvergenceError:
        return None
    return by_quadrature(charted, report)


def _charted_at_mode(plain: Marginal) -> Marginal:
    """A chart is only good near where it was made."""
    section = Section(plain, plain.plain_axes())
    state = section.whole(climb(section, section.initial()).theta[:, None])
    rough = plain.charted(state[: plain.hyper, 0], plain.shared_nodes(state)[:, 0])
    state = climb(rough, rough.initial()).theta[:, None]
    return plain.charted(state[: plain.hyper, 0], rough.shared_nodes(state)[:, 0])


def settled(laplace: SiteLaplace, propagate: bool, report: Report) -> tuple[SiteLaplace, list[Mode]]:
    modes = _modes(laplace, report)
    if propagate:
        report("expectation propagation")
        modes = polish(laplace := laplace.by(Propagation), modes)
    laplace.settle(modes[0].theta, modes[0].root)
    return laplace, modes


def with_strategy(posterior: Posterior, strategy: str, measure: bool, report: Report) -> Posterior:
    """Correct the latent marginals of a posterior by sites, and measure the error that is left."""
    laplace, diagnostics = posterior.conditional, posterior.diagnostics
    assert isinstance(laplace, SiteLaplace)
    classical, propagated = "simplified_laplace" if strategy == "auto" else strategy, laplace.method is Propagation
    conditional = Corrected(laplace, adaptive if propagated else STRATEGIES[classical], posterior.points)
    method = diagnostics.method.replace(";", f" and the {'adaptive' if propagated else classical} strategy;", 1)
    diagnostics = replace(diagnostics, method=method, notes=("The Laplace error is not measured.",))
    if measure:
        report("measuring the Laplace error")
        found, left = errors.estimate(laplace, posterior.draws.thinned(laplace.few).theta)
        centre = Points(posterior.points.moments()[0][:, None], np.ones(1))
        if propagated:
            pair = Corrected(laplace.by(Newton), STRATEGIES[classical], centre), conditional
        else:
            pair = conditional, Corrected(laplace.by(Propagation), adaptive, centre)
        found = max(found, errors.of_strategy(*pair))
        done = "Expectation propagation took its place" if propagated else "The strategy was chosen, so it stays"
        check = Check(
            "estimate of the error that is left, in posterior sds", left if propagated else found, _MOST_ERROR
        )
        note = f"Laplace's approximation is off by about {found:.2f} posterior sds. {done}."
        advice = _VAGUE if check.ok else _FAR_FROM_NORMAL + _USE_QUADRATURE
        diagnostics = Diagnostics(method, (check, *diagnostics.checks), advice, found, (note,))
    coefficients = conditional.coefficients(posterior.points.theta, posterior.coefficients)
    return replace(posterior, coefficients=coefficients, conditional=conditional, diagnostics=diagnostics)


def given_theta(laplace: Laplace, modes: Sequence[Mode], design: str | None, report: Report) -> Posterior:
    """The latent field is left normal given theta."""
    result = _integrate(laplace, modes, design, report)
    diagnostics = Diagnostics(
        f"INLA with the {laplace.solver.name} solver; {result.method}.", tuple(result.checks), _VAGUE
    )
    return Posterior(
        result.points,
        result.coefficients,
        laplace,
        result.draws or result.points,
        diagnostics,
        result.log_integral,
        modes[0].theta,
    )


def _modes(target: Target, report: Report) -> list[Mode]:
    report(f"searching for the mode of {len(target.parameters)} parameters")
    return find_modes(target)


def _around(modes: Sequence[Mode]) -> Array:
    z = lattice.normals(len(modes[0].theta), _PROBES)
    return _spread_over(modes, [mode.theta[:, None] + mode.root @ z for mode in modes])


def _spread_over(modes: Sequence[Mode], draws: Sequence[Array]) -> Array:
    """From each mode's draws, a share by its mass."""
    mass = np.exp([mode.log_mass - modes[0].log_mass for mode in modes])
    return np.hstack([own[:, : round(_PROBES * share)] for own, share in zip(draws, mass / mass.sum(), strict=True)])


def _integrate(target: Target, modes: Sequence[Mode], design: str | None, report: Report) -> Integration:
    if not target.parameters:
        return replace(DESIGNS["eb"](target, modes[0]), method="no hyperparameter is free")
    if design:
        result = DESIGNS[design](target, modes[0])
        return replace(result, method=f"{result.method}. The error of this rule is not checked")
    return _sample(target, [Basin(target, modes, own, report) for own in range(len(modes))], report)


def _sample(target: Target, basins: Sequence[Basin], report: Report) -> Integration:
    """Importance sampling, or Hamiltonian moves if its checks fail."""
    for basin in basins:
        basin.settle(target, report)
    result = importance_sample(basins, report)
    if not all(check.ok for check in result.checks):
        result = hamiltonian_sample(target, result.points, basins[0].warp.mode.root, report)
    return replace(result, method=f"{len(basins)} modes; " * (len(basins) > 1) + result.method)
