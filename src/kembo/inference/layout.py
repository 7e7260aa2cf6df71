"""Data in the form that the user gives it, and as named numbers, which is how a log keeps it.

A 1-D array's entries are called x0, x1 and so on; another array's x[0,0]; and a named array's cases[0] or grid[0,0].
"""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kembo._arrays import Indices, unmasked
from kembo.errors import InputError
from kembo.runs.trials import Outcome, stored_value

_Form: TypeAlias = Literal["array", "mapping", "series", "table"]
_Arrays: TypeAlias = dict[str | None, NDArray[Any]]  # an array without a name is under None

_MOST_NUMBERS = 1_000_000


def _array(entries: Any, what: str) -> NDArray[Any]:
    """Of floats, unless all entries are whole numbers by type. Whatever is masked or None is NaN."""
    try:
        array = np.asanyarray(entries)
    except ValueError:
        raise TypeError(f"{what} has rows of different lengths; give each row a name of its own") from None
    if array.size > _MOST_NUMBERS:
        raise InputError(f"{what} has {array.size:,} numbers, and the limit is {_MOST_NUMBERS:,}; thin or bin it")
    if array.dtype.kind in "iub" and not np.ma.is_masked(array):
        return np.asarray(array)
    if array.dtype.kind in "iubf":
        return unmasked(entries)
    cells = unmasked(entries, object)
    where = f"each entry of {what}" if cells.ndim else what
    return np.reshape([np.nan if cell is None else stored_value(cell, where) for cell in cells.flat], cells.shape)


def _read(data: Any, what: str) -> tuple[_Form, _Arrays]:
    if hasattr(data, "items"):
        entries = dict(data.items())
        if all(isinstance(name, str) for name in entries):
            form: _Form = "table" if hasattr(data, "columns") else "mapping" if isinstance(data, Mapping) else "series"
            return form, {name: _array(entry, f"{name!r} in {what}") for name, entry in entries.items()}
        if isinstance(data, Mapping):
            raise TypeError(f"the names in {what} must be text, got {list(entries)!r}")
    if data is None or isinstance(data, str | os.PathLike | Outcome):
        raise TypeError(f"{what} must map names to numbers or arrays, or be an array; got {data!r}")
    return "array", {None: np.atleast_1d(_array(data, what))}


@lru_cache(maxsize=256)
def _names(name: str | None, shape: tuple[int, ...]) -> tuple[str, ...]:
    if name is None and len(shape) == 1:
        return tuple(f"x{place}" for place in range(shape[0]))
    stem = "x" if name is None else name
    return tuple(f"{stem}[{','.join(map(str, at))}]" for at in np.ndindex(shape)) if shape else (stem,)


def _flat(arrays: _Arrays, what: str) -> dict[str, float]:
    numbers: dict[str, float] = {}
    for name, array in arrays.items():
        numbers.update(zip(_names(name, array.shape), array.astype(float).ravel().tolist(), strict=True))
    if len(numbers) > _MOST_NUMBERS:
        raise InputError(f"{what} has {len(numbers):,} numbers, and the limit is {_MOST_NUMBERS:,}; thin or bin it")
    if len(numbers) < sum(array.size for array in arrays.values()):
        raise InputError(f"a name in {what} is also that of an array's entry; rename it")
    return numbers


def named_numbers(data: Any, what: str) -> dict[str, float]:
    return _flat(_read(data, what)[1], what)


@dataclass(frozen=True)
class Layout:
    """The form of one example of the data."""

    form: _Form
    arrays: _Arrays
    what: str  # for errors

    @classmethod
    def of(cls, data: Any, what: str) -> "Layout":
        return cls(*_read(data, what), what)

    @cached_property
    def numbers(self) -> dict[str, float]:
        return _flat(self.arrays, self.what)

    def places(self) -> dict[str | None, Indices]:
        """Where each array's entries stand among the numbers, in the array's own shape."""
        places, start = {}, 0
        for name, array in self.arrays.items():
            places[name] = start + np.arange(array.size).reshape(array.shape)
            start += array.size
        return places

    def restored(self, numbers: Mapping[str, float | None]) -> Any:
        """The numbers in this form. An array may have another length than the example's."""
        arrays: dict[str | None, Any] = {}
        for name, example in self.arrays.items():
            shape = example.shape if numbers.keys() == self.numbers.keys() else _shape(name, example, numbers)
            array = np.array([numbers[entry] for entry in _names(name, shape)], dtype=float).reshape(shape)
            if example.dtype.kind in "iub":
                with np.errstate(invalid="ignore"):
                    whole = array.astype(bool if example.dtype.kind == "b" else int)
                array = whole if np.array_equal(whole, array) else array
            arrays[name] = array if shape else array.item()
        if self.form in ("array", "mapping"):
            return arrays.get(None, arrays)
        import pandas as pd

        return pd.DataFrame(arrays) if self.form == "table" else pd.Series(arrays)

    def check_lengths(self, other: "Layout") -> None:
        for name, array in other.arrays.items():
            if name in self.arrays and array.size != self.arrays[name].size:
                which = other.what if name is None else f"{name!r} in {other.what}"
                raise InputError(
                    f"{which} has {array.size} numbers, but the observed data have {self.arrays[name].size}"
                )

    def check_fits(self, other: "Layout") -> None:
        """Raise unless it has the same arrays, each with as many axes."""
        axes, expected = ({name: each.ndim for name, each in of.arrays.items()} for of in (other, self))
        if axes != expected:
            raise InputError(f"{other.what} has {_described(axes)}, but the observed data have {_described(expected)}")


def _described(axes: dict[str | None, int]) -> str:
    kinds = {name: f"a {count}-D array" if count else "a number" for name, count in axes.items()}
    return ", ".join(kind if name is None else f"{kind} {name!r}" for name, kind in kinds.items()) or "nothing"


def _shape(name: str | None, example: NDArray[Any], numbers: Mapping[str, float | None]) -> tuple[int, ...]:
    if name is None and example.ndim == 1:
        return (len(numbers),)
    if not example.ndim:
        return ()
    stem = f"{'x' if name is None else name}["
    tails = (entry[len(stem) : -1].split(",") for entry in numbers if entry.startswith(stem))
    places = [tuple(map(int, tail)) for tail in tails if all(map(str.isdecimal, tail))]
    return tuple(last + 1 for last in max(places)) if places else (0, *example.shape[1:])
