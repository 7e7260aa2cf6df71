"""A table of candidates as points, and what a model should see of its columns."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo.space.candidates import Candidates
from kembo.space.parameters import Parameter, Real, Span

_TOLD_APART = 0.9  # the share of rows that other columns must tell apart, to describe them; a few twins do no harm


class Rows:
    """The distinct rows as `points`, whatever the constraints, and the columns that are only `labels`."""

    def __init__(self, candidates: Candidates, parameters: Mapping[str, Parameter]) -> None:
        points = np.column_stack(
            [[each._encode(row[name], name) for row in candidates.rows] for name, each in parameters.items()]
        )
        self.points = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
        count = len(self.points)
        self._choices = {column: each for column, each in enumerate(parameters.values()) if not each._ordered}
        unique = [column for column, each in self._choices.items() if each._levels == count > 1]
        others = np.delete(self.points, unique, axis=1)
        described = bool(unique and others.size) and len(np.unique(others, axis=0)) >= _TOLD_APART * count
        self.labels = unique if described else unique[1:]

    @staticmethod
    def scale(parameter: Parameter, span: Span | None) -> Parameter:
        """What gives a column its `unit` coordinates."""
        if span is None and parameter._ordered and parameter._levels == 1:
            only = parameter._ends[0]
            return Real(only, only + max(1, abs(only)))
        return parameter._scale(span)

    def contains(self, points: Matrix) -> Mask:
        return np.array([tuple(point) in self._set for point in points.tolist()], dtype=bool)

    def path(self, rows: Matrix, gaps: Matrix, point: Vector, column: int, count: int) -> Matrix:
        """See `Space.path`. `gaps` says how unlike the point each of these rows is, in each column."""
        distances = np.delete(gaps, column, axis=1).sum(axis=1)
        order = np.lexsort([distances, rows[:, column]])
        order = order[np.unique(rows[order, column], return_index=True)[1]]
        if column in self.labels:
            kept = np.argsort(distances[order], kind="stable")[:count]
        elif column in self._choices:
            kept = np.arange(len(order))
        else:
            kept = np.linspace(0, len(order) - 1, count).round().astype(int)
        return rows[order[np.union1d(kept, np.flatnonzero(rows[order, column] == point[column]))]]

    @cached_property
    def _set(self) -> set[tuple[float, ...]]:
        return set(map(tuple, self.points.tolist()))
