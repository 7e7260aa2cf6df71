"""`kembo confirm`: judge one setting by fresh runs alone, made by the simulator or from a sheet."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kembo._words import counted
from kembo.cli.as_json import say_json
from kembo.cli.commands.run import dask_executor, interrupted_by_signals, running, simulator_job
from kembo.cli.commands.sheets import check_writable, say_sheet_written, write_trials
from kembo.cli.identity import identify
from kembo.cli.settings import read_flags
from kembo.cli.study_file import StudyFile
from kembo.cli.terminal import command, say, typed
from kembo.errors import InputError, NotReady
from kembo.findings.facts import LEVEL
from kembo.findings.measures import Wording
from kembo.runs.watch import Watch
from kembo.study.retyped import as_tried
from kembo.study.shorthand import Shorthand
from kembo.study.study import Study, ask_confirmation, confirm_job, snapshot
from kembo.tables.table import listed

_LONGEST_SHEET = 1_000  # as for `ask`


def confirm(
    path: Path,
    *,
    budget: int,
    at: Sequence[str],
    alone: bool,
    out: Path | None,
    workers: int,
    dask: str | None,
    as_json: bool,
    same_simulator: bool = False,
) -> None:
    file = StudyFile(path)
    if out and (workers > 1 or dask or as_json):
        raise InputError("--out writes a sheet and runs nothing, so leave out --workers, --dask and --json")
    if not (out or file.contents.simulator):
        raise InputError(f"{path.name} has no [simulator]; for a sheet of runs to make by hand, add --out SHEET")
    if file.contents.baseline and not alone and budget < 4:
        raise InputError("--budget is shared with the baseline, so it must be at least 4; or add --alone")
    if out:
        if budget > _LONGEST_SHEET:
            raise InputError(f"a sheet holds at most {_LONGEST_SHEET:,} runs, and --budget is {budget:,}")
        check_writable(out)
        _hand_out(file, *_plan(file, budget, at, alone), out)
        return
    job = simulator_job(file)
    with interrupted_by_signals(), dask_executor(dask) as cluster:
        study, plan = _plan(file, budget, at, alone)
        with running(file, study, job, cluster, workers) as executor:
            fingerprint = identify(file.contents.simulator, path)
            watch = Watch(job, fingerprint, vouched=same_simulator, executor=executor, workers=workers)
            found = confirm_job(study, watch, **plan, level=LEVEL)
    if as_json:
        say_json(found)
    else:
        say(str(found))


def _plan(file: StudyFile, budget: int, at: Sequence[str], alone: bool) -> tuple[Study, dict[str, Any]]:
    study, params = file.begin(lambda study: _setting(file, study, at))
    against = {} if alone else study.baseline
    with snapshot(study) as now:
        params, against = (each and as_tried(now.space, now.history, each) for each in (params, against))
    return study, {"budget": budget, "params": params, "against": against}


def _setting(file: StudyFile, study: Study, at: Sequence[str]) -> dict[str, Any] | None:
    """None stands for the recommendation."""
    with snapshot(study) as now:
        space = now.space
        if not at:
            if len(file.objectives) > 1:
                raise InputError("with several objectives, choose a setting from `kembo show` and give it with --at")
            if not now.counts["done"] and now.confirmation(LEVEL) is None:
                raise InputError(f"{file.path.name} has no results to recommend from yet; give a setting with --at")
            return None
    given = read_flags("--at", at, space.parameters)
    shorthand = Shorthand(space, given)
    if not shorthand.may_do:
        raise InputError(
            f"give --at NAME=VALUE once for each control; there is none for {listed(shorthand.missing)}"
            + _best_completion(file, study, given)
        )
    return shorthand.complete(given)


def _best_completion(file: StudyFile, study: Study, given: dict[str, Any]) -> str:
    """It is offered and not taken, since it may move as the fresh runs come in, and the command would not resume."""
    try:
        best = study.recommend(fixed=given).params
    except (NotReady, ValueError):
        return ""
    with snapshot(study) as now:
        cells = Wording(now, file.columns.value).cells(best)
    flags = [word for name, cell in cells.items() for word in ("--at", f"{name}={cell}")]
    return f". With those held, the recommendation is: {typed(flags)}"


def _hand_out(file: StudyFile, study: Study, plan: dict[str, Any], out: Path) -> None:
    """If the sheet cannot be written its trials stay open, since the same command gives them again."""
    trials = ask_confirmation(study, **plan)
    if not trials:
        say(f"No run of this confirmation is left to make, so {out} was not written. See: {command('show', file.path)}")
        return
    write_trials(file, study, trials, out)
    with snapshot(study) as now:
        words = Wording(now, file.columns.value)
    runs = Counter(words.settings(trial.params) for trial in trials)
    baseline = plan["against"] and words.settings(plan["against"])
    for setting in sorted(runs, key=lambda setting: setting == baseline):
        say(f"{counted(runs[setting], 'run')} of {'the baseline, ' if setting == baseline else ''}{setting}")
    if len(runs) > 1:
        say(
            "Make the runs in the sheet's order. Two rows that share a seed are a pair: give them like conditions.",
            aside=True,
        )
    say_sheet_written(file, study, trials, out)
