"""Tell the user what a long fit is doing."""

import sys
import threading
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
    reporter = _Reporter(progress)
    if progress is not False:
        threading.Thread(target=reporter.remind, daemon=True).start()
    try:
        with on_first_compile(lambda: _Reporter(progress is not False)(_COMPILING)):
            yield reporter
    finally:
        reporter.ended.set()


class _Reporter:
    def __init__(self, progress: bool | None) -> None:
        self._progress, self._stage, self.ended = progress, "starting", threading.Event()
        self._began = self._printed = time.perf_counter()

    def __call__(self, stage: str) -> None:
        self._stage = stage
        if self._progress or (self._progress is None and time.perf_counter() - self._began > _QUIET_SECONDS):
            self._print(stage)

    def remind(self) -> None:
        """One stage of a large fit can take minutes."""
        while not self.ended.wait(_QUIET_SECONDS):
            if (now := time.perf_counter()) - self._printed >= _QUIET_SECONDS:
                self._print(f"{self._stage} ({now - self._began:.0f} s so far)")

    def _print(self, line: str) -> None:
        self._printed = time.perf_counter()
        print(f"jointinla: {line}", file=sys.stderr, flush=True)
