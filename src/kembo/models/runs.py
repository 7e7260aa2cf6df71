"""What a model is fitted to."""

from dataclasses import dataclass

import numpy as np

from kembo._arrays import Mask, Matrix, Vector

_FEWEST_LEVELS = 5  # with fewer distinct results, repeats agree by chance


@dataclass(frozen=True)
class Runs:
    """Controls in unit coordinates, one output's values in the user's units, and the states, NaN where missing."""

    controls: Matrix
    values: Vector
    states: Matrix

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Mask) -> "Runs":
        return Runs(self.controls[rows], self.values[rows], self.states[rows])

    def thinned(self, most: int) -> "Runs":
        """At most this many, evenly spaced."""
        return self[:: -(-len(self) // most)]


def may_be_exact(points: Matrix, values: Vector) -> bool:
    """Whether the results could be a function of the settings: they vary, but no setting has given two."""
    outcomes = np.unique(np.column_stack([points, values]), axis=0)
    return len(outcomes) == len(np.unique(points, axis=0)) and len(np.unique(values)) >= _FEWEST_LEVELS
