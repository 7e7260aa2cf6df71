"""Run a function on a study's trials until the budget is spent."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from kembo.errors import Failed, KeepsFailing
from kembo.policies.history import Status
from kembo.study.trials import Outcome, Trial, stored_value

if TYPE_CHECKING:
    from kembo.study.study import Study

Simulator: TypeAlias = Callable[[dict[str, Any], int], Outcome | float]

FIRST_FAILURES = 10


def attempt(function: Simulator, trial: Trial) -> Outcome | str:
    """The run's outcome, or the reason why there is none."""
    try:
        result = function(dict(trial.params), trial.seed)
        outcome = result if isinstance(result, Outcome) else Outcome(result)
        return Outcome(stored_value(outcome.value, "the function's result"), state=outcome.state)
    except Failed as error:
        return str(error) or "Failed"
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def record(study: "Study", trial: Trial, result: Outcome | str) -> None:
    if isinstance(result, str):
        study.fail(trial, result)
        return
    try:
        study.tell(trial, result.value, state=result.state)
    except (TypeError, ValueError) as error:
        study.tell(trial, result.value)
        warnings.warn(f"trial {trial.id} was recorded without its state: {error}", stacklevel=2)


def run(study: "Study", function: Simulator, budget: int, *, progress: bool) -> None:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    ledger = study._ledger
    own = [ask["id"] for ask in ledger.asks if ask["origin"] != "import"]
    finished = sum(ledger.history.status[id] in (Status.DONE, Status.FAILED) for id in own)
    orphans = [id for id in ledger.history.pending if ledger.asks[id]["origin"] == "optimize"]
    console, failures = Console(stderr=True), 0
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, disable=not (progress and console.is_terminal)) as bar:
        task = bar.add_task("Running", total=budget, completed=finished)
        for made in range(1, budget - finished + 1):
            trial = ledger.trial(orphans.pop(0)) if orphans else study._ask("optimize")
            record(study, trial, attempt(function, trial))
            bar.advance(task)
            reason = ledger.endings[trial.id].get("reason")
            failures += reason is not None
            if made == failures == FIRST_FAILURES:
                raise KeepsFailing(f"the first {made} runs all failed; the last because of {reason}")
