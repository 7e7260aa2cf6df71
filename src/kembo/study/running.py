"""Make the runs of a search, a confirmation or a selection, with the simulator that made the earlier ones."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from kembo._checks import finite_number, whole_number
from kembo._warn import warn
from kembo.errors import InputError, KeepsFailing, worded
from kembo.objectives import Objective
from kembo.policies.problem import Problem, coverage, goal_for
from kembo.runs import runner
from kembo.runs.ledger import Ledger
from kembo.runs.repeats import Plan, Repeats
from kembo.runs.stages import Entrants
from kembo.runs.store import Event
from kembo.runs.watch import VOUCH, Watch
from kembo.space import records
from kembo.study.definition import Definition
from kembo.study.selection import Race, Selection, questions, turn_for

_Plan = TypeVar("_Plan", Plan, Entrants)
_MOST_ENTRANTS = 1000


def search(owner: runner.Owner, watch: Watch, *, budget: int, progress: bool) -> None:
    budget = whole_number(budget, "budget", at_least=0)
    if change := watch.change(owner.ledger, failures=False):
        raise InputError(
            f"the simulator is not the one that made this study's runs: {change}. Nothing was recorded. {VOUCH}. "
            f"To start another study, {worded('use another path', 'rename the study file')}"
        )
    try:
        watch.run(owner, budget=budget, progress=progress)
    except KeepsFailing as error:
        error.add_note(
            "Failed trials count towards the budget, and the search avoids their settings. "
            "If the settings were not at fault, retract(id) each one, and optimize will run it again."
        )
        raise


def plan_for(
    definition: Definition,
    budget: int,
    params: Mapping[str, Any] | None,
    against: Mapping[str, Any] | None,
    objective: Objective | None,
) -> Plan:
    """From the arguments of `confirm`."""
    against = definition.baseline if against is None else None if against == {} else against
    budget = whole_number(
        budget, "budget, which a baseline shares," if against else "budget", at_least=4 if against else 2
    )
    goals = definition.problem.goals if objective is None else (goal_for(objective, definition.direction),)
    if params is None and len(goals) > 1:
        raise InputError(
            "this study has several objectives, so say what to confirm: params= from pareto_front(), "
            "or the best on one objective="
        )
    setting, baseline = (None if each is None else definition.space.checked(each) for each in (params, against))
    problem, cover = replace(definition.problem, goals=goals).checked(), None
    if scenarios := problem.context.scenarios:
        cover = {"digest": scenarios.digest, "shares": coverage(scenarios.weights, problem.questions).tolist()}
    return Plan(budget, setting, baseline, None if setting else definition.fingerprint(goals[0].objective), cover)


def for_simulator(plan: _Plan, ledger: Ledger, watch: Watch) -> _Plan:
    """The plan, barred from continuing a confirmation or a selection that another simulator made."""
    marks: Event = {"chance": watch.fingerprint.chance}
    wary = replace(plan, barred=watch.suspects(ledger), marks=marks)
    with ledger.lock:
        ledger.sync()
        doubtful = None if wary.continues(ledger) else plan.continues(ledger)
    if doubtful is None:
        return wary
    if not (change := watch.change(ledger, doubtful.first, failures=True)):
        return replace(plan, marks=marks)
    what = "confirmation" if isinstance(plan, Plan) else "selection"
    warn(f"the simulator has changed, so this {what} starts afresh: {change}. {VOUCH}")
    return replace(wary, marks=marks | {"afresh": True})


def confirm(repeats: Repeats, watch: Watch, review: Callable[[Sequence[Event]], None], *, progress: bool) -> None:
    if repeats.finished:
        watch.record(repeats.ledger, repeats.first)
    else:
        _run_fresh(runner.Owner(repeats.ledger, repeats, review), repeats.first, watch, repeats.budget, progress)


def entrants_for(definition: Definition, among: Any, objective: Objective) -> Entrants:
    """From the arguments of `select`."""
    if among is None:
        return Entrants(None, definition.fingerprint(objective))
    space = definition.space
    points = dict.fromkeys(tuple(space.encode(each)) for each in records(among))
    return Entrants([space.decode(np.array(point)) for point in points])


def select(
    owner: runner.Owner,
    watch: Watch,
    entrants: Entrants,
    finalists: Callable[[], list[dict[str, Any]]],
    problem: Problem,
    *,
    tolerance: float,
    level: float,
    budget: int | None,
    progress: bool,
) -> Selection:
    if (tolerance := finite_number(tolerance, "tolerance")) <= 0:
        raise InputError(f"tolerance must be above 0, got {tolerance:g}; give the largest loss that would not matter")
    budget = None if budget is None else whole_number(budget, "budget", at_least=2)
    questions(problem)  # it refuses what cannot be raced
    ledger = owner.ledger
    entrants = for_simulator(replace(entrants, cover=turn_for(problem)), ledger, watch)
    with ledger.lock:
        if not (stages := entrants.continues(ledger)):
            among = finalists() if entrants.among is None else entrants.among
            if not 2 <= len(among) <= _MOST_ENTRANTS:
                raise InputError(
                    f"select needs 2 to {_MOST_ENTRANTS:,} different settings to choose among, and has {len(among):,}"
                )
            if budget is not None and budget < len(among) * (
                turn := sum(entrants.cover["shares"]) if entrants.cover else 1
            ):
                where = f" in the scenarios, which takes {turn * len(among)} runs" * (turn > 1)
                raise InputError(
                    f"a budget of {budget} cannot run each of the {len(among)} settings even once{where}; raise it"
                )
            stages = entrants.begin(ledger, among)
        race = Race(stages, problem, tolerance, level, budget)
    _run_fresh(replace(owner, source=race, enough=race.is_over), stages.first, watch, budget, progress)
    with ledger.lock:
        return race.selection()


def _run_fresh(owner: runner.Owner, first: int, watch: Watch, budget: int | None, progress: bool) -> None:
    ledger = owner.ledger

    def with_asks(endings: Sequence[Event]) -> None:
        with ledger.lock:  # since the user chose their settings
            owner.review([*(ledger.asks[event["id"]] for event in endings), *endings])

    try:
        watch.run(replace(owner, review=with_asks), first, budget=budget, progress=progress)
    except KeepsFailing as error:
        error.add_note("Failed trials count towards the budget. To have one run again, retract it.")
        raise
