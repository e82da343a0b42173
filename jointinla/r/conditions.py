"""The errors and warnings of R code."""

import warnings

from jointinla.errors import Error


class RError(Error, ValueError):
    """R would stop here too."""


class Unsupported(Error, ValueError):
    """R could go on here, so a script's `tryCatch` does not catch this."""


class RWarning(UserWarning):
    """R would warn here too."""


def warn(message: str) -> None:
    warnings.warn(message, RWarning, stacklevel=2)
