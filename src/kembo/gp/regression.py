"""Gaussian process regression with leave-one-out predictions: exact, or on finite features.

Below, K is the covariance of the rows' targets, N that of their noise, and everything is in the kernel's units.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from scipy.linalg import blas, cholesky, lapack

from kembo._arrays import Matrix, Vector
from kembo.gp.design import Design
from kembo.gp.kernel import LearnedKernel, matern

LEAST_NOISE, JITTER = 1e-8, 1e-10  # the second as a share of a variance, against rounding
_CHUNK = 4096  # rows of a kernel matrix held at once
_MOST_KEPT = 25_000  # rows whose features stay in memory
_MOST_SHARING = 2e7  # pairs of rows in one block, over all blocks: past that, blocks are split


def _inverse_factor(matrix: Matrix) -> Matrix:
    """The lower triangular W with W.T @ W the inverse of the matrix."""
    matrix.flat[:: len(matrix) + 1] *= 1 + JITTER
    return lapack.dtrtri(cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False), lower=True)[0]


def _whiten(rows: Matrix, inverse_factor: Matrix) -> Matrix:
    """rows @ inverse_factor.T, at half the cost."""
    return blas.dtrmm(1.0, inverse_factor, rows.T, lower=True).T


def _squares(rows: Matrix) -> Vector:
    return np.einsum("ij,ij->i", rows, rows)


def _in_chunks(function: Callable[[Matrix], Matrix], inputs: Matrix) -> Matrix:
    if len(inputs) <= _CHUNK:
        return function(inputs)
    return np.concatenate([function(inputs[start : start + _CHUNK]) for start in range(0, len(inputs), _CHUNK)])


class Regression(ABC):
    """The Gaussian posterior of a function, given noisy runs. Each run's `noise` is the kernel's times `noise_shape`.

    `fitted` gives the function at each run. `leave_one_out` and `leave_one_out_variance` give it as the other runs
    predict it, with the luck of the run's seed left in its error.
    """

    def __init__(
        self, kernel: LearnedKernel, design: Design, targets: Vector, noise_shape: Vector, landmarks: int
    ) -> None:
        self.kernel, self.design, self.noise_shape, self._most_landmarks = kernel, design, noise_shape, landmarks
        own = np.maximum(kernel.noise * noise_shape, LEAST_NOISE)
        self._variances = 1 / design.totals(1 / own)
        self._shares = self._variances[design.row] / own
        # One less a run's leverage. The posterior variance at a row is N - N K^-1 N.
        self._left = np.maximum(1 - self._shares + self._factorise()[design.row] / own, 1e-14)
        self.noise = kernel.spread**2 * own
        self.leave_one_out_variance = self.noise * np.maximum(1 / self._left - 1, 0)
        self._condition(targets)

    def _condition(self, targets: Vector) -> None:
        centre, spread, row = self.kernel.centre, self.kernel.spread, self.design.row
        standard = (targets - centre) / spread
        means = self.design.totals(self._shares * standard)
        self._coefficients = self._solve(means)
        self._residuals = self._row_residuals(means)
        residuals = spread * (standard - means[row] + self._residuals[row])
        self.targets, self.fitted, self.leave_one_out = targets, targets - residuals, targets - residuals / self._left

    def retarget(self, targets: Vector) -> Self:
        """The regression of other targets at the same inputs, at a fraction of the cost of a new one."""
        other = copy.copy(self)
        other._condition(targets)
        return other

    def refit(self, targets: Vector, noise_shape: Vector, kernel: LearnedKernel | None = None) -> Self:
        return type(self)(kernel or self.kernel, self.design, targets, noise_shape, self._most_landmarks)

    def mean(self, inputs: Matrix) -> Vector:
        means = _in_chunks(lambda some: self._basis(some) @ self._coefficients, inputs)
        return self.kernel.centre + self.kernel.spread * means

    def predict(self, inputs: Matrix, anchors: int = 0) -> tuple[Vector, Vector, Matrix]:
        """The function's mean and variance, and a row of covariances for each of the first `anchors` inputs."""
        kernel, head = self.kernel, slice(anchors)
        mean, gained, lost = self._posterior(inputs)
        variance = np.maximum(kernel.local_variance + _squares(gained) - _squares(lost), 0)
        covariance = kernel.local_part(inputs[head], inputs) + gained[head] @ gained.T - lost[head] @ lost.T
        return kernel.centre + kernel.spread * mean, kernel.spread**2 * variance, kernel.spread**2 * covariance

    def paths(self, count: int, rng: np.random.Generator, local_doubt: float = 0.0) -> Callable[[Matrix], Matrix]:
        """Whole functions drawn from the posterior, one a row, in opposite pairs (Wilson et al. 2020).

        Each adds to the mean the error that this regression makes of a function drawn from the prior.

        `local_doubt` is how far the log of the kernel's variance may be off near one setting. The mean's derivative by
        that is the residuals, smoothed again: Tukey's twicing. It is large only where the runs nearby lean one way, as
        at a sharp peak or beside a cliff.
        """
        kernel, inputs, half = self.kernel, self.design.inputs, count // 2
        prior = kernel.prior_paths(half, rng)
        imagined = _in_chunks(prior, inputs) + self._colour(rng.normal(size=(len(inputs), half)))
        corrections = self._solve(np.outer(self._residuals, local_doubt * rng.normal(size=half)) - imagined)

        def paths(some: Matrix) -> Matrix:
            basis = self._basis(some)
            errors = prior(some) + basis @ corrections
            return (basis @ self._coefficients)[:, None] + np.hstack([errors, -errors])

        return lambda inputs: kernel.centre + kernel.spread * _in_chunks(paths, inputs).T

    def _noise_between(self, rows: Any) -> Matrix:
        """The part of N for these rows, or for each of a stack of lists of rows."""
        scaled, deviations = self.kernel.scaled(self.design.inputs[rows]), np.sqrt(self._variances[rows])
        correlation = self.kernel.noise_correlation(matern(scaled, scaled)[0], self.design.block[rows])
        return deviations[..., None] * correlation * deviations[..., None, :]

    @abstractmethod
    def _factorise(self) -> Vector:
        """Do the work that does not depend on the targets; return the diagonal of N K^-1 N."""

    @abstractmethod
    def _solve(self, targets: Matrix) -> Matrix:
        """The coefficients of the `_basis`, for one or several columns of the rows' targets."""

    @abstractmethod
    def _row_residuals(self, targets: Vector) -> Vector:
        """N K^-1 times the targets to which the coefficients belong."""

    @abstractmethod
    def _colour(self, scores: Matrix) -> Matrix:
        """Noise of the rows, from columns of standard normal scores."""

    @abstractmethod
    def _basis(self, inputs: Matrix) -> Matrix: ...

    @abstractmethod
    def _posterior(self, inputs: Matrix) -> tuple[Vector, Matrix, Matrix]:
        """The mean, and G and L such that the covariance is the kernel's local part + G G' - L L'."""


