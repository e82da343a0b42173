import os
import tempfile

import pytest

# Each run compiles afresh, as a user's first fit does.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    os.environ["NUMBA_CACHE_DIR"] = _cache.name

from hypothesis import settings

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def factoriser(monkeypatch):
    """Make the sparse solver use its lanes, or else one of the libraries, as it does for large fields."""
    from jointinla.algebra.solvers import cholesky, general

    def choose(name):
        if name == "cholmod":
            pytest.importorskip("sksparse")
        monkeypatch.setattr(cholesky, "installed", lambda: cholesky.Cholmod if name == "cholmod" else cholesky.Qdldl)
        if name != "lanes":
            monkeypatch.setattr(general, "_MOST_LANE_CELLS", 0)

    return choose
