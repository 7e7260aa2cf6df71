"""Checks of the arrays and constants that users pass, chiefly to the kernels, bounds and certified rules."""

import numpy as np
from numpy.typing import ArrayLike

from kembo._arrays import Matrix, unmasked
from kembo._checks import finite_number, probability
from kembo._warn import warn
from kembo.errors import InputError


def positive(value: object, name: str) -> float:
    number = finite_number(value, name)
    if number <= 0:
        raise InputError(f"{name} must be above 0, got {number:g}")
    return number


def not_negative(value: object, name: str) -> float:
    number = finite_number(value, name)
    if number < 0:
        raise InputError(f"{name} must be at least 0, got {number:g}")
    return number


def failure_probability(value: object) -> float:
    return probability(value, "delta", "for 90% confidence, pass 0.1")


def usable_ridge(value: object, name: str) -> float:
    ridge = positive(value, name)
    if ridge < 1e-6:
        warn(f"{name} is {ridge:g}; below 1e-6, rounding can spoil estimates and widths")
    return ridge


def as_points(values: ArrayLike, name: str, *, axes: int | None = None) -> Matrix:
    """A copy with one point a row. A number is one point, and a 1-D array holds points on one axis."""
    points = unmasked(values)
    points = points.reshape(-1, 1) if points.ndim < 2 else points
    if points.ndim != 2 or not points.shape[1] or axes not in (None, points.shape[1]):
        columns = "a column for each axis" if axes is None else f"{axes} columns"
        raise InputError(
            f"{name} must have one point a row and {columns}, got the shape {np.shape(values)}; "
            "for a single point, pass [point]"
        )
    if not np.isfinite(points).all():
        raise InputError(f"{name} must be finite, but row {np.isfinite(points).all(axis=1).argmin()} is not")
    return points


def interval(value: object, name: str) -> tuple[float, float]:
    ends = np.asarray(value, dtype=object)
    if ends.shape != (2,):
        raise TypeError(f"{name} must be a pair (low, high), got {value!r}")
    low, high = (finite_number(end, f"an end of {name}") for end in ends)
    if not low < high:
        raise InputError(f"{name} must have low below high, got {value!r}")
    return low, high