class _Exact(Regression):
    def _factorise(self) -> Vector:
        inputs, shared = self.design.inputs, self.design.shares_seeds
        self._trends = self.kernel.trends(inputs)
        self._noise = noise = self._noise_between(slice(None)) if shared else np.diag(self._variances)
        self._whitener = _inverse_factor(self.kernel.local_part(inputs, inputs) + self._trends @ self._trends.T + noise)
        return _squares(_whiten(noise, self._whitener) if shared else (self._whitener * self._variances).T)

    def _solve(self, targets: Matrix) -> Matrix:
        return self._whitener.T @ (self._whitener @ targets)

    def _row_residuals(self, targets: Vector) -> Vector:
        return self._noise @ self._coefficients

    def _colour(self, scores: Matrix) -> Matrix:
        return (np.linalg.cholesky(self._noise) if self.design.shares_seeds else np.sqrt(self._noise)) @ scores

    def _basis(self, inputs: Matrix, trends: Matrix | None = None) -> Matrix:
        trends = self.kernel.trends(inputs) if trends is None else trends
        return self.kernel.local_part(inputs, self.design.inputs) + trends @ self._trends.T

    def _posterior(self, inputs: Matrix) -> tuple[Vector, Matrix, Matrix]:
        cross = self._basis(inputs, trends := self.kernel.trends(inputs))
        return cross @ self._coefficients, trends, _whiten(cross, self._whitener)


