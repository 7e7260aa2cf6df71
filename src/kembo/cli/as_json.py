"""What `--json` prints. A key, once released, keeps its meaning and its type."""

import json
import math
from typing import Any

from kembo.cli.findings import Baseline, Findings
from kembo.cli.measures import keys_of
from kembo.cli.outlook import Outlook
from kembo.cli.study_file import StudyFile
from kembo.outcome_constraints import OutcomeConstraint
from kembo.study.confirmation import Confirmation, Measurement
from kembo.study.recommendation import ConstraintEstimate, Estimate, Recommendation, TradeOff
from kembo.study.selection import Selection
from kembo.study.snapshot import Snapshot

_RECOMMENDATION = (
    *("params", "estimate", "lower", "upper", "kind", "level", "runs", "runs_here", "failures", "failures_here"),
    *("best_draw", "best_draw_params", "notes", "remaining_gain", "context"),
)
_CONFIRMATION = (
    "params",
    "against",
    "verdict",
    "limits_verdict",
    "budget",
    "runs",
    "failures",
    "finished",
    "tries",
    "notes",
)


def say_json(content: object) -> None:
    print(json.dumps(_finite(content), indent=2, allow_nan=False))


def study_json(file: StudyFile, now: Snapshot, found: Findings) -> dict[str, Any]:
    objectives = [section.model_dump(exclude_none=True) for section in file.contents.objective]
    pending = map(now.trial, sorted(now.history.pending))
    return {
        "direction": file.contents.direction,
        "objective": objectives[0],
        "objectives": objectives,
        "value_name": file.columns.value,
        "counts": now.counts,
        "fixed": found.held.fixed,
        "recommendation": found.recommendation and _recommendation(found.recommendation, found),
        "not_ready": found.not_ready,
        "baseline": found.baseline and _baseline(found.baseline),
        "front": None if found.front is None else list(map(_trade_off, found.front)),
        "confirmation": found.confirmation and confirmation_json(found.confirmation),
        "pending": [{"id": t.id, "seed": t.seed, "params": t.params, "context": t.context} for t in pending],
        "failed": [{"id": id, "params": now.trial(id).params, "reason": why} for id, why in now.reasons.items()],
    }


def outlook_json(outlook: Outlook) -> dict[str, Any]:
    return {
        "params": outlook.params,
        "context": outlook.context,
        "estimates": list(map(_estimate, outlook.estimates)),
        **_limits(outlook),
        "outside": outlook.faults,
    }


def confirmation_json(found: Confirmation) -> dict[str, Any]:
    parts = {
        "estimates": found.estimates,
        "baseline": found.baseline,
        "differences": found.differences,
        "limits": found.constraints,
    }
    own = {name: getattr(found, name) for name in _CONFIRMATION}
    return own | {name: list(map(_measurement, each)) for name, each in parts.items()}


def selection_json(found: Selection) -> dict[str, Any]:
    names = ("params", "guaranteed", "runs", "survivors", "among", "tolerance", "level", "notes")
    return {name: getattr(found, name) for name in names}


def _measurement(found: Measurement) -> dict[str, Any]:
    what = {"limit": _keys(found.constraint)} if found.constraint else {"objective": keys_of(found.objective)}
    return what | _interval(found) | {name: getattr(found, name) for name in ("runs", "assumes", "too_few", "verdict")}


def _recommendation(best: Recommendation, found: Findings) -> dict[str, Any]:
    means = {mean.objective.of: _interval(mean) for mean in found.means}
    own = {name: getattr(best, name) for name in _RECOMMENDATION}
    return own | _limits(best) | {"mean": means.pop(None, None), "states": means}


def _baseline(baseline: Baseline) -> dict[str, Any]:
    return outlook_json(baseline.outlook) | {
        "runs_here": baseline.runs_here,
        "gain": baseline.gain and _interval(baseline.gain),
        "probability_better": baseline.probability_better,
    }


def _trade_off(option: TradeOff) -> dict[str, Any]:
    return {
        "params": option.params,
        "estimates": list(map(_estimate, option.estimates)),
        **_limits(option),
        "runs_here": option.runs_here,
        "notes": option.notes,
    }


def _limits(found: Recommendation | TradeOff | Outlook) -> dict[str, Any]:
    return {"feasible_probability": found.feasible_probability, "limits": list(map(_limit, found.constraints))}


def _limit(found: ConstraintEstimate) -> dict[str, Any]:
    return {"limit": _keys(found.constraint), **_interval(found), "probability": found.probability}


def _keys(limit: OutcomeConstraint) -> dict[str, Any]:
    bounds = {"at_most": limit.at_most, "at_least": limit.at_least}
    return keys_of(limit.objective) | {key: bound for key, bound in bounds.items() if bound is not None}


def _estimate(found: Estimate) -> dict[str, Any]:
    return {"objective": keys_of(found.objective), **_interval(found)}


def _interval(found: Estimate | ConstraintEstimate | Measurement) -> dict[str, Any]:
    return {"estimate": found.estimate, "lower": found.lower, "upper": found.upper, "level": found.level}


def _finite(content: Any) -> Any:
    """JSON has no infinity, so a number that the runs cannot give is null."""
    if isinstance(content, dict):
        return {key: _finite(entry) for key, entry in content.items()}
    if isinstance(content, list | tuple):
        return list(map(_finite, content))
    return None if isinstance(content, float) and not math.isfinite(content) else content
