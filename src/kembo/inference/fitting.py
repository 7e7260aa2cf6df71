"""`infer`: plan the simulations, run them, and hand back the posterior."""

import os
import secrets
from concurrent.futures import Executor
from typing import Any

import numpy as np

from kembo._arrays import Vector
from kembo._checks import same_names, whole_number
from kembo._threads import one_thread
from kembo.errors import KeepsFailing
from kembo.inference.centred.rounds import Rounds
from kembo.inference.diagnostics import warn_if_beyond
from kembo.inference.imports import add_simulations, read_simulations
from kembo.inference.log import Log
from kembo.inference.method import Method, Problem
from kembo.inference.observation import Simulator, Statistics, observation
from kembo.inference.posterior import Posterior
from kembo.inference.priors import Marginals, Prior
from kembo.study.file import Description, FileStore
from kembo.study.review import warn
from kembo.study.store import MemoryStore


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
    budget = whole_number(budget, "budget", at_least=0)
    seed = None if seed is None else whole_number(seed, "seed", at_least=0)
    method = Rounds() if method is None else method
    if not isinstance(method, Method):
        raise TypeError(f"method must be None, kembo.inference.KELFI() or ActiveKELFI(...), got {method!r}")
    if not (callable(simulator) or (simulator is None and not budget)):
        raise TypeError(f"simulator must be callable as simulator(params, seed), got {simulator!r}")
    workers = whole_number(workers, "workers", at_least=1)
    rows = None if simulations is None else read_simulations(simulations, belief.names, list(target))
    imported = 0 if rows is None else len(rows)

    store = None if path is None else FileStore(path, kind="inference")
    stored = store.description() if store else None
    aim = {"prior": belief.description(), "observed": target, "method": repr(method)}
    if stored is None:
        stored = {**aim, "seed": secrets.randbits(62) if seed is None else seed, "plan": None}
        # What is going to be refused is refused before there is a file.
        Log(belief.names, target, stored["seed"], MemoryStore())
        method._start(Problem(belief, target, stored["seed"], imported, budget))
        stored = store.create(stored) if store else stored
    if store:
        _check_resumable(store, stored, aim, seed)
    log = Log(belief.names, target, stored["seed"], store or MemoryStore())
    if rows is not None:
        add_simulations(log, rows)

    described = _planned(stored, aim, log, budget)
    problem = Problem(belief, target, stored["seed"], described["plan"]["given"], described["plan"]["planned"])
    search = method._start(problem)
    if store and described != stored:
        store.describe(described)
        if changed := [name for name in aim if aim[name] != stored[name]]:
            warn(
                f"{store.path} was made with another {' and '.join(changed)}; its simulations are kept, "
                f"and {problem.planned} more will be made within this budget"
            )

    def choose(id: int) -> Vector:
        with one_thread():
            return search.propose(id, log.runs)

    if simulator is not None:
        log.run(simulator, choose, budget=budget, executor=executor, workers=workers, progress=progress)
    runs = log.runs()
    statistics = runs.usable(belief)[1]
    if outside := runs.settled - len(statistics):
        warn(f"{outside} of the {runs.settled} simulations lie outside the prior's support, and are not used")
    if not len(statistics):
        raise ValueError("there are no simulations to learn from; raise the budget")
    if np.isnan(statistics).all():
        reason = log.ledger.endings[runs.settled - 1].get("reason")
        raise KeepsFailing(f"all {len(statistics)} simulations failed; the last because of {reason}")
    warn_if_beyond(target, statistics)
    with one_thread():
        posterior = search.posterior(runs)
    posterior._table = log.table()
    return posterior


def _check_resumable(store: FileStore, stored: Description, aim: Description, seed: int | None) -> None:
    try:
        same_names(aim["prior"], stored["prior"], "the parameters differ from the file's")
        same_names(aim["observed"], stored["observed"], "the statistics differ from the file's")
        if seed not in (None, stored["seed"]):
            raise ValueError(f"its seed is {stored['seed']}, not {seed}")
    except ValueError as error:
        raise ValueError(
            f"{store.path} cannot be resumed like this, and was left untouched: {error}. "
            "To start another inference, use another path"
        ) from None


def _planned(stored: Description, aim: Description, log: Log, budget: int) -> Description:
    """The stored plan if nothing has changed; else a new one, which takes every trial so far as given."""
    asks = log.ledger.asks
    imported = sum(ask["origin"] == "import" for ask in asks)
    plan = stored["plan"]
    same = plan and all(aim[name] == stored[name] for name in aim) and plan["imported"] == imported
    finished = same and len(asks) == plan["given"] + plan["planned"]
    if same and (budget == plan["budget"] or (finished and budget <= len(asks) - imported)):
        return stored
    planned = max(budget - len(asks) + imported, 0)
    return {**stored, **aim, "plan": {"budget": budget, "imported": imported, "given": len(asks), "planned": planned}}
