"""What a study is, as JSON."""

import dataclasses
import json
import zlib
from collections.abc import Callable, Iterable, Mapping
from importlib import import_module
from typing import Any

import numpy as np

from kembo.kernels import Kernel
from kembo.outcome_constraints import OutcomeConstraint
from kembo.runs.file import Description
from kembo.space import Candidates, Choice, LinearConstraint, Space

# A file can name the public classes of these modules, and nothing else.
_HOMES = ("kembo.space", "kembo.objectives", "kembo.outcome_constraints", "kembo.policies", "kembo.kernels")
_FUNCTION = {"class": "function"}
_ARGUMENTS = ("space", "constraints", "direction", "objective", "policy", "seed")  # of `Study`
OPTIONAL = ("context", "previously", "retired", "spans")  # written only when used; the last two are the space's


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


def sorted_constraints(constraints: Any) -> tuple[tuple[Any, ...], list[LinearConstraint], list[OutcomeConstraint]]:
    """All of them as given, those on the controls, and those on outputs."""
    given = tuple(constraints) if isinstance(constraints, Iterable) else (constraints,)
    if not all(isinstance(each, LinearConstraint | OutcomeConstraint) for each in given):
        raise TypeError(
            f"constraints must be a list of kembo.LinearConstraint and kembo.OutcomeConstraint, got {constraints!r}"
        )
    linear = [each for each in given if isinstance(each, LinearConstraint)]
    return given, linear, [each for each in given if isinstance(each, OutcomeConstraint)]


def with_past(space: Space, previously: Mapping[str, Any] | None) -> tuple[Space, dict[str, Any]]:
    """The earlier settings, checked, and a space that can express them: an option that is not on offer is retired."""
    if not isinstance(previously, Mapping | None):
        raise TypeError(f"previously must map the names of new controls to their earlier settings, got {previously!r}")
    checked, retired = {}, {}
    for name, value in (previously or {}).items():
        if name not in space.names:
            raise ValueError(f"previously names {name!r}, but the controls are {list(space.names)}")
        control = space.parameters[name]
        if isinstance(control, Choice) and (gone := control._lacks([value])):
            control, retired[name] = Choice(gone), gone
        checked[name] = control._decode(control._encode(value, f"previously[{name!r}]"))
    return Space(space.definition, space.constraints, retired=retired) if retired else space, checked


def describe(arguments: Mapping[str, Any]) -> Description:
    return {name: to_json(value) for name, value in arguments.items() if value or name not in OPTIONAL}


def fingerprint(space: Space, objective: object, constraints: object) -> int:
    """A number that changes with the question to which a recommendation is the answer."""
    return zlib.crc32(json.dumps(to_json([space.definition, objective, constraints]), sort_keys=True).encode())


def space_of(stored: Description) -> Space:
    """Without its constraints."""
    return Space(from_json(stored["space"]), retired=optional(stored, "retired"), spans=optional(stored, "spans"))


def optional(stored: Description, name: str) -> dict[str, Any]:
    return dict(from_json(stored.get(name, {"entries": {}})))


def _functions(value: Any) -> int:
    if value == _FUNCTION or not isinstance(value, list | dict):
        return int(value == _FUNCTION)
    return sum(map(_functions, value.values() if isinstance(value, dict) else value))


def check_known(stored: Description) -> None:
    """An argument from a later release may change what the trials mean, so it cannot be ignored."""
    if unknown := [name for name in stored if name not in _ARGUMENTS + OPTIONAL]:
        raise ValueError(f"the study uses {', '.join(unknown)}, from a newer kembo; upgrade this one")


def arguments(stored: Description, of: Callable[[Any], float] | None) -> dict[str, Any]:
    check_known(stored)
    functions = _functions([stored["objective"], stored["constraints"]])
    if functions > 1:
        raise ValueError(
            "the study's objectives and limits use several functions, which are never stored; "
            "resume it with Study(..., path=)"
        )
    if of is not None and not (callable(of) and functions):
        raise ValueError(
            "of= is only for giving back the function that the study's objective was defined with; "
            "for another objective, use recommend(objective=...)"
        )
    return {name: from_json(value, of) for name, value in stored.items() if name not in ("retired", "spans")}
