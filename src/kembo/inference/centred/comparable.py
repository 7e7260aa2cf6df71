"""Which runs to model. The observed statistics are the last row."""

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo.inference.centred.summaries import is_lattice


def _same_cluster(column: Vector) -> Mask:
    """The runs that no wide gap parts from the observed value."""
    ordered, count = np.sort(column), len(column)
    gaps, reach = np.diff(ordered), max(count // 12, 8)
    at = np.arange(reach, count - 1 - reach)
    beside = np.maximum(ordered[at] - ordered[at - reach], ordered[at + 1 + reach] - ordered[at + 1])
    cuts = ordered[at[gaps[at] > 1.5 * beside]]
    return np.searchsorted(cuts, column) == np.searchsorted(cuts, column[-1])


def comparable(statistics: Matrix, least: int) -> Mask:
    """The runs of the same kind as the observation, as long as `least` remain.

    For any set A that holds x, p(x | u) = P(A | u) p(x | u, A). So runs that a smooth density could not share with
    the observation (wild outliers, another cluster, a point mass, the other answer to yes or no) are counted as
    failures, and not modelled.
    """
    kept = np.ones(len(statistics), dtype=bool)
    for column in statistics.T:
        low, high = np.quantile(column, [0.1, 0.9])
        reach = 4 * (high - low) if high > low else np.inf
        tests = [(column >= min(low, column[-1]) - reach) & (column <= max(high, column[-1]) + reach)]
        if not is_lattice(column):
            levels, counts = np.unique(column, return_counts=True)
            masses = levels[counts > max(0.03 * len(column), 3)]
            tests.append(column == column[-1] if column[-1] in masses else np.isin(column, masses, invert=True))
            tests.append(_same_cluster(column))
        elif len(np.unique(column)) == 2 and (kept & (column == column[-1])).mean() > 0.2:
            tests.append(column == column[-1])
        for test in tests:
            if (kept & test).sum() > least:
                kept &= test
    return kept