class _OnFeatures(Regression):
    """The local part on Nyström features, and what they miss as more noise. Time is linear in the rows."""

    def __init__(self, kernel: LearnedKernel, design: Design, targets: Vector, shape: Vector, landmarks: int) -> None:
        # Pivoting keeps the rows that the ones before explain least, and stops at the numerical rank.
        count = len(design.inputs)
        pool = design.inputs[np.linspace(0, count - 1, min(count, 2 * landmarks)).round().astype(int)]
        gram = kernel.local_part(pool, pool)
        factor, pivots, rank, _ = lapack.dpstrf(gram, lower=True, tol=1e-8 * kernel.local_variance)
        rank = min(rank, landmarks)
        self._landmarks, self._root = (
            pool[pivots[:rank] - 1],
            lapack.dtrtri(np.tril(factor[:rank, :rank]), lower=True)[0],
        )
        place = np.arange(count) - np.searchsorted(design.block, design.block)
        self._starts = np.flatnonzero(place % min(int(_MOST_SHARING / count) + 1, _CHUNK // 4) == 0)  # of the blocks
        self._kept: list[tuple[slice, Matrix]] = []
        super().__init__(kernel, design, targets, shape, landmarks)

    def _basis(self, inputs: Matrix) -> Matrix:
        local = _whiten(self.kernel.local_part(inputs, self._landmarks), self._root)
        return np.hstack([local, self.kernel.trends(inputs)])

    def _features(self) -> Iterator[tuple[slice, Matrix]]:
        """Those of the rows, for some whole blocks at a time."""
        if self._kept:
            return iter(self._kept)
        inputs = self.design.inputs
        edges = [*self._starts[np.unique(self._starts // _CHUNK, return_index=True)[1]], len(inputs)]
        return ((rows, self._basis(inputs[rows])) for rows in map(slice, edges, edges[1:]))

    def _by_blocks(self, function: Callable[[Matrix], Any], extra: Vector) -> Any:
        """A sparse matrix: the function of each block of N, with `extra` added to its diagonal."""
        from scipy.sparse import csr_array

        sizes, entries = np.diff(self._starts, append=len(extra)), []
        for size in np.unique(sizes):
            rows = self._starts[sizes == size, None] + np.arange(size)
            stack = self._noise_between(rows) if size > 1 else self._variances[rows, None]
            stack = function(stack + extra[rows, None] * np.eye(size))
            entries.append([each.ravel() for each in np.broadcast_arrays(stack, rows[..., None], rows[:, None])])
        values, *places = map(np.concatenate, zip(*entries, strict=True))
        return csr_array((values, tuple(places)))

    def _factorise(self) -> Vector:
        if len(self._variances) <= _MOST_KEPT:
            self._kept = list(self._features())
        explained = np.concatenate([_squares(part[:, : len(self._landmarks)]) for _, part in self._features()])
        missed = np.maximum(self.kernel.local_variance - explained, 0)
        root = self._by_blocks(lambda blocks: np.linalg.inv(np.linalg.cholesky(blocks)), missed)
        noise, self._precision = self._by_blocks(np.asarray, 0 * missed), (root.T @ root).tocsr()
        whitened = (root[rows, rows] @ part for rows, part in self._features())
        information = sum(each.T @ each for each in whitened)
        self._whitener = _inverse_factor(np.eye(len(np.atleast_2d(information))) + information)
        self._share = share = noise @ self._precision
        learned = [_squares(_whiten(share[rows, rows] @ part, self._whitener)) for rows, part in self._features()]
        return (share * noise).sum(axis=1) - np.concatenate(learned)

    def _solve(self, targets: Matrix) -> Matrix:
        weighted = self._precision @ targets
        return self._whitener.T @ (self._whitener @ sum(part.T @ weighted[rows] for rows, part in self._features()))

    def _row_residuals(self, targets: Vector) -> Vector:
        return self._share @ (targets - np.concatenate([part @ self._coefficients for _, part in self._features()]))

    def _colour(self, scores: Matrix) -> Matrix:
        return self._by_blocks(np.linalg.cholesky, np.zeros(len(scores))) @ scores

    def _posterior(self, inputs: Matrix) -> tuple[Vector, Matrix, Matrix]:
        features = self._basis(inputs)
        return features @ self._coefficients, _whiten(features, self._whitener), features[:, : len(self._landmarks)]


def regress(
    kernel: LearnedKernel,
    design: Design,
    targets: Vector,
    noise_shape: Vector | None = None,
    *,
    exact_up_to: int | None = None,
    landmarks: int = 300,
) -> Regression:
    shape = np.ones(len(targets)) if noise_shape is None else noise_shape
    is_small = len(design.inputs) <= (2 * landmarks + 180 if exact_up_to is None else exact_up_to)
    return (_Exact if is_small else _OnFeatures)(kernel, design, targets, shape, landmarks)
