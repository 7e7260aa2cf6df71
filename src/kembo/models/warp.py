"""A scale for results that reach many times further on one side, as the costs of a queue near overload do.

On their own scale such a wall sets the kernel, and the valley beside it looks flat (Snelson, Rasmussen and Ghahramani
2004).
"""

from dataclasses import dataclass

import numpy as np

from kembo._arrays import Matrix, Vector


@dataclass(frozen=True)
class Warp:
    """Straight up to the `knee`, an inverse hyperbolic sine for `reach` widths past it, and then straight again.

    The `width` is negative if the long side is the lower one. Beyond the runs seen nothing grows exponentially.
    """

    knee: float = 0.0
    width: float = 1.0
    reach: float = 0.0  # with none, it changes nothing

    def __bool__(self) -> bool:
        return self.reach > 0

    def __call__(self, values: Vector) -> Vector:
        past = (values - self.knee) / self.width
        curved = np.clip(past, 0, self.reach)
        return self.knee + self.width * (np.arcsinh(curved) + (past - curved) / np.hypot(1, curved))

    def undo(self, warped: Matrix) -> Matrix:
        if not self:
            return warped
        past, end = (warped - self.knee) / self.width, np.arcsinh(self.reach)
        straight = np.minimum(past, 0) + np.maximum(past - end, 0) * np.cosh(end)
        return self.knee + self.width * (np.sinh(np.clip(past, 0, end)) + straight)

    def slope(self, values: Vector) -> Vector:
        return 1 / np.hypot(1, np.clip((values - self.knee) / self.width, 0, self.reach))


def candidate_warps(values: Vector, widths: tuple[float, ...], lopsided: float) -> list[Warp]:
    """Ever stronger ones from the end of the shorter side, if the other is `lopsided` times as long."""
    middle = float(np.median(values))
    short, long = sorted([float(values.min()) - middle, float(values.max()) - middle], key=abs)
    widths = widths if 0 < lopsided * abs(short) < abs(long) else ()
    return [Warp(middle + short, -each * short, (1 - long / short) / each) for each in widths]
