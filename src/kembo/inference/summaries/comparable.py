"""Which runs to model. The first `count` rows are runs, and the next is the observation."""

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo.inference.summaries.columns import is_lattice

_WILD = 4  # central ranges beyond that range
_POINT_MASS = 0.03  # the share of runs that must give exactly one value
_CLEAR_GAP = 1.5  # times the span of the twelfth of the runs on either side


def _cuts(column: Vector) -> Vector:
    """The middles of the wide gaps."""
    ordered, count = np.sort(column), len(column)
    gaps, reach = np.diff(ordered), max(count // 12, 8)
    at = np.arange(reach, count - 1 - reach)
    beside = np.maximum(ordered[at] - ordered[at - reach], ordered[at + 1 + reach] - ordered[at + 1])
    at = at[gaps[at] > _CLEAR_GAP * beside]
    return ordered[at] + gaps[at] / 2


def comparable(statistics: Matrix, count: int, least: int) -> Mask:
    """The rows of the same kind as the observation, as long as `least` runs remain.

    For any set A that holds x, p(x | u) = P(A | u) p(x | u, A). So runs that a smooth density could not share with
    the observation (wild outliers, another cluster, a point mass, the other answer to yes or no) are counted as
    failures, and not modelled.
    """
    kept = np.ones(len(statistics), dtype=bool)
    for column in statistics.T:
        known, observed = column[: count + 1], column[count]
        low, high = np.quantile(known, [0.1, 0.9])
        reach = _WILD * (high - low) if high > low else np.inf
        tests = [(column >= min(low, observed) - reach) & (column <= max(high, observed) + reach)]
        if not is_lattice(known):
            levels, counts = np.unique(known, return_counts=True)
            masses, cuts = levels[counts > max(_POINT_MASS * count, 3)], _cuts(known)
            tests.append(column == observed if observed in masses else np.isin(column, masses, invert=True))
            tests.append(np.searchsorted(cuts, column) == np.searchsorted(cuts, observed))
        elif len(np.unique(known)) == 2 and (kept & (column == observed))[:count].mean() > 0.2:
            tests.append(column == observed)
        for test in tests:
            if (kept & test)[:count].sum() >= least:
                kept &= test
    return kept
