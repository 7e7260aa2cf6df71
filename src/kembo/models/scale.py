"""How the size of the runs' errors varies with the controls."""

from dataclasses import replace

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.models.belief import Belief
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.learning import KernelPrior
from kembo.models.regression import Regression, regress

# In units of the log scale. Sizes are so skewed that a free kernel would thread itself through the largest ones.
SPREAD_PRIOR = KernelPrior(
    lengthscale=(0.4, 0.4),
    lengthscale_scatter=0.5,
    matern_variance=(0.2, 1.3),
    linear=(0.1, 1.3),
    curved=(0.01, 1.0),
    noise=(0.9, 0.1),
    fixed_units=(0, 1),
)
# One side's scale is set by rare large errors, which can be far commoner in one place than in another.
SIDE_PRIOR = replace(
    SPREAD_PRIOR, lengthscale=(0.45, 0.3), matern_variance=(1.5, 0.6), linear=(0.75, 0.9), curved=(0.075, 1.0)
)
_LEAST_DISPERSION = 0.6  # about the variance of a normal error's size, over its mean squared
_VARIANCE_POWER = 1.25  # of the scale: 1 if only the errors' frequency changes, and 2 if only their size
_LOG_RANGE = 5.0  # a fitted size stays within e^5 of the typical one
_STEPS, _DAMPING = 6, 0.6  # full Fisher steps overshoot around a single huge size
_BEYOND_SEEN = 1.0  # how far the log scale may go past its greatest value at the runs
_FROM_RUNS = 0.6  # a standard deviation of the log scale
_FARTHEST = 4.5  # a score; the cube root passes zero at 3 / _FROM_RUNS
_CROWDED = 0.2  # a run's say in the location at its own controls
_LEVEL_RANGE = 2.5  # standard deviations of the location that span an input's range


def skewed_scores(log_scale: Belief, scores: Matrix) -> Matrix:
    """A scale seen in few runs may be far larger than it looks: its upper side is an inverse gamma's, not a normal's.

    This is Wilson and Hilferty's cube root. Doubt beyond `_FROM_RUNS` is taken to come from the prior, which is normal.
    """
    skew = np.clip(np.sqrt(log_scale.variance), 1e-6, _FROM_RUNS) / 3
    return np.where(scores > 0, -np.log1p(-skew * np.minimum(scores, _FARTHEST)) / skew, scores)


class WithLevel:
    """Spread and shape often follow the location, so it is one more input of theirs.

    A run's own error must not show in its level. Where runs are few, that takes the leave-one-out prediction. Where
    they crowd, that prediction falls exactly as the run's own result rises, so it takes the fitted value.
    """

    def __init__(self, location: Regression, span: float = 1) -> None:
        say = location.leave_one_out_variance / (location.leave_one_out_variance + location.noise)
        alone = say**2 / (say**2 + _CROWDED**2)
        self.at_runs = levels = location.fitted + alone * (location.leave_one_out - location.fitted)
        self._span, self._centre, self._spread = span, levels.mean(), _LEVEL_RANGE * levels.std() + 1e-9

    def __call__(self, controls: Matrix, levels: Vector) -> Matrix:
        return np.column_stack(
            [controls, 0.5 + self._span * np.clip((levels - self._centre) / self._spread, -1, 1) / 2]
        )


class Scale:
    """The expected size, as `typical` times the exponential of a Gaussian process: a gamma regression.

    Regressing log sizes instead would give their geometric mean, which rare large ones hardly move.

    A gamma regression takes a small scale to mean small errors. It may instead mean `rare` ones, and then each run
    there says less. Tweedie's variance allows for that: it falls more slowly than the scale squared.

    `offsets` are what is already known of the log scale at the runs. The process is then about the rest.
    """

    def __init__(
        self,
        hyperparameters: Hyperparameters,
        name: str,
        inputs: Matrix,
        sizes: Vector,
        prior: KernelPrior,
        *,
        rare: bool = False,
        offsets: Vector | float = 0.0,
    ) -> None:
        self.offsets, sizes = offsets, sizes / np.exp(offsets)
        self._typical = max(float(sizes.mean()), 1e-9)
        ratios = sizes / self._typical
        dispersion = np.full(len(sizes), max(ratios.var(), _LEAST_DISPERSION))
        self.logs = hyperparameters.fit(name, inputs, ratios - 1, prior, noise_shape=dispersion)
        logs = self._settle(ratios, np.zeros(len(sizes)))
        if rare:
            noise = self.logs.noise * np.exp((_VARIANCE_POWER - 2) * logs)
            self.logs = regress(self.logs.kernel, inputs, self.logs.targets, noise_variances=noise)
            logs = self._settle(ratios, logs)
        self._largest = np.max(logs + offsets) + _BEYOND_SEEN

    def _settle(self, ratios: Vector, logs: Vector) -> Vector:
        """Fisher scoring, from these log scales."""
        for _ in range(_STEPS):
            logs = np.clip(logs + _DAMPING * np.clip(self.logs.fitted - logs, -1, 1), -_LOG_RANGE, _LOG_RANGE)
            self.logs = self.logs.retarget(logs + ratios * np.exp(-logs) - 1)
        return logs

    def of(self, logs: Vector) -> Vector:
        return self._typical * np.exp(np.clip(logs, -_LOG_RANGE, self._largest))
