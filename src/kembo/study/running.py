"""Make the runs of a search or of a confirmation, with a simulator that is still the one that made the others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kembo._checks import whole_number
from kembo._warn import warn
from kembo.errors import KeepsFailing
from kembo.objectives import Objective
from kembo.policies.problem import goal_for
from kembo.runs import runner
from kembo.runs.ledger import Ledger
from kembo.runs.repeats import Plan, Repeats
from kembo.runs.store import Event
from kembo.runs.watch import VOUCH, Watch
from kembo.study.definition import Definition


def search(owner: runner.Owner, watch: Watch, *, budget: int, progress: bool) -> None:
    budget = whole_number(budget, "budget", at_least=0)
    if change := watch.change(owner.ledger, failures=False):
        raise ValueError(
            f"the simulator is not the one that made this study's runs: {change}. Nothing was recorded. {VOUCH}. "
            "To start another study, use another path"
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
    budget = whole_number(budget, "budget", at_least=2 if against is None else 4)
    goals = definition.problem.goals if objective is None else (goal_for(objective, definition.direction),)
    if params is None and len(goals) > 1:
        raise ValueError(
            "this study has several objectives, so say what to confirm: params= from pareto_front(), "
            "or the best on one objective="
        )
    setting, baseline = (None if each is None else definition.space.checked(each) for each in (params, against))
    return Plan(budget, setting, baseline, None if setting else definition.fingerprint(goals[0].objective))


def for_simulator(plan: Plan, ledger: Ledger, watch: Watch) -> Plan:
    """The plan, barred from continuing a confirmation that another simulator made."""
    marks: Event = {"chance": watch.fingerprint.chance}
    wary = replace(plan, barred=watch.suspects(ledger), marks=marks)
    with ledger.lock:
        ledger.sync()
        doubtful = None if wary.continues(ledger) else plan.continues(ledger)
    if doubtful is None:
        return wary
    if not (change := watch.change(ledger, doubtful.first, failures=True)):
        return replace(plan, marks=marks)
    warn(f"the simulator has changed, so this confirmation starts afresh: {change}. {VOUCH}")
    return replace(wary, marks=marks | {"afresh": True})


def confirm(repeats: Repeats, watch: Watch, review: Callable[[Sequence[Event]], None], *, progress: bool) -> None:
    ledger = repeats.ledger

    def with_asks(endings: Sequence[Event]) -> None:
        with ledger.lock:  # since the user chose their settings
            review([*(ledger.asks[event["id"]] for event in endings), *endings])

    if repeats.finished:
        watch.record(ledger, repeats.first)
        return
    try:
        watch.run(runner.Owner(ledger, repeats, with_asks), repeats.first, budget=repeats.budget, progress=progress)
    except KeepsFailing as error:
        error.add_note("Failed trials count towards the budget. To have one run again, retract it.")
        raise
