"""The spread by way of the state: how much f(x) varies, for x drawn about the state's own location at u.

Where a state is a disturbed setting, a few runs give f and the disturbance. The risk then follows everywhere, though
the errors' sizes alone would need dozens of runs at each place to show it.
"""

import itertools
from dataclasses import replace

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.models.learning import KernelPrior
from kembo.models.location import LeftOut
from kembo.models.state import ThroughState

_NODES, _WEIGHTS = np.sqrt(3) * np.array([-1, 0, 1]), np.array([1, 4, 1]) / 6  # of Gauss-Hermite quadrature
_BELOW_SEEN = 0.3  # how far a log spread may go under its least value at the runs, since f looks flat where unknown
_DOUBT_LEFT = 0.03  # the share of a scale's prior variance that stays, however well the state explains it


def explained(through: ThroughState) -> float:
    """The share of a typical run's variance that comes from its state; none if that state is far from normal."""
    fits = [each.regression for each in through.locations]
    if any(LeftOut.of(fit).skew(fit.targets)[0] > 0 for fit in fits):
        return 0.0
    means, _, noises = through.left_out_states
    sides = _semivariances(through, _quadrature(through), means, noises)
    return 1 - float(np.median(through.noise / sides.mean(axis=0)))


class StateSpread:
    """Offsets for the log scales: a row for each side if `two_sided`, and otherwise one. `share` is their weight."""

    def __init__(self, through: ThroughState, share: float, *, two_sided: bool) -> None:
        self._through, self.share, self._two_sided = through, share, two_sided
        self._rule = _quadrature(through)
        means, _, noises = through.left_out_states
        logs = self._logs(means, noises)
        self._centre, self._least = logs.mean(axis=1, keepdims=True), logs.min(axis=1, keepdims=True) - _BELOW_SEEN
        self.at_runs = share * (logs - self._centre)

    def offsets(self, controls: Matrix) -> Matrix:
        locations = self._through.locations
        means, noises = np.transpose(
            [(each.regression.mean(controls), each.noise(controls)) for each in locations], (1, 2, 0)
        )
        return self.share * (np.maximum(self._logs(means, noises), self._least) - self._centre)

    def narrowed(self, prior: KernelPrior) -> KernelPrior:
        """The prior of what the offsets leave of a log scale."""
        left = _DOUBT_LEFT + (1 - _DOUBT_LEFT) * (1 - self.share) ** 2
        matern, linear, curved = (
            (left * median, sd) for median, sd in (prior.matern_variance, prior.linear, prior.curved)
        )
        return replace(prior, matern_variance=matern, linear=linear, curved=curved)

    def _logs(self, means: Matrix, noises: Matrix) -> Matrix:
        sides = _semivariances(self._through, self._rule, means, noises)
        return np.log(sides if self._two_sided else sides.mean(axis=0, keepdims=True)) / 2


def _semivariances(through: ThroughState, rule: tuple[Matrix, Vector], means: Matrix, noises: Matrix) -> Matrix:
    """Two rows, for below a run's mean and above it. Each equals the variance if the results are symmetric."""
    nodes, weights = rule
    values = through.values_at(means[:, None] + np.sqrt(noises)[:, None] * nodes)
    deviations = values - (values @ weights)[:, None]
    return np.array([2 * np.maximum(side * deviations, 0) ** 2 @ weights for side in (-1, 1)]) + through.noise


def _quadrature(through: ThroughState) -> tuple[Matrix, Vector]:
    """Nodes and weights for the state's standardised errors, correlated as the runs' are."""
    errors = np.array([LeftOut.of(each.regression).scores(each.regression.targets) for each in through.locations])
    variances, axes = np.linalg.eigh(errors @ errors.T / errors.shape[1])
    grid = np.array(list(itertools.product(range(len(_NODES)), repeat=len(errors))))
    return _NODES[grid] * np.sqrt(np.abs(variances)) @ axes.T, _WEIGHTS[grid].prod(axis=1)
