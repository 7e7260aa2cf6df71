"""What `infer` needs from a method."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.inference.priors import Prior

if TYPE_CHECKING:
    import pandas as pd

    from kembo.inference.posterior import Posterior


@dataclass(frozen=True)
class Problem:
    """The first `given` trials were there before this inference was planned; it adds `planned` more."""

    prior: Prior
    observed: dict[str, float]
    seed: int
    given: int
    planned: int

    @property
    def target(self) -> Vector:
        return np.array(list(self.observed.values()))

    def rng(self, *keys: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.given, *keys])


@dataclass(frozen=True)
class Runs:
    """Row i is trial i. The statistics are NaN if it failed or is pending."""

    values: Matrix
    statistics: Matrix
    settled: int  # how many trials come before the first that is pending

    def usable(self, prior: Prior, end: int | None = None) -> tuple[Matrix, Matrix]:
        """The scores and statistics of the settled trials before `end` that the prior allows."""
        end = self.settled if end is None else end
        allowed = prior.allows(self.values[:end])
        return prior.scores(self.values[:end][allowed]), self.statistics[:end][allowed]


class Search(Protocol):
    """A method at work. Its answers depend on the runs alone, so a resumed inference goes on as it would have."""

    def propose(self, id: int, runs: Callable[[], Runs]) -> Vector:
        """The values for this trial. Raises NotReady if pending trials must finish first."""

    def posterior(self, runs: Runs, table: "pd.DataFrame") -> "Posterior": ...


@dataclass(frozen=True)
class Method(ABC):
    _name: ClassVar[str]  # in files

    def _description(self) -> dict[str, Any]:
        """As JSON gives it back. Defaults are left out, so that a release can add an option."""
        options = {each.name: value for each in fields(self) if (value := getattr(self, each.name)) != each.default}
        return json.loads(json.dumps({"name": self._name, **options}))

    @abstractmethod
    def _start(self, problem: Problem) -> Search:
        """Raises ValueError for a problem that it cannot serve."""
