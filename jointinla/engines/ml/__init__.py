"""The maximum likelihood engine."""

from contextlib import suppress
from dataclasses import dataclass

from jointinla.engines.field import GaussianField
from jointinla.engines.ml import searches
from jointinla.engines.ml.estimates import Estimates
from jointinla.engines.ml.identification import require_distinct_variances
from jointinla.engines.mode import RanAway
from jointinla.engines.posterior import Posterior, Report
from jointinla.engines.quadrature.marginal import Marginal
from jointinla.errors import ArgumentError, ConvergenceError, some
from jointinla.model.model import Model
from jointinla.model.piecewise import Piecewise
from jointinla.threads import serial_blas


@dataclass(frozen=True, kw_only=True)
class ML:
    """Maximum likelihood, with the random effects integrated out as exactly as the model allows. No prior is used.

    reml: restricted maximum likelihood, for Gaussian outcomes.
    laplace: use Laplace's approximation even where quadrature can be had, as lme4 does by default.
    """

    reml: bool = False
    laplace: bool = False

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, bool):
                raise ArgumentError(f"{name}= must be True or False.")

    @serial_blas
    def fit(self, model: Model, report: Report) -> Posterior:
        report(f"searching for the maximum of {len(model.parameters)} parameters")
        try:
            peak = self._peak(model, report)
        except RanAway as error:
            require_distinct_variances(model)
            raise ConvergenceError(
                f"The search for the likelihood's maximum did not converge; it ran away in {error.labels}. This "
                "happens when the terms fit an outcome exactly, or when the data cannot tell two parameters apart. "
                "Simplify the model, or use the default engine, whose priors bound them."
            ) from None
        estimates = Estimates(peak, self.reml)
        if peak.mode.inflation.max(initial=0) > searches.CONFOUNDED or not estimates.regular:
            require_distinct_variances(model)
        return estimates.posterior()

    def _peak(self, model: Model, report: Report) -> searches.Peak:
        if not (others := [outcome.name for outcome in model.outcomes if not outcome.gaussian]):
            return searches.exactly(model, self.reml)
        if self.reml:
            raise ArgumentError(f'REML is for Gaussian outcomes, and {some(others)} is not. Use engine="ml".')
        if not self.laplace and (marginal := _for_quadrature(GaussianField(model, priors=False))):
            if marginal.rank.any():
                return searches.by_quadrature(marginal, report)
            with suppress(RanAway):  # here it is only a quicker way to the same approximation
                peak = searches.by_quadrature(marginal, report)
                if all(check.ok for check in peak.checks):
                    return peak
        return searches.by_laplace(model, self.laplace, report)


def _for_quadrature(field: GaussianField) -> Marginal | None:
    """A hazard has many rows, and so takes this way even if no subject has an effect."""
    marginal, model = Marginal.if_small(field), field.model
    worth_sharing = model.effects or any(isinstance(outcome, Piecewise) for outcome in model.outcomes)
    if marginal is None and worth_sharing and not field.has_targets:
        marginal = Marginal.sharing(field)
    return marginal if marginal and marginal.rank.max() <= searches.MOST_DIMENSIONS else None
