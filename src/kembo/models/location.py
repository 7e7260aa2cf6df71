"""The middle of the results at each control: their mean, or a robust centre where they are skewed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.models.belief import Belief, Query, believe
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.learning import KernelPrior
from kembo.models.regression import Regression
from kembo.models.scale import SPREAD_PRIOR, Scale, WithLevel

NORMAL_SIZE, MEDIAN_SIZE = np.sqrt(2 / np.pi), 0.6745  # the mean and the median size of a standard normal
_FEWEST_TO_VARY = 12
CLEARLY = 3.0  # nats of leave-one-out likelihood that a less plain form must gain
_CHOICE_DEVIATION = np.pi / np.sqrt(3)  # a logistic's, so that a form is drawn about as often as its odds say
_SKEWED = 2.5  # standard errors of the skewness
_MILD_SKEW = 0.9  # below this, one scale and a tilt serve as well, and need fewer runs
_TRIMMED = 0.05  # the share at each end that a robust fit's pilot clips
_SIZE_FLOOR = 0.3  # medians, added before the logarithm so that the smallest errors do not dominate it
_DEGREES_OF_FREEDOM = 5
_LOCAL_DOUBT = 1.5  # how far the kernel's variance may be off near one setting, as the sd of its logarithm
_CORE_PRIOR = KernelPrior(
    lengthscale=(0.45, 0.5),
    lengthscale_scatter=0.5,
    matern_variance=(0.3, 1),
    linear=(0.15, 1),
    curved=(0.02, 1),
    noise=(0.7, 0.5),
)
_ROBUST_PRIOR = KernelPrior(lengthscale=(0.35, 0.7), linear=(0.3, 1.2), shared=(0.2, 1.5))
_ROBUST_NOISE = (1, 0.5)  # times what the pilot's errors give


class LeftOut(NamedTuple):
    """Each run as the other runs predict it."""

    mean: Vector
    variance: Vector  # of that mean
    noise: Vector

    @classmethod
    def of(cls, regression: Regression) -> "LeftOut":
        return cls(regression.leave_one_out, regression.leave_one_out_variance, regression.noise)

    def blend(self, other: "LeftOut", weight: float) -> "LeftOut":
        return LeftOut(*((1 - weight) * mine + weight * theirs for mine, theirs in zip(self, other, strict=True)))

    def errors(self, targets: Vector) -> Vector:
        """Shrunk to the size of the noise alone. Each run's own noise would confirm itself wherever it is low."""
        noise = self.noise.mean()
        return (targets - self.mean) * (noise / (noise + self.variance)) ** 0.5

    def scores(self, targets: Vector) -> Vector:
        """The errors over their predicted sizes, with mean 0 and variance 1."""
        scores = (targets - self.mean) / np.sqrt(self.noise + self.variance)
        return (scores - scores.mean()) / (scores.std() + 1e-300)

    def skew(self, targets: Vector) -> tuple[float, float]:
        """How far the errors' skewness is past what a symmetric form can bear, and the standard error of that."""
        scores = self.scores(targets)
        threshold, error = _SKEWED * np.sqrt(6 / len(scores)), np.std(scores**3 - 3 * scores) / np.sqrt(len(scores))
        return abs(float(np.mean(scores**3))) - max(threshold, _MILD_SKEW), float(error)

    def misfit(self, targets: Vector) -> float:
        """Minus the log likelihood, as if errors were Laplace: a normal law would let one outlier decide."""
        sizes = np.sqrt((self.noise + self.variance) / 2) + 1e-12
        return float(np.sum(np.abs(targets - self.mean) / sizes + np.log(sizes)))


def slope_beside(fit: Regression, values: Vector, column: Vector) -> tuple[float, float]:
    """The values' slope against a column, by generalised least squares under the fit's kernel; and its error."""
    # Leave-one-out errors over their variances are K^-1 times the targets.
    shifted = fit.retarget(fit.kernel.centre + column)
    solved = (shifted.targets - shifted.leave_one_out) / (fit.noise + fit.leave_one_out_variance)
    information = float(solved @ column) + 1e-300
    return float(solved @ (values - fit.kernel.centre)) / information, information**-0.5


