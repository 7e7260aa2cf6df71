"""Ties between a table's columns, which a search that set each column freely would break.

Few rows show many ties by luck, so each test asks how likely its tie would be between unrelated columns.
"""

import math
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, permutations
from typing import Any

import numpy as np
from scipy.special import betainc, chdtr

from kembo._arrays import Mask, Matrix, Vector
from kembo.space import LinearConstraint, Real, Space
from kembo.tables.guessing import headings

_SAMPLE = 100  # different rows that are searched
_ALL_SUBSETS, _ALL_TRIPLES, _ALL_PAIRS = 14, 30, 200  # the most columns for each search
_MOST_CHECKED = 200  # sums that look constant
_MOST_ROWS = 0.8  # a tie may miss the other rows, which hold slips
_MOST_SLIPS = 0.1  # the share of rows in which a description may be mistyped
_NEAR = 0.02  # of a total: how far rounding or weighing may move it
_STEADIER = 5  # how many times less than its parts a total must vary
_PART_COST = 12  # one more part must make a total 1 + this / rows times steadier, or a trace of anything would join
_UNLIKELY, _SUGGESTIVE = 0.005, 0.15  # chances of luck; the second is for a tie that is expected anyway
_LOOSE = 0.4  # the spread of a total that is only roughly fixed, as a share of that of unrelated parts
_UNEXPLAINED = 0.1  # the most of a column's spread that a weighted sum may leave
_IN_STEP = 0.9  # the rank correlation of one quantity in two units, of which one may be per something else
_WHOLES = (1, 100)
_FEWEST_ROWS = 6  # different ones, to believe a formula


@dataclass(frozen=True)
class Blend:
    parts: list[str]
    low: float  # of the total
    high: float
    is_exact: bool  # whether the rows make that total with no rounding

    def is_made_by(self, total: float) -> bool:
        return (1 - _NEAR) * self.low <= total <= (1 + _NEAR) * self.high


@dataclass(frozen=True)
class Formula:
    """A column that follows from others. If it is a total or a ratio, it is sum(over) / sum(under), up to a factor."""

    name: str
    how: str
    over: Sequence[str] = ()
    under: Sequence[str] = ()


def fixes(label: Sequence[Any], other: Sequence[Any]) -> bool:
    """Whether each label has one value in the other column."""
    return len(set(zip(label, other, strict=True))) == len(set(label))


def describes(label: Sequence[Any], other: Sequence[Any], *, is_expected: bool = True) -> bool:
    """Whether the label fixes the other column, more surely than luck would give."""
    labels, counts, rows = len(set(label)), Counter(other), len(label)
    if rows < 4 or not fixes(label, other):
        return False
    tie = sum(count * (count - 1) for count in counts.values()) / (rows * (rows - 1))
    return tie ** (rows - labels) <= (_SUGGESTIVE if is_expected and len(counts) == labels else _UNLIKELY)


def are_paired(first: Sequence[Any], second: Sequence[Any]) -> bool:
    """Whether each column determines the other."""
    return len(set(first)) == len(set(second)) and describes(first, second, is_expected=False)


def exceptions(label: Sequence[Any], other: Sequence[Any]) -> list[tuple[Any, Any]]:
    """The few pairs of cells without which the label would describe the other column; none if there are no such few."""
    pairs = list(zip(label, other, strict=True))
    usual = dict(pair for pair, _ in reversed(Counter(pairs).most_common()))
    odd, rest = ([pair for pair in pairs if (usual[pair[0]] == pair[1]) == fits] for fits in (False, True))
    is_few = 0 < len(odd) <= _MOST_SLIPS * len(pairs) and len(set(usual.values())) > 1
    return odd if is_few and describes(*zip(*rest, strict=True), is_expected=False) else []


