"""The `kembo` command: each subcommand's flags and help. Its work is done by its namesake in `commands/`."""

import inspect
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import kembo
from kembo.cli.terminal import plain_errors

__all__ = ["main"]

_app = typer.Typer(
    help="Find good settings for a simulator or an experiment whose results are random.",
    epilog="Exit codes: 0 done; 1 internal error; 2 bad input; 3 the simulator keeps failing; 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _each(metavar: str, meaning: str) -> Any:
    return Option(metavar=metavar, help=f"{meaning} Repeat for others.")


def _sheet(meaning: str, metavar: str = "SHEET") -> Any:
    return Option(metavar=metavar, help=f"{meaning} a new .xlsx, .csv or .tsv file.")


_StudyFile = Annotated[Path, Argument(metavar="STUDY.toml", help="The study file.")]
_Table = Annotated[Path, Argument(metavar="TABLE", help="An .xlsx, .csv or .tsv file.")]
_Json = Annotated[bool, Option("--json", help="Print JSON instead of text.")]
_Html = Annotated[Path | None, Option(metavar="FILE", help="Write a report, as one .html file.")]
_Fixed = Annotated[list[str], _each("NAME=VALUE", "Hold a control at this setting.")]
_Context = Annotated[list[str], _each("NAME=VALUE", "A condition that is known.")]
_Workers = Annotated[int, Option(metavar="N", min=1, max=1024, help="How many to run at once.")]
_Dask = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
_Same = Annotated[bool, Option("--same-simulator", help="Keep the stored runs, though the simulator was edited.")]


def main() -> None:
    _app(prog_name="kembo", windows_expand_args=False)  # which would take a name such as "dose [mg]" for a pattern


def _command(module: str) -> Callable[[Callable[..., None]], object]:
    """The module is imported only when its subcommand runs, so that `--help` is quick."""

    def register(flags: Callable[..., None]) -> object:
        @wraps(flags)
        def call(**given: Any) -> None:
            bound = inspect.signature(flags).bind(**given)
            with plain_errors():
                getattr(import_module(f"kembo.cli.commands.{module}"), flags.__name__)(*bound.args, **bound.kwargs)

        return _app.command()(call)

    return register


def _say_version(wanted: bool) -> None:
    if wanted:
        print(f"kembo {kembo.__version__}")
        raise typer.Exit


@_app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_say_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@_command("init")
def init(
    study: _StudyFile,
    *,
    table: Annotated[Path | None, Option("--from", metavar="TABLE", help="Take the controls from past runs.")] = None,
    value: Annotated[str | None, Option(metavar="COLUMN", help="The column that holds the result.")] = None,
    minimize: Annotated[bool, Option("--minimize", help="Lower values are better.")] = False,
    maximize: Annotated[bool, Option("--maximize", help="Higher values are better.")] = False,
    state: Annotated[list[str], _each("COLUMN", "Something else that a run measures.")] = [],
    context: Annotated[list[str], _each("COLUMN", "A condition that is not chosen.")] = [],
    control: Annotated[list[str], _each("COLUMN", "A control, whatever it looks like.")] = [],
    ignore: Annotated[list[str], _each("COLUMN", "A column to leave out.")] = [],
    candidates: Annotated[bool, Option("--candidates", help="Only the table's rows can be run.")] = False,
) -> None:
    """Write a study file to edit."""


@_command("sheets")
def ask(
    study: _StudyFile,
    *,
    count: Annotated[int, Option("-n", metavar="N", min=1, max=1000, help="How many trials.")] = 1,
    out: Annotated[Path | None, _sheet("Write them, to be filled in, to")] = None,
    same: Annotated[
        list[str], _each("NAME", "A control that takes one value in all of them, which kembo chooses.")
    ] = [],
    fixed: _Fixed = [],
    context: _Context = [],
) -> None:
    """Suggest the next trials."""


@_command("sheets")
def tell(
    study: _StudyFile,
    table: _Table,
    *,
    correct: Annotated[bool, Option("--correct", help="Let the table replace earlier results.")] = False,
    new: Annotated[
        bool | None,
        Option("--new/--again", help="Every row without an id is a new run; or, those that match are recorded runs."),
    ] = None,
) -> None:
    """Record the results in a table.

    Blank rows stay pending, and rows without an id are added. Telling a table twice adds nothing.
    A table whose rows could be either new runs or recorded ones is refused, until --new or --again says which.
    """


@_command("run")
def run(
    study: _StudyFile,
    *,
    budget: Annotated[int, Option(metavar="N", min=1, help="Stop when this many trials have finished in all.")],
    workers: _Workers = 1,
    dask: _Dask = None,
    tolerance: Annotated[float | None, Option(metavar="GAIN", help="Stop once no setting is this much better.")] = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="Start no more trials after this long.")] = None,
    same_simulator: _Same = False,
) -> None:
    """Optimise the study's simulator. Repeat the command to resume."""


