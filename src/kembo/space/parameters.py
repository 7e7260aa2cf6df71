"""The kinds of control.

Inside kembo every setting is a number: the value itself, or a choice's position in its list.
A quantile is a number in [0, 1] such that uniform quantiles give the control's natural random draw.
"""

import math
from collections.abc import Iterable, Mapping, Set
from dataclasses import KW_ONLY, dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo._checks import finite_number, is_number, whole_number

Option: TypeAlias = str | int | float | bool | None

LARGEST_EXACT_INTEGER = 2**53


class _Range:
    """What Real and Int share: inclusive bounds, perhaps a grid, perhaps a log scale."""

    low: float
    high: float
    log: bool
    step: float | None

    def _check(self) -> None:
        if not self.low < self.high:
            raise ValueError(
                f"low must be below high, got {self.low} and {self.high}; to fix a control, use Choice([value])"
            )
        if self.log and self.low <= 0:
            raise ValueError(f"a log scale needs low > 0, got {self.low}")
        if self.step is not None and not (self.step > 0 and self._levels > 1):
            raise ValueError(f"step must be positive and at most high - low, got {self.step}")

    @cached_property
    def _levels(self) -> float:
        """How many settings there are; infinite without a step."""
        if self.step is None:
            return math.inf
        return math.floor((self.high - self.low) / self.step + 1e-9) + 1

    def _at_level(self, levels: Vector) -> Vector:
        assert self.step is not None
        # 0.1 * 3 is 0.30000000000000004, which nobody wants to read or to dial in.
        decimals = max(-int(Decimal(repr(number)).as_tuple().exponent) for number in (self.low, self.step))
        values = self.low + np.clip(levels, 0, self._levels - 1) * self.step
        return np.clip(np.round(values, max(decimals, 0)), self.low, self.high)

    def _snap(self, numbers: Vector) -> Vector:
        if self.step is None:
            return np.clip(numbers, self.low, self.high)
        return self._at_level(np.round((numbers - self.low) / self.step))

    def _contains(self, numbers: Vector) -> Mask:
        return np.abs(self._snap(numbers) - numbers) <= 1e-6 * (self.step or 0)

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
        low, high = self._cell_edges
        return (self._natural(numbers)[:, 0] - low) / (high - low)

    def _encode(self, value: object, name: str) -> float:
        number = finite_number(value, name)
        if self.log and number <= 0:
            raise ValueError(f"{name} is on a log scale, so it must be positive, got {value!r}")
        return number


@dataclass(frozen=True)
class Real(_Range):
    """A number from `low` to `high` inclusive. With `step`, only low, low + step, ... are suggested."""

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
    """A whole number from `low` to `high` inclusive, in steps of `step`."""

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

    def _at_level(self, levels: Vector) -> Vector:
        return levels

    def _contains(self, numbers: Vector) -> Mask:
        return np.ones(len(numbers), dtype=bool)

    def _natural(self, numbers: Vector) -> Matrix:
        return (numbers[:, None] == np.arange(self._levels)).astype(float)

    def _unit(self, numbers: Vector) -> Matrix:
        """Two options lie as far apart as the two ends of a range."""
        return numbers[:, None] if self._levels <= 2 else self._natural(numbers) / math.sqrt(2)

    def _from_quantiles(self, quantiles: Vector) -> Vector:
        return np.clip(np.floor(quantiles * self._levels), 0, self._levels - 1)

    def _to_quantiles(self, numbers: Vector) -> Vector:
        return (numbers + 0.5) / self._levels

    def _encode(self, value: object, name: str) -> float:
        value = plain(value)
        if not isinstance(value, Option) or _identity(value) not in self._positions:
            raise ValueError(f"{name} must be one of {list(self.options)}, got {value!r}")
        return float(self._positions[_identity(value)])

    def _decode(self, number: float) -> Option:
        return self.options[int(number)]


Parameter: TypeAlias = Real | Int | Choice
