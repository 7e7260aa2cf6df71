"""`kembo init`: write a study file to edit."""

import json
import re
import secrets
from dataclasses import replace
from pathlib import Path
from typing import Any

from kembo._files import whole_file
from kembo.cli.columns import counts_rows, guess_control, is_record_keeping, typed_columns
from kembo.cli.terminal import command, say
from kembo.tables import read_table
from kembo.tables.entries import SHEET_COLUMNS, is_summary
from kembo.tables.table import fold

_TEMPLATE = """\
format = 1
direction = "{direction}"
seed = {seed}

[objective]
type = "mean"
# For the average of the worst 10% of runs instead, change the type to "cvar" and remove this "#":
# tail = 0.1

[table]
# The column that holds each run's result, and those that hold anything else measured in it.
value = {value}
state = []
# If rows of a table have the same settings, say what they are by removing one "#":
# repeats = "independent"  # separate runs
# repeats = "average"  # readings of one run

[space]
# What you control. Bounds are inclusive. A real or an int may also have a step, or log = true.
{space}

# A limit on a weighted sum of controls. Repeat the section for each limit.
# [[constraints]]
# weights = {{ {weights} }}
# at_most = 100

# For `kembo run`. The command starts in a fresh folder that holds input.json, and writes result.json.
# [simulator]
# command = ["python3", "simulate.py"]
# timeout = 600  # seconds
"""
_EXAMPLE: dict[str, dict[str, Any] | str] = {
    "temperature": {"type": "real", "low": 20, "high": 80, "step": 0.5},
    "minutes": {"type": "int", "low": 5, "high": 60},
    "solvent": {"type": "choice", "options": ["water", "ethanol"]},
}


def init(path: Path, *, table: Path | None, value: str | None, direction: str) -> None:
    if path.suffix.lower() != ".toml":
        raise ValueError(f"{path.name}: a study file's name must end in .toml")
    for taken in (path, path.with_suffix(".db")):
        if taken.exists():
            raise ValueError(f"{taken} already exists; choose another name for the new study")
    if table and not value:
        raise ValueError("--from needs --value COLUMN, to say which column holds the result")
    value, controls, advice = _survey(table, value) if table and value else (value or "value", _EXAMPLE, [])
    if fold(value) in SHEET_COLUMNS:
        raise ValueError(f"the value cannot be called {value!r}: sheets have another column of that name; rename it")
    lines = [
        f"# {_key(name)} was left out: {control}" if isinstance(control, str) else f"{_key(name)} = {_toml(control)}"
        for name, control in controls.items()
    ]
    ranges = [name for name, control in controls.items() if isinstance(control, dict) and "low" in control]
    text = _TEMPLATE.format(
        direction=direction,
        seed=secrets.randbelow(10**6),
        value=_toml(value),
        space="\n".join(lines),
        weights=", ".join(f"{_key(name)} = 1" for name in ranges[:2] or ["first", "second"]),
    )
    with whole_file(path, overwrite=False) as file:
        file.write(text.encode())
    say(f"Wrote {path}, to {direction} {value}, with these controls:")
    for line in lines:
        say(f"  {line}")
    if table:
        say("Check them now: once runs are recorded, no control can be added, removed or renamed.")
        say("Move anything that was measured to state. Widen the bounds if you can, and add steps for round settings.")
    else:
        say("They are examples: replace them with your own.")
    for line in advice:
        say(line)
    say(f"Then: {command('tell', path, table) if table else command('ask', path, '-n', 8, '--out', 'next.xlsx')}")


def _survey(path: Path, value: str) -> tuple[str, dict[str, dict[str, Any] | str], list[str]]:
    """The value's heading, a control or a reason for each other column, and what `tell` will need."""
    table = read_table(path, expect=[value])
    found = table.find([value])
    table.require(found, [value])
    result = found[value]
    table = replace(table, rows=[row for row in table.rows if row[1][result] is not None and not is_summary(row)])
    if not table.rows:
        raise ValueError(f"{table.name} has no rows with a {value!r} to take the controls from")
    columns = table.find([name for column, name in enumerate(table.header) if name and column != result])
    typed = typed_columns(table, [column for name, column in columns.items() if not is_record_keeping(name)])
    controls = {
        name: guess_control(typed[column]) if column in typed else "its name is that of a record, not of a setting"
        for name, column in columns.items()
    }
    settings = [typed[columns[name]] for name, control in controls.items() if isinstance(control, dict)]
    if not settings:
        reasons = "".join(f"; {name!r}: {reason}" for name, reason in controls.items())
        raise ValueError(f"{table.name} has no column that looks like a control{reasons}")
    advice = []
    for name, control in controls.items():
        if isinstance(control, dict) and len(table.rows) > 3 and counts_rows(typed[columns[name]]):
            advice.append(f"{name} goes up by one in each row: if it only numbers the runs, delete it.")
        spellings: dict[str, object] = {}
        for option in control.get("options", ()) if isinstance(control, dict) else ():
            if (other := spellings.setdefault(fold(option).rstrip("."), option)) != option:
                advice.append(f"{name} has both {other!r} and {option!r}: if they are the same, keep one.")
    if (distinct := len(set(zip(*settings, strict=True)))) < len(table.rows):
        advice.append(
            f"The {len(table.rows):,} rows hold {distinct:,} different settings: set repeats in the file, "
            "to say whether rows with the same settings are separate runs or readings of one."
        )
    if "id" in map(fold, columns):
        advice.append("Give the table's id column another heading: kembo keeps that one for its own trials.")
    return table.header[result], controls, advice


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _toml(name)


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{key} = {_toml(entry)}" for key, entry in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")
