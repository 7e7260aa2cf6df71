"""The theorems' constants: norms on a finite set of controls, widths and regret bounds. See docs/theory.md.

Points are arrays with one point a row, in the units that the kernel sees; a 1-D array holds points on one axis.
"""

import math
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import LinAlgError, cholesky, eigvalsh, solve_triangular

from kembo._arrays import Matrix, own_errstate
from kembo._checks import whole_number
from kembo._maths_checks import as_points, not_negative, positive
from kembo.embedding.exact import mmd_radius
from kembo.kernels import Kernel, SquaredExponential
from kembo.objectives import Mean, Objective

__all__ = [
    "embedding_norm",
    "expansion_norm",
    "function_norm",
    "gaussian_embedding_gram",
    "information_gain",
    "mmd_radius",
    "regret_bound",
]

_MEAN = Mean()


@own_errstate()
def information_gain(kernel: Kernel, points: ArrayLike, *, ridge: float) -> float:
    """½ ln det(I + C / ridge) for these points, repeats included.

    The papers use its supremum over designs. The realised value is valid in every bound, and never larger.
    """
    distinct, runs = np.unique(as_points(points, "points"), axis=0, return_counts=True)
    gram = kernel(distinct) * np.sqrt(np.outer(runs, runs)) / positive(ridge, "ridge")
    return float(np.linalg.slogdet(np.eye(len(gram)) + gram)[1] / 2)


@own_errstate()
def function_norm(kernel: Kernel, points: ArrayLike, values: ArrayLike) -> float:
    """√(hᵀ C⁻¹ h): the RKHS norm of a function with these values on a finite set of distinct points.

    If `values` has a column for each of several functions, this is the largest of their norms.
    """
    whitened = _whiten(_factor(kernel, points), as_points(values, "values"), "values")
    return float(np.linalg.norm(whitened, axis=0).max())


@own_errstate()
def expansion_norm(kernel: Kernel, centres: ArrayLike, weights: ArrayLike) -> float:
    """√(wᵀ K w): the RKHS norm of Σ_j weights_j k(·, centres_j)."""
    gram, column = kernel(centres), as_points(weights, "weights", axes=1)[:, 0]
    if len(column) != len(gram):
        raise ValueError(f"expected a weight for each of the {len(gram)} centres, got {len(column)}")
    return math.sqrt(max(float(column @ gram @ column), 0))


@own_errstate()
def embedding_norm(control_kernel: Kernel, controls: ArrayLike, embedding_gram: ArrayLike) -> float:
    """The operator norm of the conditional mean embedding on a finite set (Chowdhury et al. 2020, Lemma B.1).

    `embedding_gram[i, j]` is E k(x, x'), for independent states x and x' at controls i and j.
    """
    factor, gram = _factor(control_kernel, controls), as_points(embedding_gram, "embedding_gram")
    if gram.shape != gram.T.shape or not np.allclose(gram, gram.T):
        raise ValueError("embedding_gram must be a symmetric matrix, with a row and a column for each control")
    whitened = _whiten(factor, _whiten(factor, gram, "embedding_gram").T, "embedding_gram")
    return math.sqrt(max(eigvalsh(whitened)[-1], 0))


@own_errstate()
def gaussian_embedding_gram(state_kernel: SquaredExponential, means: ArrayLike, covariance: ArrayLike) -> Matrix:
    """The `embedding_gram` of Gaussian states, one mean a control (Chowdhury et al. 2020, Lemma B.2).

    `covariance` is one variance for every axis, one matrix, or a matrix for each control.
    """
    if not isinstance(state_kernel, SquaredExponential):
        raise TypeError(f"the closed form needs a SquaredExponential state kernel, got {state_kernel!r}")
    centres = state_kernel._scale(as_points(means, "means"))
    count, axes = centres.shape
    spread, identity = np.asarray(covariance, dtype=float), np.eye(axes)
    spread = spread * identity if spread.ndim == 0 else spread
    if spread.shape not in ((axes, axes), (count, axes, axes)):
        raise ValueError(
            f"covariance must be a number, or have the shape {(axes, axes)} or {(count, axes, axes)}, "
            f"not {spread.shape}"
        )
    if not np.allclose(spread, spread.mT) or not np.linalg.eigvalsh(spread).min() >= -1e-12 * np.abs(spread).max():
        raise ValueError("covariance must be symmetric and positive semi-definite")
    scaled = np.broadcast_to(state_kernel._scale(state_kernel._scale(spread).mT), (count, axes, axes))
    gram = np.empty((count, count))
    for i in range(count):
        total, gaps = identity + scaled + scaled[i], centres - centres[i]
        squares = (gaps * np.linalg.solve(total, gaps[..., None])[..., 0]).sum(axis=1)
        gram[i] = np.exp(-squares / 2) / np.sqrt(np.linalg.det(total))
    return gram


@runtime_checkable
class _Rule(Protocol):
    def _regret(
        self, objective: Objective, rounds: int, log_det: float, state_log_det: float | None, candidates: int | None
    ) -> float: ...


@own_errstate()
def regret_bound(
    policy: _Rule,
    *,
    rounds: int,
    information_gain: float,
    state_information_gain: float | None = None,
    objective: Objective = _MEAN,
    candidates: int | None = None,
) -> float:
    """Bound a certified policy's total regret over sequential rounds, with probability 1 - delta.

    `information_gain` is that of the controls played, or any bound on it. The two CME rules also need that of the
    states seen, and phased elimination the number of `candidates`.
    """
    if not isinstance(policy, _Rule):
        raise TypeError(f"only the certified policies have a regret bound, got {policy!r}")
    return policy._regret(
        objective,
        whole_number(rounds, "rounds", at_least=0),
        2 * not_negative(information_gain, "information_gain"),
        None if state_information_gain is None else 2 * not_negative(state_information_gain, "state_information_gain"),
        None if candidates is None else whole_number(candidates, "candidates", at_least=1),
    )


def _factor(kernel: Kernel, points: ArrayLike) -> Matrix:
    # Jitter would lower the norm, and a bound built on it would be false.
    try:
        factor = cholesky(kernel(points), lower=True)
        if factor.diagonal().min(initial=1) > 1e-7:
            return factor
    except LinAlgError:
        pass
    raise ValueError(
        "the kernel matrix of these points is singular to rounding, so no norm can be computed; "
        "remove repeated points, shorten the lengthscale, or use a Matern kernel"
    )


def _whiten(factor: Matrix, columns: Matrix, name: str) -> Matrix:
    if len(columns) != len(factor):
        raise ValueError(f"{name} must have a row for each of the {len(factor)} points, got {len(columns)}")
    return solve_triangular(factor, columns, lower=True)
