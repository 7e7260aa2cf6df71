"""Finite features that stand in for a kernel, and ridge weights on them at O(m²) a run."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dger

from kembo._arrays import Matrix, Vector
from kembo.embedding.smoother import Step
from kembo.kernels import Kernel, Stationary

FeatureMap: TypeAlias = Callable[[Matrix], Matrix]


def fourier_features(kernel: Kernel, count: int, axes: int, rng: np.random.Generator) -> FeatureMap:
    """φ(u) = √(2 / count) [cos ω·u, sin ω·u], for count / 2 random frequencies."""
    assert isinstance(kernel, Stationary)
    frequencies = kernel._scale(kernel._frequencies(rng, count // 2, axes)).T

    def features(points: Matrix) -> Matrix:
        angles = points @ frequencies
        return math.sqrt(2 / count) * np.concatenate([np.cos(angles), np.sin(angles)], axis=1)

    return features


def nystrom_features(kernel: Kernel, count: int, pool: Matrix) -> FeatureMap:
    """φ(u) = G⁻¹ c(landmarks, u), where G Gᵀ is the landmarks' Gram matrix.

    Each landmark is the point of the pool that those before it explain worst. There are fewer than `count` if
    they already explain the pool to rounding.
    """
    pool = kernel._scale(pool)
    columns, unexplained = np.zeros((min(count, len(pool)), len(pool))), kernel._diagonal(pool)
    rounding = 1e-13 * unexplained.max()
    chosen: list[int] = []
    while len(chosen) < len(columns) and unexplained.max() > rounding:
        best = int(unexplained.argmax())
        column = kernel._between(pool[best, None], pool)[0] - columns[:, best] @ columns
        columns[len(chosen)] = column / math.sqrt(unexplained[best])
        unexplained -= columns[len(chosen)] ** 2
        chosen.append(best)
    landmarks, factor = pool[chosen], columns[: len(chosen), chosen].T

    def features(points: Matrix) -> Matrix:
        cross = kernel._between(landmarks, kernel._scale(points))
        return solve_triangular(factor, cross, lower=True, check_finite=False).T

    return features


class FeatureSmoother:
    """w(u) = V⁻¹ φ(u) and σ² = φ(u) · w(u), with V = ridge I + Σ φ φᵀ.

    It keeps a square root of V⁻¹ by Potter's update, so that rounding cannot make V⁻¹ indefinite.
    """

    def __init__(self, features: FeatureMap, ridge: float, grid: Matrix) -> None:
        self._features, self._grid = features, np.ascontiguousarray(features(grid))
        self.size, self.log_det = self._grid.shape[1], 0.0
        self.variance: Vector = (self._grid**2).sum(axis=1) / ridge
        self._root = np.eye(self.size) / math.sqrt(ridge)

    def add(self, point: Vector, index: int | None = None) -> Step:
        loading = self._features(point[None])[0] if index is None else self._grid[index]
        whitened = loading @ self._root
        variance, weights = float(whitened @ whitened), self._root @ whitened
        dger(-1 / (1 + variance + math.sqrt(1 + variance)), whitened, weights, a=self._root.T, overwrite_a=True)
        gain = self._grid @ weights / (1 + variance)
        self.variance = np.maximum(self.variance - (1 + variance) * gain * gain, 0)
        self.log_det += math.log1p(variance)
        return Step(-1, weights, variance, gain, loading)

    def at(self, points: Matrix) -> tuple[Matrix, Vector]:
        whitened = self._features(points) @ self._root
        return whitened @ self._root.T, np.linalg.norm(whitened, axis=1)

    def on_grid(self, sums: Matrix) -> Matrix:
        return self._grid @ (self._root @ (self._root.T @ sums[: self.size]))
