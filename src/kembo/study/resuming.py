"""Which changes to a study its file's trials can survive."""

import json
from contextlib import suppress
from typing import Any

from kembo._checks import same_names
from kembo._warn import warn
from kembo.objectives import Direction
from kembo.policies.base import Policy
from kembo.runs.file import Description, FileStore
from kembo.runs.ledger import Ledger
from kembo.space import Choice, Parameter, Space
from kembo.study.definition import check_known, from_json, to_json


def refusal(store: FileStore, cause: object) -> ValueError:
    return ValueError(f"{store.path} cannot be resumed like this, and was left untouched: {cause}")


def inherit(
    store: FileStore, stored: Description, space: Space, direction: Direction, seed: int | None, policy: Policy | None
) -> tuple[int, Policy]:
    """The seed and policy to go on with. Refuses what marks another study altogether."""
    try:
        check_known(stored)
        same_names(space.names, Space(from_json(stored["space"])).names, "the controls differ from the file's")
        if direction != stored["direction"]:
            raise ValueError(f"its direction is {stored['direction']!r}, not {direction!r}")
        if seed not in (None, stored["seed"]):
            raise ValueError(f"its seed is {stored['seed']}, not {seed}")
        return stored["seed"], policy or from_json(stored["policy"])
    except ValueError as error:
        raise refusal(store, f"{error}. To start another study, use another path") from None


def record_changes(store: FileStore, stored: Description, description: Description, ledger: Ledger) -> None:
    changed = [name for name, value in description.items() if _text(value) != _text(stored[name])]
    if not changed:
        return
    with store.writing():
        ledger.sync()
        before = Space(from_json(stored["space"]))
        if not _interchangeable(before, ledger.space) and any(map(store.is_live, ledger.held.values())):
            raise refusal(store, "an optimize is running with other options or types; stop it first")
        store.describe(description)
    for name in ("objective", "policy"):
        if name in changed:
            warn(f"the {name} of {store.path} has changed; its trials are kept")


def _text(value: Any) -> str:
    """Arguments are compared as text, since the order of controls matters, and True is not 1."""
    with suppress(ValueError):  # rebuilt if possible, to fill in any field that is newer than the file
        value = to_json(from_json(value))
    return json.dumps(value)


def _interchangeable(first: Space, second: Space) -> bool:
    """Whether each space can express every trial that the other might suggest."""

    def expressible(parameter: Parameter, other: Parameter) -> bool:
        if isinstance(parameter, Choice) or isinstance(other, Choice):
            return set(map(repr, getattr(parameter, "options", ()))) == set(map(repr, getattr(other, "options", ())))
        return type(parameter) is type(other) and not (other.log and parameter.low <= 0)

    pairs = [(first.parameters[name], second.parameters[name]) for name in first.names]
    return all(expressible(one, other) and expressible(other, one) for one, other in pairs)
