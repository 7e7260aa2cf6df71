"""What one more run at each setting is worth, on a log scale. The first setting of the beliefs is the incumbent."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr, ndtri

from kembo._arrays import Matrix, Vector
from kembo.gp.process import Belief
from kembo.models.settings import Settings
from kembo.policies.adaptive.surrogate import Beliefs

SURE = 0.9  # the chance that the limits hold, at which the search takes a setting to be feasible
_EDGES = {2: 32, 3: 16, 4: 10}  # along each objective, by their number, of the cells that cut up the space past a front
_STEEP = 100.0  # puts a reward on the scale of a log gain


def shortfall(beliefs: Beliefs) -> Vector:
    """Zero where the limits are known to hold, and elsewhere the nats by which that is missed."""
    return np.minimum(beliefs.log_feasible - math.log(SURE), 0)


def _learned(belief: Belief, runs: float) -> Vector:
    """The standard deviation of the change that this many runs at a setting would make to its estimate."""
    return belief.variance / np.sqrt(belief.variance + belief.noise / runs + 1e-18) + 1e-9


def _log_provable(margins: list[Belief], runs: float) -> Vector:
    """The log of the chance that, after this many runs at a setting, every limit will be known to hold there.

    The chance of being feasible would not do: it sends runs to the very boundary, where no number of them settles it.
    """
    total, needed = np.zeros(1), ndtri(SURE ** (1 / max(len(margins), 1)))
    for margin in margins:
        shift = _learned(margin, runs)
        total = total + log_ndtr((margin.mean - needed * np.sqrt(np.maximum(margin.variance - shift**2, 0))) / shift)
    return total


class BestGuess:
    """The best setting that is known to meet the limits, or else the likeliest to. Only tried ones are recommended."""

    def __call__(self, beliefs: Beliefs) -> Vector:
        return _STEEP * (beliefs.goals[0].mean + 1.5 * beliefs.log_feasible + _STEEP * shortfall(beliefs))


@dataclass(frozen=True)
class Feasibility:
    """While no setting is known to meet the limits: the chance of proving one, times its lead over the `worst`."""

    worst: Vector
    horizon: float  # the runs that may go to proving one setting

    def __call__(self, beliefs: Beliefs) -> Vector:
        leads = [np.maximum(goal.mean - worst, 0) + 0.5 for goal, worst in zip(beliefs.goals, self.worst, strict=True)]
        return _log_provable(beliefs.margins, self.horizon) + np.log(leads).mean(axis=0)


@dataclass(frozen=True)
class KnowledgeGradient:
    """The expected gain from choosing between a setting and the incumbent, after running that setting.

    Unlike an upper confidence bound, it sees no worth in running a well-known incumbent again, and so does not lock on
    to one (Frazier, Powell and Dayanik 2009).
    """

    settings: Settings
    horizon: float
    plausible: float = math.inf  # standard deviations behind the incumbent, past which a setting is marked down

    def __call__(self, beliefs: Beliefs) -> Vector:
        mean, variance, covariance, noise = beliefs.goals[0]
        lead, shift = mean - mean[0], np.abs(variance - covariance[0])
        shift = self.settings.exploration * shift / np.sqrt(variance + noise / self.settings.repeats + 1e-18) + 1e-9
        # E max(lead + shift Z, 0) = max(lead, 0) + shift (pdf(z) - z cdf(-z)), with z = |lead| / shift.
        z = np.minimum(np.abs(lead) / shift, 1e3)
        learning = np.log(shift) - z**2 / 2 + np.log(1 / math.sqrt(2 * math.pi) - z / 2 * erfcx(z / math.sqrt(2)))
        behind = np.maximum(-lead / np.sqrt(variance + variance[0] + 1e-12) - self.plausible, 0)
        gain = np.logaddexp(learning, np.log(np.maximum(lead, 1e-300))) - 10 * behind
        return gain + _log_provable(beliefs.margins, self.horizon)


@dataclass(frozen=True)
class HypervolumeGain:
    """The hypervolume that a run is expected to add to a `front` of estimates.

    That is the integral, over the z beyond the front, of prod_j P(estimate_j > z_j), which splits over a grid of
    cells (Emmerich, Deutz and Klinkenberg 2011). A long front is rounded outwards to a coarser grid.
    """

    settings: Settings
    horizon: float
    front: Matrix
    corner: Vector

    def __call__(self, beliefs: Beliefs) -> Vector:
        count, edges = _EDGES[len(beliefs.goals)], []
        for column, least in zip(self.front.T, self.corner, strict=True):
            levels = np.unique(np.r_[least, np.maximum(column, least)])
            edges.append(levels[np.unique(np.linspace(0, len(levels) - 1, count).round().astype(int))])
        beyond = np.ones([len(each) for each in edges])
        for point in self.front:
            beyond[tuple(slice(np.searchsorted(each, at)) for each, at in zip(edges, point, strict=True))] = 0
        volume = beyond[None]
        for belief, levels in zip(beliefs.goals, edges, strict=True):
            shift = self.settings.exploration * _learned(belief, self.settings.repeats)[:, None]
            z = (belief.mean[:, None] - levels) / shift
            excess = shift * (z * ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi))  # E max(estimate - level, 0)
            volume = np.einsum("pi...,pi->p...", volume, -np.diff(excess, append=0))
        return np.log(np.maximum(volume, 1e-300)) + _log_provable(beliefs.margins, self.horizon)
