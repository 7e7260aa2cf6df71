"""A policy's engine, kept in step with the log, as a proposer.

A long search goes in rounds. Each ask of one has `round`, the id of its first trial. That one also has the `plan`, so
that a reopened study, or another process, goes on with it and fits no model: its `points`, `repeats` and `sharing`, the
`question` for which it was made, and with scenarios the one for each turn's every seed, as `scenarios`.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import numpy as np

from kembo._arrays import Vector, own_errstate
from kembo.errors import InputError
from kembo.policies.base import Decides, Engine, Plans
from kembo.policies.problem import Given
from kembo.runs.history import History
from kembo.runs.ledger import Ledger
from kembo.runs.store import Event
from kembo.runs.trials import trial_seed
from kembo.study.deciding import under
from kembo.study.definition import Definition
from kembo.study.placing import in_round, paired, placed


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
        """`afresh` ends any round, so that every result so far counts. A batch of one is then no round."""
        ledger, rng = self._ledger, np.random.default_rng([self._ledger.seed, id])
        engine = self.engine if given is None else under(self.engine, ledger, given)

        def alone(point: Vector) -> list[tuple[Vector, Event]]:
            return [(point, placed(ledger.context, engine, point, given, rng))]

        baseline = self._untried_baseline()
        if baseline is not None and (given is None or given.space.is_held(baseline[None])[0]):
            return alone(baseline)
        try:
            if engine is not self.engine or (afresh and count == 1) or not isinstance(engine, Plans):
                return alone(engine.propose(rng))
            if not afresh and (rest := self._rest_of_round(id, count)):
                return rest
            points, repeats, sharing = planned = engine.plan(rng, to_stop=to_stop)
            if len(points) * repeats == 1:
                return alone(points[0])
            plan: Event = {"scenarios": in_round(engine, planned, rng)} if ledger.context.scenarios else {}
        except KeyboardInterrupt:
            self._history = None  # the engine's caches may be half updated
            raise
        plan |= {"points": points.tolist(), "repeats": repeats, "sharing": sharing, "question": self._definition.digest}
        (point, marks), *others = self._turns(plan, id, [], id, count)
        return [(point, marks | {"plan": plan}), *others]

    def sharing(self, given: Given, names: Sequence[str], count: int) -> Given:
        """What is given, with these controls held as well, at the best settings for the next `count` trials."""
        if isinstance(names, str) or not isinstance(names, Iterable):
            raise TypeError(f"same must be a list of the controls that the batch shares, got {names!r}")
        ledger, space, names = self._ledger, given.space, list(names)
        for name in names:
            space.column(name)
        if not (names and count):
            return given
        with ledger.lock, own_errstate():
            ledger.sync()
            engine, rng = self.engine, np.random.default_rng([ledger.seed, len(ledger.asks), count])
            if not isinstance(engine, Decides):
                raise InputError("same= needs the default policy, kembo.policies.Adaptive()")
            if (baseline := self._untried_baseline()) is not None and space.is_held(baseline[None])[0]:
                with suppress(ValueError):  # the others of the batch cannot be run at its settings
                    return given._replace(space=space.sharing(baseline, names))
            return given._replace(space=space.sharing(engine.under(given).shared(names, count, rng), names))

    def _untried_baseline(self) -> Vector | None:
        if self._baseline is not None and self._has_tried(self._baseline):
            self._baseline = None
        return self._baseline

    def conditions_for(self, point: Vector, given: Given, seed: int | None) -> Event:
        """The marks for a setting that the user chose."""
        ledger = self._ledger
        if not ledger.context.scenarios:
            return ledger.context.marks_of(given.context[0])
        with ledger.lock, own_errstate():
            ledger.sync()
            given, rng = paired(ledger, point, seed, given), np.random.default_rng([ledger.seed, len(ledger.asks)])
            return placed(ledger.context, under(self.engine, ledger, given), point, given, rng)

    def has_looked(self) -> bool:
        """Widely enough to stop."""
        with self._ledger.lock, own_errstate():
            return not isinstance(self.engine, Decides) or self.engine.blind_spot(np.random.default_rng(0)) is None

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
        return self._turns(plan, ids[0], ids, id, count)

    def _turns(self, plan: Event, first: int, made: list[int], id: int, count: int) -> list[tuple[Vector, Event]]:
        """The round's next trials, after those `made`."""
        points, sharing, found = np.array(plan["points"]), plan["sharing"], list[tuple[Vector, Event]]()
        seed, context = self._ledger.asks[made[-1]]["seed"] if made else 0, self._ledger.context
        for place in range(len(made), min(len(made) + count, len(points) * plan["repeats"])):
            turn, at = divmod(place, len(points))
            if not at % sharing:
                seed = trial_seed(self._ledger.seed, id + len(found))
            marks = (
                context.marks_of(context.table[plan["scenarios"][turn][at // sharing]]) if "scenarios" in plan else {}
            )
            found.append((points[at], {"round": first, "seed": seed} | marks))
        return found

    def _start(self) -> None:
        ledger, definition = self._ledger, self._definition
        self._engine = definition.policy._start(ledger.space, definition.problem.checked(), ledger.history, ledger.seed)
        self._history = ledger.history
