"""The values that an output can take, as far as its runs show: never negative, say, or only whole numbers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo.models.extremes import off_the_chart
from kembo.models.runs import Runs

_CEILINGS = (0, 1, 100)  # of a loss, a share and a percentage
_WIDEST_COUNTS = 200  # whole numbers that span more are as good as continuous
_FEWEST_FOR_A_SIGN = 8  # results of one sign that make zero a bound
_TIED_SHARE, _FEWEST_TIED = 0.25, 3


@dataclass(frozen=True)
class Support:
    """`low` and `high` bound the continuous component. It leaves out a `spike`, and results beyond the `chart`.

    An output with two values, or one, has only `levels`.
    """

    low: float = -np.inf
    high: float = np.inf
    whole: bool = False
    spike: float | None = None
    chart: tuple[float, float] = (-np.inf, np.inf)
    levels: tuple[float, ...] = ()

    @classmethod
    def of(cls, runs: Runs) -> Self:
        """A bound is believed only where bounds usually are, or the best result so far would pass for one."""
        values = runs.values
        distinct, counts = np.unique(values, return_counts=True)
        if len(distinct) <= 2 and (counts.min() > 1 or set(distinct.tolist()) <= {0, 1}):
            low, high = (0, 1) if set(distinct.tolist()) <= {0, 1} else (-np.inf, np.inf)
            return cls(low, high, levels=tuple(distinct.tolist()))
        least, most, signed = float(distinct[0]), float(distinct[-1]), len(values) >= _FEWEST_FOR_A_SIGN
        whole = most - least <= _WIDEST_COUNTS and bool(np.all(distinct == np.round(distinct)))
        low = 0.0 if least == 0 or (least > 0 and (whole or signed)) else -np.inf
        high = most if most in _CEILINGS and counts[-1] >= _FEWEST_TIED else 0.0 if most < 0 and signed else np.inf
        spike = _spike(runs) if counts.max() >= _FEWEST_TIED else None
        rest = values[values != spike]
        # Atoms that were clipped on to the spike would count its chance a second time.
        gap = 1.0 if whole or spike is None else float(np.abs(rest - spike).min()) / 2
        near = rest[~off_the_chart(rest)]
        chart = (near.min() if near.min() > rest.min() else -np.inf, near.max() if near.max() < rest.max() else np.inf)
        return cls(low + gap * (spike == low), high - gap * (spike == high), whole, spike, chart)

    @property
    def kind(self) -> tuple[object, ...]:
        """Which parts it has."""
        return len(self.levels), self.spike, *np.isfinite(self.chart)

    def is_charted(self, values: Vector) -> Mask:
        return (values >= self.chart[0]) & (values <= self.chart[1])

    def ordinary(self, values: Vector) -> Mask:
        """Which of these results belong to the continuous component."""
        return (values != self.spike) & self.is_charted(values) & (not self.levels)

    def clip(self, values: Matrix) -> Matrix:
        return np.clip(values, self.low, self.high)

    def confine(self, means: Matrix, atoms: Matrix, weights: Matrix) -> tuple[Matrix, Matrix]:
        """These atoms and weights, moved to possible values with their means kept."""
        means = self.clip(means)
        for bound, inwards in ((self.low, 1), (self.high, -1)):
            if np.isfinite(bound) and np.any(inwards * (atoms - bound) < 0):
                inside = np.maximum(inwards * (atoms - bound), 0)
                atoms = self.clip(bound + inside * (means - bound) / (np.vecdot(weights, inside)[..., None] + 1e-300))
        if not self.whole:
            return atoms, weights
        below = np.floor(atoms)
        upper = weights * (atoms - below)
        return np.concatenate([below, below + 1], axis=-1), np.concatenate([weights - upper, upper], axis=-1)


def _spike(runs: Runs) -> float | None:
    """The value that so many settings gave exactly that its chance needs a model of its own.

    It is most of the results, or a fair share of them at a natural bound, such as zero. Repeats that tie count once.
    """
    firsts = np.unique(runs.setting ^ runs.values.view(np.int64), return_index=True)[1]
    distinct, counts = np.unique(runs.values[firsts], return_counts=True)
    at_bound = np.zeros(len(distinct), dtype=bool)
    at_bound[0], at_bound[-1] = distinct[0] == 0, distinct[-1] in _CEILINGS
    counts = counts * (counts >= _FEWEST_TIED) * (counts > np.where(at_bound, _TIED_SHARE, 0.5) * len(firsts))
    return float(distinct[np.argmax(counts)]) if counts.any() else None
