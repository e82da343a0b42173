"""The three ways to a likelihood's maximum: exactly, by quadrature over subjects, or by Laplace's approximation."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import linalg

from jointinla.algebra.arrays import Array
from jointinla.engines import lattice
from jointinla.engines.field import GaussianField
from jointinla.engines.laplace import Laplace
from jointinla.engines.ml.factored import Factored
from jointinla.engines.ml.pinned import PinnedField, PinnedSites, Profile
from jointinla.engines.mode import Mode, RanAway, climb
from jointinla.engines.posterior import Check, Report
from jointinla.engines.quadrature.charts import Whitened
from jointinla.engines.quadrature.marginal import Marginal
from jointinla.engines.sites import errors
from jointinla.engines.target import Section
from jointinla.model.model import Model
from jointinla.model.priors import LOG_2PI

MOST_DIMENSIONS = 7

_LAPLACE = "Laplace's approximation"
_NODES = 3, 4, 5, 7, 10, 15, 22, 33, 49, 70, 100, 145
_FIRST_POINTS, _MOST_POINTS = 9, 22_000  # of a subject's rule: the least that are worth starting with, and the most
_ROUGH, _EXACT = 0.3, 3e-4  # tolerances of a search
_STILL = 0.01  # a move of the estimates in standard errors, or of the log likelihood, that counts as none
_MOST_MOVE, _MOST_ERROR = 0.1, 0.1
_MOST_REPEATS = 8
_FEW_STEPS, _MANY_STEPS = 6, 60  # a rule that is too coarse has a gradient that its values do not follow
_DIFFERENCE, _STEP = 1e-2, 0.05  # in standard errors: for second derivatives, and for third
_PROBES = 32
CONFOUNDED = 25.0  # a variance, over that with the other parameters known
_SIGMA_SHARE = -0.5  # the log of what random effects usually leave of the residuals' sd


class Peak(NamedTuple):
    target: Factored
    mode: Mode
    log_likelihood: float
    conditional: Laplace | Marginal
    coefficients: Callable[[Array], Array] | None  # from theta, unless they are still to be solved for
    method: str
    checks: tuple[Check, ...] = ()
    advice: str = ""
    rule: str = ""


def exactly(model: Model, restricted: bool) -> Peak:
    likelihood = Laplace(GaussianField(model, priors=False)) if restricted else Profile(PinnedField(model))
    start = (target := Factored(likelihood, model, _EXACT)).initial().copy()
    start[[j for j, own in enumerate(target.parameters) if own.kind == "family"]] = _SIGMA_SHARE * bool(model.terms)
    mode = climb(target, start)
    if mode.inflation.max(initial=0) > CONFOUNDED:  # the curvature along a ridge hangs on being right on it
        with suppress(RanAway):
            mode = climb(target, mode.theta, mode.root)
    laplace = likelihood if isinstance(likelihood, Laplace) else likelihood.laplace
    method = "The random effects are integrated out exactly."
    return Peak(target, mode, _height(target, mode), laplace, None, method if model.terms else "")


def by_laplace(model: Model, chosen: bool, report: Report) -> Peak:
    """It starts from the maximum with the coefficients integrated out. If it was not `chosen`, its error is checked."""
    sites = PinnedSites(PinnedField(model))
    first = climb(target := Factored(sites, model, _ROUGH), target.initial())
    root = linalg.block_diag(first.root, sites.hold(target.theta(first.theta[:, None])[:, 0]))
    target = Factored(sites, model, _EXACT)
    mode = climb(target, np.append(first.theta, target.initial()[len(first.theta) :]), root)
    sites.settle(target.theta(mode.theta[:, None])[:, 0], mode.root)
    peak = Peak(target, mode, _height(target, mode), sites, sites.drawn_coefficients, "")
    if not model.terms:
        return peak
    peak = peak._replace(method=f"The random effects are integrated out by {_LAPLACE}.", rule=_LAPLACE)
    if chosen:
        return peak
    report("measuring the Laplace error")
    theta = target.around(mode.theta[:, None], mode.root @ lattice.normals(len(mode.theta), _PROBES))
    check = Check("estimate of Laplace's error, in standard errors", errors.estimate(sites, theta)[0], _MOST_ERROR)
    advice = "This model's random effects allow no quadrature. The default engine corrects most of that error."
    return peak._replace(checks=(check,), advice=advice)


def by_quadrature(plain: Marginal, report: Report) -> Peak:
    """Each round takes more nodes, and a search from the last round's maximum, until that stops moving."""
    rank, shares = int(plain.rank.max()), _shares(plain)
    first, *finer = [own for own in _NODES if _FIRST_POINTS <= own**rank <= _MOST_POINTS] or [1]
    last, move, nodes = _with_shared_sds_held(plain) if shares else None, np.inf, first
    for _ in range(_MOST_REPEATS):
        try:
            last, move = _round(plain, first, last, _MANY_STEPS)
        except RanAway:  # perhaps only for the rule's own error
            if not finer:
                raise
            first = nodes = finer.pop(0)
        if move < (_MOST_MOVE if finer else _STILL):
            break
    for nodes in finer:
        report(f"searching for the maximum with {nodes} nodes")
        try:
            last, move = _round(plain, nodes, last, _FEW_STEPS if nodes < finer[-1] else _MANY_STEPS)
        except RanAway:
            if nodes == finer[-1]:
                raise
        else:
            if move < _STILL:
                break
    assert last is not None
    parts = [f"adaptive Gauss-Hermite quadrature with {nodes} nodes{f' along each of {rank} axes' * (rank > 1)}"]
    parts = parts * bool(rank) + [f"{_LAPLACE} for those that the subjects share"] * shares
    if not parts:
        return last
    return last._replace(
        method=f"The random effects are integrated out by {', and '.join(parts)}.",
        checks=(Check("last move of the log likelihood, or of an estimate in standard errors", move, _MOST_MOVE),),
        advice="The quadrature has not settled, as when many responses are constant. Use fewer random effects.",
        rule="quadrature" * bool(rank),
    )


