"""Keep a pool busy with trials until the budget is spent.

`run` takes a function of the whole Trial; `Study.optimize` wraps the user's function of params and seed in one.
"""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

from kembo._checks import whole_number
from kembo._warn import warn
from kembo.errors import KeepsFailing, NotReady, StorageError
from kembo.runs.asking import Proposer, open_trials
from kembo.runs.attempt import Failure, Job, Result, Success
from kembo.runs.ledger import Account, Ledger
from kembo.runs.pools import Pool, lost_worker, pool_for
from kembo.runs.progress import progress_bar
from kembo.runs.store import Event
from kembo.runs.trials import Trial, is_result

_FIRST_FAILURES = 10
_LATER_FAILURES = 20
_ATTEMPTS = 3  # for a trial whose worker is lost
_LONGEST_FILL = 1.0  # seconds for which results may wait to be recorded while other trials are chosen
_CHUNK = 0.25  # seconds' worth of quick runs from the queue, which are recorded together and which a kill can lose
_POLL = 0.25  # seconds between looks at other runners, and at the pool's size


class Schedule(Protocol):
    """A confirmation or a selection, which has an account of its own."""

    @property
    def account(self) -> Account: ...

    def open_trials(self, runner: str, budget: float) -> list[Trial]:
        """The next ones, which this runner then holds."""


@dataclass(frozen=True)
class Owner:
    """Whose trials are run: a study, or an inference. They come from its proposer, or from a schedule."""

    ledger: Ledger
    source: Proposer | Schedule
    review: Callable[[Sequence[Event]], None] = lambda events: None  # sees each ending, once it is recorded
    enough: Callable[[], bool] = lambda: False  # once it is true, the runs under way finish and no others start
    together: bool = False  # whether one runner takes over all the orphans at once

    @property
    def account(self) -> Account:
        return self.ledger.search if callable(self.source) else self.source.account

    def open_trials(self, runner: str, budget: float, wanted: Callable[[], int]) -> list[Trial]:
        if not callable(self.source):
            return self.source.open_trials(runner, budget)
        return open_trials(self.ledger, self.source, {"origin": "optimize", "runner": runner}, wanted)


def run(
    owner: Owner,
    job: Job,
    *,
    budget: int | None,
    executor: Executor | None = None,
    workers: int = 1,
    progress: bool = True,
) -> None:
    """With no budget, it ends once the owner has had enough."""
    budget = None if budget is None else whole_number(budget, "budget", at_least=0)
    pool = pool_for(executor, workers)
    with owner.ledger.store.lease() as name, closing(pool), progress_bar(budget, progress) as show:
        runner = _Runner(owner, job, pool, math.inf if budget is None else budget, name)
        try:
            runner.run(show)
        except BaseException as error:
            runner.salvage(error)
            raise


def _failure_limit(done: int, failed: int) -> int:
    """How many failures in a row show a broken simulator, after this record: by chance, one in a million."""
    if not done:
        return _FIRST_FAILURES
    return max(_LATER_FAILURES, math.ceil(math.log(1e-6) / math.log((failed + 1) / (done + failed + 2))))


