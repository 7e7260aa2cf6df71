"""A scale for results that are many times further out on one side, as the costs of a queue near overload are.

On their own scale such a wall sets the kernel, and the valley beside it looks flat. This is a warped Gaussian
process whose warp is straight over the shorter side.
"""

from dataclasses import dataclass

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.models.extremes import standardised
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.learning import KernelPrior
from kembo.models.location import CLEARLY, LeftOut

_FEWEST_RUNS = 8
_WIDTH = 3.0  # times the shorter side's length: a narrower bend would skew the noise of the runs near the median


@dataclass(frozen=True)
class Warp:
    """Straight up to the `knee`, an inverse hyperbolic sine for `reach` widths past it, and then straight again.

    The `width` is negative if the long side is the lower one. Beyond the runs seen nothing grows exponentially.
    """

    knee: float
    width: float
    reach: float

    def __call__(self, values: Vector) -> Vector:
        past = (values - self.knee) / self.width
        curved = np.clip(past, 0, self.reach)
        return self.knee + self.width * (np.arcsinh(curved) + (past - curved) / np.hypot(1, curved))

    def undo(self, warped: Matrix) -> Matrix:
        past = (warped - self.knee) / self.width
        curved = np.clip(past, 0, np.arcsinh(self.reach))
        return self.knee + self.width * (np.sinh(curved) + (past - curved) * np.cosh(curved))

    def slope(self, values: Vector) -> Vector:
        return 1 / np.hypot(1, np.clip((values - self.knee) / self.width, 0, self.reach))


def best_warp(hyperparameters: Hyperparameters, controls: Matrix, values: Vector, prior: KernelPrior) -> Warp | None:
    """A warp that bends at the median, if that clearly predicts left-out runs better, in their own units."""
    knee = float(np.median(values))
    short, long = sorted([float(values.min()) - knee, float(values.max()) - knee], key=abs)
    if len(values) < _FEWEST_RUNS or not 0 < _WIDTH * abs(short) < abs(long):
        return None

    def misfit(name: str, warped: Vector) -> float:
        targets, _, spread = standardised(warped)
        fit = hyperparameters.fit(name, controls, targets, prior)
        return LeftOut.of(fit).misfit(targets) + len(values) * float(np.log(spread))

    warp = Warp(knee, -_WIDTH * short, abs(long / short) / _WIDTH)
    gain = misfit("unwarped", values) - misfit("warped", warp(values)) + np.log(warp.slope(values)).sum()
    return warp if gain > CLEARLY else None
