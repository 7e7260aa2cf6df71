"""The study file's format, and the messages for a TOML file that breaks its format."""

import difflib
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from kembo._checks import is_number
from kembo.tables.files import read_text

_FORMAT = 1
_MAX_BYTES = 1_000_000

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


def number(given: Any) -> Any:
    if not is_number(given):
        raise ValueError("should be a number, without quotes")
    return given


def several(given: Any) -> Any:
    """One section may be written with single brackets."""
    return given if isinstance(given, list) else [given]


def _setting(given: Any) -> Any:
    if not isinstance(given, str | int | float):
        raise ValueError("should be one setting: a number, text in double quotes, true or false")
    return given


Keyword = BeforeValidator(_keyword)
_Direction = Annotated[Literal["minimize", "maximize"], Keyword]
Number = Annotated[float, BeforeValidator(number), Field(allow_inf_nan=False)]
Whole = Annotated[int, BeforeValidator(number)]
_Settings = dict[str, Annotated[Any, BeforeValidator(_setting)]]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class _Measure(Section):
    type: Annotated[Literal["mean", "cvar", "mean-variance", "quantile", "probability"], Keyword] = "mean"
    tail: Number | None = None
    aversion: Number | None = None
    level: Number | None = None
    above: Number | None = None
    below: Number | None = None
    of: str | None = None


class _Objective(_Measure):
    direction: _Direction | None = None


class _Limit(_Measure):
    at_most: Number | None = None
    at_least: Number | None = None


class _Columns(Section):
    value: str = "value"
    state: list[str] = []
    repeats: Annotated[Literal["independent", "average"], Keyword] | None = None


class Control(Section):
    type: Annotated[Literal["real", "int", "choice"], Keyword]
    low: Number | None = None
    high: Number | None = None
    step: Number | None = None
    log: bool | None = None
    options: list[Any] | None = None


class _Constraint(Section):
    weights: dict[str, Number]
    at_most: Number | None = None
    at_least: Number | None = None


class Simulator(Section):
    command: Annotated[list[str], Field(min_length=1)] | None = None
    function: str | None = None
    timeout: Annotated[Number, Field(gt=0)] | None = None


class _Contents(Section):
    format: Annotated[Whole, Field(ge=1)]
    direction: _Direction
    seed: Annotated[Whole, Field(ge=0)] | None = None
    candidates: str | None = None
    objective: Annotated[list[_Objective], BeforeValidator(several)] = Field(default_factory=lambda: [_Objective()])
    limits: Annotated[list[_Limit], BeforeValidator(several)] = []
    table: _Columns = Field(default_factory=_Columns)
    space: dict[str, Control] = {}
    context: dict[str, Control] = {}
    constraints: list[_Constraint] = []
    previously: _Settings = {}
    renamed: dict[str, str] = {}
    baseline: _Settings = {}
    simulator: Simulator | None = None


Sections: TypeAlias = dict[object, type[Section]]  # by key; the whole file is under None
Types: TypeAlias = dict[str, tuple[Any, set[str], set[str]]]  # what makes each, the keys it needs, and any others
_S = TypeVar("_S", bound=Section)
_SECTIONS: Sections = {
    None: _Contents,
    "objective": _Objective,
    "limits": _Limit,
    "table": _Columns,
    "space": Control,
    "context": Control,
    "constraints": _Constraint,
    "simulator": Simulator,
}


def read_contents(path: Path) -> _Contents:
    data = read_toml(path, "a study file", "`kembo init` writes a study file")
    if "observed" in data and "direction" not in data:
        raise ValueError(f"{path.name} is an inference file; use `kembo infer` for it")
    return validated(_Contents, _SECTIONS, data, path)


def read_toml(path: Path, kind: str, source: str) -> dict[str, Any]:
    """`source` says where to get a file of this `kind`."""
    if path.suffix.lower() != ".toml":
        raise ValueError(f"{path.name} is not {kind}: its name must end in .toml")
    if not path.exists():
        raise ValueError(f"{path} does not exist; {source}")
    text = read_text(path, limit=_MAX_BYTES, remedy="save it with the encoding UTF-8")
    try:
        data = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ValueError(f"{path.name} is not valid TOML: {error}. {_syntax_hint(text, str(error))}") from None
    if is_number(data.get("format")) and data["format"] > _FORMAT:
        raise ValueError(
            f"{path.name} is in format {data['format']}, from a newer kembo; this one reads up to format {_FORMAT}, "
            "so upgrade it"
        )
    return data


def validated(model: type[_S], sections: Sections, data: dict[str, Any], path: Path) -> _S:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        faults = [_fault(fault, data, sections) for fault in error.errors()[:10]]
        raise ValueError(f"{path.name}:" + (" " if len(faults) == 1 else "\n  ") + "\n  ".join(faults)) from None


@contextmanager
def keyed(path: Path, key: str) -> Iterator[None]:
    """Name the file and the key in an error."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path.name}: {key}: {error}") from None


def built(keys: dict[str, Any], types: Types) -> Any:
    """What a section's keys describe, by its `type`."""
    given = dict(keys)
    kind = given.pop("type")
    make, needed, allowed = types[kind]
    if missing := needed - given.keys():
        raise ValueError(f'type "{kind}" needs {" and ".join(sorted(missing, reverse=True))}')
    if stray := given.keys() - needed - allowed:
        raise ValueError(f'type "{kind}" takes no {" or ".join(sorted(stray))}')
    return make(**given)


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


def _fault(fault: Any, data: dict[str, Any], sections: Sections) -> str:
    steps, given = list(fault["loc"]), fault["input"]
    if steps[1:2] == [0] and not isinstance(data[steps[0]], list):
        del steps[1]  # a section in single brackets has no number
    *parents, key = steps
    place = ".".join(str(part + 1 if isinstance(part, int) else part) for part in steps)
    if fault["type"] == "missing":
        return f"{place} is missing"
    if fault["type"] == "extra_forbidden":
        known = list(sections[parents[0] if parents else None].model_fields)
        if parents[:1] == ["constraints"] and key in _Measure.model_fields:
            return f"{place}: [[constraints]] are on controls; a limit on a result goes under [[limits]]"
        if parents[:1] == ["limits"] and key == "weights":
            return f"{place}: [[limits]] are on results; a limit on a sum of controls goes under [[constraints]]"
        if close := difflib.get_close_matches(key.lower(), known, n=1):
            return f"{place} is not a known key; did you mean {close[0]}?"
        if key in sections[None].model_fields and parents[:1] != ["limits"]:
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