def with_local_doubt(hyperparameters: Hyperparameters, name: str, fit: Regression) -> Regression:
    """The fit under a draw of how rough the function is locally, which a kernel learned from all runs cannot say.

    The mean's derivative by the log of the kernel's variance is the residuals, smoothed again: Tukey's twicing. It
    is large only where the runs nearby lean one way, as at a sharp peak or beside a cliff.
    """
    change = hyperparameters.estimate(f"{name} roughness", lambda: (0.0, _LOCAL_DOUBT))
    return fit.retarget(fit.targets + change * (fit.targets - fit.fitted)) if change else fit


class MeanLocation:
    """A least-squares Gaussian process. Runs are weighted by their scale if that clearly predicts them better."""

    def __init__(
        self, hyperparameters: Hyperparameters, name: str, controls: Matrix, targets: Vector, prior: KernelPrior
    ) -> None:
        even = hyperparameters.fit(name, controls, targets, prior)
        self._with_level, self._scale = WithLevel(even), None
        self.regression = even

        def weighted() -> tuple[Scale, Regression, float]:
            inputs = self._with_level(controls, self._with_level.at_runs)
            sizes = np.abs(LeftOut.of(even).errors(targets))
            scale = Scale(hyperparameters, f"{name} scale", inputs, sizes, SPREAD_PRIOR)
            # The expected square, whose allowance for doubt keeps it up where nothing has happened yet.
            squares = scale.of(scale.logs.leave_one_out + scale.logs.leave_one_out_variance) ** 2
            shape = squares / squares.mean()
            fit = hyperparameters.fit(f"{name} weighted", controls, targets, prior, noise_shape=shape)
            return scale, fit, fit.noise.mean() / squares.mean()

        def odds() -> tuple[float, float]:
            if len(targets) < _FEWEST_TO_VARY:
                return -1.0, 0.0
            gain = LeftOut.of(even).misfit(targets) - LeftOut.of(weighted()[1]).misfit(targets)
            return gain - CLEARLY, _CHOICE_DEVIATION

        if hyperparameters.estimate(f"{name} varies", odds) > 0:
            self._scale, self.regression, self._noise_factor = weighted()
        self._believed = with_local_doubt(hyperparameters, name, self.regression)

    def noise(self, controls: Matrix) -> Vector:
        if self._scale is None:
            return np.full(len(controls), self.regression.noise[0])
        logs, variances = self._scale.logs.predict(self._with_level(controls, self.regression.mean(controls)))
        return self._noise_factor * self._scale.of(logs + variances) ** 2

    def believe(self, controls: Matrix, query: Query) -> Belief:
        return believe(self._believed, controls, query, self.noise(controls))


class RobustLocation:
    """One step of reweighting for Student's t errors: a run counts less the further it lies from the others."""

    def __init__(
        self, hyperparameters: Hyperparameters, controls: Matrix, targets: Vector, own: tuple[float, float] | None
    ) -> None:
        trimmed = np.clip(targets, *np.quantile(targets, [_TRIMMED, 1 - _TRIMMED]))
        pilot = hyperparameters.fit("trimmed", controls, trimmed, _ROBUST_PRIOR)
        sizes = np.abs(targets - pilot.leave_one_out)
        logs = np.log(sizes + _SIZE_FLOOR * max(np.median(sizes), 1e-4))
        self._core = hyperparameters.fit("core scale", controls, logs, _CORE_PRIOR)
        unit = max(float(np.median(sizes / np.exp(self._core.fitted))), 1e-4) / MEDIAN_SIZE
        self.deviations = unit * np.exp(self._core.fitted)  # of the runs near the centre
        noise = (_DEGREES_OF_FREEDOM * self.deviations**2 + sizes**2) / (_DEGREES_OF_FREEDOM + 1)
        # In the pilot's units, which the long tail has not inflated.
        self._centre, spread = pilot.kernel.centre, pilot.kernel.spread
        prior = replace(_ROBUST_PRIOR, noise=_ROBUST_NOISE, own=own, fixed_units=(self._centre, spread))
        self.regression = hyperparameters.fit("robust", controls, targets, prior, noise_shape=noise / spread**2)
        self._unit = unit * self.regression.kernel.noise**0.5
        self._believed = with_local_doubt(hyperparameters, "location", self.regression)

    def believe(self, controls: Matrix, query: Query) -> Belief:
        return believe(self._believed, controls, query, (self._unit * np.exp(self._core.mean(controls))) ** 2)
