"""R's named lists, with items that are worked out when they are asked for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from numbers import Integral
from typing import Any, NamedTuple

from jointinla.errors import ArgumentError, some, suggest

_MOST_SHOWN = 12


class NoSuchItem(ArgumentError, AttributeError, KeyError):
    """It is all three, so that `hasattr`, `in` and `get` work."""

    def __str__(self) -> str:
        return str(self.args[0])


class Later(NamedTuple):
    """An item that is slow to work out."""

    value: Callable[[], Any]


class Named(Mapping[str, Any]):
    """An item is reached by its name, by its position from 0, or as an attribute with underscores for dots."""

    def __init__(self, what: str, names: Sequence[str], item: Callable[[int], Any]) -> None:
        self._what, self._names, self._item = what, names, item

    @staticmethod
    def of(what: str, items: Mapping[str, Any]) -> Named:
        """It hands out copies."""
        return Named(what, list(items), partial(_copy_of, list(items.values())))

    def __getitem__(self, key: str | int) -> Any:
        if isinstance(key, Integral) and not isinstance(key, bool):
            if not -len(self) <= key < len(self):
                raise NoSuchItem(f"{self._what} has {len(self)} items, counted from 0, and so none at {key}.")
            return self._item(int(key) % len(self))
        if key not in self:
            raise self._absent(key)
        return self._item(self._positions[str(key)])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or hasattr(type(self), name):
            return object.__getattribute__(self, name)  # so that an error inside a property shows as it is
        return self[name]

    def __contains__(self, key: object) -> bool:
        return isinstance(key, str) and key in self._positions

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *(name for name in self._positions if name.isidentifier())]

    def __repr__(self) -> str:
        if isinstance(self._item, partial) and self._item.func is _copy_of:
            return "\n".join(f"{name}: {value}" for name, value in self.items())
        return f"{self._what}: {some(self._names, _MOST_SHOWN) or 'empty'}"

    def _absent(self, key: object) -> NoSuchItem:
        return NoSuchItem(f"{self._what} has no {key!r}. {suggest(key, self._names[:1000])}")

    @cached_property
    def _positions(self) -> dict[str, int]:
        exact = {name: j for j, name in enumerate(self._names)}
        return {name.replace(".", "_"): j for name, j in exact.items()} | exact


def _copy_of(values: Sequence[Any], position: int) -> Any:
    return own.value() if isinstance(own := values[position], Later) else copy(own)
