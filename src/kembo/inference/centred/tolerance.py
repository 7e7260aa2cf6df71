"""A simulator without noise has no likelihood. It is lent some noise, as approximate Bayesian computation does.

The noise is as large as the best run's misfit. So it fades if the data can be matched, and otherwise tends to the
error that least squares would estimate.
"""

from collections.abc import Sequence

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.inference.rows import HUGE, succeeded

_LEAST = 1e-5  # of the typical misfit, which keeps the region well above rounding error


def is_noiseless(inputs: Matrix, statistics: Matrix) -> bool:
    """Whether runs at one point always agree, and not just because many runs give that result."""
    done = succeeded(statistics)
    results: dict[bytes, list[bytes]] = {}
    places: dict[bytes, set[bytes]] = {}
    for point, row in zip(inputs[done], statistics[done], strict=True):
        results.setdefault(point.tobytes(), []).append(row.tobytes())
        places.setdefault(row.tobytes(), set()).add(point.tobytes())
    repeats = [rows for rows in results.values() if len(rows) > 1]
    telling = sum(len(places[rows[0]]) == 1 for rows in repeats)
    counts = np.array_equal(statistics[done], np.round(statistics[done]))  # which can agree by chance
    return all(len(set(rows)) == 1 for rows in repeats) and telling >= (3 if counts else 1)


def with_tolerance(
    statistics: Matrix, observed: Vector, arrays: Sequence[Indices], rng: np.random.Generator
) -> tuple[Matrix, float]:
    """The statistics with noise, and its sd as a share of their size. An array's entries have one size."""
    runs = statistics[succeeded(statistics)]
    sizes = np.abs(observed) + np.median(np.abs(runs - np.median(runs, axis=0)), axis=0)
    for columns in arrays:
        sizes[columns] = sizes[columns].mean()
    sizes[sizes == 0] = 1
    misfits = np.sqrt(np.mean(np.clip((runs - observed) / sizes, -HUGE, HUGE) ** 2, axis=1))
    share = float(max(misfits.min(), _LEAST * min(misfits.mean(), 1)))
    return statistics + share * sizes * rng.standard_normal(statistics.shape), share
