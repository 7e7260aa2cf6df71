"""What a study is, as JSON."""

import dataclasses
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from kembo.kernels import Kernel
from kembo.objectives import Direction, Objective
from kembo.policies.base import Policy
from kembo.runs.file import Description
from kembo.space import Candidates, Choice, Space

# A file can name the public classes of these modules, and nothing else.
_HOMES = ("kembo.space", "kembo.objectives", "kembo.policies", "kembo.kernels")
_FUNCTION = {"class": "function"}
_ARGUMENTS = ("space", "constraints", "direction", "objective", "policy", "seed")  # of `Study`


def to_json(value: Any) -> Any:
    """An object is {"class": its name, "fields": its arguments}. Of a function, only its presence is kept."""
    if callable(value) and not isinstance(value, Kernel):
        return _FUNCTION
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, str | int | float | None):
        return value
    if isinstance(value, list | tuple):
        return [to_json(entry) for entry in value]
    if isinstance(value, Mapping):
        return {"entries": {name: to_json(entry) for name, entry in value.items()}}
    if isinstance(value, Choice):
        fields: dict[str, Any] = {"options": value.options}
    elif isinstance(value, Candidates):
        fields = {"table": {name: [row[name] for row in value.rows] for name in value.rows[0]}}
    elif dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.init}
    else:
        fields = {}
    return {"class": type(value).__name__, "fields": {name: to_json(entry) for name, entry in fields.items()}}


def from_json(value: Any, function: Callable[[Any], float] | None = None) -> Any:
    if isinstance(value, list):
        return tuple(from_json(entry, function) for entry in value)
    if not isinstance(value, dict):
        return value
    if "entries" in value:
        return {name: from_json(entry, function) for name, entry in value["entries"].items()}
    if value == _FUNCTION:
        if function is None:
            raise ValueError("the study was defined with a function, which is never stored; pass it again as of=")
        return function
    try:
        return _class(value["class"])(**{name: from_json(entry, function) for name, entry in value["fields"].items()})
    except TypeError as error:
        raise ValueError(f"the study's {value['class']} is from a newer kembo ({error}); upgrade this one") from None


def _class(name: str) -> type:
    for home in _HOMES:
        found = getattr(import_module(home), name, None)
        if isinstance(found, type) and (dataclasses.is_dataclass(found) or found in (Choice, Candidates)):
            return found
    raise ValueError(
        f"the study uses {name}, which this kembo does not have; upgrade it, or resume with Study(..., policy=, path=)"
    )


def describe(space: Space, direction: Direction, objective: Objective, policy: Policy, seed: int) -> Description:
    values = (space.definition, space.constraints, direction, objective, policy, seed)
    return dict(zip(_ARGUMENTS, map(to_json, values), strict=True))


def check_known(stored: Description) -> None:
    """An argument from a later release may change what the trials mean, so it cannot be ignored."""
    if unknown := [name for name in stored if name not in _ARGUMENTS]:
        raise ValueError(f"the study uses {', '.join(unknown)}, from a newer kembo; upgrade this one")


def arguments(stored: Description, of: Callable[[Any], float] | None) -> dict[str, Any]:
    check_known(stored)
    if of is not None and not (callable(of) and stored["objective"]["fields"]["of"] == _FUNCTION):
        raise ValueError(
            "of= is only for giving back the function that the study's objective was defined with; "
            "for another objective, use recommend(objective=...)"
        )
    return {name: from_json(value, of) for name, value in stored.items()}
