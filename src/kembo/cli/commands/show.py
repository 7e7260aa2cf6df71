"""`kembo show` and `kembo report`: the study as text, JSON, a report or a sheet."""

from collections.abc import Sequence
from pathlib import Path

from kembo._files import whole_file
from kembo.cli.as_json import say_json, study_json
from kembo.cli.as_text import say_findings
from kembo.cli.findings import find
from kembo.cli.measures import read_measure
from kembo.cli.settings import Held, read_held
from kembo.cli.study_file import StudyFile
from kembo.cli.terminal import say
from kembo.objectives import Objective
from kembo.policies.problem import MOST_OBJECTIVES
from kembo.study.snapshot import Snapshot
from kembo.study.study import Study, snapshot
from kembo.tables import check_new_sheet, write_sheet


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
    with snapshot(study) as now:
        held = read_held(now, fixed, context)
        found = find(file, now, held, _measures(file, now, front))
        if as_json:
            say_json(study_json(file, now, found))
        else:
            say_findings(file, now, found)
    if table:
        with snapshot(study) as now:
            write_sheet(table, now.sheet(range(len(now.history)), value=file.columns.value, state=file.columns.state))
        say(f"Wrote {table}.", aside=True)
    if html:
        _write_report(file, study, held, html)


def report(path: Path, *, out: Path | None, fixed: Sequence[str], context: Sequence[str]) -> None:
    file, out = StudyFile(path), out or path.with_suffix(".html")
    check_report(out)
    study = file.open(create=False)
    with snapshot(study) as now:
        held = read_held(now, fixed, context)
    _write_report(file, study, held, out)


def say_summary(file: StudyFile, study: Study) -> None:
    with snapshot(study) as now:
        say_findings(file, now, find(file, now, Held({}, {})))


def _measures(file: StudyFile, now: Snapshot, flags: Sequence[str]) -> list[Objective]:
    if flags and not 2 <= len(flags) <= MOST_OBJECTIVES:
        raise ValueError(
            f"give --front once for each of 2 to {MOST_OBJECTIVES} measures, as in "
            "--front max:yield --front min:impurity"
        )
    states = list(dict.fromkeys([*file.columns.state, *now.history.state_names]))
    measures = [read_measure("--front", text, file.columns.value, states) for text in flags]
    if len(set(measures)) < len(measures):
        raise ValueError("--front gives the same measure twice")
    return measures


def check_report(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{path.name}: a report's name must end in .html")
    if not path.parent.is_dir():
        raise ValueError(f"the folder {path.parent} does not exist")


def _write_report(file: StudyFile, study: Study, held: Held, path: Path) -> None:
    from kembo.report import to_html

    page = to_html(
        study,
        title=file.path.stem,
        value_name=file.columns.value,
        fixed=held.fixed,
        context=held.context,
    )
    write_page(path, page)


def write_page(path: Path, page: str) -> None:
    with whole_file(path, overwrite=True) as draft:
        draft.write(page.encode(errors="replace"))
    say(f"Wrote {path}.", aside=True)
