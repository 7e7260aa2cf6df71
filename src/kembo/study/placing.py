"""The conditions of new trials: those that are given, and a scenario for each."""

import numpy as np

from kembo._arrays import Vector
from kembo.policies.base import Decides, Engine, Round
from kembo.policies.problem import Given
from kembo.runs.context import Context
from kembo.runs.ledger import Ledger
from kembo.runs.store import Event


def placed(context: Context, engine: Engine, point: Vector, given: Given | None, rng: np.random.Generator) -> Event:
    """The marks for what is given, and for the scenario that teaches most at this point."""
    rows, _ = context.options(context.encode(None) if given is None else given.context[0])
    if len(rows) == 1:
        return context.marks_of(rows[0])
    assert isinstance(engine, Decides)
    return context.marks_of(rows[np.argmax(engine.lessons(point[None], rng))])


def paired(ledger: Ledger, point: Vector, seed: int | None, given: Given) -> Given:
    """A setting on another's seed is to be compared with it, so it meets the same scenario unless one is named."""
    history, is_set = ledger.history, ledger.context.is_set
    twins = np.flatnonzero(history.seeds == seed)
    if len(twins) and np.any(history.points[twins] != point, axis=1).all() and np.isnan(given.context[0, is_set]).all():
        return given._replace(context=np.where(is_set, history.contexts[twins[-1:]], given.context))
    return given


def in_round(engine: Engine, planned: Round, rng: np.random.Generator) -> list[list[int]]:
    """A scenario for each turn's every seed. Each is used in proportion to what it teaches."""
    assert isinstance(engine, Decides)
    lessons = engine.lessons(planned.points, rng)
    totals = np.cumsum(np.add.reduceat(lessons, range(0, len(lessons), planned.sharing)), axis=1)
    count = planned.repeats * len(totals)
    places = ((rng.permutation(count) + rng.random()) / count).reshape(planned.repeats, -1, 1)
    return np.sum(totals[:, :-1] < places * totals[:, -1:], axis=2).tolist()
