"""How kernels are compiled, cached and spread over threads."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from itertools import pairwise
from typing import Any

import numba
from numba.core import event


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL; numba's own threads do not survive a fork."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install folder nor the user's cache folder is writable
        return numba.njit(**options)(function)


@contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if a kernel has to be compiled, and not if all of them come from the cache."""
    once = cache(notify)

    class Listener(event.Listener):
        def on_start(self, started: Any) -> None:
            if started.data["dispatcher"].py_func.__module__.startswith(__package__):
                once()

        def on_end(self, ended: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="jointinla")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parallel(task: Callable[[slice], None], items: int, most_threads: int) -> None:
    """Run `task` on slices that cover `range(items)`. Items are independent, so the split changes no result."""
    threads = max(1, min(numba.config.NUMBA_NUM_THREADS, items, most_threads))
    own, *others = (slice(a, b) for a, b in pairwise(items * j // threads for j in range(threads + 1)))
    running = [_pool().submit(task, share) for share in others]
    task(own)
    for future in running:
        future.result()
