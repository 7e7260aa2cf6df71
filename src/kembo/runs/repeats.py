"""A confirmation in the log: a fixed number of repeats of one setting, or pairs of runs of two that share a seed.

Each of its asks has `confirmation`, the id of its first trial, and `budget`, of which the latest stands. The first
may also have:

    pair        the setting and its baseline, of which either may go first in each pair of runs
    against     instead of that, the baseline of a setting that went first
    chosen_for  the question to which the setting was the answer
    chance      what the simulator's code shows of its randomness; see `fingerprint`
    afresh      true if it was begun because the simulator had changed
    cover       the `digest` of the study's scenarios, and the `shares` of the runs that each is to get
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import repeat
from typing import Any

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.runs.history import Status
from kembo.runs.ledger import Account, Ledger
from kembo.runs.store import Event
from kembo.runs.trials import Trial

_Params = dict[str, Any]
_BLOCK = 1000  # pairs that are shuffled together


@dataclass(frozen=True)
class Series:
    """Fresh runs with an account of their own. It is a view of the ledger, for use under its lock."""

    ledger: Ledger
    first: int

    @property
    def account(self) -> Account:
        return self.ledger.confirmations[self.first]

    @property
    def opening(self) -> Event:
        return self.ledger.asks[self.first]

    @property
    def stands(self) -> bool:
        """False once a control has gone, a condition become one or a scenario changed: other things were run."""
        scenarios = self.ledger.context.scenarios
        if self.opening.get("cover", {}).get("digest") != (scenarios.digest if scenarios else None):
            return False
        return not any("recast" in self.ledger.asks[id] for id in self.account.ids)

    @property
    def shares(self) -> Vector:
        return np.array(self.opening.get("cover", {}).get("shares", [1]))

    def _setting(self, stored: _Params) -> _Params:
        return self.ledger.space.checked(self.opening["params"] | stored)


class Repeats(Series):
    @property
    def params(self) -> _Params:
        return self._setting(self.opening["pair"][0] if "pair" in self.opening else {})

    @property
    def against(self) -> _Params | None:
        stored = self.opening["pair"][1] if "pair" in self.opening else self.opening.get("against")
        return None if stored is None else self._setting(stored)

    @property
    def paired(self) -> bool:
        """A setting that is its own baseline gets every run."""
        return self.against is not None and not self.ledger.space.same(self.params, self.against)

    @property
    def budget(self) -> int:
        return int(self.ledger.asks[self.account.ids[-1]]["budget"])

    @property
    def finished(self) -> bool:
        return self.account.finished.total() >= self.budget

    def sides(self) -> list[int]:
        """For each of its trials, 0 if it is of the setting and 1 if of the baseline."""
        ledger, params, paired = self.ledger, self.params, self.paired
        return [int(paired and not ledger.space.same(ledger.asks[id]["params"], params)) for id in self.account.ids]

    def asks(self, count: int, budget: int) -> list[Event]:
        """The events that open its next trials."""
        ledger, ids, params = self.ledger, self.account.ids, self.params
        against, last, events = self.against if self.paired else None, ledger.asks[ids[-1]], []
        width = 2 if against else 1
        met = ledger.history.contexts[ids[::width] if ledger.context.scenarios else []]
        turns = _scenarios(ledger, self.first, self.shares, met, budget // width)
        for offset in range(count):
            pair, follows = divmod(len(ids) + offset, 2)
            if against and follows:
                setting = against if ledger.space.same(last["params"], params) else params
                last = ledger.ask_event(setting, "hand", offset=offset) | _among(last, "seed", "context")
            else:
                setting = against if against and _baseline_leads(ledger, self.first, pair, budget) else params
                last = ledger.ask_event(setting, "hand", offset=offset) | next(turns)
            events.append(last | {"confirmation": self.first, "budget": budget})
        return events

    def open_trials(self, runner: str, budget: float) -> list[Trial]:
        """The next ones, until `budget` have been opened."""

        def decide() -> list[Event]:
            count = int(budget) - len(self.account.ids)
            return [event | {"runner": runner} for event in self.asks(count, max(int(budget), self.budget))]

        return [self.ledger.trial(event["id"]) for event in self.ledger.commit(decide)]

    def open_rest(self) -> list[Trial]:
        """Open all the trials that are left, and return those that are pending and that no live runner holds."""
        ledger = self.ledger
        with ledger.lock:
            ledger.commit(lambda: self.asks(self.budget - len(self.account.ids), self.budget))
            live = set(filter(ledger.store.is_live, ledger.runners))
            return [ledger.trial(id) for id, runner in sorted(self.account.held.items()) if runner not in live]


def standing(ledger: Ledger) -> Iterator[Repeats]:
    """The confirmations that still speak of the study's settings, latest first."""
    every = (Repeats(ledger, first) for first in reversed(ledger.confirmations))
    return (each for each in every if "among" not in each.opening and each.stands)


def _among(event: Event, *keys: str) -> Event:
    return {key: event[key] for key in keys if key in event}


