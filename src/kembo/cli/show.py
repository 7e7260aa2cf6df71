"""`kembo show`: the study as text, JSON, a report or a sheet."""

import json
import math
from dataclasses import fields
from pathlib import Path
from typing import Any

from kembo.cli.study_file import StudyFile
from kembo.cli.terminal import counted, say
from kembo.errors import NotReady
from kembo.policies.history import Status
from kembo.study.recommendation import Recommendation
from kembo.study.study import Study
from kembo.study.tables import check_new_sheet, write_trials
from kembo.study.tables.table import listed


def show(path: Path, *, as_json: bool, html: Path | None, table: Path | None) -> None:
    file = StudyFile(path)
    if html and html.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{html.name}: a report's name must end in .html")
    if html and not html.parent.is_dir():
        raise ValueError(f"the folder {html.parent} does not exist")
    if table:
        check_new_sheet(table)
    study = file.open(create=False)
    if as_json:
        print(json.dumps(_as_json(file, study), indent=2, allow_nan=False))
    else:
        say_summary(file, study)
    if html:
        from kembo.report import to_html

        html.write_text(to_html(study, title=path.stem, value_name=file.columns.value), encoding="utf-8")
        say(f"Wrote {html}.", aside=True)
    if table:
        ledger = study._ledger
        write_trials(table, ledger, range(len(ledger.asks)), value=file.columns.value, state=file.columns.state)
        say(f"Wrote {table}.", aside=True)


def say_summary(file: StudyFile, study: Study) -> None:
    found, ledger = _recommendation(study), study._ledger
    counts = ", ".join(f"{count:,} {status}" for status, count in ledger.counts().items() if count)
    say(f"{file.path.name} ({file.columns.value}): {counted(len(ledger.asks), 'trial')}{counts and ': '}{counts}")
    say(str(found) if isinstance(found, Recommendation) else f"No recommendation yet: {found}.")
    if ledger.history.pending:
        say(f"Pending: {listed(sorted(ledger.history.pending), most=20)}")
    failures = _failures(study)
    for failure in failures[-3:]:
        say(f"Trial {failure['id']} failed: {failure['reason']}")
    if len(failures) > 3:
        say(f"({len(failures) - 3:,} earlier failures are in the report, the table and the JSON.)")


def _as_json(file: StudyFile, study: Study) -> dict[str, Any]:
    found, ledger = _recommendation(study), study._ledger
    recommendation = None
    if isinstance(found, Recommendation):
        names = [field.name for field in fields(found) if field.name not in ("objective", "direction")]
        entries = {name: getattr(found, name) for name in names}
        recommendation = {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in entries.items()}
    pending = map(ledger.trial, sorted(ledger.history.pending))
    return {
        "direction": study.direction,
        "objective": file.contents.objective.model_dump(exclude_none=True),
        "value_name": file.columns.value,
        "counts": ledger.counts(),
        "recommendation": recommendation,
        "not_ready": None if recommendation else str(found),
        "pending": [{"id": trial.id, "seed": trial.seed, "params": trial.params} for trial in pending],
        "failed": _failures(study),
    }


def _recommendation(study: Study) -> Recommendation | NotReady:
    try:
        return study.recommend()
    except NotReady as error:
        return error


def _failures(study: Study) -> list[dict[str, Any]]:
    ledger = study._ledger
    return [
        {"id": id, "params": ledger.trial(id).params, "reason": ledger.endings[id]["reason"]}
        for id in ledger.history.ids(Status.FAILED).tolist()
    ]
