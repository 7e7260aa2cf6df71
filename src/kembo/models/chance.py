"""The chance of an event at any control: a Gaussian process classifier, by Laplace's method.

See Rasmussen and Williams (2006), section 3.4. Each Newton step is a regression on working targets.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from kembo._arrays import Mask, Matrix, Vector
from kembo.models.belief import Belief, Query, believe
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.learning import KernelPrior
from kembo.models.regression import Regression, regress

CHANCE_PRIOR = KernelPrior(  # in log odds; the working noise is known
    lengthscale=(0.4, 0.4),
    lengthscale_scatter=0.6,
    matern_variance=(0.5, 1.4),
    linear=(0.5, 2.0),
    curved=(0.03, 1.3),
    noise=(1.0, 0.01),
    fixed_units=(0, 1),
)
# A crash is usually a matter of where the controls are, so its chance is expected to change steeply.
OUTLIER_PRIOR = replace(CHANCE_PRIOR, matern_variance=(2.0, 1.4), linear=(2.0, 2.0))
_MOST_STEPS, _LONGEST_STEP, _SETTLED = 8, 2.0, 0.2  # of Newton's method, the last two in log odds
_LOG_ODDS_RANGE = 12.0
_PILOTS = 2  # fits that only give the next one the working targets to learn its kernel from
_UNSEEN, _UNSEEN_NEARBY = 0.2, 1.0  # expected events: in the whole study, and in the runs that bear on a control
_HOPEFUL = 0.5  # the second applies only this many standard deviations towards none, so it moves no estimate


class Chance:
    def __init__(
        self,
        hyperparameters: Hyperparameters,
        name: str,
        inputs: Matrix,
        events: Mask,
        prior: KernelPrior = CHANCE_PRIOR,
    ) -> None:
        self._prior = prior
        self._hyperparameters, self._inputs, self._events = hyperparameters, inputs, events
        self._base = math.log((events.sum() + 1) / ((~events).sum() + 1))
        self.regression: Regression | None = None

        def pilot() -> Regression:
            offsets = np.zeros(len(events))
            for index in range(_PILOTS):
                found = self._newton(f"{name} pilot {index}", offsets)
                offsets = found.fitted
            return found

        if events.any() and not events.all():
            self.regression = self._newton(name, hyperparameters.once(f"{name} pilot", pilot).mean(inputs))

    def _newton(self, name: str, offsets: Vector) -> Regression:
        found = None
        for _ in range(_MOST_STEPS):
            chances = self._chances(offsets)
            noise = 1 / (chances * (1 - chances))
            working = offsets + (self._events - chances) * noise
            if found is None:
                found = self._hyperparameters.fit(name, self._inputs, working, self._prior, noise_shape=noise)
            else:
                found = regress(replace(found.kernel, noise=1.0), self._inputs, working, noise_shape=noise)
            steps = found.fitted - offsets
            if np.abs(steps).max() < _SETTLED:
                break
            offsets = offsets + np.clip(steps, -_LONGEST_STEP, _LONGEST_STEP)
        assert found is not None
        return found

    def _chances(self, offsets: Vector) -> Vector:
        return expit(np.clip(self._base + offsets, -_LOG_ODDS_RANGE, _LOG_ODDS_RANGE))

    def likeliest(self, inputs: Matrix) -> Vector:
        return self._chances(np.zeros(len(inputs)) if self.regression is None else self.regression.mean(inputs))

    def believe(self, inputs: Matrix, query: Query) -> Belief:
        """About the log odds, less their average. If all runs agree, it gives the beta of a uniform prior."""
        if self.regression is None:
            # Wilson and Hilferty give an exponential variable as (8/9 + z/3)^3.
            mean, variance = np.outer([3 * math.log(9 / 8) * np.sign(self._base), (9 / 8) ** 2], np.ones(len(inputs)))
            return Belief(mean, variance, np.tile(variance, (query.anchors, 1)), variance * len(self._events))
        chances = self.likeliest(inputs)
        return believe(self.regression, inputs, query, 1 / (chances * (1 - chances)))

    def at(self, belief: Belief, scores: Matrix) -> Matrix:
        """The chance at these standard normal scores, one row a draw.

        With few events a normal law for the log odds is too sure that they can happen, and too ready to find them
        common. So it is given a beta's skew, by Wilson and Hilferty's cube root. And an event that happens in some
        places may be impossible in others, so a chance that the runs could not tell from none is none.
        """
        rarity = 1 - 2 * self._chances(belief.mean) + 1e-9
        shifts = 3 / rarity * np.log(np.maximum(1 + rarity / 3 * np.sqrt(belief.variance) * scores, 1e-300))
        chances, side = self._chances(belief.mean + shifts), np.sign(rarity)
        # The variance of a log rate is one over the number of events that bear on it.
        nearby = np.exp(np.minimum(side * shifts, 0)) < _UNSEEN_NEARBY * belief.variance
        anywhere = np.minimum(chances, 1 - chances) * len(self._events) < _UNSEEN
        return np.where(anywhere | (nearby & (rarity * scores < -_HOPEFUL)), chances.round(), chances)
