"""Hand queued trials to a pool, in chunks when they are quick, and gather the results. It never touches the log."""

import math
from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

from kembo.runs.attempt import Chunk, Failure, Job, Report, Result
from kembo.runs.pools import Pool, lost_worker
from kembo.runs.trials import Trial

POLL = 0.25  # seconds between looks at other runners, at the pool's size, and for early reports
_CHUNK_TIME = 0.2  # seconds: long beside a write to the disk, or a trip to a worker
_LONGEST_CHUNK = 250  # runs: a stop can be late by so many
_ATTEMPTS = 3  # for a trial whose worker is lost


class _Running(NamedTuple):
    future: Future[Report]
    trials: dict[int, Trial]  # those of its chunk that no report has accounted for


class Crew:
    def __init__(self, job: Job, pool: Pool, has_ended: Callable[[int], bool]) -> None:
        self.pool, self._job, self._has_ended = pool, job, has_ended
        self.queue: deque[Trial] = deque()
        self.running: dict[int, _Running] = {}  # by the chunk's number
        self.results: dict[int, Result] = {}  # for the caller to take
        self.streak: list[Failure] = []  # the failures since the last success
        self.patience = 1  # for the caller to set: with so long a streak, no more runs start
        self.pace = math.inf  # seconds a run
        self._losses: Counter[int] = Counter()  # for each unfinished trial that was on a lost worker
        self._numbers = count()

    @property
    def is_broken(self) -> bool:
        return len(self.streak) >= self.patience

    @property
    def capacity(self) -> int:
        """Where chunks share workers, any of them may have caused a loss. So each is tried again alone."""
        is_wary = self.pool.shares_workers and not all(map(self._has_ended, self._losses))
        return 1 if is_wary else self.pool.capacity(self.chunk_size > 1)

    @property
    def free(self) -> int:
        return 0 if self.is_broken else max(self.capacity - len(self.running), 0)

    @property
    def chunk_size(self) -> int:
        most = self.patience - len(self.streak) if self.streak else _LONGEST_CHUNK
        return max(int(min(_CHUNK_TIME / self.pace, most, _LONGEST_CHUNK)), 1)

    @property
    def reserve(self) -> int:
        """How many trials to keep queued: a chunk for each worker, if runs are quick."""
        return self.capacity * self.chunk_size * (self.chunk_size > 1)

    def start(self) -> None:
        """Share the front of the queue among the free workers. A trial that may have killed one goes alone."""
        queue = self.queue
        while queue and (free := self.free):
            size = 1 if queue[0].id in self._losses else min(self.chunk_size, math.ceil(len(queue) / free))
            taken = [queue.popleft()]
            while len(taken) < size and queue[0].id not in self._losses:
                taken.append(queue.popleft())
            if trials := {trial.id: trial for trial in taken if not self._has_ended(trial.id)}:  # as it may, by hand
                chunk = Chunk(next(self._numbers), self._job, list(trials.values()), self.patience)
                self.running[chunk.number] = _Running(self.pool.submit(chunk), trials)

    def wait(self, *others: Future[Any]) -> None:
        wait([*others, *(each.future for each in self.running.values())], timeout=POLL, return_when=FIRST_COMPLETED)

    def collect(self) -> None:
        for report in self.pool.early():
            if report.chunk in self.running:
                self._note(report)
        for number, (future, trials) in list(self.running.items()):
            if future.done():
                try:
                    report = future.result()
                except Exception as error:
                    report = self._blame(number, error)
                self._note(report)
                self.queue.extendleft(reversed(trials.values()))
                del self.running[number]

    def arrived(self) -> dict[int, Result]:
        """Every result that is in, collected or not."""
        found = dict(self.results)
        for future, _ in self.running.values():
            if future.done() and not future.cancelled() and future.exception() is None:
                found |= future.result().results
        return found

    @contextmanager
    def unattended(self) -> Iterator[None]:
        """Go on through the queue, on another thread, while the caller does something that leaves the crew alone."""
        back: Future[None] = Future()

        def work() -> None:
            while self.queue and not back.done():
                self.collect()
                self.start()
                self.wait(back)

        with ThreadPoolExecutor(1) as thread:
            working = [thread.submit(work)] if self.queue else []
            try:
                yield
            finally:
                back.set_result(None)
        for each in working:
            each.result()

    def _note(self, report: Report) -> None:
        trials = self.running[report.chunk].trials
        for id, result in report.results.items():
            if id in trials:
                self.results[id] = result
                del trials[id]
                self._losses.pop(id, None)
                self.streak = [*self.streak, result] if isinstance(result, Failure) else []
        self.queue.extendleft(trials.pop(id) for id in reversed(report.left) if id in trials)
        # It falls by half at a time, so one quick run among slow ones makes no chunk.
        self.pace = max(report.seconds / max(len(report.results), 1), min(self.pace, 4 * _CHUNK_TIME) / 2, 1e-6)

    def _blame(self, number: int, error: Exception) -> Report:
        """What stands for the report of a chunk that gave none. A loss counts only against a trial that was alone."""
        ids, results = list(self.running[number].trials), dict[int, Result]()
        if not lost_worker(error):
            error.add_note(f"The executor could not run trial {', '.join(map(str, ids[:1]))}, which is still pending.")
            raise error
        for id in ids:
            self._losses[id] += len(ids) == 1
            if self._losses[id] == _ATTEMPTS:
                cause = " ".join(str(error).split()) or "cancelled"
                results[id] = Failure(f"its worker was lost {_ATTEMPTS} times ({cause})")
        return Report(number, results, [], _CHUNK_TIME)
