"""How a run ends, given how it stood at one step: a regression, on arrays, among the runs that went further.

    end = a + b last + c (mean - last) + d (usual - last) + f(place) + g(place) last + noise

`last` and `mean` are of the values that the run had reported, and `place` is its setting. f and g are Gaussian
processes, so that each setting can have a line of its own, and a and b have flat priors. This is universal kriging,
averaged over a grid of kernels by their restricted likelihood.

`usual` is the last value that runs at that place tend to have (Mundlak 1978). Without it, the differences between
settings would set b, and a run's passing bad luck would be taken to last as they do.

Shapes: k kernels, n runs.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from kembo._arrays import Matrix, Vector
from kembo.gp.design import Design
from kembo.gp.priors import LOCATION
from kembo.gp.process import Learner

FEWEST_RUNS = 5  # a line and a finite variance about it need this many
_LENGTHS = (0.2, 0.6)  # of f and g, over the root of the number of coordinates. Each coordinate spans 1
_RATIOS = (0.03, 0.3, 3.0, 30.0)  # their variance, over the noise's
_SHAPE_RATIO = 200.0  # that of c and d likewise: wide, but finite, since the summaries may be collinear
_LEAST_SPREAD = 0.02  # of one summary beside the others, or a rounding error would pass for a difference
_POOLED_RUNS = 2.0  # the weight, in runs, of the overall noise in that of one place
_FARTHEST = 100.0  # from the median value, in spreads of the others. A run beyond has simply blown up


class Ending(NamedTuple):
    value: float
    doubt: float = 0.0  # the standard error of the regression there. It is apart from the noise, which is in `value`


class Regression:
    """`summaries` has a row of (last, mean, usual) for each run. `endings` may themselves be forecasts."""

    def __init__(self, places: Matrix, summaries: Matrix, endings: list[Ending], *, logged: bool) -> None:
        ends, doubts = np.array(endings).T
        self._places, self._logged = places, logged
        self._ends, self._doubts = self._scaled(ends), doubts / ends if logged else doubts
        self._range = summaries.min(axis=0), summaries.max(axis=0)
        contrasts = self._contrasts(summaries)
        spreads = contrasts.std(axis=0)
        self._centre, self._spread = contrasts.mean(axis=0), np.maximum(spreads, _LEAST_SPREAD * spreads.max())
        self._features = self._features_of(summaries)
        count, freedom = len(ends), len(ends) - 2
        covariance = self._kernels(places, self._features, places, self._features) + np.eye(count)
        line = np.broadcast_to(self._features[:, :2], (len(covariance), count, 2))
        system = np.block([[covariance, line], [line.mT, np.zeros((len(covariance), 2, 2))]])
        self._inverse = np.linalg.inv(system)
        precision, centred = self._inverse[:, :count, :count], self._ends - self._ends.mean()
        pulls = precision @ centred
        squares = np.maximum(pulls @ centred, np.finfo(float).tiny)
        evidence = -(np.linalg.slogdet(system)[1] + freedom * np.log(squares)) / 2
        self._shares = np.exp(evidence - logsumexp(evidence))
        self._noise = squares / (freedom - 2)
        self._misses = pulls**2 / np.maximum(np.einsum("kii->ki", precision), 1e-12)  # each run's, when left out
        # With the logarithm's Jacobian, so that the two scales can be compared.
        self.evidence = float(logsumexp(evidence)) - (freedom * self._ends.mean() if logged else 0.0)

    def forecast(self, place: Vector, summary: Vector, *, luck: float, worse: float) -> Ending:
        """One possible ending, `luck` standard deviations from the expected one.

        `worse` is 1 if a larger end is worse, -1 if a smaller one is, and otherwise 0. A run that stood beyond all the
        others is then expected to end no better than one at their edge, however a slope may have been misjudged.
        """
        mean, doubt, noise = self._expected(place, summary)
        at_edge = self._expected(place, np.clip(summary, *self._range))[0]
        value = (at_edge if worse * (at_edge - mean) > 0 else mean) + luck * noise
        return Ending(float(np.exp(value)), float(np.exp(value) * doubt)) if self._logged else Ending(value, doubt)

    def _expected(self, place: Vector, summary: Vector) -> tuple[float, float, float]:
        """The mean end, its standard error, and the noise's standard deviation."""
        here = place[None], self._features_of(summary[None])
        cross = self._kernels(*here, self._places, self._features)[:, 0]
        known = np.hstack([cross, np.tile(here[1][0, :2], (len(cross), 1))])
        solved = np.einsum("kij,kj->ki", self._inverse, known)
        weights = solved[:, :-2]
        unexplained = np.maximum(self._kernels(*here, *here)[:, 0, 0] - np.sum(solved * known, axis=1), 0)
        near = _nearness(place[None], self._places)[0, 0]
        noise = (self._misses @ near + _POOLED_RUNS * self._noise) / (near.sum() + _POOLED_RUNS)
        means = weights @ self._ends
        mean = float(self._shares @ means)
        variances = noise * unexplained + (means - mean) ** 2 + (weights @ self._doubts) ** 2
        return mean, float(np.sqrt(self._shares @ variances)), float(np.sqrt(self._shares @ noise))

    def _scaled(self, values: Matrix) -> Matrix:
        return np.log(values) if self._logged else values

    def _contrasts(self, summaries: Matrix) -> Matrix:
        last, others = np.hsplit(self._scaled(summaries), [1])
        return np.c_[last, others - last]

    def _features_of(self, summaries: Matrix) -> Matrix:
        return np.c_[np.ones(len(summaries)), (self._contrasts(summaries) - self._centre) / self._spread]

    def _kernels(self, places: Matrix, features: Matrix, others: Matrix, other_features: Matrix) -> Matrix:
        lines = _nearness(places, others) * (features[:, :2] @ other_features[:, :2].T)
        shape = _SHAPE_RATIO * features[:, 2:] @ other_features[:, 2:].T
        return np.concatenate([ratio * lines + shape for ratio in _RATIOS])


def usual_values(places: Matrix, values: Vector) -> Callable[[Matrix], Vector]:
    """The typical value at other places. Far values are drawn in, so that a run which blew up has little say.

    Ranks would not do: a search crowds its runs near the best setting, so a few ranks span all the other values.
    """
    middle = np.median(values)
    unit = 3 * np.median(np.abs(values - middle)) or np.ptp(values) or 1.0
    tamed = np.arcsinh(np.clip((values - middle) / unit, -_FARTHEST, _FARTHEST))
    fit = Learner(len(values)).fit("usual", Design.of(places), tamed, LOCATION).regression
    return lambda others: np.clip(middle + unit * np.sinh(fit.mean(others)), values.min(), values.max())


def _nearness(places: Matrix, others: Matrix) -> Matrix:
    """A Gaussian kernel's matrix, for each of the lengths."""
    distances = np.sum((places[:, None] - others[None]) ** 2, axis=2) / max(places.shape[1], 1)
    return np.array([np.exp(-distances / (2 * length**2)) for length in _LENGTHS])
