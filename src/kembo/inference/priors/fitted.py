"""An earlier fit's posterior, as a prior."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.linalg import solve_triangular

from kembo._arrays import Mask, Matrix, Vector
from kembo.errors import InputError
from kembo.inference.priors.part import Part, standard_normal_log_density
from kembo.inference.priors.prior import Distributions, Prior

_DRAWS = 2000  # to find the posterior's centre and spread


class Belief(ABC):
    """A distribution over the scores of a prior."""

    _prior: Prior

    @abstractmethod
    def _log_ratio(self, scores: Matrix) -> Vector:
        """The log of its density over the prior's."""

    @abstractmethod
    def _drawn_scores(self, count: int, rng: np.random.Generator) -> Matrix: ...


def prior_of(given: Distributions | Belief) -> Prior:
    """A posterior may be the whole prior, or stand under the names of all its parameters beside others."""
    entries: Any = {given._prior.names: given} if isinstance(given, Belief) else given
    return Prior(dict(map(_entry, entries.items())) if isinstance(entries, Mapping) else entries)


def _entry(pair: tuple[Any, Any]) -> tuple[Any, Any]:
    key, given = pair
    if not isinstance(given, Belief):
        return pair
    names = given._prior.names
    if sorted(map(str, key if isinstance(key, tuple) else [key])) != sorted(names):
        raise InputError(
            f"the posterior given as the prior of {key!r} is of {names}; put it under all of those names. "
            "The simulator may ignore any that it does not need"
        )
    return names, _Fitted(given)


class _Fitted(Part):
    """Its scores are the earlier prior's, whitened under the posterior. The tilt keeps that posterior's exact shape."""

    smooth = False

    def __init__(self, posterior: Belief) -> None:
        self._posterior, self.earlier, self.width = posterior, posterior._prior, posterior._prior.width
        draws = posterior._drawn_scores(_DRAWS, np.random.default_rng(0))
        self._centre, self._factor = draws.mean(axis=0), np.linalg.cholesky(np.atleast_2d(np.cov(draws.T)))

    def members(self, names: tuple[str, ...]) -> dict[str, Part]:
        return self.earlier.members

    def score_names(self, names: tuple[str, ...]) -> tuple[str, ...]:
        return self.earlier.score_names

    def _unwhitened(self, scores: Matrix) -> Matrix:
        return self._centre + scores @ self._factor.T

    def _whitened(self, earlier: Matrix) -> Matrix:
        return solve_triangular(self._factor, (earlier - self._centre).T, lower=True).T

    def values(self, scores: Matrix) -> Matrix:
        return self.earlier.values(self._unwhitened(scores))

    def scores(self, values: Matrix) -> Matrix:
        return self._whitened(self.earlier.scores(values))

    def inputs(self, scores: Matrix) -> Matrix:
        return self.earlier.inputs(self._unwhitened(scores))

    def spread_inputs(self, scores: Matrix) -> Matrix:
        return self.earlier.spread_inputs(self._unwhitened(scores))

    def allows(self, values: Matrix) -> Mask:
        return self.earlier.allows(values)

    def log_density(self, values: Matrix) -> Vector:
        logs, allowed = self.earlier.log_density(values), self.allows(values)
        logs[allowed] += self._posterior._log_ratio(self.earlier.scores(values[allowed]))
        return logs

    def log_tilt(self, scores: Matrix) -> Vector:
        earlier = self._unwhitened(scores)
        density = standard_normal_log_density(earlier) + self.earlier.log_tilt(earlier)
        density += self._posterior._log_ratio(earlier) + np.log(self._factor.diagonal()).sum()
        return density - standard_normal_log_density(scores)

    def draws(self, normal: Matrix, rng: np.random.Generator) -> Matrix:
        return self._whitened(self._posterior._drawn_scores(len(normal), rng))
