"""`kembo run`: optimise the study file's simulator."""

import os
import shutil
import signal
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kembo.cli.command import Command, marked, new_marker
from kembo.cli.function import Function
from kembo.cli.show import say_summary
from kembo.cli.study_file import StudyFile
from kembo.cli.terminal import command, say
from kembo.errors import KeepsFailing
from kembo.study.study import Study, run_job, snapshot


def run(path: Path, *, budget: int, workers: int, dask: str | None) -> None:
    file = StudyFile(path)
    job = _job(file)
    with ExitStack() as stack:
        stack.enter_context(_interrupted_by_signals())
        executor = stack.enter_context(_dask_executor(dask)) if dask else None
        study = file.open(create=True)
        if isinstance(job, Command):
            executor = executor or stack.enter_context(ThreadPoolExecutor(workers))
            stack.enter_context(marked(job.marker))
        with snapshot(study) as now:
            if now.spent >= budget:
                say(f"Nothing to run: the budget is a total, and {now.spent:,} trials have finished.", aside=True)
        try:
            run_job(study, job, budget=budget, executor=executor, workers=workers)
        except KeepsFailing as error:
            raise KeepsFailing(f"{error}\n{_remedy(file, study)}") from error
    with snapshot(study) as now:
        say_summary(file, now)


def _remedy(file: StudyFile, study: Study) -> str:
    cost = "Failed trials count towards the budget, and the search avoids their settings. If those were not at fault,"
    with snapshot(study) as now:
        if now.counts["failed"] == len(now.history):
            return f"{cost} mend the simulator and delete {file.store}, which holds nothing else."
    export, tell = (
        command("show", file.path, "--table", "all.xlsx"),
        command("tell", file.path, "all.xlsx", "--correct"),
    )
    return f"{cost} run them again: {export}; change their status there to pending; then {tell}"


def _job(file: StudyFile) -> Command | Function:
    simulator, name = file.contents.simulator, file.path.name
    if simulator is None or (simulator.command is None) == (simulator.function is None):
        raise ValueError(
            f'{name} needs a [simulator] section with either command = ["program", "argument"] '
            'or function = "module:function"'
        )
    if simulator.function is not None:
        function = Function(file.folder, simulator.function)
        function.load()
        if simulator.timeout is None:
            return function
        # Only a process of its own can be stopped on time.
        arguments = [sys.executable, "-m", "kembo.cli.function", str(file.folder), simulator.function]
    else:
        arguments = [_located(argument, file.folder) for argument in simulator.command or ()]
        program = shutil.which(arguments[0])
        if program is None:
            fault = "is not executable" if Path(arguments[0]).is_file() else "was not found"
            hint = '; give each argument its own quotes, as in ["python3", "simulate.py"]' * (" " in arguments[0])
            raise ValueError(f"{name}: the simulator's program {arguments[0]!r} {fault}{hint}")
    return Command(tuple(arguments), simulator.timeout, new_marker(file.runs))


def _located(argument: str, folder: Path) -> str:
    """The run starts elsewhere, so a path relative to the study file must become absolute."""
    if Path(argument).name in ("input.json", "result.json") or Path(argument).is_absolute():
        return argument
    is_path = os.path.isfile(folder / argument) or ("/" in argument and os.path.isdir(folder / argument))  # noqa: PTH112, PTH113  (Path's raise on long text)
    return str(folder / argument) if is_path else argument


@contextmanager
def _interrupted_by_signals() -> Iterator[None]:
    """Treat a request to end, or a closed terminal, as Ctrl-C. Under nohup the latter stays ignored."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    numbers = [number for number in numbers if signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def _dask_executor(address: str) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--dask needs Dask: pip install distributed") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            say(f"Waiting for a worker to join {address}.", aside=True)
        yield client.get_executor()
