"""Intervals from independent runs alone, for an objective at one setting or for its difference between two.

A `sample` has a row for each seed, and a column for each setting: one, or two whose difference is wanted. Each end of
an interval is wrong with probability (1 - level) / 2, under the assumption that comes with it.

    a probability, or yes/no results     Clopper-Pearson; for a difference, Gaffke's bound on the pairs
    a quantile                           order statistics; for a difference, Gaffke's device on the pairs
    results that nearly all agree        Gaffke's bound, with the range of results taken as known
    anything else                        the Bayesian bootstrap (Rubin 1981), with a tail beyond the runs seen

A run that gave no result is NaN. The interval then holds whatever that result would have been, as far as the
objective allows (Manski's bounds). So it does for a censored result, wherever its bounds let it lie.

With scenarios, `strata` weigh the rows. The bootstrap then resamples within each, so what scenarios differ by adds no
doubt. The other methods take no credit for that.
"""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import bdtr, betaincinv, ndtri, stdtrit

from kembo._arrays import Indices, Matrix, Vector
from kembo.objectives import CVaR, Mean, MeanVariance, Probability, Quantile, Target
from kembo.policies.goal import Goal, at_bounds
from kembo.study.strata import Strata

_DRAWS = 4000  # chance moves an end by about 1% of the width
_CELLS = 2**20  # weights held at once
_EXTREMES = 300  # the most influential runs are sought among this many at each end
_FEWEST_RUNS, _FEWEST_IN_TAIL = 5, 10  # below these, the bootstrap's coverage falls away
_FEWEST_FOR_A_VARIANCE = 100  # as for the worst 10%: on skewed results, those runs make up most of it
_UNSEEN = 0.5  # runs' worth of weight beyond an end, as in Jeffreys' interval for a probability
_FEW_DIFFER = 10  # with fewer runs unlike the rest, their spread says little about those not yet seen
_ROUNDING = 1e-12  # of the largest result: differences that agree this closely are equal

EXACT = "nothing but independent runs"
UNMARKED = "nothing: no run has shown how far a different result could lie"
SAME_GAP = "that the settings always differ by this, as in every pair"
_TAIL = "that results not yet seen go on as the most extreme ones seen do, with no rare disaster beyond them"
_NOT_RANDOM = "that the output is not random, since no setting has ever given two results"
_NO_BETTER = "that a run with no result was no better than the best at its setting"


class Interval(NamedTuple):
    """`needed` is the fewest rows at which it can be relied on."""

    estimate: float
    lower: float
    upper: float
    assumes: str
    needed: int = 1


class Background(NamedTuple):
    """What other runs say of an output. It is used only if the sample has no spread of its own to go by."""

    results: Vector = np.empty(0)
    noiseless: bool = False


def interval(
    goal: Goal, sample: Matrix, level: float, background: Background, strata: Strata | None = None
) -> Interval:
    """The estimate is of the rows with no NaN."""
    lost, rows = np.isnan(sample), strata or Strata.one(len(sample))
    found = _of_results(goal, sample[whole := ~np.max(lost, axis=1)], level, background, rows[whole])
    if not lost.any() or math.isnan(found.estimate):
        return found
    seen, ends = sample[~lost], [found.lower, found.upper]

    def supposing(results: Iterable[float]) -> tuple[float, float]:
        return _of_results(goal, np.where(lost, list(results), sample), level, background, rows)[1:3]

    def either(low: float, high: float) -> list[float]:
        corners = product(*([low, high] if column.any() else [low] for column in lost.T))
        return [end for corner in corners for end in supposing(corner)]

    if type(goal.objective) is Probability:
        ends += either(-math.inf, math.inf)
    elif type(goal.objective) is Quantile:  # infinities cannot be subtracted, so far results stand for them
        reach = float(np.abs(seen).max()) or 1.0
        ends += [end if abs(end) <= 2 * reach else end * math.inf for end in either(-4 * reach, 4 * reach)]
    elif set(seen) | set(background.results) == {0, 1}:
        ends += either(0.0, 1.0)
    else:  # one run that is bad enough makes a mean or a tail as bad as you like
        ends += supposing(goal.sign * np.nanmax(goal.sign * sample, axis=0))
        ends += [-goal.sign * side * math.inf for side, column in zip((1, -1), lost.T, strict=False) if column.any()]
        found = found._replace(assumes=f"{found.assumes}, and {_NO_BETTER}")
    return found._replace(lower=min(ends), upper=max(ends))


