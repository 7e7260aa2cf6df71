"""Gaussian process regression with leave-one-out predictions: exact, or on finite features."""

import copy
from abc import ABC, abstractmethod

import numpy as np
from scipy.linalg import blas, cholesky, lapack

from kembo._arrays import Matrix, Vector
from kembo.models.kernel import LearnedKernel

_CHUNK = 4096  # rows of a kernel matrix held at once
_PAIRS = 128
_LEAST_NOISE = 1e-7


def _inverse_factor(matrix: Matrix) -> Matrix:
    """The lower triangular W with W.T @ W the inverse of the matrix."""
    return lapack.dtrtri(cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False), lower=True)[0]


def whiten(rows: Matrix, inverse_factor: Matrix) -> Matrix:
    """rows @ inverse_factor.T, at half the cost."""
    return blas.dtrmm(1.0, inverse_factor, rows.T, lower=True).T


def _squares(rows: Matrix) -> Vector:
    return np.einsum("ij,ij->i", rows, rows)


def _chunks(count: int) -> list[slice]:
    return [slice(start, start + _CHUNK) for start in range(0, max(count, 1), _CHUNK)]


class Regression(ABC):
    """The Gaussian posterior of a function, given noisy values of it.

    `noise` is each run's noise variance. `leave_one_out` and `leave_one_out_variance` give the function at each run as
    predicted from the other runs.
    """

    leave_one_out: Vector
    leave_one_out_variance: Vector

    def __init__(self, kernel: LearnedKernel, inputs: Matrix, targets: Vector, noise: Vector) -> None:
        self.kernel, self.inputs = kernel, inputs
        self.noise = np.maximum(noise, _LEAST_NOISE * kernel.spread**2)
        self.leave_one_out_variance = kernel.spread**2 * np.maximum(self._factorise(self.noise / kernel.spread**2), 0)
        self._condition(targets)

    def _condition(self, targets: Vector) -> None:
        errors = self._solve((targets - self.kernel.centre) / self.kernel.spread)
        self.targets, self.leave_one_out = targets, targets - self.kernel.spread * errors

    @property
    def fitted(self) -> Vector:
        """The mean at the runs themselves."""
        trust = self.leave_one_out_variance / (self.leave_one_out_variance + self.noise)
        return self.leave_one_out + trust * (self.targets - self.leave_one_out)

    def mean(self, inputs: Matrix) -> Vector:
        means = [self._mean(inputs[rows]) for rows in _chunks(len(inputs))]
        return self.kernel.centre + self.kernel.spread * np.concatenate(means)

    def predict(self, inputs: Matrix) -> tuple[Vector, Vector]:
        """The mean and variance of the function itself, without the noise."""
        means, variances = [], []
        for rows in _chunks(len(inputs)):
            mean, gained, lost = self._posterior(inputs[rows])
            means.append(mean)
            variances.append(np.maximum(self.kernel.local_variance + _squares(gained) - _squares(lost), 0))
        spread = self.kernel.spread
        return self.kernel.centre + spread * np.concatenate(means), spread**2 * np.concatenate(variances)

    def compare(self, inputs: Matrix, pending_noise: Vector, anchors: int = 1) -> tuple[Vector, Vector, Matrix]:
        """Each input's mean and variance, and a row of covariances for each of the first `anchors` inputs.

        The inputs after the first, one for each pending noise variance, are runs under way. The variances
        are those that will be left once their results are in.
        """
        kernel, pending = self.kernel, slice(1, 1 + len(pending_noise))
        head = slice(max(anchors, pending.stop))
        mean, gained, lost = self._posterior(inputs)
        variance = kernel.local_variance + _squares(gained) - _squares(lost)
        cross = kernel.local_part(inputs, inputs[head]) + gained @ gained[head].T - lost @ lost[head].T
        covariance = cross[:, :anchors].T
        if len(pending_noise):
            gram = cross[pending, pending]
            noise = pending_noise / kernel.spread**2 + 1e-6 * (1 + gram.diagonal().max())
            learned = whiten(cross[:, pending], _inverse_factor(gram + np.diag(noise)))
            variance, covariance = variance - _squares(learned), covariance - learned[:anchors] @ learned.T
        square = kernel.spread**2
        return kernel.centre + kernel.spread * mean, square * np.maximum(variance, 0), square * covariance

    def retarget(self, targets: Vector) -> "Regression":
        """The regression of other targets at the same inputs, at a fraction of the cost of a new one."""
        other = copy.copy(self)
        other._condition(targets)
        return other

    def covariance(self, a: Matrix, b: Matrix) -> Matrix:
        (_, gained_a, lost_a), (_, gained_b, lost_b) = self._posterior(a), self._posterior(b)
        return self.kernel.spread**2 * (self.kernel.local_part(a, b) + gained_a @ gained_b.T - lost_a @ lost_b.T)

    def paired_covariance(self, a: Matrix, b: Matrix) -> Vector:
        """The covariance of each row of `a` with the same row of `b`."""
        pieces = (slice(start, start + _PAIRS) for start in range(0, len(a), _PAIRS))
        return np.concatenate([self.covariance(a[rows], b[rows]).diagonal() for rows in pieces])

    @abstractmethod
    def _factorise(self, noise: Vector) -> Vector:
        """Do the work that does not depend on the targets; return the leave-one-out variances."""

    @abstractmethod
    def _solve(self, targets: Vector) -> Vector:
        """Set the coefficients for standardised targets; return the leave-one-out errors."""

    @abstractmethod
    def _mean(self, inputs: Matrix) -> Vector: ...

    @abstractmethod
    def _posterior(self, inputs: Matrix) -> tuple[Vector, Matrix, Matrix]:
        """The mean, and G and L such that the covariance is the kernel's Matérn part + G G' - L L'."""