def blends(columns: Mapping[str, Sequence[float]]) -> list[Blend]:
    """Sets of columns with a fixed total. No column is in two."""
    names = [name for name, cells in columns.items() if min(cells) >= 0 and max(cells) > min(cells)][:_ALL_PAIRS]
    if len(names) < 2:
        return []
    every = _matrix(columns[name] for name in names)
    rows = _sample(every)
    subsets = _subsets(rows)
    totals = rows @ subsets.T
    middles = np.median(totals, axis=0)
    misses = np.abs(totals - middles)
    near = misses <= _NEAR * middles
    spreads = np.sqrt(np.maximum(subsets @ rows.var(axis=0), 1e-300))
    wobble = np.sum(misses * near, axis=0) / np.maximum(near.sum(axis=0), 1) / spreads
    likely = np.flatnonzero((near.mean(axis=0) >= _MOST_ROWS) & (wobble * _STEADIER < 1) & (middles > 0))
    merit = (wobble[likely] + 1e-9) * (1 + _PART_COST / len(rows)) ** subsets[likely].sum(axis=1)
    found, taken = [], np.zeros(len(names), dtype=bool)
    for at in likely[np.argsort(merit, kind="stable")][:_MOST_CHECKED]:
        subset = subsets[at]
        parts = np.flatnonzero(subset)
        rivals = len(names) ** 2 / 2 if np.ptp(parts) < len(parts) else len(subsets)
        if taken[subset].any() or _has_bystander(rows[near[:, at]][:, subset]):
            continue
        # A few blends that recur under other settings are tied for sure, and then the total need only be suggestive.
        luck, in_all_rows = (_luck(each, middles[at]) for each in (_sample(rows[:, subset]), rows[:, subset]))
        if luck * rivals <= _UNLIKELY or (luck <= _SUGGESTIVE and in_all_rows * rivals <= _UNLIKELY):
            found.append(_blend([names[part] for part in parts], every[:, subset], middles[at]))
            taken |= subset
    return sorted(found, key=lambda blend: names.index(blend.parts[0]))


def rough_blends(columns: Mapping[str, Sequence[float]]) -> list[list[str]]:
    """Sets of columns whose total is not fixed, but is far steadier than they are, like the amounts that fill a mould.

    The sets that are tried share a unit, or predict one another.
    """
    names = [name for name, cells in columns.items() if min(cells) >= 0][:_ALL_PAIRS]
    if len(names) < 2 or len(rows := _sample(_matrix(columns[name] for name in names))) < _FEWEST_ROWS:
        return []
    units, places = [headings.split(name)[1] for name in names], np.arange(len(names))
    tried = [places[np.equal(units, unit)] for unit in dict.fromkeys(units) if unit]
    for at in places:
        others = np.delete(places, at)
        tried.append(np.sort([at, *others[_terms(rows[:, others], rows[:, at])]]))
    found: list[list[str]] = []
    for subset in tried:
        totals = rows[:, subset].sum(axis=1, keepdims=True)
        subset = subset[2 * (totals - rows[:, subset]).var(axis=0) > totals.var()]  # a part does not unsteady them
        parts, degrees_of_freedom = [names[at] for at in subset], len(rows) - 1
        share = rows[:, subset].sum(axis=1).var() / max(rows[:, subset].var(axis=0).sum(), 1e-300)
        is_steady = share < _LOOSE**2 and chdtr(degrees_of_freedom, share * degrees_of_freedom) <= _UNLIKELY
        if len(parts) > 1 and is_steady and all(set(parts).isdisjoint(other) for other in found):
            found.append(parts)
    return found


