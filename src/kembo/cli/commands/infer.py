"""`kembo infer`: fit a file's simulator to its observed table."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kembo._words import counted
from kembo.cli.as_json import say_json
from kembo.cli.command import Command, new_marker
from kembo.cli.commands.run import dask_executor, executor_for, interrupted_by_signals, job_for
from kembo.cli.commands.show import check_report, write_page
from kembo.cli.function import Function
from kembo.cli.identity import identify
from kembo.cli.inference_file import InferenceFile
from kembo.cli.output import Output
from kembo.cli.terminal import say, say_table
from kembo.errors import KeepsFailing
from kembo.inference.centred.rounds import Rounds
from kembo.inference.diagnostics import MISFIT
from kembo.inference.fitting import conclude, saved_check, simulate
from kembo.inference.imports import read_simulations
from kembo.inference.log import Log
from kembo.inference.plan import prepare
from kembo.inference.posterior import Posterior, particulars
from kembo.runs.watch import Watch
from kembo.study.wording import rounded
from kembo.tables import check_new_sheet, write_sheet
from kembo.tables.text import heading_for, note_for

_DRAWS = 4000
_MOST_NAMED = 3  # statistics that are off


def infer(
    path: Path,
    *,
    budget: int,
    check: int,
    rerun: bool,
    workers: int,
    dask: str | None,
    as_json: bool,
    html: Path | None,
    draws: Path | None,
    table: Path | None,
    same_simulator: bool = False,
) -> None:
    file = InferenceFile(path)
    _check_destinations(html, draws, table)
    job = None
    if budget or (check and file.contents.simulator):
        job = job_for(file.contents.simulator, path, file.runs, server="kembo.cli.output")
    old = file.contents.simulations
    rows = read_simulations(file.folder / old, file.prior.names, file.observation) if old else None
    with interrupted_by_signals(), dask_executor(dask) as cluster:
        with _watching(file, job, cluster, workers, same_simulator) if job and budget else nullcontext() as watch:
            log, search = prepare(
                file.prior,
                file.observation,
                Rounds(),
                watch,
                budget=budget,
                rows=rows,
                rerun="" if rerun else None,  # the empty text is in every reason for failure
                seed=file.contents.seed,
                path=file.store,
            )
            with _with_remedy(file, log):
                if watch:
                    simulate(log, search, watch, budget=budget, progress=True)
                posterior = conclude(log, search)
        checked = _checked(file, posterior, job, check, cluster, workers) if job and check else None
    if as_json:
        say_json(_json(posterior, checked))
    else:
        _say(posterior, checked)
    if draws:
        _write(draws, posterior.sample(_DRAWS, seed=0))
    if table:
        runs = posterior.table()
        last = ["status", "reason", "seed"]  # as in a study's sheet
        _write(table, runs[[*runs.columns.drop(last), *last]].assign(reason=runs["reason"].map(note_for)))
    if html:
        from kembo.report import posterior_to_html

        write_page(html, posterior_to_html(posterior, check=checked, title=path.stem))


def _check_destinations(html: Path | None, draws: Path | None, table: Path | None) -> None:
    if html:
        check_report(html)
    for sheet in filter(None, (draws, table)):
        check_new_sheet(sheet)
    if draws and table and draws.resolve() == table.resolve():
        raise ValueError("--draws and --table need a file each")


def _output(file: InferenceFile, job: Command | Function) -> Output:
    """With `summarise`, a run may have more or fewer readings than the table."""
    free = file.observation.summarise is not None
    return Output(job, {name: None if free and np.ndim(each) else np.size(each) for name, each in file.data.items()})


@contextmanager
def _watching(
    file: InferenceFile, job: Command | Function, cluster: Executor | None, workers: int, vouched: bool = False
) -> Iterator[Watch]:
    whole, simulator = file.observation.job(_output(file, job), file.prior.whole), file.contents.simulator
    with executor_for(job, cluster, workers) as executor:
        yield Watch(whole, identify(simulator, file.path), vouched=vouched, executor=executor, workers=workers)


@contextmanager
def _with_remedy(file: InferenceFile, log: Log) -> Iterator[None]:
    try:
        yield
    except KeepsFailing as error:
        remedy = "mend the simulator, and repeat the command with --rerun"
        if all(ending["kind"] == "fail" for ending in log.ledger.endings.values()):
            remedy = f"mend the simulator or the table, and delete {file.store}, which holds nothing else"
        raise KeepsFailing(
            f"{error}\nFailed runs count towards the budget, and against their parameters. If those were not at "
            f"fault, {remedy}."
        ) from error


def _checked(
    file: InferenceFile,
    posterior: Posterior,
    job: Command | Function,
    count: int,
    cluster: Executor | None,
    workers: int,
) -> pd.DataFrame | None:
    """None if its runs keep failing, since the posterior is still worth having."""
    job = replace(job, marker=new_marker(file.checks)) if isinstance(job, Command) else job
    try:
        with _watching(file, job, cluster, workers) as watch:
            return saved_check(posterior, watch, count, file.checks)
    except KeepsFailing as error:
        say(f"Warning: the fit could not be checked: {error}. To try again, delete {file.checks.name}", aside=True)
        return None


def _counts(posterior: Posterior) -> dict[str, int]:
    status = posterior.table()["status"]
    return {name: int((status == name).sum()) for name in ("done", "failed", "pending")}


def _json(posterior: Posterior, checked: pd.DataFrame | None) -> dict[str, Any]:
    notes, check = particulars(posterior).notes, None
    if checked is not None:
        check = {
            "runs": int(checked["runs"].iloc[0]),
            "p_value": float(checked["overall_p_value"].iloc[0]),
            "statistics": checked.drop(columns=["runs", "overall_p_value"]).to_dict("index"),
        }
    return {
        "counts": _counts(posterior),
        "level": 0.9,
        "parameters": posterior.summary().to_dict("index"),
        "warnings": [note.text for note in notes if note.serious],
        "notes": [note.text for note in notes if not note.serious],
        "check": check,
    }


def _say(posterior: Posterior, checked: pd.DataFrame | None) -> None:
    counts, summary = _counts(posterior), posterior.summary()
    say(f"Posterior from {counted(counts['done'] + counts['failed'], 'simulation')} ({counts['failed']:,} failed):")
    rows: list[list[object]] = [["", "mean", "sd", "median", "90% interval"]]
    for name, row in summary.iterrows():
        mean, sd, lower, median, upper = (rounded(each, row["upper"] - row["lower"]) for each in row)
        fixed = name not in particulars(posterior).prior.varying
        rows.append(
            [name, f"{row['median']:.12g}", "", "", "fixed"]
            if fixed
            else [name, mean, sd, median, f"{lower} to {upper}"]
        )
    say_table(rows, indent=2)
    if checked is not None:
        overall, runs = checked["overall_p_value"].iloc[0], counted(checked["runs"].iloc[0], "new run")
        if overall > MISFIT:
            say(f"Check: the observed data do not stand out from {runs} at these parameters (p = {overall:.2g}).")
        else:
            misses = (checked["observed"] - checked["median"]).abs() / (checked["upper"] - checked["lower"])
            worst = ", ".join(misses.nlargest(_MOST_NAMED).index)
            say(f"Check: the observed data stand out from {runs} (p = {overall:.2g}), so the model may be wrong.")
            say(f"Furthest off: {worst}.")
    for note in particulars(posterior).notes:
        say(f"{'Warning' if note.serious else 'Note'}: {note.text}")


def _write(path: Path, table: pd.DataFrame) -> None:
    cells = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    write_sheet(path, [list(map(heading_for, table.columns)), *cells])
    say(f"Wrote {path}.", aside=True)
