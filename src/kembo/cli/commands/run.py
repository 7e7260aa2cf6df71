"""`kembo run`: optimise the study file's simulator."""

import signal
import sys
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from kembo._words import counted
from kembo.cli import orphans
from kembo.cli.command import Command, marked, new_marker
from kembo.cli.commands.show import say_summary
from kembo.cli.function import Function
from kembo.cli.identity import identify
from kembo.cli.program import located
from kembo.cli.schema import Simulator
from kembo.cli.study_file import StudyFile
from kembo.cli.terminal import command, say
from kembo.errors import InputError, KeepsFailing
from kembo.study.study import Study, run_job, snapshot, stop_rule


def run(
    path: Path,
    *,
    budget: int,
    workers: int,
    dask: str | None,
    tolerance: float | None,
    timeout: float | None,
    same_simulator: bool,
) -> None:
    file = StudyFile(path)
    if tolerance is not None and len(file.objectives) > 1:
        raise InputError("--tolerance needs one objective; with several, use --budget and --timeout")
    job = simulator_job(file)
    with interrupted_by_signals(), dask_executor(dask) as cluster:
        study, stop = file.begin(lambda study: _Stop(study, tolerance, timeout))
        with snapshot(study) as now:
            before = now.spent
        with running(file, study, job, cluster, workers) as executor:
            run_job(
                study,
                job,
                budget=budget,
                executor=executor,
                workers=workers,
                enough=stop,
                to_stop=tolerance is not None,
                identify=identify(file.contents.simulator, path),
                same_simulator=same_simulator,
            )
    with snapshot(study) as now:
        say(stop.explained(budget, before, now.spent), aside=True)
    say_summary(file, study)


class _Stop:
    """Whether a run has done enough, and afterwards, why it ended."""

    def __init__(self, study: Study, tolerance: float | None, timeout: float | None) -> None:
        self._tolerance, self._timeout = tolerance, timeout
        self._is_close, self._is_late = stop_rule(study, tolerance, None, None), stop_rule(study, None, timeout, None)
        self._close = False

    def __call__(self) -> bool:
        self._close = self._close or self._is_close()
        return self._close or self._is_late()

    def explained(self, budget: int, before: int, spent: int) -> str:
        trials = counted(spent, "trial")
        if self._close:
            return f"Stopped after {trials}: no setting is likely to be better by the tolerance, {self._tolerance:g}."
        if spent < budget:
            return (
                f"Stopped after {trials}: the time-out of {self._timeout:g} s has passed. Repeat the command to go on."
            )
        if before >= budget:
            return f"Nothing to run: the budget is a total, and {spent:,} trials have finished."
        unmet = f", before the tolerance of {self._tolerance:g} was shown to be met" if self._tolerance else ""
        return f"Stopped after {trials}: the budget is spent{unmet}. Raise --budget to go on."


@contextmanager
def running(
    file: StudyFile, study: Study, job: Command | Function, cluster: Executor | None, workers: int
) -> Iterator[Executor | None]:
    with executor_for(job, cluster, workers) as executor:
        try:
            yield executor
        except KeepsFailing as error:
            said = [str(error), *getattr(error, "__notes__", ()), _remedy(file, study)]
            raise KeepsFailing("\n".join(map(str.rstrip, said))) from error


@contextmanager
def executor_for(job: Command | Function, cluster: Executor | None, workers: int) -> Iterator[Executor | None]:
    """A command's processes last no longer than the block, and a function's do not outlive a killed kembo."""
    with ExitStack() as stack:
        executor = cluster
        if isinstance(job, Command):
            executor = cluster or stack.enter_context(ThreadPoolExecutor(workers))
            stack.enter_context(marked(job.marker))
        elif cluster is None:
            stack.enter_context(orphans.watched())
        yield executor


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


def simulator_job(file: StudyFile) -> Command | Function:
    return job_for(file.contents.simulator, file.path, file.runs, server="kembo.cli.function")


def job_for(simulator: Simulator | None, path: Path, runs: Path, *, server: str) -> Command | Function:
    """`server` is the module that runs a function as a command."""
    name, folder = path.name, path.absolute().parent
    if simulator is None or (simulator.command is None) == (simulator.function is None):
        raise InputError(
            f'{name} needs a [simulator] section with either command = ["program", "argument"] '
            'or function = "module:function"'
        )
    if simulator.function is not None:
        function = Function(folder, simulator.function)
        function.load()
        if simulator.timeout is None:
            return function
        # Only a process of its own can be stopped on time.
        arguments = [sys.executable, "-m", server, str(folder), simulator.function]
    else:
        arguments = located(simulator.command or [], path)
    return Command(tuple(arguments), simulator.timeout, new_marker(runs))


@contextmanager
def interrupted_by_signals() -> Iterator[None]:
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
def dask_executor(address: str | None) -> Iterator[Executor | None]:
    if not address:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--dask needs Dask: pip install distributed") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        if not client.nthreads():
            say(f"Waiting for a worker to join {address}.", aside=True)
        yield client.get_executor()
