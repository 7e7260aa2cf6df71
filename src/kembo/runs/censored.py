"""Results of which only a bound is known. Logs, sheets and result.json hold them as text: >18, <0.05 or 2 to 5."""

import math
import re
from dataclasses import dataclass
from typing import Any, TypeAlias

from kembo._checks import finite_number
from kembo.errors import InputError

StoredNumber: TypeAlias = float | str

_SPELLINGS = [
    re.compile(each, re.DOTALL)
    for each in ("[>≥≧⩾＞]=?(?P<low>.+)", "[<≤≦⩽＜]=?(?P<high>.+)", r"(?P<low>\S*\d)\s+to\s+(?P<high>\S*\d)")
]


@dataclass(frozen=True, kw_only=True)
class Censored:
    """A value, or an entry of a state, that is only known to lie beyond a bound, or between two.

    Give `at_least`, `at_most` or both.

    Example:
        >>> cut_off = kembo.Censored(at_least=18)
    """

    at_least: float | None = None
    at_most: float | None = None

    def __post_init__(self) -> None:
        for name, no_bound in (("at_least", -math.inf), ("at_most", math.inf)):
            given = getattr(self, name)
            object.__setattr__(self, name, None if given in (None, no_bound) else finite_number(given, name))
        if self.at_least is None and self.at_most is None:
            raise InputError("Censored needs a finite at_least, at_most or both")
        if self.at_least is not None and self.at_most is not None and self.at_least > self.at_most:
            raise InputError(f"at_least ({self.at_least:g}) is above at_most ({self.at_most:g}); swap them")

    def __str__(self) -> str:
        low, high = (repr(end).removesuffix(".0") for end in (self.at_least, self.at_most))
        return f"<{high}" if self.at_least is None else f">{low}" if self.at_most is None else f"{low} to {high}"


def bounds_in(cell: Any) -> dict[str, str]:
    """The texts of its `low` and `high` bounds, if it is spelled as a censored result."""
    matches = (each.fullmatch(cell.strip()) for each in _SPELLINGS) if isinstance(cell, str) else ()
    return next(({name: text.strip() for name, text in each.groupdict().items()} for each in matches if each), {})


def between(low: float | None = None, high: float | None = None) -> StoredNumber:
    return low if low is not None and low == high else str(Censored(at_least=low, at_most=high))


def ends(number: StoredNumber) -> tuple[float, float]:
    """The least and the most that it can be."""
    if not isinstance(number, str):
        return number, number
    bounds = bounds_in(number)
    return float(bounds.get("low", -math.inf)), float(bounds.get("high", math.inf))


def restored(text: str) -> Censored:
    low, high = ends(text)
    return Censored(at_least=low, at_most=high)


def nominal(number: StoredNumber) -> float:
    """Where one number must stand for it: its bound, or the middle of its two."""
    low, high = ends(number)
    return high if low in (high, -math.inf) else low if high == math.inf else low / 2 + high / 2
