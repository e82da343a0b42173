"""The methods of a fit that predict."""

from jointinla.results.result import Result


class Predicting(Result):
    pass
