"""An objective with its direction settled, and how its output is read from a history."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kembo._arrays import Indices, Mask, Matrix, Vector
from kembo.errors import InputError
from kembo.models.extremes import sentinels
from kembo.objectives import Direction, Objective, Subject, WorstCase
from kembo.runs.censored import ends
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

    @property
    def is_worst_case(self) -> bool:
        return isinstance(self.objective, WorstCase)

    @property
    def each(self) -> "Goal":
        """The goal within one scenario."""
        return Goal(self.objective._each, self.sign)

    def merits(self, values: Vector) -> Vector:
        """Numbers that order single results from the worst to the best."""
        if self.objective._slope:
            return self.sign * self.objective._slope * values
        distances = np.abs(values - np.mean(self.objective._thresholds))
        return distances if self.objective._is_chance and self.sign < 0 else -distances

    def rewards(self, history: History, ids: Indices) -> Vector:
        """The reward of each of these done trials; NaN where the state that it needs is missing."""
        return self.sign * output_values(history, self.objective.of, ids)


def output_values(history: History, of: Subject, ids: Indices) -> Vector:
    """The value, a named state or a function of the state, in these done trials; NaN if missing or censored."""
    names = history.state_names
    if of is None:
        return history.values[ids]
    if not names:
        return np.full(len(ids), np.nan)
    states = history.states[ids]
    if isinstance(of, str):
        if of not in names:
            raise InputError(
                f"an objective or a limit is of {of!r}, but the state holds {', '.join(map(repr, names))}; "
                "correct the name. Every run is kept"
            )
        return states[:, names.index(of)]
    values = np.full(len(ids), np.nan)
    for row in np.flatnonzero(~np.isnan(states).all(axis=1)):
        if history.censored.get(ids[row], {}).keys() <= {None}:
            values[row] = of(
                states[row] if history.state_is_array else dict(zip(names, states[row].tolist(), strict=True))
            )
    return np.where(np.isfinite(values), values, np.nan)


def output_ends(history: History, of: Subject, ids: Indices) -> tuple[Vector, Vector]:
    """The least and the most that each of those can be. They differ where it is censored."""
    low = output_values(history, of, ids)
    high = low.copy()
    if history.censored and not callable(of):
        for row in np.flatnonzero(np.isnan(low)).tolist():
            low[row], high[row] = ends(history.censored.get(ids.item(row), {}).get(of, np.nan))
    return low, high


def at_bounds(low: Matrix, high: Matrix) -> Matrix:
    """Where one number must stand for each: its bound, or the middle of its two."""
    return np.where(np.isinf(low), high, np.where(np.isinf(high) | (low == high), low, low / 2 + high / 2))


class Results(NamedTuple):
    """One output's usable results, in the order in which they were recorded."""

    ids: Indices
    values: Vector
    sides: Vector  # 1 if the result is at least its value, -1 if at most, and otherwise 0
    exact: Mask  # false for any that is censored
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
    """A result between two bounds lies at their middle, as a rounded one does, unless one is past all the others."""
    done = history.ids(Status.DONE)
    low, high = output_ends(history, of, done)
    known, exact, sides = ~np.isnan(low), low == high, np.zeros(len(done))
    if np.any(hidden := known & ~exact):
        is_open_above, is_open_below = high > np.nanmax(low), low < np.nanmin(high)
        is_bounded = np.isfinite(low) & np.isfinite(high)
        sides = np.where(is_bounded, 1.0 * is_open_above - is_open_below, 1.0 * np.isinf(high) - np.isinf(low)) * hidden
    values = np.where(sides > 0, low, np.where(sides < 0, high, at_bounds(low, high)))
    real = known & ~sentinels(values)
    return Results(done[real], values[real], sides[real], exact[real], done[~known], done[known & ~real])
