"""The chance of an event at any control: a Gaussian process classifier, by expectation propagation.

See Rasmussen and Williams (2006), section 3.6. Each run stands as a noisy reading of the log odds, so each step is a
regression, whose leave-one-out predictions are the cavities. Laplace's method would keep a rare event's chance too
high wherever nothing has happened.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.special import expit

from kembo._arrays import Mask, Matrix, Vector
from kembo.models.belief import ALONE, Belief, Query, believe
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.learning import KernelPrior
from kembo.models.regression import Regression, regress

CHANCE_PRIOR = KernelPrior(  # in log odds; the readings' noise is known
    lengthscale=(0.4, 0.4),
    lengthscale_scatter=0.6,
    matern_variance=(0.5, 1.4),
    linear=(0.5, 2.0),
    curved=(0.03, 1.3),
    noise=(1.0, 0.01),
    fixed_units=(0, 1),
)
# A crash, or a failed test, is usually a matter of where the controls are, so its chance is expected to change steeply.
STEEP_PRIOR = replace(CHANCE_PRIOR, matern_variance=(2.0, 1.4), linear=(10.0, 2.0), shared=(2.0, 2.0))
_MOST_STEPS, _DAMPING, _SETTLED = 8, 0.8, 0.15  # the last in log odds
_LEAST_PRECISION = 1e-5  # of a reading
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(24)
_LOG_ODDS_RANGE = 12.0
_PILOTS = 2  # fits that only give the next one the readings to learn its kernel from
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
            cavity = np.zeros(len(events)), np.ones(len(events))
            for index in range(_PILOTS):
                found = self._propagate(f"{name} pilot {index}", *cavity)
                cavity = found.leave_one_out, found.leave_one_out_variance
            return found

        if events.any() and not events.all():
            self.regression = self._propagate(name, *hyperparameters.once(f"{name} pilot", pilot).predict(inputs))

    def _propagate(self, name: str, means: Vector, variances: Vector) -> Regression:
        precisions, shifts = sites = self._sites(means, variances)
        found = self._hyperparameters.fit(
            name, self._inputs, shifts / precisions, self._prior, noise_shape=1 / precisions
        )
        for _ in range(_MOST_STEPS):
            if np.abs(found.fitted - means).max() < _SETTLED:
                break
            means = found.fitted
            sites = sites + _DAMPING * (self._sites(found.leave_one_out, found.leave_one_out_variance) - sites)
            found = regress(found.kernel, self._inputs, sites[1] / sites[0], noise_variances=1 / sites[0])
        return found

    def _sites(self, means: Vector, variances: Vector) -> Matrix:
        """Each reading's precision, and that times its value: it moves these normal beliefs as the run itself would."""
        signs = np.where(self._events, 1.0, -1.0)
        likelihoods = expit(signs * (self._base + means + np.sqrt(variances) * _NODES[:, None]))
        weights = _NODE_WEIGHTS[:, None] * likelihoods + 1e-300
        weights /= weights.sum(axis=0)
        # The first two derivatives of the log evidence in the mean.
        slope = np.sum(weights * (1 - likelihoods), axis=0)
        bend = slope**2 - np.sum(weights * (1 - likelihoods) * (1 - 2 * likelihoods), axis=0)
        left = np.maximum(1 - bend * variances, 0.1)
        precisions = np.maximum(bend / left, _LEAST_PRECISION)
        return np.array([precisions, precisions * means + signs * slope / left])

    def _chances(self, offsets: Vector) -> Vector:
        return expit(np.clip(self._base + offsets, -_LOG_ODDS_RANGE, _LOG_ODDS_RANGE))

    def likeliest(self, inputs: Matrix) -> Vector:
        return self._chances(np.zeros(len(inputs)) if self.regression is None else self.regression.mean(inputs))

    def hopeful(self, inputs: Matrix) -> Vector:
        """A standard deviation above the likeliest."""
        belief = self.believe(inputs, ALONE)
        return self._chances(belief.mean + np.sqrt(belief.variance))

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

        With few events a normal law for the log odds is too sure that they can happen. So it is given a beta's skew,
        by Wilson and Hilferty's cube root. And an event that happens in some places may be impossible in others, so a
        chance that the runs could not tell from none is none.
        """
        rarity = 1 - 2 * self._chances(belief.mean) + 1e-9
        shifts = 3 / rarity * np.log(np.maximum(1 + rarity / 3 * np.sqrt(belief.variance) * scores, 1e-300))
        if self.regression is not None:
            # Much of the doubt is then the prior's, which is normal, so a rare event may be as common as that says.
            shifts = np.where(rarity * scores > 0, np.sqrt(belief.variance) * scores, shifts)
            shifts = shifts + rarity * belief.variance / 6  # the median's distance from the mean
        chances, side = self._chances(belief.mean + shifts), np.sign(rarity)
        # The variance of a log rate is one over the number of events that bear on it.
        nearby = np.exp(np.minimum(side * shifts, 0)) < _UNSEEN_NEARBY * belief.variance
        anywhere = np.minimum(chances, 1 - chances) * len(self._events) < _UNSEEN
        return np.where(anywhere | (nearby & (rarity * scores < -_HOPEFUL)), chances.round(), chances)
