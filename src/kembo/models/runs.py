"""What a model is fitted to."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from kembo._arrays import Indices, Layout, Mask, Matrix, Vector
from kembo.gp.design import Design, setting_keys


class Doubt(NamedTuple):
    """About the units of runs that come from other campaigns: the sd of their level, and of their log scale."""

    pivot: float  # the result that another scale would leave in place
    level: float
    scale: float


@dataclass(frozen=True)
class Runs:
    """One output's results, in the user's units. A censored run's side is +1 above its bound, and -1 below."""

    inputs: Matrix  # the controls and the conditions, in unit coordinates
    values: Vector
    states: Matrix  # NaN where missing
    seeds: Indices
    times: Indices  # which order the runs
    sides: Vector
    bounds: Vector
    listed: bool = False  # whether the settings are rows of a table, whose columns seldom describe them fully
    repeatable: bool = True  # unless conditions are among the inputs
    checks: tuple[int, ...] = ()  # the times at which confirmations began
    doubt: Doubt | None = None
    layout: Layout = ()  # of the inputs

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Mask) -> Self:
        if isinstance(rows, np.ndarray) and rows.all():
            return self
        arrays = ("inputs", "values", "states", "seeds", "times", "sides", "bounds")
        return replace(self, **{name: getattr(self, name)[rows] for name in arrays})

    @cached_property
    def design(self) -> Design:
        return Design.of(self.inputs, self.seeds, self.layout)

    @cached_property
    def setting(self) -> Indices:
        """A number for each run's setting."""
        return np.unique(setting_keys(self.design.inputs), return_inverse=True)[1][self.design.row]

    @cached_property
    def repeats_agree(self) -> bool:
        """Whether no setting has given two results."""
        latest = np.empty(len(self))
        latest[self.setting] = self.values
        return bool(np.all(self.values == latest[self.setting]))

    @cached_property
    def digest(self) -> int:
        """A number that tells it from the same log's runs in other units, or from another choice of them."""
        return hash((self.times.tobytes(), self.values.tobytes(), self.doubt))

    def pure_error(self, values: Vector) -> tuple[float, int]:
        """The squared distances of these from their settings' means, and the degrees of freedom."""
        means = np.bincount(self.setting, values) / np.bincount(self.setting)
        return float(np.sum((values - means[self.setting]) ** 2)), len(self) - len(means)

    def thinned(self, most_rows: int) -> Self:
        kept = np.zeros(len(self.design.inputs), dtype=bool)
        kept[self.design.some_rows(most_rows)] = True
        return self[kept[self.design.row]]

    def in_eras(self, starts: tuple[int, ...]) -> Self:
        """With one more input, which rises from 0 to 1 in a step at each of these times."""
        if not starts:
            return self
        return replace(
            self, inputs=np.column_stack([self.inputs, np.searchsorted(starts, self.times, "right") / len(starts)])
        )
