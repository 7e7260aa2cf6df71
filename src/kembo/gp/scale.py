"""How the size of the runs' errors varies with the inputs."""

from collections.abc import Callable

import numpy as np

from kembo._arrays import Vector
from kembo.gp.regression import Regression

_LEAST_DISPERSION = 0.6  # about the variance of a normal error's size, over its mean squared
_LOG_RANGE = 5.0  # a fitted size stays within e^5 of the typical one
_STEPS, _DAMPING = 6, 0.6  # full Fisher steps overshoot around a single huge size
_BEYOND_SEEN = 0.5  # how far the log scale may go past its greatest value at the runs


class Scale:
    """The expected size, as a typical one times the exponential of a Gaussian process: a gamma regression.

    Regressing log sizes instead would give their geometric mean, which rare large ones hardly move.

    A gamma regression takes a small scale to mean small errors: a size's variance goes as its scale to the `power` 2.
    It may instead mean rare errors, and then each run there says less. That is Tweedie's family, with a power under 2.

    `fit(targets, variances)` gives a first regression, whose kernel is kept.
    """

    def __init__(self, sizes: Vector, fit: Callable[[Vector, Vector], Regression], *, power: float = 2.0) -> None:
        self._typical = max(float(sizes.mean()), 1e-9)
        ratios = sizes / self._typical
        self.logs = first = fit(ratios - 1, np.full(len(sizes), 0.9 * max(ratios.var(), _LEAST_DISPERSION)))
        logs = self._settle(ratios, np.zeros(len(sizes)))
        if power != 2:
            shape = first.noise_shape * np.exp((power - 2) * logs)
            self.logs = first.refit(self.logs.targets, shape)
            logs = self._settle(ratios, logs)
        self._largest = logs.max() + _BEYOND_SEEN
        self.fitted = self.of(self.logs.fitted)

    def _settle(self, ratios: Vector, logs: Vector) -> Vector:
        """Fisher scoring, from these log scales."""
        for _ in range(_STEPS):
            logs = np.clip(logs + _DAMPING * np.clip(self.logs.fitted - logs, -1, 1), -_LOG_RANGE, _LOG_RANGE)
            self.logs = self.logs.retarget(logs + ratios * np.exp(-logs) - 1)
        return logs

    def of(self, logs: Vector) -> Vector:
        return self._typical * np.exp(np.clip(logs, -_LOG_RANGE, self._largest))
