"""The `kembo` command. Each subcommand imports what it needs when it runs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer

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
_StudyFile = Annotated[Path, typer.Argument(metavar="STUDY.toml", help="The study file.")]
_Table = Annotated[Path, typer.Argument(metavar="TABLE", help="An .xlsx, .csv or .tsv file.")]
_Json = Annotated[bool, typer.Option("--json", help="Print JSON instead of text.")]
_Fixed = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="Hold a control at this setting. Repeat for others.")
]
_Context = Annotated[
    list[str] | None, typer.Option(metavar="NAME=VALUE", help="A condition that is known. Repeat for others.")
]
_Workers = Annotated[int, typer.Option(metavar="N", min=1, max=1024, help="How many to run at once.")]
_Dask = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
_Same = Annotated[bool, typer.Option("--same-simulator", help="Keep the stored runs, though the simulator was edited.")]


def main() -> None:
    _app(prog_name="kembo")


def _say_version(wanted: bool) -> None:
    if wanted:
        print(f"kembo {kembo.__version__}")
        raise typer.Exit


@_app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_say_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@_app.command("init")
def _init(
    study: _StudyFile,
    table: Annotated[
        Path | None, typer.Option("--from", metavar="TABLE", help="Take the controls from a table of past runs.")
    ] = None,
    value: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column that holds the result.")] = None,
    minimize: Annotated[bool, typer.Option("--minimize", help="Lower values are better.")] = False,
    maximize: Annotated[bool, typer.Option("--maximize", help="Higher values are better.")] = False,
    state: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Something else that a run measures. Repeat for others.")
    ] = None,
    context: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A condition that is not chosen. Repeat for others.")
    ] = None,
    control: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A control, whatever it looks like. Repeat for others.")
    ] = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column to leave out. Repeat for others.")
    ] = None,
    candidates: Annotated[bool, typer.Option("--candidates", help="Only the table's rows can be run.")] = False,
) -> None:
    """Write a study file to edit."""
    with plain_errors():
        from kembo.cli.commands.init import init

        if minimize == maximize:
            raise ValueError("say which way is better: give either --minimize or --maximize")
        init(
            study,
            table=table,
            value=value,
            direction="minimize" if minimize else "maximize",
            state=state or (),
            context=context or (),
            control=control or (),
            ignore=ignore or (),
            candidates=candidates,
        )


@_app.command("ask")
def _ask(
    study: _StudyFile,
    count: Annotated[int, typer.Option("-n", metavar="N", min=1, max=1000, help="How many trials.")] = 1,
    out: Annotated[
        Path | None, typer.Option(metavar="SHEET", help="A new .xlsx, .csv or .tsv file to fill in.")
    ] = None,
    fixed: _Fixed = None,
    context: _Context = None,
) -> None:
    """Suggest the next trials."""
    with plain_errors():
        from kembo.cli.commands.sheets import ask

        ask(study, count=count, out=out, fixed=fixed or (), context=context or ())


@_app.command("tell")
def _tell(
    study: _StudyFile,
    table: _Table,
    correct: Annotated[bool, typer.Option("--correct", help="Let the table replace earlier results.")] = False,
    new: Annotated[
        bool | None,
        typer.Option(
            "--new/--again",
            help="Every row without an id is a new run; or, those that match recorded runs are those runs.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Record the results in a table.

    Blank rows stay pending, and rows without an id are added. Telling a table twice adds nothing.
    A table whose rows could be either new runs or recorded ones is refused, until --new or --again says which.
    """
    with plain_errors():
        from kembo.cli.commands.sheets import tell

        tell(study, table, correct=correct, new=new)


@_app.command("run")
def _run(
    study: _StudyFile,
    budget: Annotated[int, typer.Option(metavar="N", min=1, help="Stop when this many trials have finished in all.")],
    workers: _Workers = 1,
    dask: _Dask = None,
    tolerance: Annotated[
        float | None, typer.Option(metavar="GAIN", help="Stop sooner, once no setting can be this much better.")
    ] = None,
    timeout: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="Start no more trials after this long.")
    ] = None,
    same_simulator: _Same = False,
) -> None:
    """Optimise the study's simulator. Repeat the command to resume."""
    with plain_errors():
        from kembo.cli.commands.run import run

        run(
            study,
            budget=budget,
            workers=workers,
            dask=dask,
            tolerance=tolerance,
            timeout=timeout,
            same_simulator=same_simulator,
        )


