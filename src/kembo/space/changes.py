"""What a control keeps from before a change of plan, so that the earlier runs can be encoded and learned from."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from kembo._checks import is_number
from kembo.space.parameters import Choice, Listed, Option, Parameter, Real

Span: TypeAlias = tuple[float, float]

# A range that shrinks by more than the first factor keeps its span, or the earlier runs would lie too far outside
# 0 to 1 to tell the model anything. The span is at most the second factor wider, or detail in the new range is lost.
_MUCH_NARROWER, _WIDEST_SPAN = 2.0, 4.0
_MOST_RETIRED = 1000  # settings of a stepped range that became a choice


def widened(parameter: Parameter, retired: Sequence[Option] | None, span: Span | None) -> Parameter:
    """The control with the same settings, able to encode the earlier runs too."""
    if isinstance(parameter, Choice) and span:
        settings = sorted(_numbers(parameter))
        return Listed(settings[0], settings[-1], tuple(settings))
    return parameter._retiring(retired) if isinstance(parameter, Choice) and retired else parameter


def scale(parameter: Parameter, span: Span | None) -> Parameter:
    """The control whose `_unit` coordinates models see."""
    if isinstance(parameter, Choice) or (span is None and parameter.low < parameter.high):
        return parameter
    return Real(*(span or _around(parameter.low, parameter.log)), log=parameter.log)


def options(parameter: Parameter) -> Sequence[Option]:
    """Every setting, or none if they are too many to list."""
    if isinstance(parameter, Choice):
        return parameter.options
    count = parameter._levels if parameter._levels <= _MOST_RETIRED else 0
    return [parameter._decode(number) for number in parameter._at_level(np.arange(count, dtype=float)).tolist()]


def span_after(now: Parameter, before: Parameter, span: Span | None) -> Span | None:
    """The span that a control needs, given what it was and the span that it had then."""
    present, past = _extent(now), span or _extent(before)
    if present is None or past is None or (isinstance(now, Choice) and isinstance(before, Choice)):
        return None
    low, high = min(present[0], past[0]), max(present[1], past[1])
    if isinstance(now, Choice):
        return (low, high) if low < high else _around(low, False)
    if low == high or (now.log and low <= 0):
        return None
    if now.low == now.high:
        return low, high
    start, end, first, last = now._natural(np.array([low, high, *present]))[:, 0]
    ratio = (end - start) / (last - first)
    if ratio <= _MUCH_NARROWER or past[1] - past[0] <= present[1] - present[0]:
        return None
    if ratio <= _WIDEST_SPAN * (1 + 1e-6):  # a span that was cut down before must come through unchanged
        return low, high
    share = (_WIDEST_SPAN - 1) / (ratio - 1)
    ends = np.array([first - share * (first - start), last + share * (end - last)])
    low, high = (np.exp(ends) if now.log else ends).tolist()
    return low, high


def _numbers(choice: Choice) -> list[float]:
    return [option for option in choice.options if isinstance(option, int | float) and is_number(option)]


def _extent(parameter: Parameter) -> Span | None:
    """The least and the greatest setting, if all are numbers."""
    if not isinstance(parameter, Choice):
        return float(parameter.low), float(parameter.high)
    numbers = _numbers(parameter)
    return (float(min(numbers)), float(max(numbers))) if len(numbers) == len(parameter.options) else None


def _around(value: float, log: bool) -> Span:
    """With nothing else known, a value's own size is the best guess at how far it might be changed."""
    reach = abs(value) / 2 or 0.5
    return (value / 10, value * 10) if log else (value - reach, value + reach)
