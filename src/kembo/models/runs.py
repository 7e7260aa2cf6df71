"""What a model is fitted to."""

from dataclasses import dataclass

from kembo._arrays import Mask, Matrix, Vector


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
