"""What one more run is worth."""

import math

import numpy as np
from scipy.special import erfcx, log_ndtr, ndtr, ndtri

from kembo._arrays import Matrix, Vector
from kembo.models.belief import Belief
from kembo.policies.adaptive.margins import SURE

_REPEATS = 5  # a run is valued as the first of this many, since a single noisy run rarely changes a decision
_EDGES = {2: 32, 3: 16, 4: 10}  # along each objective, by their number, of the cells that cut up the space past a front
_DECLINE = 10  # in the log gain, for each standard deviation past `_PLAUSIBLE`
_PLAUSIBLE = 2.5  # standard deviations behind the incumbent, beyond which a control is all but ruled out


def log_gain(belief: Belief, exploration: float) -> Vector:
    """The log of the expected gain from choosing between each control and the incumbent after running that control.

    This is a knowledge gradient for two alternatives. Unlike an upper confidence bound, it sees no worth in running
    a well-known incumbent again, and so does not lock on to one. `exploration` widens the belief: learned kernels are
    too sure of the places that they have not seen.
    """
    lead = belief.mean - belief.mean[0]
    shift = np.abs(belief.variance - belief.covariance[0]) / np.sqrt(belief.variance + belief.noise / _REPEATS + 1e-18)
    shift = exploration * shift + 1e-9
    # E max(lead + shift Z, 0) = max(lead, 0) + shift (pdf(z) - z cdf(-z)), with z = |lead| / shift.
    z = np.minimum(np.abs(lead) / shift, 1e3)
    learning = np.log(shift) - z**2 / 2 + np.log(1 / math.sqrt(2 * math.pi) - z / 2 * erfcx(z / math.sqrt(2)))
    behind = -lead / np.sqrt(belief.variance + belief.variance[0] + 1e-12)
    return np.logaddexp(learning, np.log(np.maximum(lead, 1e-300))) - _DECLINE * np.maximum(behind - _PLAUSIBLE, 0)


def _learned(belief: Belief, repeats: float) -> Vector:
    """The standard deviation of the change that this many runs at a control would make to its estimate."""
    return belief.variance / np.sqrt(belief.variance + belief.noise / repeats + 1e-18) + 1e-9


def log_provable(margins: list[Belief], repeats: float) -> Vector:
    """The log of the chance that, after this many runs at a control, every limit will be known to hold there.

    The chance of being feasible would not do: it sends runs to the very boundary, where no number of them settles it.
    """
    total, needed = np.zeros(1), ndtri(SURE ** (1 / max(len(margins), 1)))
    for margin in margins:
        shift = _learned(margin, repeats)
        left = np.sqrt(np.maximum(margin.variance - shift**2, 0))
        total = total + log_ndtr((margin.mean - needed * left) / shift)
    return total


def log_front_gain(beliefs: list[Belief], front: Matrix, corner: Vector, exploration: float) -> Vector:
    """The log of the hypervolume that running a control is expected to add to a front of estimates.

    That is the integral, over the z beyond the front, of prod_j P(estimate_j > z_j), which splits over a grid of
    cells (Emmerich, Deutz and Klinkenberg 2011). A long front is rounded outwards to a coarser grid.
    """
    count, edges = _EDGES[len(beliefs)], []
    for column, least in zip(front.T, corner, strict=True):
        levels = np.unique(np.r_[least, np.maximum(column, least)])
        edges.append(levels[np.unique(np.linspace(0, len(levels) - 1, count).round().astype(int))])
    beyond = np.ones([len(each) for each in edges])
    for point in front:
        beyond[tuple(slice(np.searchsorted(each, at)) for each, at in zip(edges, point, strict=True))] = 0
    volume = beyond[None]
    for belief, levels in zip(beliefs, edges, strict=True):
        shift = exploration * _learned(belief, _REPEATS)[:, None] + 1e-9
        z = (belief.mean[:, None] - levels) / shift
        excess = shift * (z * ndtr(z) + np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi))  # E max(estimate - level, 0)
        volume = np.einsum("pi...,pi->p...", volume, -np.diff(excess, append=0))
    return np.log(np.maximum(volume, 1e-300))
