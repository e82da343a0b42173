"""How the processor's cores are used: one pool for our kernels, and none for BLAS."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, contextmanager
from contextvars import ContextVar
from functools import cache, cached_property
from itertools import pairwise

import numba
from threadpoolctl import ThreadpoolController


class _SerialBlas(ContextDecorator):
    """Hold BLAS to one thread while any fit runs. Its idle threads spin, and would take cores from the kernels."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0

    @cached_property
    def _controller(self) -> ThreadpoolController:
        return ThreadpoolController()

    def __enter__(self) -> None:
        with self._lock:
            self._users += 1
            if self._users == 1:
                self._limit = self._controller.limit(limits=1, user_api="blas")

    def __exit__(self, *raised: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._limit.restore_original_limits()


serial_blas = _SerialBlas()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(numba.config.NUMBA_NUM_THREADS, thread_name_prefix="jointinla")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


_alone: ContextVar[bool] = ContextVar("alone", default=False)


@contextmanager
def one_thread() -> Iterator[None]:
    """For a fit that runs beside others, which use the other cores."""
    with _alone.set(True), serial_blas:
        yield


def thread_count() -> int:
    return 1 if _alone.get() else int(numba.config.NUMBA_NUM_THREADS)


def in_parallel(task: Callable[[slice], None], items: int, most_threads: int) -> None:
    """Run `task` on slices that cover `range(items)`. Items are independent, so the split changes no result."""
    threads = max(1, min(thread_count(), items, most_threads))
    own, *others = (slice(a, b) for a, b in pairwise(items * j // threads for j in range(threads + 1)))
    running = [_pool().submit(task, share) for share in others]
    task(own)
    for future in running:
        future.result()
