"""Start an inference, or resume one. Its file's description holds the aim, the seed and the plan.

aim     `prior`, `observed` and `method`
plan    the `budget` and the number of `imported` runs that it was made for; the trials that were there already
        (`given`), and how many it adds (`planned`)

While the aim and the plan stay the same, a method retraces its steps, so an interruption changes nothing.
"""

import math
import os
import secrets

from kembo._arrays import own_errstate
from kembo._checks import same_names
from kembo._warn import warn
from kembo.errors import InputError, worded
from kembo.inference.imports import Imported, add_simulations
from kembo.inference.log import Log
from kembo.inference.method import Method, Search
from kembo.inference.observation import Observation
from kembo.inference.priors import Prior
from kembo.inference.problem import Problem
from kembo.runs.file import FileStore
from kembo.runs.store import Description, MemoryStore
from kembo.runs.watch import VOUCH, Watch

_MOST_KEPT = 50_000_000  # numbers, of which each takes about a hundred bytes of memory


def aim_of(prior: Prior, observation: Observation, method: Method) -> Description:
    observed = {name: None if math.isnan(number) else number for name, number in observation.output.numbers.items()}
    return {"prior": prior.description(), "observed": observed, "method": method._description()}


def _afresh() -> str:
    return f"To start another inference, {worded('use another path', 'rename its .toml file')}"


def _times_of(observation: Observation) -> Description:
    times = observation.times and observation.times.description()
    return {"times": times} if times else {}


@own_errstate()
def prepare(
    prior: Prior,
    observation: Observation,
    method: Method,
    watch: Watch | None,
    *,
    budget: int,
    rows: list[Imported] | None,
    rerun: str | None,
    seed: int | None,
    path: str | os.PathLike[str] | None,
) -> tuple[Log, Search]:
    """The log, with these rows imported, and the method ready to go on from it. `watch` is the simulator's."""
    if budget * (size := len(observation.output.numbers)) > _MOST_KEPT:
        raise InputError(
            f"{budget:,} runs of {size:,} numbers are more than the limit of {_MOST_KEPT:,} numbers in all; "
            "thin or bin the data, or summarise them within the simulator"
        )
    store = None if path is None else FileStore(path, kind="inference")
    stored = store.description() if store else None
    aim = aim_of(prior, observation, method)
    if stored is None:
        if store and not budget and rows is None:
            raise FileNotFoundError(f"there is no inference at {store.path}; to start one, give a budget")
        seed = secrets.randbits(62) if seed is None else seed
        stored = {**aim, **_times_of(observation), "seed": seed, "plan": None}
        # What is going to be refused is refused before there is a file.
        method._start(Problem(prior, observation, stored["seed"], 0 if rows is None else len(rows), budget))
        stored = store.create(stored) if store else stored
    if store:
        _check_resumable(store, stored, aim, seed)
    log = Log(prior, observation, stored["seed"], store or MemoryStore())
    if store and stored.get("times") != _times_of(observation).get("times"):
        _retime(store, stored, log, is_same_data=aim["observed"] == stored["observed"])
    if watch and (change := watch.change(log.ledger, failures=rerun is None)):
        raise InputError(
            f"the simulator is not the one that made the runs in {path}, which was left untouched: {change}. {VOUCH}. "
            f"If only its failures were mended, pass rerun=True (--rerun). {_afresh()}"
        )
    if rerun is not None:
        if budget < (made := sum(ask["origin"] != "import" for ask in log.ledger.asks)):
            raise InputError(f"rerun needs a budget that covers the {made} simulations made so far, got {budget}")
        log.reopen_failures(rerun)
    if rows is not None:
        add_simulations(log, rows)

    changed = [name for name in aim if aim[name] != stored[name]]
    plan = _plan(None if changed else stored["plan"], log, budget)
    search = method._start(Problem(prior, observation, stored["seed"], plan["given"], plan["planned"]))
    # A call that only reads the runs must not cost an unfinished inference its plan.
    if store and plan["planned"] and (changed or plan != stored["plan"]):
        store.describe({**(store.description() or stored), **aim, "plan": plan})
    if store and changed:
        warn(
            f"{store.path} was made with another {' and '.join(changed).replace('observed', 'observation')}; "
            f"its simulations are kept, and {plan['planned']} more will be made within this budget"
        )
    return log, search


def _check_resumable(store: FileStore, stored: Description, aim: Description, seed: int | None) -> None:
    try:
        same_names(aim["prior"], stored["prior"], "the parameters differ from the file's")
        same_names(aim["observed"], stored["observed"], "the statistics differ from the file's")
        if seed not in (None, stored["seed"]):
            raise InputError(f"its seed is {stored['seed']}, not {seed}")
    except InputError as error:
        raise InputError(
            f"{store.path} cannot be resumed like this, and was left untouched: {error}. {_afresh()}"
        ) from None


def _retime(store: FileStore, stored: Description, log: Log, *, is_same_data: bool) -> None:
    """A stored run holds a reading for each observed row, so it cannot serve rows at other times."""
    times = log.observation.times
    if not any(ending["kind"] == "tell" for ending in log.ledger.endings.values()):
        store.describe({**stored, "times": None, **_times_of(log.observation)})
    elif times and is_same_data and not stored.get("times"):
        warn(
            f"the observed {times.doubt}, but the runs in {store.path} were matched to the rows by position. Unless "
            f"the simulator knew of that, their posterior is wrong. {_afresh()}"
        )
    else:
        raise InputError(
            f"{store.path} cannot be resumed like this, and was left untouched: its runs were matched to rows with "
            f"other times, or in another order. {_afresh()}"
        )


def _plan(last: dict[str, int] | None, log: Log, budget: int) -> dict[str, int]:
    """The last plan if it still serves; else a new one, which takes every trial so far as given."""
    trials = len(log.ledger.asks)
    imported = sum(ask["origin"] == "import" for ask in log.ledger.asks)
    planned = max(budget - trials + imported, 0)
    if last and last["imported"] == imported:
        finished = trials == last["given"] + last["planned"]
        if budget == last["budget"] or (finished and not planned):
            return last
    return {"budget": budget, "imported": imported, "given": trials, "planned": planned}
