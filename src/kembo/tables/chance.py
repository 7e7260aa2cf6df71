"""How easily separate runs could give equal results. Every figure errs towards "easily".

Only the value is evidence. Settings and conditions can be planned, and a state may follow from them, as a cost does.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import gammaln

from kembo._arrays import Vector
from kembo.tables.matching import Mark, Point

_LEAST_SCATTER = 0.1  # of repeats, as a share of the results' interquartile range, where there are few repeats
_ENOUGH_REPEATS = 5
_LARGEST_DENOMINATOR = 100  # of a share such as 2/3, whose many digits say little


class Ties:
    """The chance that another run at a setting gives some value again: its last digit, over the scatter of repeats."""

    def __init__(self, runs: Iterable[Mark]) -> None:
        values: dict[Point, dict[float, None]] = defaultdict(dict)
        for run in runs:
            values[run.point][run.value] = None
        self._settings = Counter(value for here in values.values() for value in here)
        self._others = max(len(values) - 1, 1)
        distinct = np.array(list(self._settings))
        gaps = [gap for here in values.values() if len(here) > 1 for gap in np.abs(np.diff(list(here)))]
        with np.errstate(all="ignore"):
            spread = np.ptp(np.quantile(distinct, [0.25, 0.75])) or abs(distinct[0])
            self._finest = np.fmin.reduce(_resolution(distinct))
            guess = [_LEAST_SCATTER * spread] * (len(gaps) < _ENOUGH_REPEATS)
            self._scatter = min([*guess, np.median(gaps) if gaps else np.inf])

    def chances(self, values: Sequence[float]) -> Vector:
        """A value that other settings gave too, as a pass or a time limit is, is at least that common."""
        common = np.array([self._settings[value] - 1 for value in values]) / self._others
        numbers = np.array(values, dtype=float)
        with np.errstate(all="ignore"):
            steps = _resolution(numbers)
            steps = np.maximum(steps / 10, np.fmin(steps, self._finest))  # beside 47.9, a result of 49 is 49.0
            fine = steps / np.minimum(self._scatter, _LEAST_SCATTER * np.abs(numbers))
        return np.fmin(np.maximum(fine, common), 1.0)


def luck(chances: Vector, tries: int) -> float:
    """The chance of such ties among so many tries: the least, over k, of C(tries, k) times the k smallest chances."""
    tries, k = max(tries, len(chances)), np.arange(1, len(chances) + 1)
    ways = gammaln(tries + 1) - gammaln(k + 1) - gammaln(tries - k + 1)
    with np.errstate(all="ignore"):
        return float(np.exp(np.min(ways + np.cumsum(np.log(np.sort(np.minimum(chances, 1)))), initial=0)))


def luck_in_order(runs: Sequence[Mark], chances: Vector) -> float:
    """The chance that the same runs again give the same results, row for row.

    Of few-valued results, no distribution makes a sequence likelier than their shares at each setting do.
    """
    settings, results = Counter(run.point for run in runs), Counter(run.key for run in runs)
    shares = np.array([results[run.key] / settings[run.point] for run in runs])
    with np.errstate(all="ignore"):
        return float(min(np.prod(shares), np.prod(chances)))


def _resolution(numbers: Vector) -> Vector:
    """The coarsest step that each is a multiple of: a power of ten, or one over a small whole number."""
    steps, leading = np.zeros(len(numbers)), 10 ** np.floor(np.log10(np.abs(numbers)))
    for places in reversed(range(16)):
        units = numbers / leading * 10.0**places
        steps = np.where(np.abs(units - np.round(units)) <= 1e-15 * np.abs(units), leading / 10.0**places, steps)
    for denominator in range(2, _LARGEST_DENOMINATOR + 1):
        units = numbers * denominator
        is_share = (np.abs(units - np.round(units)) <= 1e-6 * denominator) & (np.round(units) != 0)
        steps = np.where(is_share, np.maximum(steps, 1 / denominator), steps)
    return np.maximum(steps, leading / 1e15)
