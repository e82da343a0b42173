"""The methods of a fit that question its priors and hand it on."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from jointinla import arguments
from jointinla.errors import ArgumentError
from jointinla.results import inference_data
from jointinla.results.result import Result
from jointinla.results.sensitivity import Sensitivity
from jointinla.threads import serial_blas


class Exporting(Result):
    @serial_blas
    def sensitivity(self, *, each: bool = False) -> pd.DataFrame:
        """Which parameters the priors drive, with a row for each. See docs/sensitivity.md.

        `shift` is how fast the posterior mean moves, in posterior sds, as the power of the priors grows from 1, and
        `share` is the priors' share of the posterior precision. `overlap` is the prior probability of the 95% interval.
        `driven` says whether any of these is large, and `by` names the prior. `each` splits the first two by prior.
        """
        if not isinstance(each, bool):
            raise ArgumentError("each= must be True or False.")
        draws = Sensitivity(self.written, self.posterior)
        return draws.by_prior() if each else draws.overall()

    @serial_blas
    def reweight(self, priors: Mapping[str, str] | None = None, *, power: float = 1) -> pd.DataFrame:
        """`summary()` under other priors, without refitting, and each mean's `shift` in posterior sds.

        `priors` are as in `ji.fit`; the rest stay as fitted. All are then raised to `power`. An `AccuracyWarning` says
        that they are too far from the fitted ones for the result to be trusted.
        """
        if arguments.number("power", power) <= 0:
            raise ArgumentError(f"power= must be above zero, not {power!r}.")
        return Sensitivity(self.written, self.posterior).reweighted(priors, power)

    @serial_blas
    def to_arviz(self, draws: int = 500, *, seed: Any = 0, log_likelihood: bool = True) -> Any:
        """ArviZ's `xarray.DataTree`, whose `to_netcdf` stores the posterior. See docs/results.md for its layout.

        draws: in each of four chains. They are not from a Markov chain, so `r_hat` says nothing about the fit.
        log_likelihood: whether to include it, which takes 8 bytes for each row and draw.
        """
        if not isinstance(log_likelihood, bool):
            raise ArgumentError("log_likelihood= must be True or False.")
        count, rng = arguments.count("draws", draws), arguments.generator(seed)
        return inference_data.convert(self, count, rng, log_likelihood)
