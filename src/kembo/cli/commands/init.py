"""`kembo init`: write a study file to edit."""

import json
import re
import secrets
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kembo._files import whole_file
from kembo._words import counted
from kembo.cli.survey import Roles, Survey, survey
from kembo.cli.terminal import command, say
from kembo.space import RESERVED_NAMES
from kembo.tables import check_new_sheet, write_sheet
from kembo.tables.entries import SHEET_COLUMNS
from kembo.tables.table import fold, listed

_TEMPLATE = """\
format = 1
direction = "{direction}"
seed = {seed}
{candidates}
[objective]
type = "mean"
# For the average of the worst 10% of runs instead, change the type to "cvar" and remove this "#":
# tail = 0.1

[table]
# The column that holds each run's result, and those that hold anything else measured in it.
value = {value}
state = {state}
# If rows of a table have the same settings, say what they are by removing one "#":
# repeats = "independent"  # separate runs
# repeats = "average"  # readings of one run

{sections}

# A limit on the value or on a state. It may also be on a quantile, a probability or a CVaR.
# [[limits]]
# of = {limited}
# at_most = 1

# What you do today, for the answer to be compared with. It needs a setting for every control.
# [baseline]
# {setting}

# For `kembo run`. The command starts in a fresh folder that holds input.json, and writes result.json.
# [simulator]
# command = ["python3", "simulate.py"]
# timeout = 600  # seconds
"""
_SPACE = """\
[space]
# What you control. Bounds are inclusive. A real or an int may also have a step, or log = true."""
_CONTEXT = """\
[context]
# Conditions that are measured but not chosen. A reading may lie outside its range; a new option must be added."""
_CONSTRAINT = """\
# A limit on a weighted sum of controls. Repeat the section for each limit.
# [[constraints]]
# weights = {{ {weights} }}
# at_most = 100"""
_EXAMPLE: dict[str, dict[str, Any]] = {
    "temperature": {"type": "real", "low": 20, "high": 80, "step": 0.5},
    "minutes": {"type": "int", "low": 5, "high": 60},
    "solvent": {"type": "choice", "options": ["water", "ethanol"]},
}
_EXAMPLE_CONDITION: dict[str, Any] = {"type": "real", "low": 0, "high": 100}
_LONGEST_LINE = 200  # characters of a definition that are printed


def init(
    path: Path,
    *,
    table: Path | None,
    value: str | None,
    direction: str,
    state: Sequence[str] = (),
    context: Sequence[str] = (),
    control: Sequence[str] = (),
    ignore: Sequence[str] = (),
    candidates: bool = False,
) -> None:
    if path.suffix.lower() != ".toml":
        raise ValueError(f"{path.name}: a study file's name must end in .toml")
    for taken in (path, path.with_suffix(".db")):
        if taken.exists():
            raise ValueError(f"{taken} already exists; choose another name for the new study")
    if table and not value:
        raise ValueError("--from needs --value COLUMN, to say which column holds the result")
    if (candidates or control or ignore) and not table:
        raise ValueError("--control, --ignore and --candidates are about a table, so they need --from TABLE")
    value, stock = value or "value", path.with_suffix(".candidates.csv")
    roles = Roles(value, state, context, control, ignore)
    _check_names(roles)
    if table:
        found = survey(table, roles, candidates=candidates)
    else:
        controls = {name: keys for name, keys in _EXAMPLE.items() if name not in map(fold, roles.names)}
        found = Survey(value, controls, list(state), dict.fromkeys(context, _EXAMPLE_CONDITION))
    if candidates:
        check_new_sheet(stock)
    with whole_file(path, overwrite=False) as file:
        file.write(_text(found, direction, stock).encode())
        if candidates:
            write_sheet(stock, list(map(list, found.candidates)))
    _describe(found, path, direction, stock)
    if not table:
        say("They are examples: replace them with your own.")
    elif not candidates:
        say("Check them now, since they are guesses.")
        say("Widen the bounds if you can, and add steps for round settings.")
        say("To give a column another part, edit the file, or use --state, --context, --control or --ignore.")
    for line in found.advice:
        say(line)
    if table and found.has_results:
        _rehearse(path, table)
        say(f"Then: {command('tell', path, table)}")
    else:
        say(f"Then: {command('ask', path, '-n', 8, '--out', 'next.xlsx')}")


