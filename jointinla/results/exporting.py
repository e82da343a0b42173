"""The methods of a fit that question its priors and hand it on."""

from jointinla.results.result import Result


class Exporting(Result):
    pass
