"""What a kernel ridge regression on the earlier states leaves unexplained of each new target.

That is (target - prediction) / √(1 + σ²). Targets are vectors, and may grow longer: earlier ones count as zero there.
"""

import math
from typing import Protocol

import numpy as np
from scipy.linalg import solve_triangular
from scipy.linalg.blas import dtpsv

from kembo._arrays import Vector
from kembo.embedding.features import FeatureMap, FeatureSmoother
from kembo.embedding.smoother import check_resolved, pooled_factor, with_room
from kembo.kernels import Kernel


class Innovations(Protocol):
    log_det: float  # ln det(I + K / ridge)

    def add(self, state: Vector, target: Vector) -> Vector: ...


class ExactInnovations:
    """With L Lᵀ = K + ridge I, they are the rows of √ridge L⁻¹ targets: one triangular solve each.

    States seldom repeat, so that solve is the rule's largest cost, and L is packed to keep it in cache.
    If they do repeat, they are pooled.
    """

    def __init__(self, kernel: Kernel, ridge: float, axes: int) -> None:
        self.log_det = 0.0
        self._kernel, self._ridge = kernel, ridge
        self._distinct: set[bytes] = set()
        self._runs: list[float] = []  # by row
        self._states = np.zeros((0, axes))  # scaled
        self._packed = np.zeros(0)  # the rows of L, end to end
        self._unexplained = np.zeros((0, 0))

    def add(self, state: Vector, target: Vector) -> Vector:
        rows, ridge, scaled = len(self._runs), self._ridge, self._kernel._scale(state)
        prior = self._kernel._diagonal(scaled[None]).item()
        check_resolved(prior, ridge, "state_kernel")
        start = rows * (rows + 1) // 2
        self._states = with_room(self._states, rows + 1)
        self._packed = with_room(self._packed, start + rows + 1)
        self._unexplained = with_room(self._unexplained, rows + 1, len(target))
        self._states[rows] = scaled
        row = self._kernel._between(self._states[rows : rows + 1], self._states[:rows])[0]
        row = dtpsv(rows, self._packed, row, trans=1, overwrite_x=True) if rows else row
        variance = max(prior - float(row.dot(row)), 0.0) / ridge
        self._packed[start : start + rows], self._packed[start + rows] = row, math.sqrt(ridge * (1 + variance))
        earlier = self._unexplained[:rows, : len(target)]
        unexplained = (target - row @ earlier / math.sqrt(ridge)) / math.sqrt(1 + variance)
        self._unexplained[rows, : len(target)] = unexplained
        self.log_det += math.log1p(variance)
        self._runs.append(1.0)
        self._distinct.add(scaled.tobytes())
        if len(self._runs) >= 2 * len(self._distinct) + 16:
            self._pool()
        return unexplained

    def _pool(self) -> None:
        rows, runs = len(self._runs), np.array(self._runs)
        factor = np.zeros((rows, rows))
        factor[np.tril_indices(rows)] = self._packed[: rows * (rows + 1) // 2]
        states, groups = np.unique(self._states[:rows], axis=0, return_inverse=True)
        size, totals = len(states), np.bincount(groups.ravel(), runs).astype(float)
        sums = np.zeros((size, self._unexplained.shape[1]))
        np.add.at(sums, groups.ravel(), runs[:, None] * (factor @ self._unexplained[:rows]))
        factor = pooled_factor(self._kernel._between(states, states), self._ridge, totals)
        self._runs, self._states[:size] = totals.tolist(), states
        self._packed[: size * (size + 1) // 2] = factor[np.tril_indices(size)]
        self._unexplained[:size] = solve_triangular(factor, sums / totals[:, None], lower=True, check_finite=False)


class FeatureInnovations:
    def __init__(self, features: FeatureMap, ridge: float, axes: int) -> None:
        self.log_det = 0.0
        self._smoother = FeatureSmoother(features, ridge, np.zeros((0, axes)))
        self._sums = np.zeros((self._smoother.size, 0))

    def add(self, state: Vector, target: Vector) -> Vector:
        step = self._smoother.add(state)
        self.log_det = self._smoother.log_det
        self._sums = with_room(self._sums, len(self._sums), len(target))
        sums = self._sums[:, : len(target)]
        unexplained = (target - step.weights @ sums) / math.sqrt(1 + step.variance)
        step.add_to(sums, target)
        return unexplained