def _shares(plain: Marginal) -> bool:
    return len(plain.blocks.shared) > len(plain.model.coefficients.parameters)


def _round(plain: Marginal, nodes: int, last: Peak | None, steps: int) -> tuple[Peak, float]:
    """With how far it moved."""
    marginal = plain if last is None else _near(plain, last)
    target = Factored(
        marginal := marginal.by_gauss_hermite(nodes), plain.model, _ROUGH if plain.model.terms else _EXACT
    )
    start, root, constant = target.initial().copy(), None, -plain.field.log_volume
    if last is not None:
        kept = plain.hyper if _shares(plain) else len(start)
        start[:kept], root = last.mode.theta[:kept], last.mode.root if last.mode.root.size else None
    if isinstance(marginal.chart, Whitened):
        integrated = plain.hyper + np.flatnonzero(marginal.chart.integrated)
        slope, log_integral = _laplace_step(target, start, integrated)
        target, constant = target.tilted(slope, start), constant + log_integral
    mode = climb(target, start, root, _DIFFERENCE, steps)
    peak = Peak(target, mode, _height(target, mode) + constant, marginal, marginal.drawn_coefficients, "")
    return peak, _move(last, peak) if last and last.mode.root.size else np.inf


def _near(plain: Marginal, last: Peak) -> Marginal:
    assert isinstance(last.conditional, Marginal)
    theta = last.target.theta(last.mode.theta[:, None])
    if not _shares(plain):
        plain.warm_start(theta[:, 0])
        return plain
    # The shared terms' sds do not change the data's curvature, and a tiny one would swamp it.
    usual = np.where(plain.plain_axes()[: plain.hyper].any(axis=1), theta[: plain.hyper, 0], plain.model.initial())
    return plain.charted(usual, last.conditional.shared_nodes(theta)[:, 0])


def _with_shared_sds_held(plain: Marginal) -> Peak:
    """A place to make the first chart at."""
    section = Section(target := Factored(plain, plain.model, _ROUGH), plain.plain_axes())
    point = section.whole(climb(section, section.initial()).theta[:, None])[:, 0]
    return Peak(target, Mode(point, np.eye(0), -np.inf), -np.inf, plain, plain.drawn_coefficients, "")


def _laplace_step(target: Factored, point: Array, integrated: Array) -> tuple[Array, float]:
    """What integrating over these nearly standard normal coordinates adds to the slope, and to the height.

    The chart holds the data's curvature along them fixed. The slope is from its change, and moves them off their mode.
    """
    steps = _STEP * np.eye(len(point))[:, integrated]
    centre, up, down = np.split(
        target.gradient(point[:, None] + np.column_stack([0 * point, steps, -steps]))[1],
        [1, 1 + len(integrated)],
        axis=1,
    )
    slope, curvature = np.sum(up + down - 2 * centre, axis=1) / (2 * _STEP**2), (down - up)[integrated] / (2 * _STEP)
    return slope, float(
        len(integrated) * LOG_2PI - np.linalg.slogdet(curvature)[1] - np.sum(slope[integrated] ** 2)
    ) / 2


def _height(target: Factored, mode: Mode) -> float:
    return float(mode.log_density - target.added(mode.theta[:, None])[0])


def _move(last: Peak, peak: Peak) -> float:
    around = peak.mode.theta[:, None] + np.column_stack([0 * peak.mode.theta, 1e-3 * peak.mode.root])
    before, now = _located(last, last.mode.theta[:, None]), _located(peak, around)
    moves = (now[:, 0] - before[:, 0]) / np.linalg.norm(now[:, 1:] - now[:, :1], axis=1) * 1e-3
    return float(np.abs([*moves, peak.log_likelihood - last.log_likelihood]).max())


def _located(peak: Peak, points: Array) -> Array:
    """In coordinates that do not depend on the chart."""
    assert peak.coefficients is not None
    hyper = len(peak.conditional.model.hyperparameters)
    return np.vstack([points[:hyper], peak.coefficients(peak.target.theta(points))])
