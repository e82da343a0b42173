"""Run nutpie's NUTS with all chains in step, so that one call of the kernels serves them all."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from jointinla.algebra.arrays import Array
from jointinla.engines.posterior import Report
from jointinla.errors import ConvergenceError

Gradient = Callable[[Array], tuple[Array, Array]]

_PATIENCE = 10.0  # seconds after which a chain that asks for nothing is taken to have ended
_REPORT_SECONDS = 2.0


class Run(NamedTuple):
    states: Array  # by coordinate, chain and draw
    divergences: int


def require_sampler() -> None:
    try:
        import nutpie  # noqa: F401
    except ImportError as error:
        raise ImportError('MCMC needs nutpie. Install it with: pip install "jointinla[mcmc]"') from error


def sample(
    gradient: Gradient,
    start: Callable[[np.random.Generator], Array],
    report: Report,
    *,
    chains: int,
    warmup: int,
    draws: int,
    **options: Any,
) -> Run:
    import nutpie
    from nutpie.compiled_pyfunc import from_pyfunc

    size, lockstep = len(start(np.random.default_rng(0))), _Lockstep(gradient, chains, warmup + draws)
    model = from_pyfunc(
        size,
        lambda: lockstep.gradient,
        lambda *seeds: partial(lockstep.record, count(1)),
        [np.dtype(float)],
        [(size,)],
        ["state"],
        make_initial_point_fn=lambda seed: start(np.random.default_rng(seed)),
    )
    options |= {"chains": chains, "cores": chains, "tune": warmup, "draws": draws, "save_warmup": False}
    running = nutpie.sample(model, progress_bar=False, blocking=False, **options)
    try:
        while True:
            try:
                trace = running.wait(timeout=_REPORT_SECONDS)
                break
            except TimeoutError:
                done = lockstep.done // chains
                report(f"warming up: {done} of {warmup}" if done < warmup else f"drawing: {done - warmup} of {draws}")
    except BaseException as error:
        lockstep.open()
        if isinstance(error, RuntimeError):
            raise ConvergenceError(f"The sampler failed: {error}") from error
        running.cancel()
        raise
    return Run(np.moveaxis(trace.posterior["state"].to_numpy(), -1, 0), int(trace.sample_stats["diverging"].sum()))


@dataclass(eq=False)
class _Request:
    state: Array
    ready: threading.Lock
    answer: tuple[float, Array] | None = None


class _Lockstep:
    """Each chain has a thread. The last to ask for a gradient works out those of all."""

    def __init__(self, gradient: Gradient, chains: int, length: int) -> None:
        self._gradient, self._running, self._length = gradient, chains, length
        self._lock, self.done = threading.Lock(), 0
        self._waiting: list[_Request] = []

    def gradient(self, state: Array) -> tuple[float, Array]:
        request = _Request(state, threading.Lock())
        request.ready.acquire()
        with self._lock:
            self._waiting.append(request)
            self._serve()
        if not request.ready.acquire(timeout=_PATIENCE):
            with self._lock:
                if request.answer is None:
                    self._running = len(self._waiting)
                    self._serve()
        assert request.answer is not None, "the gradient failed in another chain's thread"
        return request.answer

    def record(self, own_draws: Iterator[int], state: Array) -> dict[str, Array]:
        with self._lock:
            self.done += 1
            self._running -= next(own_draws) == self._length
            self._serve()
        return {"state": state}

    def open(self) -> None:
        """End every chain's present draw at once, as if it had diverged."""
        with self._lock:
            self._running, self._gradient = 0, lambda states: (np.full(states.shape[1], -np.inf), 0 * states)
            self._serve()

    def _serve(self) -> None:
        if not self._waiting or len(self._waiting) < self._running:
            return
        # The order in which threads arrive must not change any rounding.
        requests, self._waiting = sorted(self._waiting, key=lambda request: request.state[0]), []
        try:
            log_density, slopes = self._gradient(np.column_stack([request.state for request in requests]))
            for request, *answer in zip(requests, log_density.tolist(), np.ascontiguousarray(slopes.T), strict=True):
                request.answer = answer[0], answer[1]
        finally:
            for request in requests:
                request.ready.release()
