"""Independent priors, and the three coordinates in which a parameter is seen.

values   the user's own units
scores   the normal quantile of a value's prior probability: under the prior, scores are standard normal
inputs   what regressions see: a scale on which a simulator is likely to be simple
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from scipy.special import ndtr, ndtri

from kembo._arrays import Mask, Matrix, Vector, own_errstate
from kembo.space import RESERVED_NAMES

Marginals: TypeAlias = Mapping[str, Any]  # a frozen SciPy distribution for each name

EXTREME_SCORE = 7.5  # further out, a probability rounds to 1
_KNOTS = np.linspace(-EXTREME_SCORE, EXTREME_SCORE, 3001)


def standard_normal_log_density(scores: Matrix) -> Vector:
    return -(np.einsum("ij,ij->i", scores, scores) + scores.shape[1] * np.log(2 * np.pi)) / 2


def _check(name: str, marginal: Any) -> None:
    from scipy import stats

    if not isinstance(name, str) or not name.strip():
        raise TypeError(f"a parameter's name must be text that is not blank, got {name!r}")
    if name.strip().casefold() in RESERVED_NAMES:
        raise ValueError(f"a parameter cannot be called {name!r}: the table of runs has such a column; rename it")
    example = "such as scipy.stats.uniform(0, 1), norm(0, 1) or loguniform(0.01, 10)"
    family = getattr(marginal, "dist", marginal)
    if isinstance(family, stats.rv_discrete):
        raise ValueError(
            f"the prior of {name!r} is discrete, which is not supported; "
            "give it a continuous prior and round it in the simulator"
        )
    # As of SciPy 1.18, unpickling turns any Normal into the standard one, which would corrupt a saved posterior.
    if hasattr(marginal, "icdf") and type(marginal).__module__.startswith("scipy."):
        raise TypeError(
            f"the prior of {name!r} is one of SciPy's newer random variables, which are not supported; use a frozen "
            "distribution: norm(mu, sigma) for Normal, or uniform(a, b - a) for Uniform"
        )
    if not isinstance(family, stats.rv_continuous):
        raise TypeError(
            f"the prior of {name!r} must be a frozen, continuous SciPy distribution of one variable, {example}; "
            f"got {type(marginal).__name__}"
        )
    if family is marginal and not isinstance(marginal, stats.rv_histogram):
        raise TypeError(f"the prior of {name!r} is not frozen: call it with its arguments, {example}")
    if family.name == "vonmises":  # its support is the whole line, on which its distribution function passes 1
        raise ValueError(f"the prior of {name!r} is periodic; use vonmises_line, which covers one turn")
    with np.errstate(all="ignore"):
        if np.ndim(marginal.ppf(0.5)):
            raise ValueError(f"the prior of {name!r} has array arguments; give each parameter a name of its own")
        quartiles = marginal.ppf([0.25, 0.75])
    if not (np.isfinite(quartiles).all() and quartiles[0] < quartiles[1]):
        raise ValueError(
            f"the prior of {name!r} has invalid arguments or no width; to fix a parameter, set it in the simulator"
        )


class _Marginal:
    def __init__(self, distribution: Any) -> None:
        self.distribution = distribution
        self.low, self.high = map(float, distribution.support())
        self.knots = _KNOTS
        self.log = False
        if self.low >= 0:
            tenths = distribution.ppf([0.1, 0.5, 0.9])
            self.log = bool(tenths[0] > 0 and _lopsidedness(np.log(tenths)) < _lopsidedness(tenths) / 2)
        # Scores would stretch the ends of a bounded range without limit, and so bend every straight line.
        if np.isfinite([self.low, self.high]).all():
            values = self.values(_KNOTS)
            self.knots = np.log(values) if self.log and self.low > 0 else values

    def values(self, scores: Vector) -> Vector:
        tails = ndtr(-np.minimum(np.abs(scores), EXTREME_SCORE))
        values = np.empty(len(scores))
        values[scores <= 0] = self.distribution.ppf(tails[scores <= 0])
        values[scores > 0] = self.distribution.isf(tails[scores > 0])
        return np.clip(values, np.nextafter(self.low, np.inf), np.nextafter(self.high, -np.inf))

    def scores(self, values: Vector) -> Vector:
        below, above = self.distribution.cdf(values), self.distribution.sf(values)
        return np.clip(np.where(below < above, ndtri(below), -ndtri(above)), -EXTREME_SCORE, EXTREME_SCORE)


def _lopsidedness(three: Vector) -> float:
    return abs(three[0] + three[2] - 2 * three[1]) / (three[2] - three[0])


class Prior:
    @own_errstate()
    def __init__(self, marginals: Marginals) -> None:
        if not isinstance(marginals, Mapping) or not marginals:
            raise TypeError(
                "prior must map each parameter's name to a frozen SciPy distribution, "
                "as in {'rate': scipy.stats.loguniform(0.01, 10)}; joint priors are not supported"
            )
        for name, marginal in marginals.items():
            _check(name, marginal)
        self.names = tuple(marginals)
        self.marginals = [_Marginal(marginal) for marginal in marginals.values()]

    def values(self, scores: Matrix) -> Matrix:
        return np.column_stack([each.values(column) for each, column in zip(self.marginals, scores.T, strict=True)])

    def scores(self, values: Matrix) -> Matrix:
        return np.column_stack([each.scores(column) for each, column in zip(self.marginals, values.T, strict=True)])

    def inputs(self, scores: Matrix) -> Matrix:
        pairs = zip(self.marginals, scores.T, strict=True)
        return np.column_stack([np.interp(column, _KNOTS, each.knots) for each, column in pairs])

    def allows(self, values: Matrix) -> Mask:
        lows, highs = np.array([(each.low, each.high) for each in self.marginals]).T
        return np.all((lows <= values) & (values <= highs), axis=1)

    def description(self) -> dict[str, list[str]]:
        """A few quantiles of each parameter: enough to notice that the prior has changed."""
        quantiles = self.values(np.tile([[-2.0], [0.0], [2.0]], len(self.names)))
        return {name: [f"{value:.9g}" for value in each] for name, each in zip(self.names, quantiles.T, strict=True)}

    def log_density(self, values: Matrix) -> Vector:
        pairs = zip(self.marginals, values.T, strict=True)
        return np.sum([each.distribution.logpdf(column) for each, column in pairs], axis=0)

    def design(self, count: int, rng: np.random.Generator) -> Matrix:
        """Scores of draws from the prior that are spread more evenly than independent ones."""
        from scipy.stats import qmc

        quantiles = qmc.Sobol(len(self.names), rng=rng).random_base2(max(count - 1, 0).bit_length())[:count]
        return np.clip(ndtri(quantiles), -EXTREME_SCORE, EXTREME_SCORE)
