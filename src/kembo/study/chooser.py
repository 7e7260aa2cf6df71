"""A policy's engine, kept in step with the log, as a proposer."""

import numpy as np

from kembo._arrays import Vector
from kembo.policies.base import Engine, Policy
from kembo.policies.problem import Given, Problem
from kembo.runs.history import History
from kembo.runs.ledger import Ledger
from kembo.study.deciding import under


class Chooser:
    """Making one raises if the policy cannot serve the study."""

    def __init__(self, ledger: Ledger, policy: Policy, problem: Problem) -> None:
        self._ledger, self._policy, self._problem = ledger, policy, problem
        self._history: History | None = None  # the one that the engine reads
        self._start()

    @property
    def engine(self) -> Engine:
        if self._history is not self._ledger.history:
            self._start()
        return self._engine

    def propose(self, id: int, given: Given | None = None) -> Vector:
        engine = self.engine if given is None else under(self.engine, self._ledger, given)
        try:
            return engine.propose(np.random.default_rng([self._ledger.seed, id]))
        except KeyboardInterrupt:
            self._history = None  # the engine's caches may be half updated
            raise

    def _start(self) -> None:
        ledger = self._ledger
        self._engine = self._policy._start(ledger.space, self._problem, ledger.history, ledger.seed)
        self._history = ledger.history
