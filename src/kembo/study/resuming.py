"""Which changes to a study its file's trials can survive."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from kembo._checks import same_names
from kembo._warn import warn
from kembo.policies.base import Policy
from kembo.runs.file import Description, FileStore
from kembo.runs.ledger import Ledger
from kembo.space import Choice, Parameter, Space
from kembo.study.definition import OPTIONAL, Definition, check_known, from_json, optional, space_of, to_json


def refusal(store: FileStore, cause: object) -> ValueError:
    return ValueError(f"{store.path} cannot be resumed like this, and was left untouched: {cause}")


def resumed(
    store: FileStore, stored: Description, given: Definition, *, seed: int | None, policy: Policy | None
) -> Definition:
    """The definition to go on with. Refuses what marks another study altogether.

    `seed` and `policy` are as the user gave them: if None, the file's are used.
    """
    try:
        check_known(stored)
        if given.direction != stored["direction"]:
            raise ValueError(f"its direction is {stored['direction']!r}, not {given.direction!r}")
        if seed not in (None, stored["seed"]):
            raise ValueError(f"its seed is {stored['seed']}, not {seed}")
        policy, earlier = policy or from_json(stored["policy"]), space_of(stored)
        previously = _earlier_settings(given, earlier.names, optional(stored, "previously"))
    except ValueError as error:
        raise refusal(store, f"{error}. To start another study, use another path") from None
    return replace(given, space=given.space.after(earlier), policy=policy, seed=stored["seed"], previously=previously)


def _earlier_settings(given: Definition, before: tuple[str, ...], known: dict[str, Any]) -> dict[str, Any]:
    """What each control that was ever added had been before. The file remembers it, so it need be said only once."""
    added = [name for name in given.space.names if name not in before]
    unsaid = [name for name in added if name not in given.previously]
    kept = [name for name in given.space.names if name in before]
    try:
        same_names(kept + unsaid, before, "the controls differ from the file's")
    except ValueError as error:
        if not unsaid:
            raise
        raise ValueError(
            f"{error}. To add a control, say what it was in the earlier runs: previously={{{unsaid[0]!r}: ...}}"
        ) from None
    return known | {name: value for name, value in given.previously.items() if name in added or name in known}


def record_changes(store: FileStore, stored: Description, description: Description, ledger: Ledger) -> None:
    changed = [name for name in {*description, *OPTIONAL} if _text(description.get(name)) != _text(stored.get(name))]
    if not changed:
        return
    with store.writing():
        ledger.sync()
        before = space_of(stored)
        if not _interchangeable(before, ledger.space) and any(map(store.is_live, ledger.runners)):
            raise refusal(
                store, "an optimize or a confirm is running with other controls, options or types; stop it first"
            )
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

    if set(first.names) != set(second.names):
        return False
    pairs = [(first.parameters[name], second.parameters[name]) for name in first.names]
    return all(expressible(one, other) and expressible(other, one) for one, other in pairs)
