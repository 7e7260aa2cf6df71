"""Checks that KELFI's two methods share."""

from collections.abc import Collection, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from kembo._arrays import Vector
from kembo._checks import same_names
from kembo._maths_checks import positive
from kembo.errors import InputError
from kembo.inference.problem import Problem

Lengths: TypeAlias = float | Sequence[float] | Mapping[str, float]

_MOST_RUNS = 5000


def checked(lengths: Lengths, what: str) -> Lengths:
    """A copy, in plain positive floats."""
    if hasattr(lengths, "items"):
        return {name: positive(length, what) for name, length in lengths.items()}
    if isinstance(lengths, Sequence | np.ndarray) and not isinstance(lengths, str):
        return tuple(positive(length, what) for length in lengths)
    return positive(lengths, what)


def for_each(lengths: Lengths, names: Collection[str], what: str) -> Vector:
    if isinstance(lengths, Mapping):
        same_names(lengths, names, what)
        return np.array([lengths[name] for name in names])
    if isinstance(lengths, Sequence) and len(lengths) != len(names):
        raise InputError(f"{what} must be one number, or one for each of {', '.join(names)}; got {len(lengths)}")
    return np.full(len(names), lengths)


def check_problem(problem: Problem) -> None:
    if refused := problem.prior.not_smooth:
        raise InputError(
            f"KELFI's closed forms do not hold for the prior of {refused[0]!r}, which is discrete, a posterior or "
            "a joint distribution of your own; use the default method"
        )
    total = problem.given + problem.planned
    if not 2 <= total <= _MOST_RUNS:
        raise InputError(
            f"KELFI takes 2 to {_MOST_RUNS} simulations, since its time grows with their number cubed; got {total}"
        )
