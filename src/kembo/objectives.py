"""What to optimise: functionals of atoms with signed weights.

Below the public methods everything is a reward: larger is better, and the worst tail is the lower one.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kembo._arrays import Matrix, Vector, own_errstate, unmasked
from kembo._checks import finite_number

Direction: TypeAlias = Literal["minimize", "maximize"]


def sign_of(direction: object) -> float:
    """The factor that turns values into rewards, and back."""
    if direction not in ("minimize", "maximize"):
        raise ValueError(f"direction must be 'minimize' or 'maximize', got {direction!r}")
    return 1.0 if direction == "maximize" else -1.0


def lower_tail_mean(atoms: Vector, weights: Matrix, *, tail: float, ceiling: float) -> Vector:
    """Return the maximum over t <= ceiling of t - sum_i w_i max(t - y_i, 0) / tail, for each row of weights.

    This is CVaR (Rockafellar and Uryasev). Without the ceiling it is unbounded when the weights sum to less
    than the tail. Atoms above the ceiling change nothing.
    """
    order = np.argsort(atoms, kind="stable")
    levels = np.append(np.minimum(atoms[order], ceiling), ceiling)
    # Negative weights break concavity, so a quantile look-up can miss the maximum.
    # The function is still piecewise linear: checking every atom is enough.
    slopes = 1 - np.cumsum(weights[..., order], axis=-1) / tail
    return levels[0] + np.cumsum(slopes * np.diff(levels), axis=-1).max(axis=-1, initial=0.0)


@dataclass(frozen=True, kw_only=True)
class Objective(ABC):
    """`of` aims the objective at a named state, or at a function of the state, instead of the value.

    `direction` overrides the study's.
    """

    of: str | Callable[[Any], float] | None = field(default=None, hash=False)  # a callable may be unhashable
    direction: Direction | None = None

    def __post_init__(self) -> None:
        if not (self.of is None or isinstance(self.of, str) or callable(self.of)):
            raise TypeError(f"of must be the name of a state or a function of the state, got {self.of!r}")
        if self.direction is not None:
            sign_of(self.direction)

    @own_errstate()
    def evaluate(
        self, values: ArrayLike, *, weights: ArrayLike | None = None, direction: Direction | None = None
    ) -> float:
        """The objective of a sample. Weights default to equal ones; they may be negative and are not normalised."""
        sign = 1.0 if isinstance(self, Mean) else sign_of(self.direction or direction)
        atoms = sign * unmasked(values)
        if atoms.ndim != 1 or not len(atoms) or not np.isfinite(atoms).all():
            raise ValueError("values must be a 1-D array of at least one finite number")
        masses = np.full(len(atoms), 1 / len(atoms)) if weights is None else np.asarray(weights, dtype=float)
        if masses.shape != atoms.shape:
            raise ValueError(f"expected a weight for each of the {len(atoms)} values, got the shape {masses.shape}")
        return sign * float(self._of_rewards(atoms, masses))

    @abstractmethod
    def _of_rewards(self, atoms: Vector, weights: Matrix) -> Vector:
        """The objective under each row of weights."""

    def _subject(self) -> str:
        return "" if self.of is None else f" of {getattr(self.of, '__name__', self.of)}"


@dataclass(frozen=True, kw_only=True)
class Mean(Objective):
    """The average result."""

    def _of_rewards(self, atoms: Vector, weights: Matrix) -> Vector:
        return weights @ atoms

    def __str__(self) -> str:
        return f"mean{self._subject()}"


@dataclass(frozen=True, kw_only=True)
class CVaR(Objective):
    """The average of the worst share `tail` of results: the highest when minimising, the lowest when maximising."""

    tail: float

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "tail", finite_number(self.tail, "tail"))
        if not 0 < self.tail <= 1:
            raise ValueError(f"tail must be in (0, 1], got {self.tail:g}; for the worst 5%, pass 0.05")

    def _of_rewards(self, atoms: Vector, weights: Matrix) -> Vector:
        return lower_tail_mean(atoms, weights, tail=self.tail, ceiling=atoms.max())

    def __str__(self) -> str:
        return f"mean of the worst {100 * self.tail:g}%{self._subject()}"


@dataclass(frozen=True, kw_only=True)
class MeanVariance(Objective):
    """The mean, made worse by `aversion` times the variance. `aversion` is in units of 1 / value."""

    aversion: float

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "aversion", finite_number(self.aversion, "aversion"))
        if self.aversion < 0:
            raise ValueError(f"aversion must be at least 0, got {self.aversion:g}; the direction sets its sign")

    def _of_rewards(self, atoms: Vector, weights: Matrix) -> Vector:
        # Raw second moments would cancel to nothing for values far from zero.
        centred = atoms - atoms.mean()
        variance = np.maximum(weights @ centred**2 - (weights @ centred) ** 2, 0)
        return weights @ atoms - self.aversion * variance

    def __str__(self) -> str:
        return f"mean{self._subject()} with a penalty of {self.aversion:g} × variance"