def _scenarios(ledger: Ledger, first: int, shares: Vector, met: Matrix, seeds: int) -> Iterator[Event]:
    """The marks for each next seed, after those that have `met` these conditions.

    The scenarios take turns by their shares, each from a random start. If there are `seeds` enough, each has two first.
    """
    rows = ledger.context.scenarios.rows
    yield from () if rows else repeat({})
    starts = np.random.default_rng([ledger.seed, first, 3]).random(len(rows))
    counts = np.bincount(ledger.context.scenario_of(met) + 1, minlength=len(rows) + 1)[1:]
    fewest = min(seeds // math.ceil(1.5 * np.count_nonzero(shares)), 2) * (shares > 0)
    while True:
        scenario = np.lexsort([-shares / (counts + starts), np.minimum(counts - fewest, 0)])[0]
        counts[scenario] += 1
        yield {"context": dict(rows[scenario])}


def _baseline_leads(ledger: Ledger, first: int, pair: int, budget: int) -> bool:
    """Whether it goes first in this pair, as it does in half of them, in a shuffled order.

    Balance cancels a steady drift. Shuffling makes any other effect of the order a noise that the interval sees.
    """
    block, place = divmod(pair, _BLOCK)
    size = min((budget + 1) // 2 - block * _BLOCK, _BLOCK)
    return bool(np.random.default_rng([ledger.seed, first, block, 1]).permutation(size + size % 2)[place] % 2)


@dataclass(frozen=True)
class Plan:
    """What a call asks for. With no `params`, it is for whatever was, or now is, the answer to `chosen_for`."""

    budget: int
    params: _Params | None
    against: _Params | None
    chosen_for: Any = None
    cover: Event | None = None
    barred: Collection[int] = ()  # confirmations that it must not continue
    marks: Event = field(default_factory=dict)  # for a new one's first ask

    def continues(self, ledger: Ledger) -> Repeats | None:
        """The latest confirmation of these settings that is unfinished, or finished on this budget and still news.

        Once the search has gone on, the answer to `chosen_for` may be another, so none begun for it continues.
        """
        for repeats in standing(ledger):
            if self.params is None:
                same = repeats.opening.get("chosen_for") == self.chosen_for
            else:
                same = ledger.space.same(self.params, repeats.params)
            same = same and repeats.opening.get("cover") == self.cover
            if repeats.first in self.barred or not (same and ledger.space.same(self.against, repeats.against)):
                continue
            if self.params is None and search_resumed(repeats):
                return None
            if repeats.finished:
                if repeats.budget == self.budget and not _searched_since(repeats):
                    return repeats
            elif repeats.budget == self.budget or len(repeats.account.ids) < self.budget:
                return repeats
        return None

    def begin(self, ledger: Ledger, choose: Callable[[], _Params]) -> Repeats:
        """The confirmation that it continues, or a new one with its first trial open. `choose` may be slow."""

        def decide() -> list[Event]:
            if repeats := self.continues(ledger):  # perhaps one that another process has only just begun
                return repeats.asks(int(repeats.budget != self.budget), self.budget)
            pair = self.against and [params, self.against]
            leader = pair[_baseline_leads(ledger, len(ledger.asks), 0, self.budget)] if pair else params
            ask = ledger.ask_event(leader, "hand")
            extras = {"pair": pair, "chosen_for": self.chosen_for, "cover": self.cover, **self.marks}
            if self.cover:
                seeds = self.budget // (2 if pair and not ledger.space.same(*pair) else 1)
                ask |= next(
                    _scenarios(ledger, ask["id"], np.array(self.cover["shares"]), ledger.context.table[:0], seeds)
                )
            ask |= {"confirmation": ask["id"], "budget": self.budget}
            return [ask | {key: value for key, value in extras.items() if value is not None}]

        with ledger.lock:
            ledger.sync()
            found = self.continues(ledger)
            if found and found.budget == self.budget:
                return found
            params = found.params if found else self.params or choose()
            events = ledger.commit(decide)
            found = Repeats(ledger, events[0]["confirmation"]) if events else self.continues(ledger)
            assert found is not None
            return found


def search_resumed(series: Series) -> bool:
    """Whether a trial that was opened after its first has given a result that could move the answer."""
    return any(_is_news(series, id) for id in range(series.first, len(series.ledger.asks)))


def _is_news(series: Series, id: int) -> bool:
    """Whether it has a result, and is of the search or of another selection."""
    ledger = series.ledger
    owner = ledger.asks[id].get("confirmation")
    is_search = owner is None or (owner != series.first and "among" in ledger.asks[owner])
    return is_search and ledger.history.status[id] == Status.DONE


def _searched_since(repeats: Repeats) -> bool:
    """A setting that is chosen again after more search owes that partly to these runs, so they are no longer fresh."""
    ledger = repeats.ledger
    for id in reversed(ledger.history.resolved):
        if ledger.asks[id].get("confirmation") == repeats.first:
            break
        if _is_news(repeats, id):
            return True
    return False
