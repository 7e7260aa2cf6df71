"""A policy's engine, kept in step with the log, as a proposer.

A long search goes in rounds. Each ask of one has `round`, the id of its first trial. That one also has the `plan`, so
that a reopened study, or another process, goes on with it and fits no model: its `points`, `repeats` and `sharing`, and
the `question` for which it was made.
"""

import numpy as np

from kembo._arrays import Vector, own_errstate
from kembo.policies.base import Decides, Engine, Plans, Round
from kembo.policies.problem import Given
from kembo.runs.history import History
from kembo.runs.ledger import Ledger
from kembo.runs.store import Event
from kembo.runs.trials import trial_seed
from kembo.study.deciding import under
from kembo.study.definition import Definition

_LOOKING = 0.7  # the share of the runs that go to blind spots, while a search that is to stop has any


class Chooser:
    """Making one raises if the policy cannot serve the study."""

    def __init__(self, ledger: Ledger, definition: Definition) -> None:
        self._ledger, self._definition = ledger, definition
        self._history: History | None = None  # the one that the engine reads
        self._baseline = definition.problem.baseline  # until it has been asked for
        self._start()

    @property
    def engine(self) -> Engine:
        if self._history is not self._ledger.history:
            self._start()
        return self._engine

    def propose(
        self, id: int, count: int, given: Given | None = None, *, afresh: bool = False, to_stop: bool = False
    ) -> list[tuple[Vector, Event]]:
        """`afresh` ends any round, so that every result so far counts. A batch of one is then no round.

        A search that is `to_stop` once little is left to gain must also look where it expects nothing.
        """
        ledger, rng = self._ledger, np.random.default_rng([self._ledger.seed, id])
        engine = self.engine if given is None else under(self.engine, ledger, given)
        if self._baseline is not None and (given is None or given.space is ledger.space):
            if not self._has_tried(self._baseline):
                return [(self._baseline, {})]
            self._baseline = None
        try:
            if engine is not self.engine or (afresh and count == 1) or not isinstance(engine, Plans):
                return [(engine.propose(rng), {})]
            if not afresh and (rest := self._rest_of_round(id, count)):
                return rest
            if to_stop and rng.random() < _LOOKING and (spot := self._blind_spot(rng)) is not None:
                return [(spot, {})]
            points, repeats, sharing = planned = engine.plan(rng)
        except KeyboardInterrupt:
            self._history = None  # the engine's caches may be half updated
            raise
        if len(points) * repeats == 1:
            return [(points[0], {})]
        plan = {"points": points.tolist(), "repeats": repeats, "sharing": sharing, "question": self._definition.digest}
        (point, marks), *others = self._turns(planned, id, [], id, count)
        return [(point, marks | {"plan": plan}), *others]

    def has_looked(self) -> bool:
        """Widely enough to stop."""
        with self._ledger.lock, own_errstate():
            return self._blind_spot(np.random.default_rng(0)) is None

    def _blind_spot(self, rng: np.random.Generator) -> Vector | None:
        return self.engine.blind_spot(rng) if isinstance(self.engine, Decides) else None

    def _has_tried(self, point: Vector) -> bool:
        """Or asked for it, though the run was made at another setting."""
        ledger = self._ledger
        moved = (ledger.asks[id]["params"] for id, ending in ledger.endings.items() if "params" in ending)
        return bool(np.all(np.vstack([ledger.history.points, *map(ledger.space.encode, moved)]) == point, axis=1).any())

    def _rest_of_round(self, id: int, count: int) -> list[tuple[Vector, Event]]:
        """None of it once the study is defined otherwise, or has gained as many runs from elsewhere."""
        ledger, ids = self._ledger, self._ledger.round
        if not ledger.planned or id - ids[0] - len(ids) > len(ids) + ledger.planned:
            return []
        plan = ledger.asks[ids[0]]["plan"]
        if plan["question"] != self._definition.digest:
            return []
        return self._turns(Round(np.array(plan["points"]), plan["repeats"], plan["sharing"]), ids[0], ids, id, count)

    def _turns(self, planned: Round, first: int, made: list[int], id: int, count: int) -> list[tuple[Vector, Event]]:
        """The round's next trials, after those `made`."""
        width, found = len(planned.points), list[tuple[Vector, Event]]()
        seed = self._ledger.asks[made[-1]]["seed"] if made else 0
        for place in range(len(made), min(len(made) + count, width * planned.repeats)):
            if not place % width % planned.sharing:
                seed = trial_seed(self._ledger.seed, id + len(found))
            found.append((planned.points[place % width], {"round": first, "seed": seed}))
        return found

    def _start(self) -> None:
        ledger, definition = self._ledger, self._definition
        self._engine = definition.policy._start(ledger.space, definition.problem, ledger.history, ledger.seed)
        self._history = ledger.history
