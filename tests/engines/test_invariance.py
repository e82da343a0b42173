"""What must not change a fit with outcomes that are not Gaussian."""

import functools
import pickle

import numba
import numpy as np
import pytest
import references
from mixed_models import options, visits
from pandas.testing import assert_frame_equal

import jointinla as ji
from jointinla import threads

DATA = visits([7] * 100).assign(rater=np.arange(700) % 9)
RENAMED = DATA.astype({"id": str})  # ids that sort in another order
ROUTES = {
    "quadrature": options("slope"),
    "joint quadrature": options("copy"),
    "sites": {"formula": "count ~ t + f(id) + f(rater)", "family": "poisson"},
}


@pytest.fixture(scope="module", params=ROUTES)
def case(request):
    """A way to fit, and its fit of the data as they are."""

    def fit(data):
        return ji.fit(data=data, **ROUTES[request.param])

    return fit, fit(DATA)


def assert_alike(found, expected):
    assert references.errors(found, expected).max() < 1e-3


def test_the_order_of_rows(case):
    fit, expected = case
    found = fit(DATA.sample(frac=1, random_state=0))
    assert_alike(found.summary(), expected.summary())
    assert_alike(found.random, expected.random)


def test_the_type_of_ids(case):
    fit, expected = case
    assert_alike(fit(RENAMED).summary(), expected.summary())


@pytest.mark.parametrize("route", ROUTES)
def test_the_type_of_ids_for_random_effects(route):
    found, expected = (ji.fit(data=data, **ROUTES[route]) for data in (RENAMED, DATA))
    keys = ["group", "level", "outcome", "term"]
    assert_alike(*(own.random.astype({"level": str}).set_index(keys) for own in (found, expected)))


def test_the_number_of_threads(case, monkeypatch):
    fit, expected = case
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 3 if numba.config.NUMBA_NUM_THREADS == 1 else 1)
    monkeypatch.setattr(threads, "_pool", functools.cache(threads._pool.__wrapped__))
    assert_frame_equal(fit(DATA).summary(), expected.summary(), check_exact=True)


def test_pickling(case):
    fit, expected = case
    found = pickle.loads(pickle.dumps(fit(DATA)))  # before any table is cached
    assert_frame_equal(found.summary(), expected.summary())
    assert_frame_equal(found.random, expected.random)


@pytest.mark.parametrize("rest", ["", "; sick ~ t + f(copy='size', scaled=True)"])
def test_a_lognormal_fit_is_the_gaussian_fit_of_the_log(rest):
    formula, family = "size ~ t + f(id)" + rest, {"sick": "bernoulli"} if rest else {}
    found = ji.fit(formula, DATA.assign(size=np.exp(DATA["x"])), family={"size": "lognormal", **family}, time="t")
    expected = ji.fit(formula, DATA.assign(size=DATA["x"]), family={"size": "gaussian", **family}, time="t")
    assert_alike(found.summary(), expected.summary())
    assert_alike(found.random, expected.random)