class _Runner:
    def __init__(self, owner: Owner, job: Job, pool: Pool, budget: float, name: str) -> None:
        self.owner, self.ledger, self.name = owner, owner.ledger, name
        self.job, self.pool, self.budget = job, pool, budget
        self.running: dict[Future[Result], int] = {}
        self.unsaved: dict[int, Result] = {}
        self.saved_at = time.monotonic()
        self.ahead: Trial | None = None
        self.queue: deque[Trial] = deque()  # opened together, and yet to start
        self.started: dict[int, float] = {}
        self.choosing_time, self.running_time = 0.0, math.inf  # the latest of each
        self.losses: Counter[int] = Counter()
        self.streak: list[Failure] = []  # the failures since the last success
        self.limit = _FIRST_FAILURES
        self.warned: set[str] = set()
        self.stopping = False

    @property
    def account(self) -> Account:
        with self.ledger.lock:  # another thread may be replaying the log
            return self.owner.account

    def run(self, show: Callable[[int], None]) -> None:
        self.ledger.sync()
        self.limit = _failure_limit(self.account.finished["tell"], self.account.finished["fail"])
        while True:
            for future in [future for future in self.running if future.done()]:
                self._collect(future)
            self._save()
            show(self.account.finished.total())
            # Failures often come back first, so runs still going get their chance to end a streak.
            broken = len(self.streak) >= self.limit
            self.stopping = self.stopping or self.owner.enough()
            if self.stopping:
                self._drop_ahead()
            elif not broken and (self._fill() or self._choose_ahead()):
                continue
            if self.running:
                wait(self.running, timeout=_POLL, return_when=FIRST_COMPLETED)
            elif broken:
                raise self._keeps_failing()
            elif self.stopping or self.account.finished.total() >= self.budget:
                break
            else:
                time.sleep(_POLL)  # the rest of the budget is in other runners' hands
        if self.streak and not self.account.finished["tell"]:
            warn(f"every run failed; the last because of {self.streak[-1].reason}")

    def salvage(self, error: BaseException) -> None:
        """Record the results that are in. Not the failures, which the same Ctrl-C may have caused."""
        arrived = [each for each in self.running if each.done() and not each.cancelled() and each.exception() is None]
        results = self.unsaved | {self.running[future]: future.result() for future in arrived}
        successes = {id: result for id, result in results.items() if isinstance(result, Success)}
        try:
            self._record(successes)
        except (StorageError, ValueError):
            for id, result in successes.items():
                error.add_note(f"Not recorded: tell({id}, {result.value!r}, state={result.state!r})")

    def _capacity(self) -> int:
        """Where runs share workers, any of them may have caused a loss. So each is tried again alone."""
        if self.pool.shares_workers and any(self.account.held.get(id) == self.name for id in self.losses):
            return 1
        return self.pool.capacity()

    def _fill(self) -> bool:
        """Start runs on the free workers, and say whether there were any. Together, they can share one fit."""
        before, deadline = len(self.running), time.monotonic() + _LONGEST_FILL
        while len(self.running) < self._capacity() and time.monotonic() < deadline:
            trial, self.ahead = self.ahead or self._next(), None
            if trial is None:
                break
            if trial.id in self.account.held:  # one chosen ahead may since have been ended by hand
                self.started[trial.id] = time.monotonic()
                self.running[self.pool.submit(self.job, trial)] = trial.id
        return len(self.running) > before

    def _choose_ahead(self) -> bool:
        """Have a trial ready for the next free worker. It misses a result, so only if that saves real time."""
        saving = self.choosing_time > max(0.02, 0.02 * self.running_time)  # seconds, and a share of a run
        if self.ahead or not saving or not len(self.running) >= self._capacity() > 1:
            return False
        self.ahead = self._next()
        return self.ahead is not None

    def _drop_ahead(self) -> None:
        """It is cancelled, unless it was taken over from an earlier call: then it stays pending, as it was."""
        trial, self.ahead = self.ahead, None
        if trial and self.ledger.asks[trial.id].get("runner") == self.name:
            self.ledger.commit(lambda: [] if trial.id in self.ledger.endings else [{"kind": "cancel", "id": trial.id}])

    def _next(self) -> Trial | None:
        """An orphan if there is one, or else a new trial; None if neither can be had just now."""
        ledger = self.ledger
        if self.queue and not any(id in self.account.held for id in self.losses):
            return self.queue.popleft()
        ledger.sync()
        if self._claims() and (claims := ledger.commit(self._claims)):
            self.queue.extendleft(ledger.trial(claim["id"]) for claim in reversed(claims))
            return self.queue.popleft()
        if self.queue or not self._wanted():
            return self.queue.popleft() if self.queue else None
        try:
            start = time.monotonic()
            self.queue += self.owner.open_trials(self.name, self.budget, self._wanted)
            self.choosing_time = time.monotonic() - start
            return self.queue.popleft() if self.queue else None
        except NotReady as error:
            if self.running or self._taken() or self._claims():
                return None
            if ledger.history.pending:
                error.add_note(f"Tell, fail or cancel the trials asked for by hand: {list(ledger.history.pending)}")
            raise

    def _taken(self) -> set[int]:
        """The pending trials that a live runner is working on."""
        with self.ledger.lock:
            held, mine = self.account.held, {*self.running.values(), self.ahead and self.ahead.id}
            mine.update(self.unsaved, (trial.id for trial in self.queue))
            live = {name for name in set(held.values()) - {self.name} if self.ledger.store.is_live(name)}
            return {id for id, name in held.items() if id in mine or name in live}

    def _wanted(self) -> int:
        """How many trials to open together: as many as will soon have run."""
        room = self.budget - self.account.finished.total() - len(self.account.held)
        return int(max(min(room, 1 + _CHUNK / (self.running_time + 1e-4)), 0))

    def _claims(self) -> list[Event]:
        with self.ledger.lock:
            taken = self._taken()
            orphans = self.account.held.keys() - taken
            room = min(
                self.budget - self.account.finished.total() - len(taken), len(orphans) if self.owner.together else 1
            )
            return [{"kind": "claim", "id": id, "runner": self.name} for id in sorted(orphans)[: max(int(room), 0)]]

    def _collect(self, future: Future[Result]) -> None:
        id = self.running[future]
        self.running_time = time.monotonic() - self.started.pop(id)
        try:
            result = future.result()
        except Exception as error:
            if not lost_worker(error):
                error.add_note(f"The executor could not run trial {id}, which is still pending.")
                raise
            self.losses[id] += 1
            if self.losses[id] < _ATTEMPTS:
                del self.running[future]  # now an orphan, to be claimed like any other
                return
            result = Failure(f"its worker was lost {_ATTEMPTS} times ({' '.join(str(error).split()) or 'cancelled'})")
        if isinstance(result, Success) and not is_result(result.value):
            result = Failure(f"the value was {result.value}")
        self.unsaved[id] = result
        del self.running[future]
        self._save(at_once=isinstance(result, Failure))
        if isinstance(result, Failure):
            self.streak.append(result)
        else:
            self.streak.clear()
            self.limit = _failure_limit(self.account.finished["tell"], self.account.finished["fail"])

    def _save(self, *, at_once: bool = False) -> None:
        if self.unsaved and (at_once or not self.queue or time.monotonic() > self.saved_at + _CHUNK):
            self._record(self.unsaved)
            self.unsaved, self.saved_at = {}, time.monotonic()

    def _record(self, results: Mapping[int, Result]) -> None:
        ledger = self.ledger
        remarks = []

        def ending(id: int, result: Result) -> list[Event]:
            if isinstance(result, Failure):
                event: Event = {"kind": "fail", "id": id, "reason": result.reason}
            else:
                event, misfit = ledger.conformed(ledger.result_event(id, result.value, result.state))
                faults = {"state": result.state_fault or misfit}
                marks, faults["context"] = ledger.context.salvaged(result.context)
                event |= marks
                for part, fault in faults.items():
                    if fault and part not in self.warned:
                        self.warned.add(part)
                        kept = "with only part of" if event.get(part) else "without"
                        remarks.append(
                            f"trial {id} was recorded {kept} its {part}, as later ones like it will be: {fault}"
                        )
            try:
                return ledger.ending(event)
            except ValueError:
                remarks.append(f"trial {id} was ended by hand while it ran, so this was not recorded: {result}")
                return []

        if results:
            self.owner.review(ledger.commit(lambda: [event for each in results.items() for event in ending(*each)]))
        for remark in remarks:
            warn(remark)

    def _keeps_failing(self) -> KeepsFailing:
        last, which = self.streak[-1], "last" if self.account.finished["tell"] else "first"
        error = KeepsFailing(f"the {which} {len(self.streak)} runs all failed; the latest because of {last.reason}")
        error.deliberate = all(failure.deliberate for failure in self.streak)
        if last.trace:
            error.add_note(last.trace)
        return error
