"""Runs of which only a bound is known: censored results, and the yes or no of a classifier.

Expectation propagation (Rasmussen and Williams 2006, section 3.6) turns each into a noisy reading of the function, so
each step is a regression, whose leave-one-out predictions are the cavities. Laplace's method would keep a rare event's
chance too high wherever nothing has happened.
"""

from dataclasses import replace

import numpy as np
from scipy.special import erfcx, ndtr, ndtri

from kembo._arrays import Mask, Matrix, Vector
from kembo.gp.design import Design
from kembo.gp.priors import KernelPrior
from kembo.gp.process import Belief, Learner, Process

_MOST_STEPS, _DAMPING, _SETTLED = 10, 0.8, 0.08  # the last in standard deviations of the noise
_LEAST_PRECISION = 1e-5  # of a reading, beside that of the noise
_PILOTS = 2  # fits that only give the next one the readings to learn its kernel from


def _sites(sides: Vector, bounds: Vector, noise: Vector, means: Vector, variances: Vector) -> Matrix:
    """Each reading's precision, and that times its value: it moves these normal beliefs as the bound itself would."""
    deviations = np.sqrt(noise + variances)
    scores = np.minimum(sides * (means - bounds) / deviations, 20)
    hazards = np.sqrt(2 / np.pi) / erfcx(-scores / np.sqrt(2))
    bend = hazards * (scores + hazards) / deviations**2
    left = np.maximum(1 - bend * variances, 0.01)
    precisions = np.maximum(bend / left, _LEAST_PRECISION / deviations**2)
    return np.array([precisions, precisions * means + sides * hazards / deviations / left])


def with_bounds(process: Process, sides: Vector, bounds: Vector, noise: Vector | None = None) -> Process:
    """The process, if each run with a side of +1 only lay above its bound, and each with -1 below."""
    fit, which = process.regression, sides != 0
    unit, targets, shape = fit.kernel.noise * fit.kernel.spread**2, fit.targets.copy(), fit.noise_shape.copy()
    known = sides[which], bounds[which], (fit.noise if noise is None else noise)[which]
    sites = np.array([1 / fit.noise, targets / fit.noise])[:, which]
    for step in range(_MOST_STEPS):
        found = _sites(*known, fit.leave_one_out[which], fit.leave_one_out_variance[which])
        sites += (_DAMPING if step else 1) * (found - sites)
        targets[which], shape[which] = sites[1] / sites[0], 1 / (sites[0] * unit)
        before, fit = fit, fit.refit(targets.copy(), shape.copy())
        if np.all(np.abs(fit.fitted - before.fitted)[which] < _SETTLED * np.sqrt(known[2])):
            break
    return replace(process, regression=fit)


class Classifier:
    """An event's chance is the normal distribution function of a latent process. Both outcomes must have occurred."""

    def __init__(self, learner: Learner, name: str, design: Design, events: Mask, prior: KernelPrior) -> None:
        self.base = float(ndtri((events.sum() + 1) / (len(events) + 2)))
        ones = np.ones(len(events))
        known = np.where(events, 1.0, -1.0), -self.base * ones, ones
        cavities = 0 * ones, ones / 3
        for step in range(_PILOTS, -1, -1):
            precisions, shifts = _sites(*known, *cavities)
            learned = learner.fit(f"{name} {step}", design, shifts / precisions, prior, 1 / precisions)
            self.process = with_bounds(learned, *known)
            cavities = self.process.regression.leave_one_out, self.process.regression.leave_one_out_variance

    def believe(self, inputs: Matrix, anchors: int) -> Belief:
        belief = self.process.believe(inputs, anchors)
        probits = np.clip(self.base + belief.mean, -4, 4)
        noise = ndtr(probits) * ndtr(-probits) * 2 * np.pi * np.exp(probits**2)  # one over Fisher's information
        return belief._replace(mean=self.base + belief.mean, noise=noise)

    def draws(self, inputs: Matrix) -> Matrix:
        return self.base + self.process.draws(inputs)