def _check_names(roles: Roles) -> None:
    for name in roles.names:
        if not name.strip() or roles.names.count(name) > 1:
            raise ValueError(
                f"--value, --state, --context, --control and --ignore each need their own column: {name!r}"
            )
    for part, names, taken in (
        ("the value", [roles.value], SHEET_COLUMNS),
        ("a condition", roles.context, RESERVED_NAMES),
        ("a control", roles.control, RESERVED_NAMES),
    ):
        if clash := next((name for name in names if fold(name) in taken), None):
            raise ValueError(f"{part} cannot be called {clash!r}: sheets have another column of that name; rename it")


def _text(found: Survey, direction: str, stock: Path) -> str:
    lines = [] if found.candidates else [_SPACE, *_definitions(found.controls)]
    lines += [_comment(f"{_key(name)} is in minutes.") for name in found.in_minutes]
    for name, reason in found.left_out.items():
        lines.append(_comment(f"{_key(name)} was left out: {reason}"))
        if name in found.spares and not found.candidates:
            lines.append(f"# {_key(name)} = {_toml(found.spares[name])}")
    sections = [lines, [_CONTEXT, *_definitions(found.context)] if found.context else []]
    for rule in found.rules:
        constraints = (line for keys in rule.sections for line in ("[[constraints]]", *_definitions(keys)))
        sections.append([_comment(f"In the table, {rule.why}."), *constraints])
    if not (found.rules or found.candidates):
        ranges = [name for name, keys in found.controls.items() if "low" in keys]
        weights = ", ".join(f"{_key(name)} = 1" for name in ranges[:2] or ["first", "second"])
        sections.append([_CONSTRAINT.format(weights=weights)])
    first, keys = next(iter(found.controls.items()), ("first", _EXAMPLE_CONDITION))
    return _TEMPLATE.format(
        direction=direction,
        seed=secrets.randbelow(10**6),
        candidates=f"candidates = {_toml(stock.name)}\n" if found.candidates else "",
        value=_toml(found.value),
        state=_toml(found.state),
        limited=_toml(next(iter(found.state), found.value)),
        setting=f"{_key(first)} = {_toml(keys['low'] if 'low' in keys else keys['options'][0])}",
        sections="\n\n".join("\n".join(lines) for lines in sections if lines),
    )


def _describe(found: Survey, path: Path, direction: str, stock: Path) -> None:
    def show(lines: list[str]) -> None:
        for line in lines:
            say("  " + (line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + " ..."))

    if found.candidates:
        count = counted(len(found.candidates) - 1, "candidate")
        say(f"Wrote {path}, to {direction} {found.value} among the {count} in {stock}, with these controls:")
        say(f"  {listed(found.controls, most=len(found.controls))}")
    else:
        say(f"Wrote {path}, to {direction} {found.value}, with these controls:")
        show(_definitions(found.controls))
    show([f"# {_key(name)} was left out: {reason}" for name, reason in found.left_out.items()])
    if found.context:
        say("The context:")
        show(_definitions(found.context))
    if found.state:
        say(f"The states: {listed(found.state)}")
    if found.rules:
        say("Constraints keep what holds in the table. Delete or widen any that need not hold:")
        for rule in found.rules:
            say(f"  {rule.why}")


def _rehearse(path: Path, table: Path) -> None:
    """Tell the table to a study in memory, so that a row that will not do is named now, with the rest."""
    from kembo.cli.study_file import StudyFile
    from kembo.study.study import tell_table

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        try:
            file = StudyFile(path)
            columns = file.columns
            study = file.open(create=False)
            tell_table(study, table, value=columns.value, state=columns.state, repeats="independent", correct=False)
        except ValueError as error:
            say(f"Mend this first: {error}.")
    for warning in caught:
        say(f"Note: {warning.message}")


def _definitions(entries: dict[str, Any]) -> list[str]:
    return [f"{_key(name)} = {_toml(entry)}" for name, entry in entries.items()]


def _comment(text: str) -> str:
    """A line break in a heading must not end the comment."""
    return "# " + re.sub(r"[\x00-\x1f\x7f]", " ", text)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(_definitions(value)) + " }"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
