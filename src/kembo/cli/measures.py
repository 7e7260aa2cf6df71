"""Objectives as a flag spells them, and as they are named in what is printed."""

import re
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from kembo.cli.outlook import Outlook
from kembo.cli.settings import match_name
from kembo.cli.study_file import OBJECTIVES, built_measure
from kembo.objectives import Objective
from kembo.outcome_constraints import OutcomeConstraint
from kembo.study.recommendation import ConstraintEstimate, Estimate, TradeOff
from kembo.tables.table import listed

_STATISTICS = {  # a flag's word for each, and the study file's type and key
    "cvar": ("cvar", "tail"),
    "quantile": ("quantile", "level"),
    "above": ("probability", "above"),
    "below": ("probability", "below"),
    "aversion": ("mean-variance", "aversion"),
}
_MEASURE = re.compile(
    rf"(?P<way>min|max)(?:imi[sz]e)?:(?P<of>.+?)(?::(?P<word>{'|'.join(_STATISTICS)})=(?P<number>[^:]*))?",
    re.IGNORECASE,
)


def read_measure(flag: str, text: str, value: str, states: Sequence[str]) -> Objective:
    """Such as max:yield, or min:cost:cvar=0.1."""
    outputs, match = [value, *states], _MEASURE.fullmatch(text.strip())
    if not match or not (of := match_name(match["of"], outputs)):
        raise ValueError(
            f"{flag} {text}: write min: or max:, then one of {listed(outputs)}. For other than the mean, "
            "add :cvar=0.1, :quantile=0.95, :above=20, :below=20 or :aversion=0.5"
        )
    keys: dict[str, Any] = {"type": "mean", "of": of, "direction": f"{match['way'].lower()}imize"}
    try:
        if match["word"]:
            keys["type"], key = _STATISTICS[match["word"].lower()]
            if not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", match["number"]):
                raise ValueError(f"{match['word']} needs a plain number, such as 0.1")
            keys[key] = float(match["number"])
        return built_measure(keys, value)
    except ValueError as error:
        raise ValueError(f"{flag} {text}: {error}") from None


def named(objective: Objective, value: str) -> str:
    """With the value's heading, where Python leaves it unnamed."""
    return str(replace(objective, of=objective.of or value))


def named_limit(limit: OutcomeConstraint, value: str) -> str:
    return str(replace(limit, objective=replace(limit.objective, of=limit.objective.of or value)))


def by_heading(found: TradeOff | Outlook, value: str) -> dict[str, Estimate | ConstraintEstimate]:
    """The figures of one row of a table. A measure that is both an objective and limited comes once."""
    columns: dict[str, Estimate | ConstraintEstimate] = {}
    for estimate in found.estimates:
        name = named(estimate.objective, value)
        columns[f"{name} ({estimate.objective.direction})" if name in columns else name] = estimate
    for each in found.constraints:
        limit = each.constraint
        by_bound = limit.objective._needs_direction  # the bound says which tail is meant
        columns.setdefault(named_limit(limit, value) if by_bound else named(limit.objective, value), each)
    return columns


def keys_of(objective: Objective) -> dict[str, Any]:
    """As in a study file."""
    (kind,) = (kind for kind, (make, _, _) in OBJECTIVES.items() if type(objective) is make)
    given = {field.name: getattr(objective, field.name) for field in fields(objective)}
    return {"type": kind} | {key: entry for key, entry in given.items() if entry is not None}
