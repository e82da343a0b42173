"""How kernels are compiled and cached."""

import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from inspect import getfile, ismodule
from pathlib import Path
from typing import Any

import numba
from numba.core import event


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a serial function that releases the GIL; numba's own threads do not survive a fork."""
    options = {"nogil": True, "error_model": "numpy"}
    # numba names its cache files after this. By itself it would miss a change to a callee or to an argument's class.
    function.__qualname__ += f"_{_fingerprint(function.__module__):x}"
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # neither the install folder nor the user's cache folder is writable
        return numba.njit(**options)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """A piece of other kernels that is too short to be worth a call."""
    return numba.njit(forceinline=True, error_model="numpy")(function)


@cache
def _fingerprint(name: str) -> int:
    """Of a module's source, and of that of the compiled code that it imports."""
    module = sys.modules[name]
    used = {own.__name__ if ismodule(own) else getattr(own, "__module__", "") for own in vars(module).values()}
    others = sorted(own for own in used - {name} if str(own).startswith("jointinla.") and _is_compiled(own))
    return zlib.crc32(Path(getfile(module)).read_bytes() + repr([*map(_fingerprint, others)]).encode())


def _is_compiled(name: str) -> bool:
    return name.startswith(str(__package__)) or not {"kernel", "inlined"}.isdisjoint(vars(sys.modules[name]))


@contextmanager
def on_first_compile(notify: Callable[[], None]) -> Iterator[None]:
    """Call `notify` once if a kernel has to be compiled, and not if all of them come from the cache."""
    once = cache(notify)

    class Listener(event.Listener):
        def on_start(self, started: Any) -> None:
            if started.data["dispatcher"].py_func.__module__.startswith("jointinla."):
                once()

        def on_end(self, ended: Any) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