def interval_between(
    goal: Goal, low: Matrix, high: Matrix, level: float, background: Background, strata: Strata | None = None
) -> Interval:
    """For results that lie between these. The estimate takes each at its bound."""
    sample, kind = at_bounds(low, high), type(goal.objective)
    if np.all(low == high):
        return interval(goal, sample, level, background, strata)
    if not goal.objective._slope:
        sample, background = folded(goal, sample, sample)[1], background._replace(results=np.empty(0))
        goal, low, high = folded(goal, low, high)
    if not np.any(low < high):
        return interval(goal, sample, level, background, strata)
    of = partial(interval, goal, level=level, background=background._replace(noiseless=False), strata=strata)
    found, reach = of(sample), float(np.nanmax(np.abs(sample))) or 1.0

    def end(side: int) -> float:
        """The upper one for 1, and the lower for -1. One that follows the hidden results outwards is infinite."""
        raised = side * (goal.objective._slope or 1) * np.array([1, -1][: sample.shape[1]]) > 0
        extreme = np.where(raised, high, low)
        if kind is Probability:
            return of(extreme)[1:3][side > 0]
        if kind not in (Mean, CVaR, Quantile, Target):  # it need not rise with its results
            return side * math.inf
        near, far = (of(np.clip(extreme, -times * reach, times * reach))[1:3][side > 0] for times in (4, 8))
        return near if abs(far - near) <= 1e-9 * reach else side * math.inf

    lower, upper = np.fmin(end(-1), found.estimate), np.fmax(end(1), found.estimate)
    return found._replace(lower=float(lower), upper=float(upper))


def folded(goal: Goal, low: Matrix, high: Matrix) -> tuple[Goal, Matrix, Matrix]:
    """A goal for which results can be too high and too low, as one of their distances, and the bounds on those."""
    objective = goal.objective
    start, end = objective._thresholds[0], objective._thresholds[-1]
    on_distances = Probability(below=np.finfo(float).tiny) if objective._is_chance else Target(0)
    nearest, furthest = np.maximum(start - high, low - end), np.maximum(start - low, high - end)
    return Goal(on_distances, goal.sign), np.maximum(nearest, 0), np.maximum(furthest, 0)


def _of_results(goal: Goal, sample: Matrix, level: float, background: Background, strata: Strata) -> Interval:
    kind, miss = type(goal.objective), (1 - level) / 2
    if not len(sample):
        return Interval(math.nan, -math.inf, math.inf, EXACT)
    estimate = float(_statistic(goal, sample, strata.masses[None])[0])
    if not strata.is_representative:
        return Interval(estimate, -math.inf, math.inf, EXACT, max(len(sample) + 1, 2 * len(strata.weights)))
    if kind is Probability:
        events = goal.objective._of(sample[..., None], np.ones((*sample.shape, 1)), goal.sign)
        return Interval(estimate, *_within(Goal(Mean(), 1.0), events, (0.0, 1.0), miss, strata), EXACT)
    if kind is Quantile:
        return Interval(estimate, *_quantile(goal, sample, miss, strata))
    if set(np.unique(sample)) == {0, 1}:
        return Interval(estimate, *_within(goal, sample, (0.0, 1.0), miss, strata), "that every result is 0 or 1")
    share = goal.objective._tail_share
    needed = _FEWEST_RUNS if share == 1 else math.ceil(_FEWEST_IN_TAIL / share - 1e-9)
    if isinstance(goal.objective, MeanVariance) and goal.objective.aversion:
        needed = _FEWEST_FOR_A_VARIANCE
    if len(sample) == 1:
        return Interval(estimate, -math.inf, math.inf, _TAIL, needed)
    if strata.stratum.any() and _nearly_all_agree(goal, sample, strata):
        if background.noiseless:
            return Interval(estimate, estimate, estimate, _NOT_RANDOM)
        if kind is Mean and _has_steady_gaps(goal, sample, strata):
            rounding = _ROUNDING * float(np.abs(sample).max())
            return Interval(estimate, estimate - rounding, estimate + rounding, SAME_GAP)
        strata = strata.pooled()
    if _nearly_all_agree(goal, sample, strata):
        return Interval(estimate, *_tied(goal, sample, estimate, miss, background, strata))
    lower, upper = _bootstrap(goal, sample, estimate, miss, strata)
    return Interval(
        estimate, max(lower, 0.0) if kind is Target and sample.shape[1] == 1 else lower, upper, _TAIL, needed
    )


