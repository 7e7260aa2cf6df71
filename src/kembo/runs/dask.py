"""A Dask cluster as a pool. It is the user's, and stays theirs to shut down."""

import math
import time
from concurrent.futures import Future
from typing import Any

from kembo.runs.attempt import Job, Result, attempt_in_worker
from kembo.runs.trials import Trial

_RESIZE = 1.0  # seconds between looks at the cluster
_MOST_QUEUED = 16  # runs for each thread. By default, Dask adds a worker for each 5 s of work in hand


class Dask:
    shares_workers = True

    def __init__(self, executor: Any, workers: int) -> None:
        self._executor, self._client, self._workers = executor, executor._client, workers
        self._running: list[Future[Result]] = []
        self._threads, self._queued, self._sized_at = 1, 0, -math.inf

    def capacity(self) -> int:
        if self._workers > 1:
            return self._workers
        if time.monotonic() > self._sized_at + _RESIZE:
            threads = self._client.nthreads()
            self._threads, self._sized_at = max(1, sum(threads.values())), time.monotonic()
            self._queued = self._queue_for(len(threads))
        return self._threads + self._queued

    def submit(self, job: Job, trial: Trial) -> Future[Result]:
        # Not pure, or Dask would answer a repeat from its cache.
        task = self._client.submit(attempt_in_worker, job, trial, **self._executor._kwargs | {"pure": False})
        future = self._executor._wrap_future(task)
        # Dask computes a result again if its worker is lost, for as long as anything refers to the task.
        future.add_done_callback(lambda _: task.release())
        self._running = [*(run for run in self._running if not run.done()), future]
        return future

    def close(self) -> None:
        for run in self._running:
            run.cancel()

    def _queue_for(self, workers: int) -> int:
        """An adaptive cluster grows only when runs wait. They are chosen early, so queue no more than it takes."""
        cluster = self._client.cluster
        adaptive = getattr(cluster, "_adaptive", None)
        if adaptive is None or adaptive.periodic_callback is None or workers >= adaptive.maximum:  # None once stopped
            return 0
        if len(cluster.plan) > workers:  # more are on their way
            return self._queued
        return min(self._queued + self._threads, _MOST_QUEUED * self._threads)
