"""Rows that name a trial: its result, the settings really used, or a correction."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from kembo.runs.ledger import Ledger
from kembo.runs.store import Event
from kembo.space import Choice
from kembo.tables.entries import OWN_IDS, Entry


def answer_events(
    ledger: Ledger, entries: Sequence[Entry], tally: Counter[str], *, file: str | None, correct: bool
) -> list[Event]:
    events: list[Event] = []
    places: dict[int, str] = {}
    for entry in entries:
        id = _checked_id(ledger, entry, places)
        standing = ledger.endings.get(id)
        if entry.ending is None:
            reopened = bool(standing and correct and entry.reopens)
            tally["corrected" if reopened else "known" if standing else "pending"] += 1
            events += [{"kind": "retract", "id": id}] * reopened
            continue
        event = {**entry.ending, "id": id, "file": file}
        before = ledger.trial(id).params
        used = _settings(ledger, entry.params, before)
        if standing:
            change = "with other settings" if used is not before else _conflict(standing, event)
            if not change and _adds_nothing(standing, event):
                tally["known"] += 1
                continue
            if change and not correct:
                raise ValueError(
                    f"{entry.place}: trial {id} is already recorded {change}; "
                    "if this row is right, repeat the command with --correct"
                )
            events.append({"kind": "retract", "id": id})
            if event["kind"] == "tell" and event["state"] is None:
                event["state"] = standing.get("state")
            elif not change:
                event["state"] = {**event["state"], **named_state(standing)}
        if used is not before or (standing and "params" in standing):
            event["params"] = used
        tally["corrected" if standing else event["kind"]] += 1
        tally["edited"] += used is not before
        events.append(event)
    return events


def _checked_id(ledger: Ledger, entry: Entry, places: dict[int, str]) -> int:
    assert entry.id is not None
    try:
        id = ledger.known_id(entry.id)
    except ValueError as error:
        raise ValueError(f"{entry.place}: {error}; leave the id blank for a run of your own, or, {OWN_IDS}") from None
    if id in places:
        raise ValueError(f"{entry.place}: trial {id} is also in {places[id]}; for a repeat run, leave the id blank")
    if entry.seed not in (None, ledger.asks[id]["seed"]):
        raise ValueError(f"{entry.place}: this is not the seed of trial {id}; is the sheet from another study?")
    places[id] = entry.place
    return id


def _settings(ledger: Ledger, given: dict[str, Any] | None, before: dict[str, Any]) -> dict[str, Any]:
    """`before` itself, unless a setting was edited by more than the digits that a spreadsheet drops."""
    edits = {}
    for name, setting in (given or {}).items():
        parameter = ledger.space.parameters[name]
        if isinstance(parameter, Choice):
            same = parameter._encode(setting, name) == parameter._encode(before[name], name)
        else:
            slack = 1e-7 * (abs(setting) if parameter.log else parameter.high - parameter.low)
            same = setting == before[name] or (
                isinstance(setting, float) and math.isclose(setting, before[name], rel_tol=1e-14, abs_tol=slack)
            )
        if not same:
            edits[name] = setting
    return {**before, **edits} if edits else before


def _conflict(standing: Event, event: Event) -> str | None:
    """How the standing result differs, if it does. A state that was blank may be filled in later."""
    was = {"tell": f"as {standing.get('value')}", "fail": "as failed", "cancel": "as cancelled"}[standing["kind"]]
    if standing["kind"] != event["kind"] or not same_number(standing.get("value", 0), event.get("value", 0)):
        return was
    old = named_state(standing)
    for name, number in named_state(event).items():
        if name in old and not same_number(old[name], number):
            return f"with {name} = {old[name]}"
    return None


def _adds_nothing(standing: Event, event: Event) -> bool:
    return named_state(event).keys() <= named_state(standing).keys()


def named_state(event: Event) -> dict[str, float]:
    """The states that were measured."""
    state = event.get("state") or {}
    pairs = state.items() if isinstance(state, dict) else ((f"x{i}", number) for i, number in enumerate(state))
    return {name: number for name, number in pairs if number is not None}


def same_number(first: float, second: float) -> bool:
    """Spreadsheets keep 15 digits."""
    return math.isclose(first, second, rel_tol=1e-13)
