"""One run of the user's function. This is all that a worker imports, so it stays light."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from subprocess import TimeoutExpired
from typing import Any, TypeAlias

from kembo.errors import Failed
from kembo.runs.censored import Censored, StoredNumber
from kembo.runs.trials import Outcome, StoredState, Trial, stored_result, stored_state

Simulator: TypeAlias = Callable[[dict[str, Any], int], Outcome | Censored | float]
Job: TypeAlias = Callable[[Trial], Outcome | Censored | float]


@dataclass(frozen=True)
class Success:
    value: StoredNumber
    state: StoredState | None = None
    state_fault: str = ""  # why the state had to be left out
    context: Mapping[str, Any] | None = None


@dataclass(frozen=True)
class Failure:
    reason: str
    trace: str = ""
    deliberate: bool = False


Result: TypeAlias = Success | Failure  # plain values, which any executor can send back


def check_callable(function: Any, name: str) -> None:
    """Refuse, before it has spent any trials, what cannot be called with params and a seed."""
    try:
        with suppress(ValueError):  # a compiled function may have no signature
            inspect.signature(function, follow_wrapped=False).bind({}, 0)
    except TypeError as error:
        raise TypeError(f"{name} must be callable with two arguments, params and seed: {error}") from None


def simulate(function: Simulator, trial: Trial) -> Outcome | Censored | float:
    return function(trial.params, trial.seed)


def attempt(job: Job, trial: Trial) -> Result:
    try:
        result = job(trial)
        if isinstance(result, tuple | Mapping):
            return Failure(
                f"it returned a {type(result).__name__}; return a number, or kembo.Outcome(value, state=...)"
            )
        outcome = result if isinstance(result, Outcome) else Outcome(result)
        value = stored_result(outcome.value, "the function's result")
    except Failed as error:
        return Failure(str(error) or "Failed", deliberate=True)
    except TimeoutExpired as error:  # its own words hold the whole command
        return Failure(f"timed out after {round(error.timeout, 2):g} s")
    except TimeoutError as error:  # where the time ran out says nothing about why
        return Failure(f"TimeoutError: {' '.join(str(error).split()) or 'timed out'}")
    except Exception as error:
        return Failure(f"{type(error).__name__}: {error}", traceback.format_exc())
    try:
        return Success(value, stored_state(outcome.state), context=outcome.context)
    except (TypeError, ValueError, OverflowError) as error:
        return Success(value, state_fault=str(error), context=outcome.context)


def attempt_in_worker(job: Job, trial: Trial) -> Result:
    try:
        return attempt(job, trial)
    except SystemExit as error:
        return Failure(f"SystemExit: {error}", traceback.format_exc())