class _Exact(Regression):
    def _factorise(self, noise: Vector) -> Vector:
        self._trends = self.kernel.trends(self.inputs)
        gram = self.kernel.local_part(self.inputs, self.inputs) + self._trends @ self._trends.T
        gram.flat[:: len(gram) + 1] += noise + 1e-12 * gram.diagonal()
        self._whitener = _inverse_factor(gram)
        self._precisions = _squares(self._whitener.T)
        return 1 / self._precisions - noise

    def _solve(self, targets: Vector) -> Vector:
        self._coefficients = self._whitener.T @ (self._whitener @ targets)
        return self._coefficients / self._precisions

    def _mean(self, inputs: Matrix) -> Vector:
        trend = self.kernel.trends(inputs) @ (self._trends.T @ self._coefficients)
        return self.kernel.local_part(inputs, self.inputs) @ self._coefficients + trend

    def _posterior(self, inputs: Matrix) -> tuple[Vector, Matrix, Matrix]:
        trends = self.kernel.trends(inputs)
        cross = self.kernel.local_part(inputs, self.inputs) + trends @ self._trends.T
        return cross @ self._coefficients, trends, whiten(cross, self._whitener)


class _OnFeatures(Regression):
    """The Matérn part on Nystrom features. Time is linear in the runs."""

    def __init__(self, kernel: LearnedKernel, inputs: Matrix, targets: Vector, noise: Vector, landmarks: int) -> None:
        # Pivoting keeps the runs that the ones before explain least, and stops at the numerical rank.
        pool = inputs[np.linspace(0, len(inputs) - 1, min(len(inputs), 2 * landmarks)).round().astype(int)]
        factor, pivots, rank, _ = lapack.dpstrf(
            kernel.local_part(pool, pool), lower=True, tol=1e-8 * kernel.local_variance
        )
        rank = min(rank, landmarks)
        self._landmarks = pool[pivots[:rank] - 1]
        self._basis = lapack.dtrtri(np.tril(factor[:rank, :rank]), lower=True)[0]
        super().__init__(kernel, inputs, targets, noise)

    def _features(self, inputs: Matrix) -> tuple[Matrix, Matrix]:
        """All the features, and those of the Matérn part alone."""
        matern = whiten(self.kernel.local_part(inputs, self._landmarks), self._basis)
        return np.hstack([matern, self.kernel.trends(inputs)]), matern

    def _factorise(self, noise: Vector) -> Vector:
        self._blocks = [(rows, self._features(self.inputs[rows])[0]) for rows in _chunks(len(noise))]
        explained = np.concatenate([_squares(block[:, : len(self._landmarks)]) for _, block in self._blocks])
        missed = np.maximum(self.kernel.local_variance - explained, 0)
        self._weights = 1 / (noise + missed)  # what the features cannot express acts as more noise
        precision = np.eye(self._blocks[0][1].shape[1])
        for rows, block in self._blocks:
            weighted = block * np.sqrt(self._weights[rows])[:, None]
            precision += weighted.T @ weighted
        precision.flat[:: len(precision) + 1] *= 1 + 1e-12
        self._whitener = _inverse_factor(precision)
        variance = np.concatenate([_squares(whiten(block, self._whitener)) for _, block in self._blocks])
        self._unexplained = np.maximum(1 - variance * self._weights, 1e-9)
        if len(self._blocks) > 1:
            self._blocks = []  # too large to keep for every regression of a model
        return variance / self._unexplained + missed

    def _solve(self, targets: Vector) -> Vector:
        weighted, chunks = self._weights * targets, _chunks(len(targets))
        if self._blocks:
            moments = weighted @ self._blocks[0][1]
        else:
            matern = sum(weighted[rows] @ self.kernel.local_part(self.inputs[rows], self._landmarks) for rows in chunks)
            trend = sum(weighted[rows] @ self.kernel.trends(self.inputs[rows]) for rows in chunks)
            moments = np.r_[self._basis @ matern, trend]
        self._coefficients = self._whitener.T @ (self._whitener @ moments)
        if self._blocks:
            return (targets - self._blocks[0][1] @ self._coefficients) / self._unexplained
        return (targets - np.concatenate([self._mean(self.inputs[rows]) for rows in chunks])) / self._unexplained

    def _mean(self, inputs: Matrix) -> Vector:
        matern, trend = np.split(self._coefficients, [len(self._landmarks)])
        cross = self.kernel.local_part(inputs, self._landmarks)
        return cross @ (self._basis.T @ matern) + self.kernel.trends(inputs) @ trend

    def _posterior(self, inputs: Matrix) -> tuple[Vector, Matrix, Matrix]:
        features, matern = self._features(inputs)
        return features @ self._coefficients, whiten(features, self._whitener), matern


def regress(
    kernel: LearnedKernel,
    inputs: Matrix,
    targets: Vector,
    *,
    noise_shape: Vector | None = None,
    noise_variances: Vector | None = None,
    exact_up_to: int = 600,
    landmarks: int = 300,
) -> Regression:
    """Condition the kernel on the runs, whose noise is `noise_variances`, or the kernel's times `noise_shape`."""
    if noise_variances is None:
        shape = np.ones(len(targets)) if noise_shape is None else noise_shape
        noise_variances = kernel.noise * kernel.spread**2 * shape
    if len(targets) <= exact_up_to:
        return _Exact(kernel, inputs, targets, noise_variances)
    return _OnFeatures(kernel, inputs, targets, noise_variances, landmarks)
