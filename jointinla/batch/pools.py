"""Hand chunks of fits to local processes or to a Dask cluster, and go on when a worker dies."""

import pickle
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent import futures
from typing import Any, Protocol

import pandas as pd

from jointinla.batch.fits import Chunk, Done, Recipe, failure, tabled
from jointinla.batch.jobs import Own

_CHUNK_SECONDS = 1.0
_AHEAD = 2  # chunks under way for each worker
_LOST = "The worker that ran this fit died, perhaps for lack of memory"

_recipe: Recipe  # of a local worker process


class Pool(Protocol):
    @property
    def workers(self) -> int: ...

    def submit(self, chunk: Chunk) -> futures.Future[Done]: ...

    def restart(self) -> None:
        """Called first, and whenever work has been lost."""

    def close(self) -> None: ...


class Here:
    workers = 1

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe

    def submit(self, chunk: Chunk) -> futures.Future[Done]:
        future: futures.Future[Done] = futures.Future()
        future.set_result(self._recipe.run(chunk))
        return future

    def restart(self) -> None:
        pass

    def close(self) -> None:
        pass


class Processes:
    """Loky's need no `if __name__ == "__main__"`, and take functions and families that a script defines."""

    def __init__(self, recipe: Recipe, workers: int) -> None:
        self._recipe, self.workers = recipe, workers
        self._executor: Any = None

    def submit(self, chunk: Chunk) -> futures.Future[Done]:
        return self._executor.submit(_run_kept, chunk)

    def restart(self) -> None:
        import cloudpickle
        from loky import ProcessPoolExecutor

        self.close()
        self._executor = ProcessPoolExecutor(
            self.workers, initializer=_keep, initargs=[cloudpickle.dumps(self._recipe)]
        )

    def close(self) -> None:
        if self._executor is not None:
            self._executor.shutdown(kill_workers=True)


def _keep(pickled: bytes) -> None:
    global _recipe
    _recipe = pickle.loads(pickled)


def _run_kept(chunk: Chunk) -> Done:
    return _recipe.run(chunk)


class Cluster:
    def __init__(self, recipe: Recipe, client: Any) -> None:
        self._recipe, self._client, self._executor = recipe, client, client.get_executor(pure=False)

    @property
    def workers(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def submit(self, chunk: Chunk) -> futures.Future[Done]:
        return self._executor.submit(_run_on, self._sent, _Opaque(chunk))

    def restart(self) -> None:
        self._sent = self._client.scatter(self._recipe, broadcast=True, hash=False)

    def close(self) -> None:
        self._executor.shutdown(wait=False)  # this cancels what is under way


class _Opaque:
    """Dask would search lists and dicts for its own objects."""

    def __init__(self, chunk: Chunk) -> None:
        self.chunk = chunk


def _run_on(recipe: Recipe, given: _Opaque) -> Done:
    return recipe.run(given.chunk)


def run_all(
    pool: Pool, own: Sequence[Own], numbers: Sequence[int], seconds: float
) -> Iterator[tuple[pd.DataFrame, bool]]:
    """Rows as they come, and whether they are final. `seconds` is a guess at one fit's time.

    Work that is lost with a worker is done again one fit at a time, so that only a fit that kills its worker fails.
    """
    waiting, lost = deque(numbers), list[int]()
    running: dict[futures.Future[Done], list[int]] = {}
    pool.restart()
    try:
        while waiting or running:
            workers = pool.workers
            while waiting and not lost and len(running) < (_AHEAD * workers if workers > 1 else 1):
                size = max(1, int(min(_CHUNK_SECONDS / seconds, len(waiting) / (2 * _AHEAD * workers))))
                chunk = [waiting.popleft() for _ in range(size)]
                try:
                    running[pool.submit([(number, own[number]) for number in chunk])] = chunk
                except futures.BrokenExecutor:
                    lost += chunk
            for future in futures.wait(running, return_when=futures.FIRST_COMPLETED).done:
                chunk = running.pop(future)
                if (done := _result(future)) is None:
                    lost += chunk
                else:
                    seconds = (seconds + done.seconds / len(chunk)) / 2
                    yield done.rows, True
            if lost and not running:
                yield from _singly(pool, own, lost)
                lost = []
    finally:
        pool.close()


def _singly(pool: Pool, own: Sequence[Own], numbers: Sequence[int]) -> Iterator[tuple[pd.DataFrame, bool]]:
    pool.restart()
    for number in numbers:
        if done := _result(future := pool.submit([(number, own[number])])):
            yield done.rows, True
        else:
            cause = "it was cancelled" if future.cancelled() else type(future.exception()).__name__
            yield tabled([failure(number, f"{_LOST} ({cause}).")]), False
            pool.restart()


def _result(future: futures.Future[Done]) -> Done | None:
    """A fit's own errors are rows, so any other is that of a worker."""
    try:
        return future.result()
    except Exception:
        return None
