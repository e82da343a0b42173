"""The methods of a fit that score and check it."""

from jointinla.results.result import Result


class Checking(Result):
    pass
