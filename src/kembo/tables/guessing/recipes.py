"""The constraints under which a suggestion is a recipe like those in a table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import TypeAlias

import numpy as np

from kembo._arrays import Vector
from kembo.space import LinearConstraint
from kembo.tables.guessing import headings
from kembo.tables.guessing.relations import Blend, Formula

_DIGITS = 3  # of a limit that is only as far as the table happens to go
_FEWEST_TOTALS = 5  # different ones, to believe that shares are kept under 100

_Amounts: TypeAlias = Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class Rule:
    """What was seen in the table, and the constraints that keep it so."""

    why: str
    constraints: list[LinearConstraint]


def rules(
    controls: _Amounts, blends: Sequence[Blend], rough: Sequence[Sequence[str]], formulas: Sequence[Formula]
) -> Iterator[Rule]:
    for blend in blends:
        yield _total(blend.parts, blend.low, blend.high)
    rest = {name: cells for name, cells in controls.items() if not any(name in blend.parts for blend in blends)}
    for parts in rough:
        yield _total(parts, *_range(_sum(controls, parts)))
    summed = [{*parts} for parts in (*rough, *(blend.parts for blend in blends))]
    totals = {formula.name: formula.over for formula in formulas if not formula.under}
    for formula in formulas:  # as a control, the column would have had bounds
        sides = formula.over, formula.under
        over, under = ([part for name in side for part in totals.get(name) or [name]] for side in sides)
        if not over or not controls.keys() >= {*over, *under}:
            continue
        if under:
            yield from _ratio(controls, over, under)
        elif {*over} not in summed:
            summed.append({*over})
            yield _total(over, *_range(_sum(controls, over)))
    shares = [name for name in rest if headings.is_share(name) and min(rest[name]) >= 0]
    if shares and not any(parts >= {*shares} for parts in summed):
        seen = _sum(controls, shares)
        if len(set(seen)) >= _FEWEST_TOTALS and seen.max() <= 100 < sum(max(rest[name]) for name in shares):
            why = f"{' + '.join(shares)} look like shares of one whole, and never total more than 100"
            yield Rule(why, [LinearConstraint(dict.fromkeys(shares, 1), at_most=100)])


def _total(parts: Sequence[str], low: float, high: float) -> Rule:
    total = f"{low:.12g}" + f" to {high:.12g}" * (high > low)
    constraint = LinearConstraint(dict.fromkeys(parts, 1), at_least=low, at_most=high)
    return Rule(f"{' + '.join(parts)} total {total}", [constraint])


def _ratio(controls: _Amounts, over: Sequence[str], under: Sequence[str]) -> Iterator[Rule]:
    """low <= a / b is the linear 0 <= a - low * b."""
    above, below = _sum(controls, over), _sum(controls, under)
    if below.min() <= 0:
        return
    low, high = _range(above / below)
    constraints = [
        LinearConstraint({name: (name in over) - ratio * (name in under) for name in (*over, *under)}, **{side: 0})
        for side, ratio in (("at_least", low), ("at_most", high))
        if ratio > 0
    ]
    yield Rule(f"{' + '.join(over)} is {low:g} to {high:g} times {' + '.join(under)}", constraints)


def _sum(controls: _Amounts, names: Sequence[str]) -> Vector:
    return np.sum([controls[name] for name in names], axis=0, dtype=float)


def _range(numbers: Vector) -> tuple[float, float]:
    """Rounded outwards."""
    low, high = (
        float(Context(_DIGITS, rounding).create_decimal(f"{end:.12g}"))
        for end, rounding in ((numbers.min(), ROUND_FLOOR), (numbers.max(), ROUND_CEILING))
    )
    return low, high
