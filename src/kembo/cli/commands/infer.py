"""`kembo infer`: fit a file's simulator to its observed table."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import pandas as pd

from kembo.cli.as_json import say_json
from kembo.cli.command import Command, new_marker
from kembo.cli.commands.run import dask_executor, executor_for, interrupted_by_signals, job_for
from kembo.cli.commands.show import check_report, write_page
from kembo.cli.function import Function
from kembo.cli.identity import identify
from kembo.cli.inference_file import InferenceFile
from kembo.cli.output import Output
from kembo.cli.terminal import say
from kembo.errors import InputError, KeepsFailing
from kembo.inference.centred.rounds import Rounds
from kembo.inference.fitting import conclude, saved_check, simulate
from kembo.inference.imports import read_simulations
from kembo.inference.log import Log
from kembo.inference.plan import prepare
from kembo.inference.posterior import Posterior
from kembo.runs.watch import Watch
from kembo.tables import check_new_sheet, write_sheet
from kembo.tables.text import heading_for, note_for

_DRAWS = 4000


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
    found = posterior.findings(check=checked)
    say_json(found) if as_json else say(str(found))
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
        raise InputError("--draws and --table need a file each")


@contextmanager
def _watching(
    file: InferenceFile, job: Command | Function, cluster: Executor | None, workers: int, vouched: bool = False
) -> Iterator[Watch]:
    output = Output(job, file.observation.output, file.observation.times)
    whole, simulator = file.observation.job(output, file.prior.whole), file.contents.simulator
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
        raise KeepsFailing(f"{error}\nFailed runs count towards the budget, so {remedy}.") from error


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


def _write(path: Path, table: pd.DataFrame) -> None:
    cells = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    write_sheet(path, [list(map(heading_for, table.columns)), *cells])
    say(f"Wrote {path}.", aside=True)
