"""An objective with its direction settled, and how its output is read from a history."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.models.extremes import sentinels
from kembo.objectives import Direction, Objective, Subject
from kembo.runs.history import History, Status


@dataclass(frozen=True)
class Goal:
    """An objective with its direction settled. A reward is `sign` times the quantity that it is aimed at."""

    objective: Objective
    sign: float

    def reward(self, values: Matrix, weights: Matrix) -> Matrix:
        """The objective of weighted samples of the output, along the last axis."""
        return self.sign * self.objective._of(values, weights, self.sign)

    @property
    def direction(self) -> Direction:
        return "maximize" if self.sign > 0 else "minimize"

    def rewards(self, history: History, ids: Indices) -> Vector:
        """The reward of each of these done trials; NaN where the state that it needs is missing."""
        return self.sign * output_values(history, self.objective.of, ids)


def output_values(history: History, of: Subject, ids: Indices) -> Vector:
    """The value, a named state or a function of the state, in each of these done trials; NaN where it is missing."""
    names = history.state_names
    if of is None:
        return history.values[ids]
    if not names:
        return np.full(len(ids), np.nan)
    states = history.states[ids]
    if isinstance(of, str):
        if of not in names:
            raise ValueError(
                f"an objective or a limit is of {of!r}, but the state holds {', '.join(map(repr, names))}; "
                "correct the name. Every run is kept"
            )
        return states[:, names.index(of)]
    values = np.full(len(ids), np.nan)
    for row in np.flatnonzero(~np.isnan(states).all(axis=1)):
        values[row] = of(states[row] if history.state_is_array else dict(zip(names, states[row].tolist(), strict=True)))
    return np.where(np.isfinite(values), values, np.nan)


class Results(NamedTuple):
    """One output's usable results, in the order in which they were recorded."""

    ids: Indices
    values: Vector
    missing: Indices  # done trials that lack the output
    sentinels: Indices  # and those that gave a number such as 1e50 in its place

    @property
    def first(self) -> float:
        """The earliest trial that gave the output."""
        return float(self.ids.min()) if len(self.ids) else np.inf

    @property
    def lapses(self) -> Indices:
        """The trials that should have given the output and did not. Before its first reading, nobody had asked."""
        return np.r_[self.missing[self.missing > self.first], self.sentinels]


def results(history: History, of: Subject) -> Results:
    done = history.ids(Status.DONE)
    values = output_values(history, of, done)
    known = ~np.isnan(values)
    ids, values = done[known], values[known]
    real = ~sentinels(values)
    return Results(ids[real], values[real], done[~known], ids[~real])
