"""Default fits against long runs of an independent sampler."""

import pytest
import references

import jointinla as ji


@pytest.mark.parametrize("name", references.NAMES)
def test_default_fit_gives_the_answer_of_long_mcmc(name):
    formula, data, options, truth = references.load(name)
    fit = ji.fit(formula, data, **options)
    assert set(fit.summary().index) == set(truth.index)
    assert (references.errors(fit.summary(), truth) <= references.TOLERANCES).all()
    assert fit.diagnostics.ok
