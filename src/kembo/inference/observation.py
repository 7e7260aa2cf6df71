"""The observed statistics, and the check that a simulator returns the same ones."""

import math
import os
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kembo._arrays import unmasked
from kembo._checks import same_names
from kembo.errors import Failed
from kembo.runs.trials import Outcome, Trial, stored_value

Statistics: TypeAlias = Mapping[str, float] | ArrayLike
Simulator: TypeAlias = Callable[[dict[str, float], int], Statistics]


def _named(statistics: Any, what: str) -> dict[str, float]:
    """An array's entries are called x0, x1 and so on."""
    if hasattr(statistics, "items") and not hasattr(statistics, "columns"):
        entries = dict(statistics.items())
        if all(isinstance(name, str) for name in entries):
            return {name: stored_value(entry, f"{name!r} in {what}") for name, entry in entries.items()}
        if isinstance(statistics, Mapping):
            raise TypeError(f"the names in {what} must be text, got {list(entries)!r}")
    if statistics is None or isinstance(statistics, str | os.PathLike | Outcome):
        raise TypeError(f"{what} must map names to numbers, or be a 1-D array; got {statistics!r}")
    array = np.atleast_1d(unmasked(statistics, object))
    if array.ndim != 1:
        raise TypeError(f"{what} must map names to numbers, or be a 1-D array; got the shape {array.shape}")
    return {f"x{place}": stored_value(entry, f"entry {place} of {what}") for place, entry in enumerate(array)}


def observation(observed: Statistics) -> dict[str, float]:
    named = _named(observed, "observed")
    if not named:
        raise ValueError("observed must hold at least one statistic")
    for name, number in named.items():
        if not math.isfinite(number):
            raise ValueError(f"the observed {name!r} is {number}; leave that statistic out, here and in the simulator")
    return named


def check_simulator(simulator: object) -> None:
    if not callable(simulator):
        raise TypeError(f"simulator must be callable as simulator(params, seed), got {simulator!r}")


def simulate(simulator: Simulator, names: tuple[str, ...], trial: Trial) -> Outcome:
    """One run, in the form that a study logs: the statistics are its state, and its value means nothing."""
    named = _named(simulator(trial.params, trial.seed), "the simulator's result")
    same_names(named, names, "the simulator's statistics differ from the observed ones")
    for name, number in named.items():
        if not math.isfinite(number):
            raise Failed(f"{name} was {number}")
    return Outcome(0.0, state=named)
