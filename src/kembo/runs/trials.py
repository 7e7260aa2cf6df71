"""Trials, their outcomes, and the checks that make an outcome fit to store."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from kembo._arrays import unmasked
from kembo._checks import is_number, whole_number
from kembo.errors import InputError
from kembo.runs.censored import Censored, StoredNumber, between, bounds_in, ends

_Entry: TypeAlias = StoredNumber | Censored | None
State: TypeAlias = Mapping[str, _Entry] | Sequence[_Entry] | ArrayLike
StoredState: TypeAlias = Mapping[str, StoredNumber | None] | list[StoredNumber | None]
SEEDS = 2**31


@dataclass(frozen=True)
class Trial:
    """One run to make. Use `seed` for all of its randomness; 0 <= seed < 2**31.

    `context` holds those of its conditions that are known.
    """

    id: int
    params: dict[str, Any]
    seed: int
    context: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    """One run's value, and whatever else was measured: names mapped to numbers, or a 1-D array.

    `context` gives the conditions that the run turned out to have.

    Example:
        >>> outcome = kembo.Outcome(41.5, state={"late": 3}, context={"humidity": 62})
    """

    value: float | Censored
    _: KW_ONLY
    state: State | None = None
    context: Mapping[str, Any] | None = None


def checked_seed(seed: object) -> int:
    number = whole_number(seed, "seed", at_least=0)
    if number >= SEEDS:
        raise InputError(f"a trial's seed must be below 2**31, got {number}")
    return number


def trial_seed(study_seed: int, id: int) -> int:
    """A scrambled 31-bit seed. Every step is invertible, so no two trials of a study share one."""
    seed = id
    # The first key shifts the ids, so with the bare seed, study 1 would repeat study 0's seeds one trial earlier.
    # Multiples of 2**31 over the golden ratio keep neighbouring studies as far apart as they can be.
    for key in (study_seed * 0x4F1BBCDD, study_seed >> 31, study_seed >> 62):
        seed = ((seed + key + 0x1E3779B9) * 0x2C1B3C6D) % 2**31
        seed ^= seed >> 15
        seed = (seed * 0x297A2D39) % 2**31
        seed ^= seed >> 13
    return seed


def seed_number(label: int | str) -> int:
    """For the seed of a run made elsewhere. Text gives a number that no trial of the study's own can have."""
    return label if isinstance(label, int) else SEEDS + int.from_bytes(hashlib.sha256(label.encode()).digest()[:7])


def stored_value(value: Any, what: str = "the value") -> float:
    """A Python float, perhaps not finite. True and False count as 1 and 0, and a masked value as NaN."""
    if type(value) is float:
        return value
    if getattr(value, "shape", None) == ():
        value = math.nan if np.ma.is_masked(value) else value.item()
    if not (is_number(value) or isinstance(value, bool)):
        raise TypeError(f"{what} must be a number, got {value!r}")
    return float(value)


def stored_result(result: Any, what: str = "the value") -> StoredNumber:
    """As `stored_value`, but it may be censored."""
    if isinstance(result, Censored):
        return between(result.at_least, result.at_most)
    if isinstance(result, str) and bounds_in(result):
        with suppress(ValueError):
            return between(*ends(result))
    return stored_value(result, what)


def is_result(number: StoredNumber) -> bool:
    return isinstance(number, str) or math.isfinite(number)


def stored_state(state: State | None) -> StoredState | None:
    """With None for anything missing or not finite."""

    def entry(name: object, number: Any) -> StoredNumber | None:
        if type(number) is not float:
            number = math.nan if number is None else stored_result(number, f"state {name!r}")
        return number if is_result(number) else None

    if state is None:
        return None
    if hasattr(state, "items"):
        for name, _ in state.items():
            if not isinstance(name, str):
                raise TypeError(f"the names in a state must be text, got {name!r}")
        return {name: entry(name, number) for name, number in state.items()} or None
    entries = unmasked(state, object)
    if entries.ndim != 1:
        raise TypeError(f"state must map names to numbers, or be a 1-D array; got the shape {entries.shape}")
    return [entry(position, number) for position, number in enumerate(entries)] or None


def named_state(state: StoredState) -> Mapping[str, StoredNumber | None]:
    """An array's entries are x0, x1 and so on."""
    return dict(zip(_positions(len(state)), state, strict=True)) if isinstance(state, list) else state


def censored_in(ending: Mapping[str, Any]) -> dict[str | None, str]:
    """An event's censored results, by the state's name, with the value under None."""
    results = [(None, ending.get("value")), *named_state(ending.get("state") or {}).items()]
    return {name: each for name, each in results if isinstance(each, str)}


@cache
def _positions(count: int) -> tuple[str, ...]:
    return tuple(f"x{i}" for i in range(count))
