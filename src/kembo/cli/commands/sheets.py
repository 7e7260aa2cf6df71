"""`kembo ask` and `kembo tell`: the sheet's round trip."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from kembo._files import check_folder
from kembo._words import counted
from kembo.cli.commands.show import say_outdated
from kembo.cli.settings import Held, read_held, read_names
from kembo.cli.study_file import StudyFile
from kembo.cli.terminal import command, say, say_table
from kembo.findings.measures import Wording
from kembo.runs.trials import Trial
from kembo.study.study import Study, snapshot, tell_table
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


def ask(
    path: Path, *, count: int, out: Path | None, same: Sequence[str], fixed: Sequence[str], context: Sequence[str]
) -> None:
    file = StudyFile(path)
    check_writable(out)

    def prepare(study: Study) -> tuple[Held, list[str]]:
        with snapshot(study) as now:
            return read_held(now, fixed, context), read_names("--same", same, now.space.names)

    study, (held, shared) = file.begin(prepare)
    with snapshot(study) as now:
        waiting, words = len(now.history.pending), Wording(now, file.columns.value)
    trials = []
    try:
        if shared:
            trials += study.ask_batch(count, same=shared, fixed=held.fixed, context=held.context)
        while len(trials) < count and not shared:  # one at a time, so that an interruption loses track of none
            trials.append(study.ask(fixed=held.fixed, context=held.context))
        if out:
            write_trials(file, study, trials, out)
    except BaseException:
        for trial in trials:  # nobody has seen them, so they would stay pending for ever
            study.cancel(trial)
        raise
    rows = [[trial.id, *words.cells(trial.params | trial.context).values()] for trial in trials]
    say_table([["id", *trials[0].params, *trials[0].context], *rows])
    if out:
        say_sheet_written(file, study, trials, out)
    else:
        say(f"For a sheet to fill in: {command('show', path, '--table', 'trials.xlsx')}", aside=True)
    if waiting:
        say(f"Still pending from before, and taken into account: {counted(waiting, 'trial')}.", aside=True)
        with snapshot(study) as now:
            say_outdated(now, aside=True)


def check_writable(sheet: Path | None) -> None:
    if sheet:
        check_new_sheet(sheet)
        check_folder(sheet)


def write_trials(file: StudyFile, study: Study, trials: Sequence[Trial], sheet: Path) -> None:
    with snapshot(study) as now:
        write_sheet(sheet, now.sheet([each.id for each in trials], value=file.columns.value, state=file.columns.state))


def say_sheet_written(file: StudyFile, study: Study, trials: Sequence[Trial], sheet: Path) -> None:
    unknown = [name for name in study.context if name not in trials[0].context]
    wanted = ", ".join([*unknown, file.columns.value, *file.columns.state])
    say(f"Wrote {sheet}. Fill in {wanted}, then: {command('tell', file.path, sheet)}", aside=True)


def tell(path: Path, table: Path, *, correct: bool, new: bool | None) -> None:
    file = StudyFile(path)
    options = file.columns.model_dump() | {"correct": correct, "new": new}
    if not file.store.exists():  # a table that is refused must leave no store behind
        with warnings.catch_warnings(action="ignore"):
            tell_table(file.open(create=False), table, **options)
    with warnings.catch_warnings():
        if correct:  # the table may be about to mend that very trial
            warnings.filterwarnings("ignore", ".* outside the space")
        study = file.open(create=True)
    tally = tell_table(study, table, **options)
    say(f"Read {table}." if tally else f"Read {table}: it holds no results.")
    for key, outcome in _OUTCOMES.items():
        if tally[key]:
            say(f"  {outcome}: {tally[key]:,}")
