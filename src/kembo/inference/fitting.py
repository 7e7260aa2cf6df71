"""`infer`: plan the simulations, run them, and hand back the posterior."""

import os
from concurrent.futures import Executor
from typing import Any

from kembo._arrays import Vector
from kembo._checks import whole_number
from kembo._threads import one_thread
from kembo._warn import warn
from kembo.errors import KeepsFailing
from kembo.inference.centred.rounds import Rounds
from kembo.inference.diagnostics import warn_if_beyond
from kembo.inference.imports import read_simulations
from kembo.inference.method import Method
from kembo.inference.observation import Simulator, Statistics, check_simulator, observation
from kembo.inference.plan import prepare
from kembo.inference.posterior import Posterior
from kembo.inference.priors import Marginals, Prior
from kembo.inference.rows import succeeded
from kembo.runs.pools import pool_for


def infer(
    simulator: Simulator | None,
    prior: Marginals,
    observed: Statistics,
    *,
    budget: int,
    method: Method | None = None,
    simulations: Any = None,
    seed: int | None = None,
    path: str | os.PathLike[str] | None = None,
    executor: Executor | None = None,
    workers: int = 1,
    progress: bool = True,
) -> Posterior:
    """The posterior of a simulator's parameters, given observed statistics.

    `prior` maps names to frozen SciPy distributions. `simulator(params, seed)` returns statistics shaped like
    `observed`: names mapped to numbers, or a 1-D array. It is called `budget` times; a run that raises, or returns
    a number that is not finite, counts as failed.

    `simulations` is a table of runs made elsewhere, which come on top of the budget; with `budget=0` the simulator
    may be None. With `path`, every run is saved to that file, and the same call resumes from it.
    """
    belief, target = Prior(prior), observation(observed)
    budget, workers = whole_number(budget, "budget", at_least=0), whole_number(workers, "workers", at_least=1)
    seed = None if seed is None else whole_number(seed, "seed", at_least=0)
    method = Rounds() if method is None else method
    if not isinstance(method, Method):
        raise TypeError(f"method must be None, kembo.inference.KELFI() or ActiveKELFI(...), got {method!r}")
    if budget or simulator is not None:
        check_simulator(simulator)
    pool_for(executor, workers).close()  # refuses a bad executor before there is a file
    rows = None if simulations is None else read_simulations(simulations, belief.names, list(target))
    log, search = prepare(belief, target, method, budget=budget, rows=rows, seed=seed, path=path)

    def choose(id: int) -> Vector:
        with one_thread():
            return search.propose(id, log.runs)

    if simulator is not None:
        log.run(simulator, choose, budget=budget, executor=executor, workers=workers, progress=progress)
    runs = log.runs()
    statistics = runs.usable(belief)[1]
    if waiting := sum(id > runs.settled for id in log.ledger.endings):
        warn(f"{waiting} simulations are not used, since they come after an unfinished one; a larger budget reruns it")
    if outside := runs.settled - len(statistics):
        warn(f"{outside} of the {runs.settled} simulations lie outside the prior's support, and are not used")
    if not len(statistics):
        raise ValueError("there are no simulations to learn from; raise the budget")
    if not succeeded(statistics).any():
        reason = next(ending["reason"] for ending in reversed(log.ledger.endings.values()) if "reason" in ending)
        raise KeepsFailing(f"all {len(statistics)} simulations failed; the last because of {reason}")
    warn_if_beyond(target, statistics)
    with one_thread():
        return search.posterior(runs, log.table())
