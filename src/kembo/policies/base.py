"""What a study needs from a policy."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias, runtime_checkable

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.policies.history import Goal
from kembo.runs.history import History
from kembo.space import Space

Kind: TypeAlias = Literal["estimated", "certified", "uncertified"]


@dataclass(frozen=True)
class Assessment:
    """The objective at some points, as rewards."""

    estimate: Vector
    lower: Vector
    upper: Vector
    merit: Vector  # the tried setting with the most is recommended
    kind: Kind
    level: float  # the interval's own: a certified rule ignores the level asked for
    notes: tuple[str, ...] = ()


class Engine(Protocol):
    """A policy at work on one study's history, which it reads but never changes.

    Its answers must depend on the history alone, not on what it was asked before: a study that is reopened
    gets a new engine, and must go on exactly as if it had not been.
    """

    def propose(self, rng: np.random.Generator) -> Vector:
        """The next point to run, given the results and the pending trials."""

    def assess(self, points: Matrix, goal: Goal, level: float) -> Assessment:
        """Raises ValueError for a goal that it cannot serve, and NotReady if it has too few results."""


@runtime_checkable
class Explains(Protocol):
    """An engine that also predicts single runs. Both methods raise NotReady if there are too few results."""

    def draws(self, point: Vector, goal: Goal) -> Vector:
        """Equally likely rewards of one run at this point."""

    def held_out(self, goal: Goal) -> tuple[Indices, Vector, Vector, Vector]:
        """Trial ids, each one's reward as predicted without it, and a 90% interval for that single draw."""


class Policy(ABC):
    """A way to choose controls: a frozen dataclass of settings, which any number of studies may share."""

    @abstractmethod
    def _start(self, space: Space, goal: Goal, history: History, seed: int) -> Engine:
        """Raises ValueError for a space or goal that it cannot serve."""
