"""A selection in the log: stages, in each of which some of its settings are run on the same new seeds.

It has a confirmation's account and keys, but no `budget`. Its first ask lists the settings, as `among`.

With scenarios, a stage is made of turns. In each, every setting meets every scenario as often as its whole number of
`shares` says, and each ask has its `place` in the turn. If the `cover` has `one_seed`, a whole turn shares its seed.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kembo.runs.ledger import Ledger
from kembo.runs.repeats import Series, search_resumed
from kembo.runs.store import Event

_Params = dict[str, Any]


class Stages(Series):
    @property
    def among(self) -> list[_Params]:
        return list(map(self._setting, self.opening["among"]))

    def asks(self, settings: Sequence[_Params], turns: int) -> list[Event]:
        return _stage(self.ledger, self.first, self.opening.get("cover"), settings, turns)


def _stage(ledger: Ledger, first: int, cover: Event | None, settings: Sequence[_Params], turns: int) -> list[Event]:
    """The events that open one. Each seed has the settings in an order of its own, so that none is favoured."""
    rng, events, places = np.random.default_rng([ledger.seed, len(ledger.asks), 2]), list[Event](), list[Event]([{}])
    if cover:
        scenarios = np.repeat(np.arange(len(cover["shares"])), cover["shares"]).tolist()
        places = [{"context": ledger.context.scenarios.rows[each], "place": at} for at, each in enumerate(scenarios)]
    for marks in places * turns:
        order = enumerate(rng.permutation(len(settings)).tolist(), len(events))
        row = [ledger.ask_event(settings[which], "hand", offset=offset) for offset, which in order]
        seed = (events[-1] if cover and cover["one_seed"] and marks["place"] else row[0])["seed"]
        events += [ask | marks | {"seed": seed, "confirmation": first} for ask in row]
    return events


@dataclass(frozen=True)
class Entrants:
    """What a call asks for, as `Plan` is for a confirmation. With no `among`, it is the finalists for `chosen_for`."""

    among: list[_Params] | None
    chosen_for: Any = None
    cover: Event | None = None
    barred: Collection[int] = ()
    marks: Event = field(default_factory=dict)

    def continues(self, ledger: Ledger) -> Stages | None:
        """The latest selection among these settings, in any order. Finalists are chosen anew after more search."""

        def points(settings: list[_Params]) -> set[tuple[float, ...]]:
            return {tuple(ledger.space.encode(each)) for each in settings}

        for first in reversed(ledger.confirmations):
            stages = Stages(ledger, first)
            if first in self.barred or "among" not in stages.opening or not stages.stands:
                continue
            if stages.opening.get("cover") != self.cover:
                continue
            if self.among is None and stages.opening.get("chosen_for") == self.chosen_for:
                return None if search_resumed(stages) else stages
            if self.among and points(self.among) == points(stages.among):
                return stages
        return None

    def begin(self, ledger: Ledger, among: list[_Params]) -> Stages:
        """A new selection with its first turn open, unless another process has only just begun one."""

        def decide() -> list[Event]:
            if self.continues(ledger):
                return []
            first, *rest = _stage(ledger, len(ledger.asks), self.cover, among, 1)
            extras = {"among": among, "chosen_for": self.chosen_for, "cover": self.cover, **self.marks}
            return [first | {key: value for key, value in extras.items() if value is not None}, *rest]

        with ledger.lock:
            ledger.commit(decide)
            found = self.continues(ledger)
        assert found is not None
        return found
