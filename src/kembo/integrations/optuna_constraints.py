"""Optuna's own constraints: named excesses, each of which is met where it is at most 0."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import optuna
from optuna.distributions import FloatDistribution
from optuna.trial import FrozenTrial

from kembo.errors import InputError
from kembo.runs.trials import stored_value

ConstraintsFunction: TypeAlias = Callable[[FrozenTrial], Sequence[float]]

_LISTED = "constraints"  # the system attribute in which samplers leave what a constraints_func gave; None if it raised


def record(study: optuna.Study, trial: FrozenTrial, function: ConstraintsFunction) -> None:
    """Store the function's results as Optuna's samplers do, so that `best_trial` and the plots see them."""
    found = None
    try:
        given = function(trial)
        if isinstance(given, Mapping) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) != 1:
            raise TypeError(f"constraints_func must return a sequence of numbers, such as [cost - 10], got {given!r}")
        numbers = [stored_value(each, "each result of constraints_func") for each in given]
        if any(map(math.isnan, numbers)):
            raise InputError(f"constraints_func gave NaN for trial {trial.number}; for a violation, give inf")
        found = numbers
    finally:
        study._storage.set_trial_system_attr(trial._trial_id, _LISTED, found)


def excesses(trial: FrozenTrial) -> dict[str, float]:
    """Optuna 5 gives a trial `constraints`, in which those of a constraints_func are named by their positions."""
    if hasattr(trial, "constraints"):
        return trial.constraints
    return {str(position): excess for position, excess in enumerate(trial.system_attrs.get(_LISTED) or ())}


def is_feasible(trial: FrozenTrial, *, apart_from: Iterable[str] = ()) -> bool:
    """Any finite excess passes for the constraints that are set apart."""
    allowed = dict.fromkeys(apart_from, np.finfo(float).max)
    return _is_known(trial) and all(excess <= allowed.get(name, 0) for name, excess in excesses(trial).items())


def _is_known(trial: FrozenTrial) -> bool:
    return trial.system_attrs.get(_LISTED, ()) is not None


def graded(complete: Sequence[FrozenTrial]) -> dict[str, float]:
    """The constraints that measure a margin, and for each the bound on its mean.

    The others only say pass or fail. The mean of max(excess, 0), say, could never be shown to be at most 0.
    """
    known = [(trial, excesses(trial)) for trial in complete if _is_known(trial)]
    bounds = {}
    for name in sorted({name for _, found in known for name in found}):
        rows = [row for row, (_, found) in enumerate(known) if name in found]
        if len(rows) < len(known) - rows[0]:  # Optuna takes one that is left out to be met
            continue
        readings = [(trial, found[name]) for trial, found in known[rows[0] :] if found[name] < math.inf]
        distinct = {excess for _, excess in readings}
        if len(distinct) > 2 and min(distinct) not in (0, -math.inf):
            # A model gives even odds to a setting that lies exactly on its bound, as the best of a budget often does.
            on_edge = 0 in distinct and _is_exact(readings)
            bounds[name] = min(abs(excess) for excess in distinct - {0}) / 2 if on_edge else 0.0
    return bounds


def _is_exact(readings: Sequence[tuple[FrozenTrial, float]]) -> bool:
    """Whether the excess has so far followed from the stepped and categorical parameters alone."""
    seen: dict[str, float] = {}
    for trial, excess in readings:
        stepped = [
            (name, trial.params[name])
            for name, each in sorted(trial.distributions.items())
            if not isinstance(each, FloatDistribution) or each.step
        ]
        if seen.setdefault(repr(stepped), excess) != excess:
            return False
    return True
