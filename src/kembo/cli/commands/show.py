"""`kembo show` and `kembo report`: the study as text, JSON, a report or a sheet."""

from collections.abc import Sequence
from pathlib import Path

from kembo._files import whole_file
from kembo.cli.as_json import say_json
from kembo.cli.measures import read_measure
from kembo.cli.settings import read_held
from kembo.cli.study_file import StudyFile
from kembo.cli.terminal import say
from kembo.errors import InputError
from kembo.findings.forecasts import faults_of
from kembo.findings.study import Findings, findings_of
from kembo.objectives import Objective
from kembo.policies.problem import MOST_OBJECTIVES
from kembo.study.snapshot import Snapshot
from kembo.study.study import Study, snapshot
from kembo.tables import check_new_sheet, write_sheet
from kembo.tables.table import listed


def show(
    path: Path,
    *,
    as_json: bool,
    html: Path | None,
    table: Path | None,
    fixed: Sequence[str],
    context: Sequence[str],
    front: Sequence[str],
) -> None:
    file = StudyFile(path)
    if html:
        check_report(html)
    if table:
        check_new_sheet(table)
    study = file.open(create=False)
    found = _findings(file, study, fixed, context, front, sections=as_json or bool(html))
    if as_json:
        objectives = [each.model_dump(exclude_none=True) for each in file.contents.objective]  # in the file's words
        say_json(found.to_dict() | {"objective": objectives[0], "objectives": objectives})
    else:
        say_summary(file, study, found)
    if table:
        with snapshot(study) as now:
            write_sheet(table, now.sheet(range(len(now.history)), value=file.columns.value, state=file.columns.state))
        say(f"Wrote {table}.", aside=True)
    if html:
        _write_report(file, found, html)


def report(path: Path, *, out: Path | None, fixed: Sequence[str], context: Sequence[str]) -> None:
    file, out = StudyFile(path), out or path.with_suffix(".html")
    check_report(out)
    _write_report(file, _findings(file, file.open(create=False), fixed, context, sections=True), out)


def _findings(
    file: StudyFile,
    study: Study,
    fixed: Sequence[str] = (),
    context: Sequence[str] = (),
    front: Sequence[str] = (),
    *,
    sections: bool = False,
) -> Findings:
    with snapshot(study) as now:
        held, measures = read_held(now, fixed, context), _measures(file, now, front)
    value, states = file.columns.value, file.columns.state
    return findings_of(study, value_name=value, **held._asdict(), front=measures, states=states, sections=sections)


def say_summary(file: StudyFile, study: Study, found: Findings | None = None) -> None:
    say(f"{file.path.name} ({file.columns.value}): {found or _findings(file, study)}")
    with snapshot(study) as now:
        say_outdated(now)


def say_outdated(now: Snapshot, *, aside: bool = False) -> None:
    """Name the pending trials that a change of plan has left outside the space."""
    pending = sorted(now.history.pending)
    inside = now.space.contains(now.history.points[pending]) if pending else ()
    if outside := [id for id, allowed in zip(pending, inside, strict=True) if not allowed]:
        why = faults_of(now.space, now.history.points[outside[0]])[0]
        say(
            f"Pending, but outside the space: {listed(outside, most=20)} ({why}). "
            "For any that will not be run, write 'cancelled' in its sheet.",
            aside=aside,
        )


def _measures(file: StudyFile, now: Snapshot, flags: Sequence[str]) -> list[Objective]:
    if flags and not 2 <= len(flags) <= MOST_OBJECTIVES:
        raise InputError(
            f"give --front once for each of 2 to {MOST_OBJECTIVES} measures, as in "
            "--front max:yield --front min:impurity"
        )
    states = list(dict.fromkeys([*file.columns.state, *now.history.state_names]))
    measures = [read_measure("--front", text, file.columns.value, states) for text in flags]
    if len(set(measures)) < len(measures):
        raise InputError("--front gives the same measure twice")
    return measures


def check_report(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path.name}: a report's name must end in .html")
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist")


def _write_report(file: StudyFile, found: Findings, path: Path) -> None:
    from kembo.report import to_html

    write_page(path, to_html(found, title=file.path.stem))


def write_page(path: Path, page: str) -> None:
    with whole_file(path, overwrite=True) as draft:
        draft.write(page.encode(errors="replace"))
    say(f"Wrote {path}.", aside=True)
