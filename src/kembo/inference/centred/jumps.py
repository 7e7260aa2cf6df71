"""Places where a statistic jumps as one parameter passes a value, as when a simulator rounds it or has a threshold.

A smooth regression would blur a jump. So each one that is found becomes one more input: 0 below it, and 1 above.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.inference.summaries.columns import tamed
from kembo.inference.trends import left_by

_REACH, _LEAST_REACH = 60, 10  # runs on each side of a place that is tested
_WIDE_REACH = 150  # for a second test, which sees smaller jumps unless another is near
_SUSPECT = 4.5  # standard errors between the two sides' means
_CLEARLY = 8.0  # nats by which a line with a jump must beat a cubic, if one statistic is tested along one input
_MOST_TRIED, _MOST = 10, 6  # for each input; and kept in all


class Jump(NamedTuple):
    axis: int
    place: float


def find_jumps(inputs: Matrix, statistics: Matrix) -> list[Jump]:
    """The clear jumps in these successful runs. A staircase of many is left to the smooth regression."""
    if len(inputs) < 2 * _REACH:
        return []
    design, scaled = np.column_stack([np.ones(len(inputs)), inputs]), tamed(statistics, len(inputs))
    errors = scaled - design @ (np.linalg.pinv(design) @ scaled)
    errors /= errors.std(axis=0) + 1e-6
    found = [
        Jump(axis, place)
        for axis in range(inputs.shape[1])
        if len(np.unique(inputs[:, axis])) > len(inputs) / 2  # a discrete input has its gaps already
        for place in _tested(design, inputs[:, axis], errors)
    ]
    return sorted(found) if len(found) <= _MOST else []


def with_jumps(framed: Matrix, inputs: Matrix, jumps: list[Jump]) -> Matrix:
    return np.column_stack([framed, *(inputs[:, axis] > place for axis, place in jumps)])


def _tested(design: Matrix, along: Vector, errors: Matrix) -> Iterator[float]:
    """The places of the clear jumps. They are sought where two sides' means differ most."""
    order, count = np.argsort(along), len(along)
    totals = np.pad(np.cumsum(errors[order], axis=0), ((1, 0), (0, 0)))
    at = np.arange(_LEAST_REACH, count - _LEAST_REACH)
    starts, ends = np.maximum(at - _REACH, 0), np.minimum(at + _REACH, count)
    below, above = (at - starts)[:, None], (ends - at)[:, None]
    gaps = (totals[ends] - totals[at]) / above - (totals[at] - totals[starts]) / below
    contrasts = np.abs(gaps) / np.sqrt(1 / above + 1 / below)
    strengths, columns = contrasts.max(axis=1), contrasts.argmax(axis=1)
    least = _CLEARLY + np.log(errors.shape[1] * (design.shape[1] - 1))  # Bonferroni's allowance for many tests
    ranks: list[np.intp] = []
    for _ in range(_MOST_TRIED):
        if strengths[best := strengths.argmax()] < _SUSPECT:
            return
        windows = (order[max(at[best] - reach, 0) : at[best] + reach] for reach in (_REACH, _WIDE_REACH))
        gain, place = max(_best_jump(design[rows], along[rows], errors[rows, columns[best]]) for rows in windows)
        strengths[np.abs(at - at[best]) < np.where(columns == columns[best], _REACH, _LEAST_REACH)] = 0
        rank = np.searchsorted(along[order], place)
        if gain > least and all(abs(rank - other) >= _LEAST_REACH for other in ranks):
            ranks.append(rank)
            yield place


def _best_jump(design: Matrix, along: Vector, values: Vector) -> tuple[float, float]:
    """Its gain in log likelihood over a cubic, and its place."""
    offsets = (along - along.mean()) / (along.std() + 1e-300)
    smooth = left_by(np.column_stack([design, offsets**2, offsets**3]), values)
    places = ((along[1:] + along[:-1]) / 2)[_LEAST_REACH - 1 : 1 - _LEAST_REACH]
    sides, errors = left_by(design, (along[:, None] > places).astype(float)), left_by(design, values)
    squares = errors @ errors - (errors @ sides) ** 2 / (np.sum(sides**2, axis=0) + 1e-9)
    gain = len(values) / 2 * np.log((smooth @ smooth + 1e-9) / (max(squares.min(), 0) + 1e-9))
    return float(gain), float(places[squares.argmin()])