@_app.command("confirm")
def _confirm(
    study: _StudyFile,
    budget: Annotated[int, typer.Option(metavar="N", min=2, help="How many runs, the baseline's included.")],
    at: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Confirm this setting instead. Repeat for each control."),
    ] = None,
    alone: Annotated[bool, typer.Option("--alone", help="Make no runs of the study file's baseline.")] = False,
    out: Annotated[
        Path | None, typer.Option(metavar="SHEET", help="Run nothing, and write a new sheet of the runs to make.")
    ] = None,
    workers: _Workers = 1,
    dask: _Dask = None,
    json: _Json = False,
    same_simulator: _Same = False,
) -> None:
    """Judge the recommendation by fresh runs alone. Repeat the command to resume."""
    with plain_errors():
        from kembo.cli.commands.confirm import confirm

        confirm(
            study,
            budget=budget,
            at=at or (),
            alone=alone,
            out=out,
            workers=workers,
            dask=dask,
            as_json=json,
            same_simulator=same_simulator,
        )


@_app.command("select")
def _select(
    study: _StudyFile,
    tolerance: Annotated[
        float, typer.Option(metavar="GAP", help="The largest loss to the best that would not matter.")
    ],
    among: Annotated[
        Path | None, typer.Option(metavar="TABLE", help="The settings, one a row; the default is the finalists.")
    ] = None,
    level: Annotated[float, typer.Option(metavar="CHANCE", help="How sure to be.")] = 0.9,
    budget: Annotated[int | None, typer.Option(metavar="N", min=2, help="Stop after this many runs in all.")] = None,
    workers: _Workers = 1,
    dask: _Dask = None,
    json: _Json = False,
    same_simulator: _Same = False,
) -> None:
    """Choose the best of a few settings, with a guarantee. Repeat the command to resume."""
    with plain_errors():
        from kembo.cli.commands.select import select

        select(
            study,
            tolerance=tolerance,
            among=among,
            level=level,
            budget=budget,
            workers=workers,
            dask=dask,
            as_json=json,
            same_simulator=same_simulator,
        )


@_app.command("show")
def _show(
    study: _StudyFile,
    json: _Json = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a report, as one .html file.")] = None,
    table: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every trial to a new .xlsx, .csv or .tsv file.")
    ] = None,
    fixed: _Fixed = None,
    context: _Context = None,
    front: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MEASURE", help="Trade off two or more, such as max:yield, min:waste or min:cost:cvar=0.1."
        ),
    ] = None,
) -> None:
    """Show the recommendation and the state of the study."""
    with plain_errors():
        from kembo.cli.commands.show import show

        show(study, as_json=json, html=html, table=table, fixed=fixed or (), context=context or (), front=front or ())


@_app.command("report")
def _report(
    study: _StudyFile,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="An .html file; the default is STUDY.html.")] = None,
    fixed: _Fixed = None,
    context: _Context = None,
) -> None:
    """Write the report, as one page to open in a browser or to send."""
    with plain_errors():
        from kembo.cli.commands.show import report

        report(study, out=out, fixed=fixed or (), context=context or ())


@_app.command("predict")
def _predict(
    study: _StudyFile,
    table: _Table,
    context: _Context = None,
    out: Annotated[Path | None, typer.Option(metavar="SHEET", help="Write a new .xlsx, .csv or .tsv file.")] = None,
    json: _Json = False,
) -> None:
    """Predict the objectives and limits for each row of a table of settings."""
    with plain_errors():
        from kembo.cli.commands.predict import predict

        predict(study, table, context=context or (), out=out, as_json=json)


@_app.command("infer")
def _infer(
    file: Annotated[Path, typer.Argument(metavar="FILE.toml", help="The priors, the data and the simulator.")],
    budget: Annotated[
        int, typer.Option(metavar="N", min=0, help="How many simulations in all; 0 uses only those already made.")
    ],
    check: Annotated[int, typer.Option(metavar="N", min=0, max=100_000, help="How many more, to check the fit.")] = 100,
    rerun: Annotated[bool, typer.Option("--rerun", help="Run the failed simulations again.")] = False,
    workers: _Workers = 1,
    dask: _Dask = None,
    json: _Json = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a report, as one .html file.")] = None,
    draws: Annotated[
        Path | None, typer.Option(metavar="SHEET", help="Write posterior draws to a new .xlsx, .csv or .tsv file.")
    ] = None,
    table: Annotated[Path | None, typer.Option(metavar="SHEET", help="Write every simulation to a new one.")] = None,
    same_simulator: _Same = False,
) -> None:
    """Fit a simulator's parameters to observed data. Repeat the command to resume."""
    with plain_errors():
        from kembo.cli.commands.infer import infer

        infer(
            file,
            budget=budget,
            check=check,
            rerun=rerun,
            workers=workers,
            dask=dask,
            as_json=json,
            html=html,
            draws=draws,
            table=table,
            same_simulator=same_simulator,
        )


@_app.command("demo")
def _demo() -> None:
    """Try kembo on a built-in inventory simulator."""
    with plain_errors():
        from kembo.cli.commands.demo import demo

        demo()