@_command("confirm")
def confirm(
    study: _StudyFile,
    *,
    budget: Annotated[int, Option(metavar="N", min=2, help="How many runs, the baseline's included.")],
    at: Annotated[list[str], _each("NAME=VALUE", "Confirm another setting, with this control so.")] = [],
    alone: Annotated[bool, Option("--alone", help="Make no runs of the study file's baseline.")] = False,
    out: Annotated[Path | None, _sheet("Run nothing, and write the runs to make to")] = None,
    workers: _Workers = 1,
    dask: _Dask = None,
    as_json: _Json = False,
    same_simulator: _Same = False,
) -> None:
    """Judge the recommendation by fresh runs alone. Repeat the command to resume."""


@_command("select")
def select(
    study: _StudyFile,
    *,
    tolerance: Annotated[float, Option(metavar="GAP", help="The largest loss to the best that would not matter.")],
    among: Annotated[Path | None, Option(metavar="TABLE", help="Settings, one a row; or else the finalists.")] = None,
    level: Annotated[float, Option(metavar="CHANCE", help="How sure to be.")] = 0.9,
    budget: Annotated[int | None, Option(metavar="N", min=2, help="Stop after this many runs in all.")] = None,
    workers: _Workers = 1,
    dask: _Dask = None,
    as_json: _Json = False,
    same_simulator: _Same = False,
) -> None:
    """Choose the best of a few settings, with a guarantee. Repeat the command to resume."""


@_command("show")
def show(
    study: _StudyFile,
    *,
    as_json: _Json = False,
    html: _Html = None,
    table: Annotated[Path | None, _sheet("Write every trial to", "FILE")] = None,
    fixed: _Fixed = [],
    context: _Context = [],
    front: Annotated[list[str], _each("MEASURE", "One to trade off, such as max:yield or min:cost:cvar=0.1.")] = [],
) -> None:
    """Show the recommendation and the state of the study."""


@_command("show")
def report(
    study: _StudyFile,
    *,
    out: Annotated[Path | None, Option(metavar="FILE", help="An .html file; the default is STUDY.html.")] = None,
    fixed: _Fixed = [],
    context: _Context = [],
) -> None:
    """Write the report, as one page to open in a browser or to send."""


@_command("predict")
def predict(
    study: _StudyFile,
    table: _Table,
    *,
    context: _Context = [],
    out: Annotated[Path | None, _sheet("Write the figures to")] = None,
    as_json: _Json = False,
) -> None:
    """Predict the objectives and limits for each row of a table of settings."""


@_command("infer")
def infer(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="The priors, the data and the simulator.")],
    *,
    budget: Annotated[int, Option(metavar="N", min=0, help="How many simulations in all; 0 makes no new ones.")],
    check: Annotated[int, Option(metavar="N", min=0, max=100_000, help="How many more, to check the fit.")] = 100,
    rerun: Annotated[bool, Option("--rerun", help="Run the failed simulations again.")] = False,
    workers: _Workers = 1,
    dask: _Dask = None,
    as_json: _Json = False,
    html: _Html = None,
    draws: Annotated[Path | None, _sheet("Write posterior draws to")] = None,
    table: Annotated[Path | None, _sheet("Write every simulation to")] = None,
    same_simulator: _Same = False,
) -> None:
    """Fit a simulator's parameters to observed data. Repeat the command to resume."""


@_command("demo")
def demo() -> None:
    """Try kembo on a built-in inventory simulator."""
