"""Tell the user what a long fit is doing."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from jointinla.algebra.simd.compiled import on_first_compile
from jointinla.engines.posterior import Report
from jointinla.errors import ArgumentError

_QUIET_SECONDS = 5.0
_COMPILING = (
    "compiling the numerical kernels, which takes some seconds. Later runs skip this if a cache folder is writable "
    "(NUMBA_CACHE_DIR chooses one)."
)


@contextmanager
def reporting(progress: bool | None) -> Iterator[Report]:
    """Always, never, or with None only after some seconds."""
    if not isinstance(progress, bool | None):
        raise ArgumentError("progress= must be True, False or None.")
    with on_first_compile(lambda: _reporter(progress is not False)(_COMPILING)):
        yield _reporter(progress)


def _reporter(progress: bool | None) -> Report:
    began = time.perf_counter()

    def report(stage: str) -> None:
        if progress or (progress is None and time.perf_counter() - began > _QUIET_SECONDS):
            print(f"jointinla: {stage}", file=sys.stderr, flush=True)

    return report
