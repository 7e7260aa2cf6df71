"""Kernels for the certified rules and the embedding. The rules need k(u, u) ≤ 1."""

import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from kembo._arrays import Matrix, Vector, own_errstate
from kembo._checks import finite_number
from kembo._maths_checks import as_points, positive
from kembo.errors import InputError

__all__ = ["Linear", "Matern", "SquaredExponential"]

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Kernel(ABC):
    """It divides each axis by its `lengthscale`, which is one number, or one for each axis."""

    lengthscale: float | tuple[float, ...]

    def __post_init__(self) -> None:
        given = np.asarray(self.lengthscale, dtype=object)
        lengths = tuple(positive(length, "lengthscale") for length in np.atleast_1d(given))
        if not lengths:
            raise InputError("lengthscale must be a number, or hold one number for each axis")
        object.__setattr__(self, "lengthscale", lengths if given.ndim else lengths[0])

    @own_errstate()
    def __call__(self, first: ArrayLike, second: ArrayLike | None = None) -> Matrix:
        """The kernel between each row of `first` and each row of `second`, which defaults to `first`.

        A 1-D array holds points on one axis.
        """
        rows = as_points(first, "points")
        columns = rows if second is None else as_points(second, "points", axes=rows.shape[1])
        return self._between(self._scale(rows), self._scale(columns))

    def _scale(self, points: Matrix) -> Matrix:
        if isinstance(self.lengthscale, tuple) and len(self.lengthscale) != points.shape[-1]:
            raise InputError(
                f"the kernel has {len(self.lengthscale)} lengthscales, but its points have {points.shape[-1]} axes; "
                "give one number, or one for each axis (a choice takes an axis for each option)"
            )
        return points / self.lengthscale

    @abstractmethod
    def _between(self, first: Matrix, second: Matrix) -> Matrix:
        """The kernel between points that are already scaled."""

    @abstractmethod
    def _diagonal(self, scaled: Matrix) -> Vector:
        """The kernel between each of these scaled points and itself."""

    def _exceeds_one(self, points: Matrix) -> bool:
        return bool(self._diagonal(self._scale(points)).max(initial=0) > 1 + _ROUNDING)


@dataclass(frozen=True)
class Stationary(Kernel):
    """A function of r, the Euclidean distance between scaled points. It is 1 at r = 0, and never negative."""

    def _diagonal(self, scaled: Matrix) -> Vector:
        return np.ones(len(scaled))

    @abstractmethod
    def _frequencies(self, rng: np.random.Generator, count: int, axes: int) -> Matrix:
        """Draws from the spectral density, for scaled points."""


@dataclass(frozen=True)
class SquaredExponential(Stationary):
    """exp(-r² / 2).

    r is the distance between points once each axis is divided by its `lengthscale`: one number, or one for each axis.

    Example:
        >>> kembo.kernels.SquaredExponential(0.5)([0.0], [0.0, 0.5]).round(2)
        array([[1.  , 0.61]])
    """

    def _between(self, first: Matrix, second: Matrix) -> Matrix:
        return np.exp(-0.5 * cdist(first, second, "sqeuclidean"))

    def _frequencies(self, rng: np.random.Generator, count: int, axes: int) -> Matrix:
        return rng.standard_normal((count, axes))


@dataclass(frozen=True)
class Matern(Stationary):
    """With s = r √(2 nu): exp(-s) times 1, 1 + s or 1 + s + s²/3, for nu = 0.5, 1.5 or 2.5.

    r is the distance between points once each axis is divided by its `lengthscale`. A larger `nu` is smoother.

    Example:
        >>> kembo.kernels.Matern(0.5, nu=0.5)([0.0], [0.0, 0.5]).round(2)
        array([[1.  , 0.37]])
    """

    _: KW_ONLY
    nu: float = 2.5

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "nu", finite_number(self.nu, "nu"))
        if self.nu not in (0.5, 1.5, 2.5):
            raise InputError(f"nu must be 0.5, 1.5 or 2.5, got {self.nu:g}; for infinity, use SquaredExponential")

    def _between(self, first: Matrix, second: Matrix) -> Matrix:
        s = math.sqrt(2 * self.nu) * cdist(first, second)
        return np.exp(-s) * (1 if self.nu == 0.5 else 1 + s if self.nu == 1.5 else 1 + s + s * s / 3)

    def _frequencies(self, rng: np.random.Generator, count: int, axes: int) -> Matrix:
        return rng.standard_normal((count, axes)) * np.sqrt(2 * self.nu / rng.chisquare(2 * self.nu, (count, 1)))


@dataclass(frozen=True)
class Linear(Kernel):
    """offset + (u / lengthscale) · (u' / lengthscale). Its functions are linear, and 0 at the origin if `offset` is.

    It can be negative. It is at most 1 only within lengthscale √(1 - offset) of the origin.

    Example:
        >>> kembo.kernels.Linear(2, offset=0.5)([1.0], [0.0, 1.0])
        array([[0.5 , 0.75]])
    """

    _: KW_ONLY
    offset: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "offset", finite_number(self.offset, "offset"))
        if not 0 <= self.offset < 1:
            raise InputError(f"offset must be at least 0 and below 1, got {self.offset:g}; for an intercept, pass 0.5")

    def _between(self, first: Matrix, second: Matrix) -> Matrix:
        return self.offset + first @ second.T

    def _diagonal(self, scaled: Matrix) -> Vector:
        return self.offset + np.vecdot(scaled, scaled)

    def _features(self, points: Matrix) -> Matrix:
        """Rows whose inner products are the kernel."""
        return np.column_stack([np.full(len(points), math.sqrt(self.offset)), self._scale(points)])


def _checked(kernel: object, name: str) -> Kernel:
    if not isinstance(kernel, Kernel):
        raise TypeError(f"{name} must be a kernel such as kembo.kernels.Matern(0.1), got {kernel!r}")
    return kernel
