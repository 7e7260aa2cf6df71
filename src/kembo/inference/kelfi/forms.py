"""KELFI's closed forms. The parameters are scores, so the prior p is standard normal.

e_i    the normal density of the observed statistics about run i's, with sds `bandwidths`; 0 if it failed
c      the squared-exponential kernel with `lengthscales`, and C its Gram matrix
a      (C + ridge I)^-1 e
Q(u)   sum_i a_i c(u_i, u), the kernel means likelihood
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.spatial.distance import cdist

from kembo._arrays import Matrix, Vector
from kembo.inference.rows import HUGE, in_pieces, succeeded
from kembo.kernels import SquaredExponential

_ROWS = 1024


class KernelMeans:
    """`offsets` holds each run's statistics less the observed ones. e and a are divided by exp(`log_unit`)."""

    def __init__(self, scores: Matrix, offsets: Matrix, bandwidths: Vector, lengthscales: Vector, ridge: float) -> None:
        self.scores, self.bandwidths, self.lengthscales, self.ridge = scores, bandwidths, lengthscales, ridge
        self.offsets = offsets
        self.kernel = SquaredExponential(tuple(lengthscales.tolist()))
        done = succeeded(offsets)
        self._squares = np.clip(np.where(done[:, None], offsets / bandwidths, 0), -HUGE, HUGE) ** 2
        logs = np.where(done, -self._squares.sum(axis=1) / 2, -np.inf)
        self.log_peak = -float(np.log(np.sqrt(2 * np.pi) * bandwidths).sum())  # of the normal density
        self.log_unit, self._densities = logs.max() + self.log_peak, np.exp(logs - logs.max())
        self._gram = self.kernel(scores)
        self._factor = cho_factor(self._gram + ridge * np.eye(len(scores)), lower=True, overwrite_a=True)
        self.coefficients = cho_solve(self._factor, self._densities)
        # The prior's embedding at each run: the integral of c(u_i, u) p(u).
        widened = lengthscales**2 + 1
        self._prior_means = np.prod(lengthscales / np.sqrt(widened)) * np.exp(-(scores**2 / widened).sum(axis=1) / 2)
        self.marginal = float(self.coefficients @ self._prior_means)  # Z, the integral of Q p

    def release(self) -> None:
        """Drop the square matrices, which only `gradient` needs."""
        del self._gram, self._factor

    def likelihood(self, scores: Matrix) -> Vector:
        """Q, in the unit. It can be negative."""
        return in_pieces(lambda rows: self.kernel(rows, self.scores) @ self.coefficients, _ROWS, scores)

    def likelihoods(self, shifts: Matrix, scores: Matrix) -> Matrix:
        """Q for other observations, each in a unit of its own: a row for each shift from the observed statistics."""
        done = succeeded(self.offsets)
        logs = np.full((len(self.scores), len(shifts)), -np.inf)
        logs[done] = -cdist(self.offsets[done] / self.bandwidths, shifts / self.bandwidths, "sqeuclidean") / 2
        factor = cho_factor(self.kernel(self.scores) + self.ridge * np.eye(len(self.scores)))
        return cho_solve(factor, np.exp(logs - logs.max(axis=0))).T @ self.kernel(self.scores, scores)

    def embedding(self, scores: Matrix) -> Vector:
        """The posterior embedding: the integral of c(u, u') Q(u') p(u') / Z over u'."""
        lengths, widened = self.lengthscales, self.lengthscales**2 + 2
        apart = SquaredExponential(tuple((np.sqrt(2) * lengths).tolist()))
        together = SquaredExponential(tuple(np.sqrt(2 * widened).tolist()))

        def sums(rows: Matrix) -> Vector:
            return (apart(rows, self.scores) * together(rows, -self.scores)) @ self.coefficients

        return np.prod(lengths / np.sqrt(widened)) * in_pieces(sums, _ROWS, scores) / self.marginal

    def herd(self, candidates: Matrix, count: int) -> Matrix:
        """Super-samples: each is the candidate that most narrows the gap to the posterior embedding."""
        embedding, total, chosen = self.embedding(candidates), np.zeros(len(candidates)), []
        for number in range(1, count + 1):
            chosen.append(int(np.argmax(embedding - total / number)))
            total += self.kernel(candidates, candidates[chosen[-1:]])[:, 0]
        return candidates[chosen]

    def gradient(self) -> tuple[Vector, Vector, float]:
        """Of ln Z, in the logs of the bandwidths, the lengthscales and the ridge."""
        scores, squared = self.scores, self.lengthscales**2
        solved = cho_solve(self._factor, self._prior_means)
        by_bandwidths = (solved * self._densities) @ (self._squares - 1)
        by_prior = (self.coefficients * self._prior_means) @ (1 + squared * scores**2 / (squared + 1)) / (squared + 1)
        pairs = solved[:, None] * self._gram * self.coefficients
        by_gram = (pairs.sum(axis=0) + pairs.sum(axis=1)) @ scores**2 - 2 * (scores * (pairs @ scores)).sum(axis=0)
        by_ridge = -self.ridge * float(solved @ self.coefficients)
        return by_bandwidths / self.marginal, (by_prior - by_gram / squared) / self.marginal, by_ridge / self.marginal
