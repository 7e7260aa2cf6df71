"""How a row differs from the trial that it stands for, allowing for the digits that a spreadsheet drops."""

import math
from decimal import Decimal
from typing import Any

from kembo.runs.censored import StoredNumber, ends
from kembo.runs.ledger import Ledger
from kembo.runs.store import Event
from kembo.runs.trials import named_state
from kembo.space import Parameter

_FEWEST_DIGITS = 6  # that Excel keeps of a number with no format; one that is cut shorter was changed on purpose
_WRITTEN_WHOLE = 1e11  # below this, Excel drops no digit before the decimal point
# Shares of a control's range: a change below the first is no edit, and one above the second is, however it is written.
_NEGLIGIBLE, _NOTICEABLE = 1e-7, 1e-4


def same_number(first: StoredNumber, second: StoredNumber, digits: int = _FEWEST_DIGITS) -> bool:
    """Whether one is the other, perhaps rounded to this many significant digits or more."""
    if isinstance(first, str) or isinstance(second, str):
        return all(map(same_number, ends(first), ends(second), [digits] * 2))
    if math.isclose(first, second, rel_tol=1e-13):  # no spreadsheet keeps more than 15 digits
        return True
    size = max(abs(first), abs(second))
    if not math.isfinite(size):
        return False
    last = max(int(Decimal(f"{number:.15g}").normalize().as_tuple().exponent) for number in (first, second))
    place = min(last, math.floor(math.log10(size)) + 1 - digits, 0 if size < _WRITTEN_WHOLE else last)
    return abs(first - second) <= 0.500001 * 10.0**place


def is_shortened(control: Parameter, number: float, whole: float) -> bool:
    """Whether a setting is the `whole` one, or that with digits dropped which do not matter to the control."""
    roundings = (float(f"{whole:.{digits}g}") for digits in range(_FEWEST_DIGITS, 16))
    return number == whole or (abs(number - whole) <= control._leeway(whole, _NOTICEABLE) and number in roundings)


def settings_used(ledger: Ledger, given: dict[str, Any] | None, before: dict[str, Any]) -> dict[str, Any]:
    """`before` itself, unless a setting was edited."""
    edits = {}
    for name, setting in (given or {}).items():
        parameter = ledger.space.parameters[name]
        first, second = parameter._encode(setting, name), parameter._encode(before[name], name)
        share = _NOTICEABLE if same_number(first, second) else _NEGLIGIBLE
        if abs(first - second) > parameter._leeway(second, share) and not is_shortened(parameter, first, second):
            edits[name] = setting
    return {**before, **edits} if edits else before


def conflict(ledger: Ledger, id: int, event: Event, *, tolerance: float = 0.0) -> str | None:
    """How the recorded result differs from this one, if it does. What either leaves blank is no difference."""

    def same(first: StoredNumber, second: StoredNumber) -> bool:
        pairs = zip(ends(first), ends(second), strict=True)
        return all(same_number(*pair) or math.isclose(*pair, rel_tol=tolerance) for pair in pairs)

    standing = ledger.endings[id]
    if standing["kind"] != event["kind"] or not same(standing.get("value", 0), event.get("value", 0)):
        return {"tell": f"as {standing.get('value')}", "fail": "as failed", "cancel": "as cancelled"}[standing["kind"]]
    old = measured_state(standing)
    for name, number in measured_state(event).items():
        if name in old and not same(old[name], number):
            return f"with {name} = {old[name]}"
    known = ledger.context.decode(ledger.history.contexts[id])
    return next(
        (f"with {name} = {known[name]!r}" for name in _new_conditions(ledger, id, event) if name in known), None
    )


def fills_blanks(ledger: Ledger, id: int, event: Event) -> bool:
    """Whether it gives a state or a condition that the recorded result lacks."""
    return bool(
        measured_state(event).keys() - measured_state(ledger.endings[id]).keys() or _new_conditions(ledger, id, event)
    )


def _new_conditions(ledger: Ledger, id: int, event: Event) -> dict[str, Any]:
    """Those of its conditions that the trial lacks, or has otherwise."""
    if "context" not in event:
        return {}
    given, known = ledger.context.encode(event["context"]).tolist(), ledger.history.contexts[id].tolist()
    return {
        name: event["context"][name]
        for name, new, old in zip(ledger.context.names, given, known, strict=True)
        if name in event["context"] and (math.isnan(old) or not same_number(new, old))
    }


def completed(ledger: Ledger, id: int, event: Event, *, replaces_state: bool) -> Event:
    """The event that ends this trial, with what the row leaves blank taken from the ending that it replaces."""
    standing = ledger.endings.get(id, {})
    context = standing.get("context", {}) | _new_conditions(ledger, id, event)
    event = {key: entry for key, entry in event.items() if key != "context"} | ({"context": context} if context else {})
    if event["kind"] == "tell" and event["state"] is None:
        event["state"] = standing.get("state")
    elif event["kind"] == "tell" and not replaces_state:
        event["state"] = event["state"] | measured_state(standing)
    return event


def measured_state(event: Event) -> dict[str, StoredNumber]:
    return {name: number for name, number in named_state(event.get("state") or {}).items() if number is not None}