def clopper_pearson(events: int, runs: int, miss: float) -> tuple[float, float]:
    lower = betaincinv(events, runs - events + 1, miss) if events else 0.0
    upper = betaincinv(events + 1, runs - events, 1 - miss) if events < runs else 1.0
    return float(lower), float(upper)


def runs_to_see(share: float, miss: float) -> int:
    """The fewest runs in which something that has this chance is missed with probability at most `miss`."""
    return math.ceil(math.log(miss) / math.log1p(-share))


def _statistic(goal: Goal, sample: Matrix, weights: Matrix) -> Vector:
    """The objective, or its difference, under each row of weights."""
    found = [goal.objective._of(column[None], weights, goal.sign) for column in sample.T]
    return found[0] - found[1] if len(found) == 2 else found[0]


def _under(goal: Goal, sample: Matrix, blocks: Iterable[Matrix]) -> Vector:
    return np.concatenate([_statistic(goal, sample, weights) for weights in blocks])


def _blocks(rows: int, width: int) -> list[Indices]:
    return np.array_split(np.arange(rows), min(rows, math.ceil(rows * width / _CELLS)))


def _dirichlet(counts: Vector, rng: np.random.Generator) -> Iterator[Matrix]:
    return (rng.dirichlet(counts, len(block)) for block in _blocks(_DRAWS, len(counts)))


def _within(goal: Goal, sample: Matrix, ends: tuple[float, float], miss: float, strata: Strata) -> tuple[float, float]:
    """For results known to lie between these ends: one more run is imagined, wherever it does most harm.

    For a mean this is the bound of Gaffke (2005). With two possible results it is Clopper and Pearson's. Among
    rows of unequal weight, the imagined one is as heavy as any (Fay and Feuer 1997).
    """
    masses = np.ones(len(sample)) if strata.is_even else strata.masses / strata.masses.max()
    rows, counts = np.unique(np.column_stack([sample, masses]), axis=0, return_counts=True)
    rows, masses = rows[:, :-1], np.r_[rows[:, -1], 1.0]
    found: list[float] = []
    for corner in product(ends, repeat=sample.shape[1]):
        if strata.is_even and sample.shape[1] == 1 and len(atoms := np.union1d(rows, corner)) <= 2:
            chances = np.linspace(*clopper_pearson(int(np.sum(sample == atoms[-1])), len(sample), miss), 201)
            found += _statistic(goal, atoms[[0, -1], None], np.column_stack([1 - chances, chances])).tolist()
        else:
            draws = _dirichlet(np.r_[counts, 1.0], np.random.default_rng(0))
            weights = (each * masses / (each @ masses)[:, None] for each in draws)
            drawn = _under(goal, np.vstack([rows, corner]), weights)
            found += np.quantile(
                drawn, [miss, 1 - miss], method="nearest" if np.isinf(ends).any() else "linear"
            ).tolist()
    return min(found), max(found)


def _quantile(goal: Goal, sample: Matrix, miss: float, strata: Strata) -> tuple[float, float, str, int]:
    """The number of runs below a quantile is binomial. An end that no run can mark is infinite."""
    assert isinstance(goal.objective, Quantile)
    count, level = len(sample), goal.objective.level
    needed = runs_to_see(goal.objective._tail_share, miss)
    if sample.shape[1] == 1 and not strata.is_even:
        return *_within(goal, sample, (-math.inf, math.inf), miss, strata), EXACT, needed
    if sample.shape[1] == 1:
        ordered = np.r_[-np.inf, np.sort(sample[:, 0]), np.inf]
        below, above = (int(np.sum(bdtr(np.arange(count), count, share) <= miss)) for share in (level, 1 - level))
        return float(ordered[below]), float(ordered[-1 - above]), EXACT, needed
    assumes = "that the runs near each quantile are spread as later ones will be"
    if count < needed:
        return -math.inf, math.inf, assumes, needed
    return *_within(goal, sample, (sample.min(), sample.max()), miss, strata), assumes, needed


def _contrasts(goal: Goal, sample: Matrix) -> Vector:
    """Each row's result or difference. A steady gap in the results is none in their distances from a target."""
    sample = sample if goal.objective._slope or sample.shape[1] == 1 else folded(goal, sample, sample)[1]
    return sample[:, 0] - sample[:, 1] if sample.shape[1] == 2 else sample[:, 0]


def _nearly_all_agree(goal: Goal, sample: Matrix, strata: Strata) -> bool:
    """If so, resampling would find no doubt, or far too little."""
    differ = np.abs(strata.residuals(_contrasts(goal, sample))) > _ROUNDING * np.abs(sample).max()
    return bool(differ.sum() < min(_FEW_DIFFER, (len(sample) - strata.stratum.max()) / 2))


