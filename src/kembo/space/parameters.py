"""The kinds of control.

Inside kembo every setting is a number: the value itself, or a choice's position in its list.
A quantile is a number in [0, 1] such that uniform quantiles give the control's natural random draw.
"""

import math
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo._checks import finite_number, is_number, whole_number

Option: TypeAlias = str | int | float | bool | None

LARGEST_EXACT_INTEGER = 2**53
ON_STEP = 1e-6  # of a step: how far from a setting a number may be, and still be that setting
_MOST_NAMED = 30  # options in one message


def _listing(options: Sequence[Option]) -> str:
    more = len(options) - _MOST_NAMED
    return repr(list(options[:_MOST_NAMED])) + (f" and {more:,} more" if more > 0 else "")


class _Range:
    """What Real and Int share: inclusive bounds, perhaps a grid, perhaps a log scale."""

    low: float
    high: float
    log: bool
    step: float | None

    def _check(self) -> None:
        if self.low > self.high:
            raise ValueError(f"low must be below high, or equal to pin the control, got {self.low} and {self.high}")
        if self.log and self.low <= 0:
            raise ValueError(f"a log scale needs low > 0, got {self.low}")
        if self.step is not None and not (self.step > 0 and (self._levels > 1 or self.low == self.high)):
            raise ValueError(f"step must be positive and at most high - low, got {self.step}")

    @cached_property
    def _levels(self) -> float:
        """How many settings there are; infinite without a step."""
        if self.step is None:
            return math.inf if self.low < self.high else 1
        return math.floor((self.high - self.low) / self.step + 1e-9) + 1

    def _at_level(self, levels: Vector) -> Vector:
        if self.step is None:
            return np.full(len(levels), self.low)
        # 0.1 * 3 is 0.30000000000000004, which nobody wants to read or to dial in.
        decimals = max(-int(Decimal(repr(number)).as_tuple().exponent) for number in (self.low, self.step))
        values = self.low + np.clip(levels, 0, self._levels - 1) * self.step
        return np.clip(np.round(values, max(decimals, 0)), self.low, self.high) + 0.0  # nor -0.0

    def _snap(self, numbers: Vector) -> Vector:
        if self.step is None:
            return np.clip(numbers, self.low, self.high)
        return self._at_level(np.round((numbers - self.low) / self.step))

    def _contains(self, numbers: Vector) -> Mask:
        return np.abs(self._snap(numbers) - numbers) <= ON_STEP * (self.step or 0)

    def _fault(self, number: float) -> str:
        """Why a number that this control does not contain is no setting of it."""
        if self.low == self.high:
            return f"{number:.15g} is not its only setting, {self.low:.15g}"
        highest = self._snap(np.array([self.high], dtype=float))[0]
        if number > highest:
            return f"{number:.15g} is above its highest setting, {highest:.15g}"
        if number < self.low:
            return f"{number:.15g} is below its lowest setting, {self.low:.15g}"
        return f"{number:.15g} is between its settings; the nearest is {self._snap(np.array([number]))[0]:.15g}"

    def _natural(self, numbers: Vector) -> Matrix:
        return (np.log(numbers) if self.log else numbers)[:, None]

    def _unit(self, numbers: Vector) -> Matrix:
        low, high = self._natural(np.array([self.low, self.high], dtype=float))
        return (self._natural(numbers) - low) / (high - low)

    @cached_property
    def _cell_edges(self) -> tuple[float, float]:
        """Half a step beyond each end, so that rounding favours no level."""
        low, high = self.low, self.high
        if self.step is not None:
            high = low + (self._levels - 0.5) * self.step
            low = max(low - self.step / 2, low / 2) if self.log else low - self.step / 2
        return (math.log(low), math.log(high)) if self.log else (low, high)

    def _from_quantiles(self, quantiles: Vector) -> Vector:
        low, high = self._cell_edges
        numbers = low + quantiles * (high - low)
        return self._snap(np.exp(numbers) if self.log else numbers)

    def _to_quantiles(self, numbers: Vector) -> Vector:
        if self.low == self.high:
            return np.full(len(numbers), 0.5)
        low, high = self._cell_edges
        return (self._natural(numbers)[:, 0] - low) / (high - low)

    def _encode(self, value: object, name: str) -> float:
        number = finite_number(value, name)
        if self.log and number <= 0:
            raise ValueError(f"{name} is on a log scale, so it must be positive, got {value!r}")
        return number


@dataclass(frozen=True)
class Real(_Range):
    """A number from `low` to `high` inclusive. With `step`, only low, low + step, ... are suggested.

    Equal bounds pin the control: only that value is suggested, and runs at other values are still learned from.
    """

    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    step: float | None = None

    def __post_init__(self) -> None:
        for name in ("low", "high") if self.step is None else ("low", "high", "step"):
            object.__setattr__(self, name, finite_number(getattr(self, name), name))
        self._check()

    def _decode(self, number: float) -> float:
        return number


