"""Checks of users' arguments, shared by every layer."""

import math
import numbers
from collections.abc import Iterable

import numpy as np

from kembo.errors import InputError


def is_number(value: object) -> bool:
    """Whether this is a real number of any Python or NumPy type. True and False are not."""
    return isinstance(value, numbers.Real) and not isinstance(value, bool | np.bool_)


def finite_number(value: object, name: str) -> float:
    if not is_number(value):
        raise TypeError(f"{name} must be a number, got {value!r}")
    number = float(value)  # type: ignore[arg-type]
    if not math.isfinite(number):
        raise InputError(f"{name} must be finite, got {value!r}")
    return number


def whole_number(value: object, name: str, *, at_least: int | None = None) -> int:
    if finite_number(value, name) % 1:
        raise InputError(f"{name} must be a whole number, got {value!r}")
    number: int = int(value)  # type: ignore[call-overload]
    if at_least is not None and number < at_least:
        raise InputError(f"{name} must be at least {at_least}, got {number}")
    return number


def probability(value: object, name: str, example: str) -> float:
    number = finite_number(value, name)
    if not 0 < number < 1:
        raise InputError(f"{name} must be between 0 and 1, got {number:g}; {example}")
    return number


def interval_level(value: object) -> float:
    return probability(value, "level", "for a 90% interval, pass 0.9")


def same_names(given: Iterable[str], expected: Iterable[str], what: str) -> None:
    """Raise unless both hold the same names, in any order."""
    given, expected = dict.fromkeys(given), dict.fromkeys(expected)
    if given.keys() == expected.keys():
        return
    faults = {
        "missing": [name for name in expected if name not in given],
        "unknown": [name for name in given if name not in expected],
    }
    found = "; ".join(f"{kind} {_first(names)}" for kind, names in faults.items() if names)
    raise InputError(f"{what}: {found} (expected {_first(list(expected))})")


def _first(names: list[str], most: int = 30) -> str:
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most:,} more" if len(names) > most else "")
