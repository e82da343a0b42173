"""How far a posterior is from that of Markov chains."""

import numpy as np
import pandas as pd

from jointinla.engines.posterior import Diagnostics

_PROMISED = pd.Series({"mean": 0.1, "sd": 0.1, "q025": 0.25, "q975": 0.25})  # in posterior sds
# The Monte Carlo error of each over that of the mean, in a normal law. An sd and a tail mix no faster than the rest.
_NOISE = pd.Series({"mean": 1.0, "sd": 1.0, "q025": 3.5, "q975": 3.5})
_ALLOWED = 2.0  # Monte Carlo errors


def against_chains(own: pd.DataFrame, chains: pd.DataFrame, diagnostics: Diagnostics) -> pd.DataFrame:
    """From the two summaries."""
    errors = (own[_PROMISED.index] - chains[_PROMISED.index]).div(chains["sd"], axis=0)
    table = pd.concat(
        [own[["mean", "sd"]], chains[["mean", "sd"]].add_prefix("mcmc_"), errors.add_prefix("d_")], axis=1
    )
    table = table.assign(
        mc_error=diagnostics.mc_error, r_hat=diagnostics.r_hat, effective_size=diagnostics.effective_size
    )
    return table.assign(
        ok=(errors.abs() <= _PROMISED.to_numpy() + _ALLOWED * np.outer(table["mc_error"], _NOISE)).all(axis=1)
    )