@dataclass(frozen=True)
class Int(_Range):
    """A whole number from `low` to `high` inclusive, in steps of `step`. Equal bounds pin the control."""

    low: int
    high: int
    _: KW_ONLY
    log: bool = False
    step: int = 1

    def __post_init__(self) -> None:
        for name in ("low", "high", "step"):
            object.__setattr__(self, name, whole_number(getattr(self, name), name))
        if max(-self.low, self.high) > LARGEST_EXACT_INTEGER:
            raise ValueError(f"an Int must lie within ±2**53, got {self.low} to {self.high}; use Real")
        self._check()

    def _encode(self, value: object, name: str) -> float:
        return super()._encode(whole_number(value, name), name)

    def _decode(self, number: float) -> int:
        return int(number)


@dataclass(frozen=True)
class Listed(Real):
    """A Choice of numbers that took the place of a range. It is still a quantity, so it can encode any number."""

    settings: tuple[float, ...] = ()  # ascending

    @cached_property
    def _levels(self) -> float:
        return len(self.settings)

    def _at_level(self, levels: Vector) -> Vector:
        return np.array(self.settings, dtype=float)[np.clip(levels, 0, self._levels - 1).astype(int)]

    def _snap(self, numbers: Vector) -> Vector:
        return self._from_quantiles(self._to_quantiles(numbers))

    def _from_quantiles(self, quantiles: Vector) -> Vector:
        return self._at_level(np.floor(quantiles * self._levels))

    def _to_quantiles(self, numbers: Vector) -> Vector:
        return (np.interp(numbers, self.settings, np.arange(self._levels)) + 0.5) / self._levels

    def _decode(self, number: float) -> float:
        return self.settings[self.settings.index(number)] if number in self.settings else number  # an int stays one


def _identity(option: object) -> tuple[bool, object]:
    """Python holds True equal to 1; as options they differ."""
    return isinstance(option, bool), option


def plain(value: Any) -> Any:
    """The Python value of a NumPy scalar; anything else as it is."""
    return value.item() if isinstance(value, np.generic) else value


class Choice:
    """One of a list of unordered options: text, numbers, True, False or None."""

    def __init__(self, options: Iterable[Option]) -> None:
        if isinstance(options, str | Set | Mapping) or not isinstance(options, Iterable):
            raise TypeError(f"Choice takes a list of options, in a fixed order, not a {type(options).__name__}")
        self.options: tuple[Option, ...] = tuple(plain(option) for option in options)
        for option in self.options:
            if is_number(option):
                finite_number(option, "an option")
            elif not isinstance(option, str | bool | None):
                raise TypeError(
                    f"an option must be text, a number, True, False or None, not the {type(option).__name__} "
                    f"{option!r}; give it a name and look the name up in your function"
                )
        self._positions = {_identity(option): position for position, option in enumerate(self.options)}
        self._levels = len(self.options)
        if not self.options or len(self._positions) < self._levels:
            raise ValueError(f"Choice needs at least one option and no repeats, got {list(self.options)}")

    def __repr__(self) -> str:
        return f"Choice({list(self.options)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Choice) and self._positions == other._positions

    def __hash__(self) -> int:
        return hash(self.options)

    def _lacks(self, options: Iterable[Option]) -> list[Option]:
        """Those of these options that this choice does not have, each once."""
        given = {_identity(option): option for option in map(plain, options)}
        return [option for key, option in given.items() if key not in self._positions]

    def _retiring(self, retired: Sequence[Option]) -> "Choice":
        """This choice with further options, which have positions but are not among its `_levels`."""
        choice = Choice([*self.options, *retired])
        choice._levels = self._levels
        return choice

    def _at_level(self, levels: Vector) -> Vector:
        return levels

    def _snap(self, numbers: Vector) -> Vector:
        return np.minimum(numbers, self._levels - 1)

    def _contains(self, numbers: Vector) -> Mask:
        return numbers < self._levels

    def _fault(self, number: float) -> str:
        return f"{self._decode(number)!r} is no longer one of its options, {_listing(self.options[: self._levels])}"

    def _natural(self, numbers: Vector) -> Matrix:
        return (numbers[:, None] == np.arange(len(self.options))).astype(float)

    def _unit(self, numbers: Vector) -> Matrix:
        """Two options lie as far apart as the two ends of a range."""
        return numbers[:, None] if len(self.options) <= 2 else self._natural(numbers) / math.sqrt(2)

    def _from_quantiles(self, quantiles: Vector) -> Vector:
        return np.clip(np.floor(quantiles * self._levels), 0, self._levels - 1)

    def _to_quantiles(self, numbers: Vector) -> Vector:
        return (numbers + 0.5) / self._levels

    def _encode(self, value: object, name: str) -> float:
        value = plain(value)
        if not isinstance(value, Option) or _identity(value) not in self._positions:
            raise ValueError(f"{name} must be one of {_listing(self.options[: self._levels])}, got {value!r}")
        return float(self._positions[_identity(value)])

    def _decode(self, number: float) -> Option:
        return self.options[int(number)]


Parameter: TypeAlias = Real | Int | Choice
