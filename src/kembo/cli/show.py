"""`kembo show`: the study as text, JSON, a report or a sheet."""

import json
import math
from dataclasses import fields
from pathlib import Path
from typing import Any

from kembo._files import whole_file
from kembo.cli.study_file import StudyFile
from kembo.cli.terminal import counted, say
from kembo.errors import NotReady
from kembo.study.recommendation import Recommendation
from kembo.study.snapshot import Snapshot
from kembo.study.study import snapshot
from kembo.tables import check_new_sheet, write_sheet
from kembo.tables.table import listed

_LEVEL = 0.9


def show(path: Path, *, as_json: bool, html: Path | None, table: Path | None) -> None:
    file = StudyFile(path)
    if html and html.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{html.name}: a report's name must end in .html")
    if html and not html.parent.is_dir():
        raise ValueError(f"the folder {html.parent} does not exist")
    if table:
        check_new_sheet(table)
    study = file.open(create=False)
    with snapshot(study) as now:
        if as_json:
            print(json.dumps(_as_json(file, now), indent=2, allow_nan=False))
        else:
            say_summary(file, now)
    if html:
        from kembo.report import to_html

        page = to_html(study, title=path.stem, value_name=file.columns.value)
        with whole_file(html, overwrite=True) as draft:
            draft.write(page.encode(errors="replace"))
        say(f"Wrote {html}.", aside=True)
    if table:
        with snapshot(study) as now:
            write_sheet(table, now.sheet(range(len(now.history)), value=file.columns.value, state=file.columns.state))
        say(f"Wrote {table}.", aside=True)


def say_summary(file: StudyFile, now: Snapshot) -> None:
    found = _recommendation(now)
    counts = ", ".join(f"{count:,} {status}" for status, count in now.counts.items() if count)
    say(f"{file.path.name} ({file.columns.value}): {counted(len(now.history), 'trial')}{counts and ': '}{counts}")
    say(str(found) if isinstance(found, Recommendation) else f"No recommendation yet: {found}.")
    if now.history.pending:
        say(f"Pending: {listed(sorted(now.history.pending), most=20)}")
    failures = _failures(now)
    for failure in failures[-3:]:
        say(f"Trial {failure['id']} failed: {failure['reason']}")
    if len(failures) > 3:
        say(f"({len(failures) - 3:,} earlier failures are in the report, the table and the JSON.)")


def _as_json(file: StudyFile, now: Snapshot) -> dict[str, Any]:
    found = _recommendation(now)
    recommendation = None
    if isinstance(found, Recommendation):
        names = [
            field.name
            for field in fields(found)
            if field.name not in ("objective", "direction", "constraints", "_spans")
        ]
        entries = {name: getattr(found, name) for name in names}
        recommendation = {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in entries.items()}
    pending = map(now.trial, sorted(now.history.pending))
    return {
        "direction": file.contents.direction,
        "objective": file.contents.objective[0].model_dump(exclude_none=True),
        "value_name": file.columns.value,
        "counts": now.counts,
        "recommendation": recommendation,
        "not_ready": None if recommendation else str(found),
        "pending": [{"id": trial.id, "seed": trial.seed, "params": trial.params} for trial in pending],
        "failed": _failures(now),
    }


def _recommendation(now: Snapshot) -> Recommendation | NotReady:
    try:
        return now.recommend(now.goal.objective, _LEVEL)
    except NotReady as error:
        return error


def _failures(now: Snapshot) -> list[dict[str, Any]]:
    return [{"id": id, "params": now.trial(id).params, "reason": reason} for id, reason in now.reasons.items()]
