"""The middle of the results at each setting: their mean, or a robust centre where they are skewed."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.gp import priors
from kembo.gp.design import Design, setting_keys
from kembo.gp.process import Belief, Learner
from kembo.gp.regression import Regression
from kembo.models.settings import Settings

_MEDIAN_SIZE = 0.6745  # of a standard normal
_CROWDED = 0.2  # a run's say in the location at its own setting
_MOST_FOR_A_FINE_PILOT = 5000  # rows: a first fit that only sizes the errors is not worth as much again
_LEVEL_RANGE = 2.5  # standard deviations of the location that an input spans


class LeftOut(NamedTuple):
    """Each run as the other runs predict it."""

    mean: Vector
    variance: Vector  # of that mean
    noise: Vector

    @classmethod
    def of(cls, regression: Regression) -> "LeftOut":
        return cls(regression.leave_one_out, regression.leave_one_out_variance, regression.noise)

    def errors(self, targets: Vector) -> Vector:
        """Shrunk to the size of the noise alone. Each run's own noise would confirm itself wherever it is low."""
        noise = self.noise.mean()
        return (targets - self.mean) * (noise / (noise + self.variance)) ** 0.5

    def scores(self, targets: Vector) -> Vector:
        """The errors over their predicted sizes, with mean 0 and variance 1."""
        scores = (targets - self.mean) / np.sqrt(self.noise + self.variance)
        return (scores - scores.mean()) / (scores.std() + 1e-300)

    def misfit(self, targets: Vector) -> float:
        """Minus the log likelihood, as if errors were logistic: a normal law would let one outlier decide."""
        sizes = np.sqrt(3 * (self.noise + self.variance)) / np.pi + 1e-12
        scores = np.abs(targets - self.mean) / sizes
        return float(np.sum(scores + 2 * np.log1p(np.exp(-scores)) + np.log(sizes)))


class Level:
    """Spread and shape often follow the location, so it is one more input of theirs.

    A run's own error must not show in its level. Where runs are few, that takes the leave-one-out prediction. Where
    they crowd, that prediction falls exactly as the run's own result rises, so it takes the fitted value.
    """

    def __init__(self, fit: Regression, span: float) -> None:
        say = fit.leave_one_out_variance / (fit.leave_one_out_variance + fit.noise)
        levels = fit.fitted + say**2 / (say**2 + _CROWDED**2) * (fit.leave_one_out - fit.fitted)
        self._fit, self._span, self._centre, self._spread = fit, span, levels.mean(), _LEVEL_RANGE * levels.std() + 1e-9
        self.design = fit.design.at(self._beside(fit.design.inputs, fit.design.averages(levels)))

    def __call__(self, inputs: Matrix) -> Matrix:
        return self._beside(inputs, self._fit.mean(inputs))

    def _beside(self, inputs: Matrix, levels: Vector) -> Matrix:
        return np.column_stack([inputs, 0.5 + self._span * np.clip((levels - self._centre) / self._spread, -1, 1) / 2])


def trimmed(targets: Vector, settings: Settings) -> Vector:
    return np.clip(targets, *np.quantile(targets, [settings.trimmed, 1 - settings.trimmed]))


def _ranges(design: Design, targets: Vector) -> Vector:
    """For each run, the range of the results at its setting. It is infinite if they all had one seed."""
    setting = np.unique(setting_keys(design.inputs), return_inverse=True)[1][design.row]
    order = np.argsort(setting)
    starts = np.flatnonzero(np.diff(setting[order], prepend=-1))
    results, seeds = (
        np.maximum.reduceat(each[order], starts) - np.minimum.reduceat(each[order], starts)
        for each in (targets, design.seed)
    )
    return np.where(seeds > 0, results, np.inf)[setting]


class Location:
    """Least squares. If `weighted`, a run counts less where errors are large.

    If `robust`, it also counts less the further it lies from the others: one step of reweighting for Student's t.
    """

    def __init__(
        self,
        learner: Learner,
        name: str,
        design: Design,
        targets: Vector,
        prior: priors.KernelPrior,
        settings: Settings,
        *,
        weighted: bool = False,
        robust: bool = False,
    ) -> None:
        name += " robust" * robust
        is_pilot = (weighted or robust) and len(design.inputs) > _MOST_FOR_A_FINE_PILOT
        first = replace(prior, landmarks=prior.landmarks // 3) if is_pilot else prior
        self.process = learner.fit(name, design, trimmed(targets, settings) if robust else targets, first)
        pilot, self._sizes = self.process.regression, None
        self.level = self._first_level = Level(pilot, settings.level_span * (not robust))
        if weighted or robust:
            # A pilot that threads itself through the noise would shrink every error to nothing.
            sizes = np.abs(targets - pilot.leave_one_out) / (1 if robust else 2)
            sizes = np.maximum(sizes, np.abs(LeftOut.of(pilot).errors(targets)))
            if robust:  # runs that agree at one setting show where it lies, however far that is from its neighbours
                sizes = np.minimum(sizes, np.maximum(settings.agreeing * _ranges(design, targets), np.median(sizes)))
            logs = np.log(sizes + settings.size_floor * max(np.median(sizes), 1e-4))
            self._sizes = fit = learner.fit(f"{name} sizes", self.level.design, logs, priors.LOG_SIZES).regression
            usual = np.exp(fit.fitted if robust else fit.leave_one_out)
            unit = max(float(np.median(sizes / usual)), 1e-4) / _MEDIAN_SIZE
            noise = (unit * usual) ** 2
            noise += robust * (sizes**2 - noise) / (settings.degrees_of_freedom + 1)
            if design.shares_seeds:  # or the fit would read a seed's luck off differences between its runs' weights
                by_seed = (np.bincount(design.seed, noise) / np.bincount(design.seed))[design.seed]
                noise += (pilot.kernel.seed_level + pilot.kernel.seed_shape) * (by_seed - noise)
            # In the pilot's units, which a long tail has not inflated.
            prior = replace(prior, noise=(1, 0.5), fixed_units=(pilot.kernel.centre, pilot.kernel.spread))
            self.process = learner.fit(f"{name} weighted", design, targets, prior, noise / pilot.kernel.spread**2)
            self._unit = unit * self.process.regression.kernel.noise**0.5
            self.level = Level(self.process.regression, settings.level_span)
        self.left_out, self._noise = LeftOut.of(self.process.regression), self.process.regression.noise[0]
        self.process = replace(self.process, local_doubt=settings.local_doubt)

    def noise(self, inputs: Matrix) -> Vector:
        if self._sizes is None:
            return np.full(len(inputs), self._noise)
        return (self._unit * np.exp(self._sizes.mean(self._first_level(inputs)))) ** 2

    def believe(self, inputs: Matrix, anchors: int) -> Belief:
        return self.process.believe(inputs, anchors, self.noise(inputs))

    def draws(self, inputs: Matrix) -> Matrix:
        return self.process.draws(inputs)
