"""Optuna's distributions as kembo's controls, and back."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from kembo.space import Choice, Int, Parameter, Real
from kembo.space.parameters import LARGEST_EXACT_INTEGER


def control_for(distribution: BaseDistribution) -> Parameter:
    if isinstance(distribution, CategoricalDistribution):
        return Choice(range(len(distribution.choices)))
    assert isinstance(distribution, FloatDistribution | IntDistribution)
    low, high, log = distribution.low, distribution.high, distribution.log
    if isinstance(distribution, FloatDistribution):
        return Real(low, high, log=log, step=distribution.step)
    if _is_vast(distribution):
        return Real(low, max(float(high), math.nextafter(low, math.inf)), log=log)
    return Int(distribution.low, distribution.high, log=log, step=distribution.step)


def setting_for(distribution: BaseDistribution, number: float) -> Any:
    """What Optuna's user sees for this setting of the control."""
    if not (isinstance(distribution, IntDistribution) and _is_vast(distribution)):
        return distribution.to_external_repr(number)
    # Optuna stores an integer as a float, which would round 2**63 - 1 up and out of the range.
    low, high, step = distribution.low, distribution.high, distribution.step
    least = low if float(low) >= low else int(math.nextafter(low, math.inf))
    most = high if float(high) <= high else int(math.nextafter(high, -math.inf))
    steps = (min(max(int(number), least), most) - low) // step
    return low + step * max(steps, 0)


def nearest(distribution: Any, number: float) -> float:
    """The setting on offer that is closest to this one."""
    if isinstance(distribution, CategoricalDistribution):
        return number
    low, high, step = distribution.low, distribution.high, distribution.step
    return min(max(low + step * round((number - low) / step) if step else number, low), high)


def _is_vast(distribution: IntDistribution) -> bool:
    return max(-distribution.low, distribution.high) > LARGEST_EXACT_INTEGER


def present(distributions: Sequence[BaseDistribution]) -> BaseDistribution | None:
    """The latest of a parameter's distributions, in order of trial; None if it seems to follow other parameters.

    A range that is edited changes seldom, and does not change back.
    """
    spells = [each for each, _ in groupby(distributions)]
    edited = len(spells) <= max(2, len(distributions) / 3) and len(set(map(repr, spells))) == len(spells)
    return spells[-1] if edited else None


def hull(distributions: Sequence[Any]) -> BaseDistribution:
    """One distribution that holds them all. Optuna lets only a parameter's bounds and step change."""
    last = distributions[-1]
    if all(each == last for each in distributions):
        return last
    return type(last)(min(each.low for each in distributions), max(each.high for each in distributions), log=last.log)
