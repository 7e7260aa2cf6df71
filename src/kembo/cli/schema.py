"""The study file's format, and the messages for a file that breaks it."""

import difflib
import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from kembo._checks import is_number
from kembo.tables.files import read_text

FORMAT = 1
MAX_BYTES = 1_000_000

_TWICE = (
    "It repeats an earlier key or section; keep one of the two. "
    "Several objectives, limits or constraints each take double brackets, as in [[objective]]"
)
_SPELLING = (
    "Text needs straight double quotes, decimals a point, and true and false small letters; "
    "write a path with / rather than \\"
)


def _keyword(given: Any) -> Any:
    return given.strip().lower().replace("imise", "imize") if isinstance(given, str) else given


def _number(given: Any) -> Any:
    if not is_number(given):
        raise ValueError("should be a number, without quotes")
    return given


def _several(given: Any) -> Any:
    """One section may be written with single brackets."""
    return given if isinstance(given, list) else [given]


def _setting(given: Any) -> Any:
    if not isinstance(given, str | int | float):
        raise ValueError("should be one setting: a number, text in double quotes, true or false")
    return given


_Keyword = BeforeValidator(_keyword)
_Direction = Annotated[Literal["minimize", "maximize"], _Keyword]
_Number = Annotated[float, BeforeValidator(_number), Field(allow_inf_nan=False)]
_Whole = Annotated[int, BeforeValidator(_number)]
_Settings = dict[str, Annotated[Any, BeforeValidator(_setting)]]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Measure(_Section):
    type: Annotated[Literal["mean", "cvar", "mean-variance", "quantile", "probability"], _Keyword] = "mean"
    tail: _Number | None = None
    aversion: _Number | None = None
    level: _Number | None = None
    above: _Number | None = None
    below: _Number | None = None
    of: str | None = None


class ObjectiveSection(Measure):
    direction: _Direction | None = None


class Limit(Measure):
    at_most: _Number | None = None
    at_least: _Number | None = None


class Columns(_Section):
    value: str = "value"
    state: list[str] = []
    repeats: Annotated[Literal["independent", "average"], _Keyword] | None = None


class Control(_Section):
    type: Annotated[Literal["real", "int", "choice"], _Keyword]
    low: _Number | None = None
    high: _Number | None = None
    step: _Number | None = None
    log: bool | None = None
    options: list[Any] | None = None


class Constraint(_Section):
    weights: dict[str, _Number]
    at_most: _Number | None = None
    at_least: _Number | None = None


class Simulator(_Section):
    command: Annotated[list[str], Field(min_length=1)] | None = None
    function: str | None = None
    timeout: Annotated[_Number, Field(gt=0)] | None = None


class Contents(_Section):
    format: Annotated[_Whole, Field(ge=1)]
    direction: _Direction
    seed: Annotated[_Whole, Field(ge=0)] | None = None
    candidates: str | None = None
    objective: Annotated[list[ObjectiveSection], BeforeValidator(_several)] = Field(
        default_factory=lambda: [ObjectiveSection()]
    )
    limits: Annotated[list[Limit], BeforeValidator(_several)] = []
    table: Columns = Field(default_factory=Columns)
    space: dict[str, Control] = {}
    context: dict[str, Control] = {}
    constraints: list[Constraint] = []
    previously: _Settings = {}
    baseline: _Settings = {}
    simulator: Simulator | None = None


_SECTIONS: dict[object, type[_Section]] = {
    "objective": ObjectiveSection,
    "limits": Limit,
    "table": Columns,
    "space": Control,
    "context": Control,
    "constraints": Constraint,
    "simulator": Simulator,
}


def read_contents(path: Path) -> Contents:
    if path.suffix.lower() != ".toml":
        raise ValueError(f"{path.name} is not a study file: its name must end in .toml")
    if not path.exists():
        raise ValueError(f"{path} does not exist; `kembo init` writes a study file")
    text = read_text(path, limit=MAX_BYTES, remedy="save it with the encoding UTF-8")
    try:
        data = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{path.name} is not valid TOML: {error}. {_syntax_hint(text, str(error))}") from None
    if is_number(data.get("format")) and data["format"] > FORMAT:
        raise ValueError(
            f"{path.name} is in format {data['format']}, from a newer kembo; this one reads up to format {FORMAT}, "
            "so upgrade it"
        )
    try:
        return Contents.model_validate(data)
    except ValidationError as error:
        faults = [_fault(fault, data) for fault in error.errors()[:10]]
        raise ValueError(f"{path.name}:" + (" " if len(faults) == 1 else "\n  ") + "\n  ".join(faults)) from None


def _syntax_hint(text: str, error: str) -> str:
    """It quotes the line, with escapes for what cannot be seen, since that is often the cause."""
    hint = _TWICE if re.match("Cannot (overwrite|declare)|Duplicate", error) else _SPELLING
    if not (place := re.search(r"at line (\d+), column (\d+)", error)):
        return hint
    line, at = text.split("\n")[int(place[1]) - 1].removesuffix("\r"), int(place[2]) - 1
    if line.startswith("```"):
        hint = "Delete the lines of backticks, which only mark code on a page"
    elif not line[at : at + 1].replace("\t", " ").isprintable():
        hint = f"It holds the unseen character {line[at]!r}; type a plain space or line break in its place"
    return f"That line has {line[max(at - 60, 0) : at + 20]!r}. {hint}"


def _fault(fault: Any, data: dict[str, Any]) -> str:
    steps, given = list(fault["loc"]), fault["input"]
    if steps[1:2] == [0] and not isinstance(data[steps[0]], list):
        del steps[1]  # a section in single brackets has no number
    *parents, key = steps
    place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in steps)
    if fault["type"] == "missing":
        return f"{place} is missing"
    if fault["type"] == "extra_forbidden":
        known = list((_SECTIONS[parents[0]] if parents else Contents).model_fields)
        if parents[:1] == ["constraints"] and key in Measure.model_fields:
            return f"{place}: [[constraints]] are on controls; a limit on a result goes under [[limits]]"
        if parents[:1] == ["limits"] and key == "weights":
            return f"{place}: [[limits]] are on results; a limit on a sum of controls goes under [[constraints]]"
        if close := difflib.get_close_matches(key.lower(), known, n=1):
            return f"{place} is not a known key; did you mean {close[0]}?"
        if key in Contents.model_fields and parents[:1] != ["limits"]:
            return f"{place}: move {key} to the top of the file, above every [section]"
        return f"{place} is not a known key; the keys here are {', '.join(known)}"
    if fault["type"] == "model_type" and parents in (["space"], ["context"]):
        if parents == ["space"] and is_number(given):
            return f'{place}: to pin a control, write {{ type = "real", low = {given}, high = {given} }}'
        return (
            f'{place} should be such as {{ type = "real", low = 0, high = 100 }} or '
            f'{{ type = "choice", options = ["first", "second"] }}, got {repr(given)[:80]}'
        )
    wanted = {
        "list_type": 'should be a list, such as ["first", "second"]',
        "model_type": "should be a section of keys",
        "dict_type": "should be a section of keys",
        "string_type": "should be text in double quotes",
    }.get(fault["type"], fault["msg"].removeprefix("Value error, ").removeprefix("Input "))
    return f"{place} {wanted}, got {repr(given)[:80]}"
