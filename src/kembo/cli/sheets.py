"""`kembo ask` and `kembo tell`: the sheet's round trip."""

import tempfile
import warnings
from pathlib import Path

from kembo.cli.study_file import StudyFile
from kembo.cli.terminal import command, counted, say, say_table
from kembo.study.study import snapshot, tell_table
from kembo.tables import check_new_sheet, write_sheet

_OUTCOMES = {
    "tell": "results recorded",
    "fail": "marked as failed",
    "cancel": "cancelled",
    "corrected": "corrected",
    "edited": "with other settings than before",
    "added": "runs added",
    "added_failed": "failures among them",
    "averaged": "readings averaged into them",
    "withdrawn": "withdrawn, as no longer in the table",
    "known": "rows already recorded",
    "pending": "still pending",
}


def ask(path: Path, *, count: int, out: Path | None) -> None:
    file = StudyFile(path)
    if out:
        check_new_sheet(out)
        try:
            tempfile.TemporaryFile(dir=out.parent).close()
        except OSError as error:
            raise ValueError(f"cannot write {out}: {error.strerror}") from None
    study = file.open(create=True)
    with snapshot(study) as now:
        waiting = len(now.history.pending)
    trials = []
    try:
        for _ in range(count):
            trials.append(study.ask())
        if out:
            ids = [trial.id for trial in trials]
            with snapshot(study) as now:
                write_sheet(out, now.sheet(ids, value=file.columns.value, state=file.columns.state))
    except BaseException:
        for trial in trials:  # nobody has seen them, so they would stay pending for ever
            study.cancel(trial)
        raise
    say_table([["id", *trials[0].params], *([trial.id, *trial.params.values()] for trial in trials)])
    if out:
        say(f"Wrote {out}. Fill in {file.columns.value}, then: {command('tell', path, out)}", aside=True)
    else:
        say(f"For a sheet to fill in: {command('show', path, '--table', 'trials.xlsx')}", aside=True)
    if waiting:
        say(f"Still pending from before, and taken into account: {counted(waiting, 'trial')}.", aside=True)


def tell(path: Path, table: Path, *, correct: bool) -> None:
    file = StudyFile(path)
    columns = file.columns.model_dump()
    if not file.store.exists():  # a table that is refused must leave no store behind
        with warnings.catch_warnings(action="ignore"):
            tell_table(file.open(create=False), table, **columns, correct=correct)
    with warnings.catch_warnings():
        if correct:  # the table may be about to mend that very trial
            warnings.filterwarnings("ignore", ".* outside the space")
        study = file.open(create=True)
    tally = tell_table(study, table, **columns, correct=correct)
    say(f"Read {table}." if tally else f"Read {table}: it holds no results.")
    for key, outcome in _OUTCOMES.items():
        if tally[key]:
            say(f"  {outcome}: {tally[key]:,}")