def rise_together(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether they could be one quantity in two units."""
    pairs = _sample(_matrix([first, second]))
    if len(pairs) < 3 or not np.ptp(pairs, axis=0).all():
        return False
    ranks = [np.searchsorted(np.sort(column), column) for column in pairs.T]
    if len(pairs) < _FEWEST_ROWS:
        return bool(np.corrcoef(pairs.T)[0, 1] > 1 - _NEAR**2)
    return bool(np.corrcoef(ranks)[0, 1] > _IN_STEP)


def never_cross(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether one column puts the rows in exactly the other's order, or its reverse."""
    steps = np.diff(np.unique(_sample(_matrix([first, second])), axis=0), axis=0)
    return len(steps) + 1 >= _FEWEST_ROWS and bool(steps.all() and abs(np.sign(steps[:, 1]).sum()) == len(steps))


def formulas(columns: Mapping[str, Sequence[float]], *, keep: Container[str]) -> list[Formula]:
    """Totals, products and ratios of other columns, so that the rest can be set freely.

    Of columns that could each be worked out from the others, it is the last that is not one to `keep`.
    """
    names = list(columns)[:_ALL_PAIRS]
    if len(names) < 2 or len(rows := _sample(_matrix(columns[name] for name in names))) < _FEWEST_ROWS:
        return []
    errors, free = np.array(list(map(_rounding, rows.T))), [at for at, name in enumerate(names) if name not in keep]
    found: dict[int, Formula] = {}
    subsets = _subsets(rows)
    for at in free:
        if parts := _summands(rows, errors, at, subsets[~subsets[:, [at, *found]].any(axis=1)]):
            summed = [names[part] for part in parts]
            found[at] = Formula(names[at], f"it is the total of {', '.join(summed)}", summed)
    for triple in combinations(range(min(len(names), _ALL_TRIPLES)), 3):
        open_ = [at for at in triple if at in free and at not in found]
        if open_ and (place := _product_among(rows[:, triple], errors[list(triple)])) is not None:
            over = names[triple[place]]
            factors = [at for at in triple if names[at] != over]
            if any(at in found and (found[at].under or not found[at].over) for at in triple):
                continue  # a tie that an earlier one implies
            # Of two amounts and their ratio, the amounts are what is weighed out.
            ratios = [
                at for at, other in permutations(factors) if at in open_ and headings.same_unit(over, names[other])
            ]
            at = (ratios or open_)[-1]
            first, second = (names[other] for other in triple if other != at)
            if at in factors:
                under = second if first == over else first
                found[at] = Formula(names[at], f"it is the ratio of {over} to {under}", [over], [under])
            else:
                found[at] = Formula(names[at], f"it is the product of {first} and {second}")
    return list(found.values())


def weighted_sums(columns: Mapping[str, Sequence[float]], *, keep: Container[str]) -> Iterator[Formula]:
    """Columns that nearly follow from the others, as a cost does from the amounts. The last goes first."""
    names = list(columns)[:_ALL_PAIRS]
    if len(names) < 2:
        return
    every = _matrix(columns[name] for name in names)
    rows, left = _sample(every), list(range(len(names)))
    for at in reversed(range(len(names))):
        others = [other for other in left if other != at]
        # Two settings that were both raised from each run to the next are tied only by that plan.
        is_ramp = abs(np.sign(np.diff(every[:, at])).sum()) == len(every) - 1
        if names[at] not in keep and not is_ramp and (terms := _terms(rows[:, others], rows[:, at])):
            left.remove(at)
            yield Formula(names[at], f"it follows from {', '.join(names[others[term]] for term in terms)}")


def _matrix(columns: Iterable[Sequence[float]]) -> Matrix:
    return np.array(list(columns), dtype=float).T


def _sample(rows: Matrix) -> Matrix:
    rows = np.unique(rows, axis=0)
    return rows[np.random.default_rng(0).permutation(len(rows))[:_SAMPLE]]


def _subsets(rows: Matrix) -> Mask:
    """The sets of two or more columns that are tried as a sum, smallest first.

    With many columns, they are the runs of neighbours, and the set that least squares suggests.
    """
    columns = np.arange(rows.shape[1])
    if len(columns) <= _ALL_SUBSETS:
        subsets = (np.arange(2 ** len(columns))[:, None] >> columns) % 2 == 1
    else:
        weights = np.linalg.lstsq(rows, np.ones(len(rows)), rcond=None)[0]
        runs = [(first <= columns) & (columns <= last) for first, last in combinations(columns, 2)]
        subsets = np.array([*runs, weights > weights.max() / 2])
    sizes = subsets.sum(axis=1)
    return subsets[np.argsort(sizes, kind="stable")][np.sort(sizes) > 1]


def _has_bystander(parts: Matrix) -> bool:
    """Whether the others keep their total without making up for some column. A trace hides in any total's rounding."""
    totals = parts.sum(axis=1, keepdims=True)
    return bool(np.any((totals - parts).std(axis=0) <= totals.std() + parts.std(axis=0) / _STEADIER))


def _luck(parts: Matrix, total: float) -> float:
    """The chance that unrelated columns with these spreads would keep a total so well."""
    misses = np.abs(parts.sum(axis=1) - total)
    near = misses <= _NEAR * total
    if not near.any() or np.sort(parts[near].std(axis=0))[-2] <= _STEADIER * misses[near].mean():
        return 1.0
    unit = total * 1e-9
    grid = unit * np.gcd.reduce(np.round(np.minimum(parts - parts.min(axis=0), total) / unit).astype(np.int64).ravel())
    hit = min((2 * misses[near].max() + grid) / math.sqrt(2 * math.pi * parts.var(axis=0).sum()), 1.0)
    is_whole = any(abs(total - whole) <= _NEAR * whole for whole in _WHOLES)  # a total that was not picked to fit
    hits = int(near.sum())
    return math.comb(len(parts), hits) * hit ** (hits - 1 + is_whole) * (_UNLIKELY / _SUGGESTIVE if is_whole else 1)


def _blend(names: list[str], parts: Matrix, middle: float) -> Blend:
    """An equality if a study would accept the rows under one; else the range of their totals."""
    totals = parts.sum(axis=1)
    totals = totals[np.abs(totals - middle) <= _NEAR * middle]
    ranges = {name: Real(0, 2 * middle) for name in names}
    for digits in range(1, 13):
        total = float(f"{middle:.{digits}g}")
        if abs(total - middle) <= _NEAR * middle:
            space = Space(ranges, [LinearConstraint(dict.fromkeys(names, 1), at_least=total, at_most=total)])
            accepted = space.contains(parts)
            is_exact = np.allclose(parts[accepted].sum(axis=1), total, rtol=1e-12, atol=0)
            if accepted.mean() >= _MOST_ROWS and (is_exact or np.ptp(totals) > 1e-9 * total):
                return Blend(names, total, total, is_exact)
    return Blend(names, float(f"{totals.min():.12g}"), float(f"{totals.max():.12g}"), False)


def _rounding(column: Vector) -> float:
    """Half a unit in the last decimal place that the column uses."""
    exact = (np.allclose(np.round(column, places), column, rtol=1e-12, atol=0) for places in range(12))
    return 0.5 / 10 ** next((places for places, fits in enumerate(exact) if fits), 12)


def _misses_are_small(misses: Vector, total: Vector) -> bool:
    return bool(_STEADIER * np.quantile(misses, _MOST_ROWS) < total.std())


def _summands(rows: Matrix, errors: Vector, column: int, subsets: Mask) -> list[int]:
    """The subset of which this column is the total, if there is one."""
    total = rows[:, column]
    misses = np.abs(rows @ subsets.T - total[:, None])
    near = misses <= np.minimum(subsets @ errors + errors[column], _NEAR / 2 * np.abs(total[:, None]))
    fits = np.flatnonzero(near.mean(axis=0) >= _MOST_ROWS)
    if not len(fits):
        return []
    best = fits[np.argmin(misses[:, fits].sum(axis=0))]
    is_varied = len(np.unique(rows[near[:, best]][:, subsets[best]], axis=0)) >= _FEWEST_ROWS
    return np.flatnonzero(subsets[best]).tolist() if is_varied and _misses_are_small(misses[:, best], total) else []


def _product_among(rows: Matrix, errors: Vector) -> int | None:
    """Which of three columns is a constant times the product of the other two, if one is."""
    rows = np.unique(rows[np.all(rows > 0, axis=1)], axis=0)
    if len(rows) < _FEWEST_ROWS:
        return None
    logs, slack = np.log(rows), np.minimum((errors / rows).sum(axis=1), _NEAR) + 1e-9
    for place, signs in enumerate(1 - 2 * np.eye(3)):
        misses = np.abs(logs @ signs - np.median(logs @ signs))
        is_near = np.sum(misses <= slack) >= max(_MOST_ROWS * len(rows), _FEWEST_ROWS)
        if is_near and all(_misses_are_small(misses + 1e-9, column) for column in logs[misses <= slack].T):
            return place
    return None


def _terms(others: Matrix, column: Vector) -> list[int]:
    """The other columns of which this one is nearly a weighted sum; none if it is no such sum."""
    spare = len(column) - others.shape[1] - 1
    if not others.size or spare < _FEWEST_ROWS / 2 or len(set(column)) < _FEWEST_ROWS:
        return []
    terms, target = ((each - each.mean(axis=0)) / np.maximum(each.std(axis=0), 1e-300) for each in (others, column))
    weights = np.linalg.lstsq(terms, target, rcond=_NEAR)[0]
    misses = np.abs(target - terms @ weights)
    unexplained = float(np.mean(misses**2))
    luck = betainc(spare / 2, others.shape[1] / 2, min(unexplained, 1.0)) * others.shape[1]
    bulk = np.ptp(np.quantile(target, [0.25, 0.75]))  # one extreme row can be fitted by anything
    if unexplained > _UNEXPLAINED**2 or np.median(misses) > _UNEXPLAINED * bulk / 2 or luck > _UNLIKELY**2:
        return []
    return np.flatnonzero(np.abs(weights) > _UNEXPLAINED / 2).tolist()
