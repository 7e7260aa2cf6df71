"""Choose what the likelihood models: the statistics themselves, those that matter, or learned summaries."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kembo._arrays import Indices, Mask, Matrix
from kembo.inference.rows import succeeded
from kembo.inference.summaries.columns import distinct, informative, jittered, tamed
from kembo.inference.summaries.comparable import comparable
from kembo.inference.summaries.learning import components, learned_summaries, tell_anything, unexplained

_MOST_MODELLED = 24  # statistics, or twice the parameters if that is more
_RUNS_EACH = 6  # for each statistic that is modelled
_MOST_COMPARED = 300  # columns that are searched for duplicates, which costs their number squared
_ODD = 2.0  # times what is left unexplained of a typical run
_MANY_ODD = 0.02  # with a larger share of odd runs, the summaries are learned again without them
_KINDS = 3  # principal components in which to look for runs of another kind


def fewest_runs(width: int) -> int:
    """With fewer successful runs than this, the statistics are not modelled."""
    return 3 * width + 7


@dataclass(frozen=True)
class Reduced:
    runs: Mask  # which of the near runs are of the observation's kind
    observations: Mask  # the same for each observation
    columns: Matrix  # a row for each of those runs, and then for each of those observations
    log_volume: float  # of a cell, if some columns are counts
    whole: bool  # whether the columns determine all the statistics
    learned: bool = False


def reduce(
    inputs: Matrix,
    simulated: Matrix,
    observations: Matrix,
    near: int,
    arrays: Sequence[Indices],
    rng: np.random.Generator,
    *,
    whole: bool = False,
) -> Reduced:
    """The runs come nearest first, with rows of NaN where they failed. With `whole`, no statistic is given up."""
    width, statistics = inputs.shape[1], np.vstack([simulated, observations])
    kept, least = succeeded(statistics), max(2 * fewest_runs(width), near // 10)
    local = np.ones(len(statistics), dtype=bool)
    local[near : len(inputs)] = False
    done = int(kept[:near].sum())
    if done < fewest_runs(width):
        return Reduced(kept[:near], kept[len(inputs) :], statistics[kept & local, :0], 0.0, whole=False)
    most = min(max(_MOST_MODELLED, 2 * width), max(done // _RUNS_EACH, width))
    columns, learned = statistics[kept & local], False
    if whole or statistics.shape[1] <= most or _has_few(columns[:done], most):
        whole = True
    elif (few := _all_that_matter(inputs[kept[: len(inputs)]], statistics[kept], done, arrays, most)) is not None:
        columns = columns[:, few]
    else:
        kept, columns = _learned(inputs, statistics, near, arrays, least)
        done, learned = int(kept[:near].sum()), True
    alike = comparable(columns, done, least)
    kept[kept & local] = alike
    columns, done = columns[alike], int(alike[:done].sum())
    columns, log_volume = jittered(columns[:, distinct(columns[:done])], done, rng)
    return Reduced(kept[:near], kept[len(inputs) :], columns, log_volume, whole, learned)


def _learned(
    inputs: Matrix, statistics: Matrix, near: int, arrays: Sequence[Indices], least: int
) -> tuple[Mask, Matrix]:
    """The rows of the observation's kind, and the summaries of those that are near runs or observations.

    A run that says little of its parameters, such as an epidemic that died out, is summarised as a typical one, and so
    would pass for the observation. It shows in how much of its statistics the summaries leave unexplained.
    """
    kept, runs = succeeded(statistics), len(inputs)
    done, count, every = int(kept[:near].sum()), int(kept[:runs].sum()), np.flatnonzero(kept[:runs])

    def summarised() -> Matrix:
        """Runs of another kind may only be far off, and then they show the slopes best. So they teach, but last."""
        teachers = np.r_[every[kept[every]], every[~kept[every]]]
        rows = np.r_[teachers, runs + np.flatnonzero(kept[runs:])]
        strangers = int(np.sum(~kept[every]))
        return learned_summaries(inputs[teachers], statistics[rows], int(kept[:near].sum()), arrays, strangers)

    kinds = components(tamed(statistics[kept], done), done, _KINDS)
    order = np.r_[:done, count : len(kinds), done:count]  # with the far runs last, they are judged like observations
    kept[np.flatnonzero(kept)[order]] = comparable(kinds[order], done, least)
    done, rows = int(kept[:near].sum()), np.flatnonzero(kept)
    rows = rows[(rows < near) | (rows >= runs)]
    summaries = summarised()
    sizes = np.sqrt(np.mean(unexplained(tamed(statistics[rows], done), summaries, done) ** 2, axis=1))
    odd = sizes > _ODD * max(np.median(sizes[:done]), sizes[done] / 1.5)
    kept[rows[odd]] = False
    if odd[:done].mean() > _MANY_ODD:
        return kept, summarised()
    return kept, summaries[~odd]


def _has_few(runs: Matrix, most: int) -> bool:
    varying = runs[:, np.ptp(runs, axis=0) > 0]
    return varying.shape[1] <= _MOST_COMPARED and len(distinct(varying)) <= most


def _all_that_matter(
    inputs: Matrix, statistics: Matrix, near: int, arrays: Sequence[Indices], most: int
) -> Indices | None:
    """The informative columns, if they are few and the rest say nothing even together."""
    few = informative(inputs, statistics[: len(inputs)])
    if not 0 < len(few) <= most:
        return None
    rest = statistics[: len(inputs)].copy()
    rest[:, few] = 0
    return None if tell_anything(inputs, rest, near, arrays) else few