def _has_steady_gaps(goal: Goal, sample: Matrix, strata: Strata) -> bool:
    """Whether results vary, yet in each stratum the settings differ by the same in every pair, and not all by 0."""
    contrasts, rounding = _contrasts(goal, sample), _ROUNDING * np.abs(sample).max()
    is_steady = np.abs(strata.residuals(contrasts)).max() <= rounding < np.abs(contrasts).max()
    varies = len(np.unique(strata.residuals(sample[:, 0]))) >= _FEWEST_RUNS
    return bool(sample.shape[1] == 2 and goal.objective._slope and is_steady and varies)


def _tied(
    goal: Goal, sample: Matrix, estimate: float, miss: float, background: Background, strata: Strata
) -> tuple[float, float, str]:
    """For rows of which nearly every one gives the same result or difference."""
    paired, rounding = sample.shape[1] == 2, _ROUNDING * float(np.abs(sample).max())
    usual = float(np.quantile(_contrasts(goal, sample), 0.5, method="lower"))
    low, high, constant = float(sample.min()), float(sample.max()), np.ptp(sample, axis=0).max() <= rounding
    if constant and background.noiseless:
        return estimate, estimate, _NOT_RANDOM
    if _has_steady_gaps(goal, sample, strata):
        return estimate - rounding, estimate + rounding, SAME_GAP
    if constant:
        known = np.r_[low, high, background.results, (0, 1) if {low, high} <= {0, 1} else ()]
        low, high = float(known.min()), float(known.max())
    elif not paired:  # the largest of a few surprises is unlikely to be the largest possible
        low, high = 2 * low - usual, 2 * high - usual
    if high - low <= rounding:
        return -math.inf, math.inf, UNMARKED
    return *_within(goal, sample, (low, high), miss, strata), f"that every result lies between {low:.6g} and {high:.6g}"


def _bootstrap(goal: Goal, sample: Matrix, estimate: float, miss: float, strata: Strata) -> tuple[float, float]:
    """Reweighting never reaches past the runs seen, which is why plain bootstraps fail on skewed results.

    So each end of the interval gives some weight to a run beyond the last on its own side. That run has the influence
    that an exponential tail would give it, and up to twice as much on the longer side of lopsided results, whose
    tails are often heavier. The interval is then widened as Student's is, for the runs that decide the objective.
    """
    rng, count = np.random.default_rng(0), len(sample)
    deciding = strata.effective_runs(_contrasts(goal, sample)) * goal.objective._tail_share
    draws = (strata.reweighed(each + 1e-100) for each in _dirichlet(strata.concentrations, rng))
    seen = _under(goal, sample, draws) - estimate
    influences = np.sort(_influences(goal, sample, estimate, strata))
    top = max(1, min(int(math.sqrt(deciding)), _EXTREMES - 1))
    lowest = influences[0] + influences[:top].mean() - influences[top]
    highest = influences[-1] + influences[-top:].mean() - influences[-1 - top]
    lean = np.clip((highest + lowest) / (highest - lowest), -1, 1) if highest > lowest else 0.0
    unseen, student = _unseen_weights(count, _DRAWS), stdtrit(max(deciding - 1, 1), miss) / ndtri(miss)
    lower = student * np.quantile((1 - unseen) * seen + unseen * lowest * max(1 - lean, 1), miss)
    upper = student * np.quantile((1 - unseen) * seen + unseen * highest * max(1 + lean, 1), 1 - miss)
    return estimate + min(float(lower), 0.0), estimate + max(float(upper), 0.0)


@lru_cache(maxsize=8)
def _unseen_weights(count: int, draws: int) -> Vector:
    """Evenly spaced quantiles of its Beta distribution, since a few random draws from the tail would set the end."""
    return betaincinv(_UNSEEN, count, (np.arange(draws) + 0.5) / draws)


def _influences(goal: Goal, sample: Matrix, estimate: float, strata: Strata) -> Vector:
    """How far the statistic moves, for each unit of weight, when an extreme row is seen once more."""
    count = len(sample)
    columns = [*sample.T, sample[:, 0] - sample[:, -1]]
    orders = np.column_stack([np.argsort(strata.residuals(each)) for each in columns])
    rows = np.union1d(orders[:_EXTREMES], orders[-_EXTREMES:])
    weights = (strata.reweighed(1 + (rows[block, None] == np.arange(count))) for block in _blocks(len(rows), count))
    return (_under(goal, sample, weights) - estimate) * (count + 1)
