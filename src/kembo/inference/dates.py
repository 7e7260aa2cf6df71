"""Columns that tell the time, as people write them."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np

from kembo._arrays import Vector
from kembo.tables.cells import parse_number
from kembo.tables.durations import seconds_in

_UNITS = "date|time|timestamp|datetime|year|yr|quarter|month|week|wk|epiweek|day|hour|minute|period|step"
_HEADING = re.compile(rf"(?:(?:iso|epi|study|calendar) ?)?({_UNITS}|t)s?(?: (?:no|number|of year|in \w+|[hds]|min))?")
_COUNTED = re.compile(rf"(?:{_UNITS})[ _]?(\d+)")
_WEEK = re.compile(r"(\d{4})[-/ ]?w ?(\d\d?)")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}([ t].*)?|\d{{4}}[-/]\d\d?|\d\d?/\d{{4}}|"
    rf"(\d\d?[-. ]+)?{_MONTH}[-., ]+\d[-\d:, ]*"
)
_JOINED = {
    ("year", "month", "day"): "{}-{}-{}",
    ("year", "week"): "{}-W{}",
    ("year", "month"): "{}-{}-1",
    ("year", "quarter"): "{}Q{}",
}
_LAST_OF_A_YEAR = (12, 52, 53)


class Moments(NamedTuple):
    """A time for each row: in days if they are dates, and NaN where a cell cannot be read."""

    columns: tuple[str, ...]
    labels: tuple[str, ...]
    places: Vector
    are_dates: bool


def find_moments(columns: Mapping[str, Sequence[Any]], *, any_heading: bool = False) -> Moments | None:
    """From a column of dates, or a year and its parts, or else numbers under a heading such as `week`."""
    units = {name: _unit(name) for name in columns}
    named = {unit: name for name, unit in reversed(units.items())}
    options: list[tuple[tuple[str, ...], list[str]]]
    options = [((name,), [_text(cell, units[name]) for cell in cells]) for name, cells in columns.items()]
    for parts, form in _JOINED.items():
        if named.keys() >= set(parts):
            names = tuple(named[part] for part in parts)
            rows = zip(*(_numbers([_text(cell, "") for cell in columns[name]]) for name in names), strict=True)
            options.append((names, [form.format(*(f"{number:02.0f}" for number in row)) for row in rows]))
    found = [Moments(names, tuple(labels), _dates(labels), True) for names, labels in options]
    found += [
        Moments(names, tuple(labels), _unwrapped(_numbers(labels)), False)
        for names, labels in options[: len(columns)]
        if any_heading or units[names[0]] or all(_COUNTED.fullmatch(label.casefold()) for label in labels)
    ]
    readable = [each for each in found if len(each.places) and np.isfinite(each.places).mean() > 0.5]
    return max(readable, key=lambda each: (each.are_dates, len(np.unique(each.places))), default=None)


def _unit(heading: str) -> str:
    words = " ".join(re.findall(r"[^\W_]+", re.sub(r"[(\[].*", "", heading.casefold())))
    match = _HEADING.fullmatch(words)
    return {"yr": "year", "wk": "week", "epiweek": "week"}.get(match[1], match[1]) if match else ""


def _text(cell: Any, unit: str) -> str:
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()
    if hasattr(cell, "start_time"):  # a pandas Period
        cell = cell.start_time
    text = "" if cell is None else str(cell).strip().removesuffix(" 00:00:00" if isinstance(cell, date) else "")
    if unit == "date":
        return re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
    return re.sub(r"^((?:19|20)\d\d)(\d\d)$", r"\1-W\2", text) if unit == "week" else text


def _numbers(labels: Sequence[str]) -> Vector:
    def read(text: str) -> float | None:
        if re.fullmatch(_MONTH, text):
            return _MONTHS.index(text[:3]) + 1
        text = re.sub(rf"^(?:{_UNITS}|[dwqt])[ _]?(?=\d)", "", text)
        readings = (parse_number(text, "."), parse_number(text, ","), seconds_in(text.replace(" days ", "d ")))
        return next((each for each in (readings[1:] if "," in text else readings) if each is not None), None)

    return np.array([read(label.casefold()) for label in labels], dtype=float)


def _unwrapped(numbers: Vector) -> Vector:
    """Week 1 follows week 52."""
    turns = np.isin(numbers[:-1], _LAST_OF_A_YEAR) & (numbers[1:] == 1)
    return numbers + np.r_[0, np.cumsum(np.where(turns, numbers[:-1], 0))][: len(numbers)]


def _dates(labels: Sequence[str]) -> Vector:
    """Of the two readings of 01/02/2024, the one under which the whole column is the more regular."""
    import pandas as pd

    texts = [_as_date(label.casefold()) for label in labels]
    if not any(texts):
        return np.full(len(texts), np.nan)
    readings = []
    for dayfirst in (False, True) if any(re.match(r"\d\d?[-/.]\d", text) for text in texts) else (False,):
        stamps = pd.to_datetime(texts, format="mixed", dayfirst=dayfirst, errors="coerce", utc=True)
        readings.append(((stamps - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1)).to_numpy(dtype=float))
    return min(readings, key=lambda days: (np.isnan(days).sum(), np.nansum(np.abs(np.diff(days)))))


def _as_date(text: str) -> str:
    if week := _WEEK.fullmatch(text):
        with suppress(ValueError, OverflowError):
            return str(date.fromisocalendar(int(week[1]), 1, 1) + timedelta(weeks=int(week[2]) - 1))
    if quarter := re.fullmatch(r"(\d{4})[- ]?q0?([1-4])", text):
        return f"{quarter[1]}-{3 * int(quarter[2]) - 2:02}-01"
    spelled = re.sub(rf"^({_MONTH})-(\d\d)$", r"1 \1 \2", text)
    return spelled.upper() if _DATE.fullmatch(text) else ""
