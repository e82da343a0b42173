"""A folder of finished fits. Its layout is a stored format, described in docs/many-fits.md."""

import dataclasses
import hashlib
import json
import os
import types
import uuid
from collections.abc import Callable, Iterator, Mapping
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from jointinla.batch.fits import COLUMNS, tabled
from jointinla.errors import ArgumentError
from jointinla.formula.syntax import Node, text

FORMAT = 1  # raise it when a file, a column or a digest changes
_MANIFEST, _UNFINISHED = "run.json", ".unfinished"


class Checkpoint:
    """`run` holds, by name, what must be the same for a folder's fits to count."""

    def __init__(self, folder: Any, formula: str, run: Mapping[str, Any]) -> None:
        if not isinstance(folder, str | os.PathLike):
            raise ArgumentError(f"checkpoint= must be the path of a folder, not {folder!r}.")
        if not find_spec("pyarrow"):
            raise ImportError('A checkpoint needs pyarrow. Install it with: pip install "jointinla[checkpoint]"')
        self._folder, digests = Path(folder), {name: digest(own) for name, own in run.items()}
        if self._folder.is_file():
            raise ArgumentError(f"checkpoint={str(folder)!r} is a file. Name a folder.")
        self._folder.mkdir(parents=True, exist_ok=True)
        if (self._folder / _MANIFEST).exists():
            self._require_same(digests)
        elif any(not path.name.startswith(".") for path in self._folder.iterdir()):
            raise ArgumentError(f"The folder {str(folder)!r} holds other files. Name an empty or a new one.")
        else:
            manifest = {"format": FORMAT, "jointinla": version("jointinla"), "formula": formula, "digests": digests}
            self._write(_MANIFEST, lambda file: file.write(json.dumps(manifest, indent=1).encode()))

    def read(self) -> pd.DataFrame:
        """Two runs at once may both have finished a fit, which then counts once."""
        parts, seen = [tabled([])], set[int]()
        for path in sorted(self._folder.glob("fits-*.parquet")):
            try:
                rows = pd.read_parquet(path, columns=COLUMNS)
            except (OSError, ValueError) as error:
                raise ArgumentError(f"{path} cannot be read ({error}). Delete it, and its fits run again.") from None
            parts.append(rows[[number not in seen for number in rows["fit"]]])
            seen.update(rows["fit"])
        return pd.concat(parts, ignore_index=True).astype(parts[0].dtypes)

    def add(self, rows: pd.DataFrame) -> None:
        self._write(f"fits-{rows['fit'].iloc[0]:07d}-{uuid.uuid4().hex[:8]}.parquet", rows.to_parquet)

    def _write(self, name: str, write: Callable[[IO[bytes]], Any]) -> None:
        """Whole or not at all, even if the power fails."""
        with (unfinished := self._folder / f".{uuid.uuid4().hex}{_UNFINISHED}").open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(self._folder / name)

    def _require_same(self, digests: Mapping[str, str]) -> None:
        try:
            manifest = json.loads((self._folder / _MANIFEST).read_bytes())
            number, stored = manifest["format"], dict(manifest["digests"])
        except LookupError, TypeError, ValueError:
            raise ArgumentError(
                f"{self._folder / _MANIFEST} is not that of a checkpoint. Name another folder."
            ) from None
        if number != FORMAT:
            raise ArgumentError(f"The checkpoint {str(self._folder)!r} is of format {number}. Upgrade jointinla.")
        if unlike := [name for name in {**digests, **stored} if stored.get(name) != digests.get(name)]:
            raise ArgumentError(
                f"The checkpoint {str(self._folder)!r} is from a run that differs in its {' and '.join(unlike)}. Name "
                "another folder, or delete that one."
            )


def digest(value: Any) -> str:
    """The same in every process and release, which a pickle's is not."""
    total = hashlib.sha256()
    for part in _parts(value, ()):
        own = part if isinstance(part, bytes) else ascii(part).encode()
        total.update(len(own).to_bytes(8) + own)
    return total.hexdigest()


def _parts(value: Any, within: tuple[int, ...]) -> Iterator[Any]:
    def of(*items: Any) -> Iterator[Any]:
        yield len(items)
        for item in items if id(value) not in within else ():
            yield from _parts(item, (*within, id(value)))

    match value:
        case bool() | np.bool_() | str() | bytes() | None:
            yield str(value)
        case int() | float() | np.number():
            yield value.item() + 0.0 if isinstance(value, np.number) else value + 0.0
        case Node():
            yield text(value)
        case pd.DataFrame():
            yield from of(*((str(name), column) for name, column in value.items()))
        case pd.Series() | pd.Index() | pd.api.extensions.ExtensionArray() | np.ndarray():
            yield from _of_array(value)
        case Mapping():
            yield from of(*sorted(value.items(), key=lambda item: str(item[0])))
        case list() | tuple():
            yield from of(*value)
        case set() | frozenset():
            yield from of(*sorted(map(digest, value)))
        case types.FunctionType():
            names = [value.__globals__.get(name) for name in value.__code__.co_names if value.__module__ == "__main__"]
            yield from of(
                value.__code__, value.__defaults__, [own.cell_contents for own in value.__closure__ or ()], names
            )
        case types.CodeType():
            yield from of(value.co_code, value.co_consts, value.co_names)
        case types.ModuleType() | type() | np.ufunc() | types.BuiltinFunctionType():
            yield value.__name__
        case _ if dataclasses.is_dataclass(value):  # a new option, at its default, must not change it
            given = {own.name: getattr(value, own.name) for own in dataclasses.fields(value)}
            usual = {own.name: digest(own.default) for own in dataclasses.fields(value)}
            yield from of(type(value), {name: own for name, own in given.items() if digest(own) != usual[name]})
        case _:
            yield from of(type(value), vars(value) if hasattr(value, "__dict__") else repr(value))


def _of_array(values: Any) -> Iterator[Any]:
    if isinstance(values.dtype, pd.CategoricalDtype):
        yield [str(level) for level in values.dtype.categories], values.dtype.ordered
    series = pd.Series(values.ravel() if isinstance(values, np.ndarray) else values, copy=False)
    yield values.shape, series.isna().to_numpy().tobytes()
    if pd.api.types.is_float_dtype(series):
        yield series.to_numpy("<f8", na_value=0.0).tobytes()
    else:
        yield [str(own) for own in series.dropna().tolist()]
