"""The values that an output can take, as far as its runs show: never negative, say, or only whole numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kembo._arrays import Matrix, Vector

NATURAL_CEILINGS = (0, 1, 100)  # of a loss, a share and a percentage
_WIDEST_COUNTS = 200  # whole numbers that span more are as good as continuous


@dataclass(frozen=True)
class Support:
    """`low` and `high` bound the body, which leaves out a spike at either end."""

    low: float
    high: float
    whole: bool

    @classmethod
    def of(cls, values: Vector, spike: float | None) -> Self:
        """A bound is believed only where bounds usually are, or the best result so far would pass for one."""
        least, most = float(values.min()), float(values.max())
        whole = most - least <= _WIDEST_COUNTS and bool(np.all(values == np.round(values)))
        low = 0.0 if least == 0 or (whole and least > 0) else -np.inf
        high = most if most in NATURAL_CEILINGS and np.count_nonzero(values == most) > 2 else np.inf
        # Atoms that were clipped on to the spike would count its chance a second time.
        gap = 1.0 if whole or spike is None else float(np.abs(values[values != spike] - spike).min()) / 2
        return cls(low + gap * (spike == low), high - gap * (spike == high), whole)

    def clip(self, values: Matrix) -> Matrix:
        return np.clip(values, self.low, self.high)

    def nearest(self, values: Matrix) -> Matrix:
        return self.clip(np.round(values) if self.whole else values)

    def confine(self, means: Matrix, deviations: Matrix, weights: Matrix) -> tuple[Matrix, Matrix]:
        """Atoms at `means + deviations` and their weights, moved to possible values with the mean kept."""
        atoms = means + deviations
        for bound, inwards in ((self.low, 1), (self.high, -1)):
            if np.isfinite(bound):
                inside = np.maximum(inwards * (atoms - bound), 0)
                atoms = bound + inside * (means - bound) / (np.vecdot(weights, inside)[..., None] + 1e-300)
        if np.isfinite(self.high):
            atoms = self.clip(atoms)
        if not self.whole:
            return atoms, weights
        below = np.floor(atoms)
        upper = weights * (atoms - below)
        return np.concatenate([below, below + 1], axis=-1), np.concatenate([weights - upper, upper], axis=-1)
