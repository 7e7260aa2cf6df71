"""What a study needs from a policy."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, Self, TypeAlias, runtime_checkable

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.objectives import Subject
from kembo.policies.goal import Goal
from kembo.policies.problem import Given, Problem
from kembo.runs.history import History
from kembo.space import Space

Kind: TypeAlias = Literal["estimated", "certified", "uncertified"]


@dataclass(frozen=True)
class Assessment:
    """The objective at some points, as rewards."""

    estimate: Vector
    lower: Vector
    upper: Vector
    merit: Vector  # only its order counts: the tried setting with the most is recommended
    kind: Kind
    level: float  # the interval's own: a certified rule ignores the level asked for
    notes: tuple[str, ...] = ()


class Round(NamedTuple):
    """Settings to run in turn, `repeats` times over. In each turn, so many in a row have one seed: `sharing`."""

    points: Matrix
    repeats: int = 1
    sharing: int = 1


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
class Plans(Protocol):
    """An engine that can choose many runs at once."""

    def plan(self, rng: np.random.Generator, *, to_stop: bool) -> Round:
        """The next runs. In a short study that is the one which `propose` gives.

        A search that is `to_stop` once little is left to gain must also look where it expects nothing.
        """


@runtime_checkable
class Explains(Engine, Protocol):
    """An engine with a model of whole distributions. Each method raises NotReady if there are too few results."""

    def contenders(self, points: Matrix, problem: Problem) -> Indices:
        """Which of these points could be the answer. It is far quicker than assessing them all."""

    def quantiles(self, point: Vector, of: Subject, levels: Vector) -> Vector:
        """Those of one new run's output at this point."""

    def left_out(self, of: Subject, level: float) -> tuple[Indices, Vector, Vector, Vector]:
        """Trial ids, each one's output as predicted without it, and an interval for that single run."""


@runtime_checkable
class Decides(Explains, Protocol):
    """One that can also weigh several outputs, settings and conditions against each other."""

    def under(self, given: Given) -> Self:
        """This engine with some controls held, or some conditions known. It shares the fitted models."""

    def blind_spot(self, rng: np.random.Generator) -> Vector | None:
        """A point that must be run before a search may stop, if any: one in a wide gap, or a startling run's."""

    def shared(self, names: Sequence[str], count: int, rng: np.random.Generator) -> Vector:
        """An allowed point, whose settings of these controls are the best for the next `count` runs to share."""

    def lessons(self, points: Matrix, rng: np.random.Generator) -> Matrix:
        """For each point, what a run would teach in each of the context's `options`, in proportion."""

    def has_looked(self, problem: Problem) -> bool:
        """Whether the runs are spread widely enough to say what is left to gain."""

    def best_possible(self, goal: Goal) -> float:
        """The reward if every result lay at the better end of what the output can be."""

    def prospects(self, problem: Problem, leader: Vector, *, hopeful: bool) -> Matrix:
        """Allowed points, tried or not, that are likeliest to be best; or if `hopeful`, that might beat the leader."""

    def draws(self, points: Matrix, goals: Sequence[Goal], *, guarded: bool = False) -> Matrix:
        """Equally likely rewards, indexed by (goal, draw, point). `guarded` ones suppose the worst of failed runs."""

    def vetoes(self, points: Matrix, problem: Problem) -> Vector:
        """Zero, or less where runs clearly give no usable result."""

    def notes(self, point: Vector, goal: Goal) -> list[str]:
        """What a reader of this estimate should be wary of."""

    def is_overruled(self, of: Subject) -> bool:
        """Whether a confirmation's runs disagree with the earlier ones, and are believed instead."""


class Policy(ABC):
    """A way to choose controls: a frozen dataclass of settings, which any number of studies may share."""

    @abstractmethod
    def _start(self, space: Space, problem: Problem, history: History, seed: int) -> Engine:
        """Raises ValueError for a space or problem that it cannot serve."""
