import zlib
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest

from kembo.policies.base import Policy, Round
from kembo.runs import crew


@dataclass(frozen=True)
class InRounds(Policy):
    """Rounds of four settings, which depend on every result and on what is pending, as a model's would."""

    repeats: int = 10

    def _start(self, space, problem, history, seed):
        return InRoundsEngine(space, history, self.repeats)


@dataclass
class InRoundsEngine:
    space: object
    history: object
    repeats: int

    def propose(self, rng):
        return self.plan(rng).points[-1]

    def plan(self, rng, *, to_stop=False):
        seen = [zlib.crc32(np.nan_to_num(self.history.values).tobytes()), *self.history.resolved]
        return Round(self.space.sample(np.random.default_rng([*seen, rng.integers(99)]), 4), self.repeats, 4)


@pytest.fixture
def in_rounds(make_study):
    def make(space=None, repeats=10, **options):
        return make_study(space, policy=InRounds(repeats), **options)

    return make


@pytest.fixture
def long_chunks(monkeypatch):
    """Runs count as quick however busy the machine is, so chunks double up to their limit."""
    limit = partial(monkeypatch.setattr, crew, "_LONGEST_CHUNK")
    monkeypatch.setattr(crew, "_CHUNK_TIME", 1000)
    limit(16)
    return limit
