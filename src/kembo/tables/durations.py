"""Lengths of time, as spreadsheets store them and as people write them."""

import re
from datetime import datetime, time, timedelta
from typing import Any

MINUTE = 60.0  # the unit of a column whose heading names none

_SECONDS = {
    word: seconds
    for seconds, words in {
        1.0: "s sec secs second seconds",
        MINUTE: "min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
    }.items()
    for word in words.split()
}
_UNITS = "|".join(sorted(_SECONDS, key=len, reverse=True))
_PART = re.compile(rf"(\d+(?:[.,]\d+)?) ?({_UNITS})(?![a-z])[.,]? ?")
_CLOCK = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?")
# In "mL per min" and "mL/min" the unit is no time, but in "time/min" it is.
_IN_HEADING = re.compile(rf"(?:^|(?<!per)[\s_(\[]|(?:time|duration|^t) ?/ ?)({_UNITS})[.)\]]*$")
_DAY_ZERO = datetime(1899, 12, 31)  # a workbook gives a day or more as a date in 1900


class Clock(timedelta):
    """A workbook's time that shows no seconds. A spreadsheet makes one of 1:30, whichever units the typist meant."""

    def __str__(self) -> str:
        hours, minutes = divmod(round(self.total_seconds() / MINUTE), 60)
        return f"{hours}:{minutes:02}"


def unit_in(heading: str) -> float | None:
    """The seconds in the unit of time that ends this heading, if one does."""
    match = _IN_HEADING.search(heading.casefold().strip())
    return _SECONDS[match[1]] if match else None


def seconds_in(cell: Any) -> float | None:
    """None unless the cell is a duration. As in a spreadsheet, 1:30 is an hour and a half."""
    if isinstance(cell, datetime):
        cell = cell - _DAY_ZERO if cell.year == 1900 else None
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    if isinstance(cell, time):
        cell = cell.isoformat()
    if not isinstance(cell, str) or not cell[:1].isdecimal() or len(cell) > 60:
        return None
    text, seconds = " ".join(cell.casefold().split()), 0.0
    while part := _PART.match(text):
        if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", part[1]):  # the mark may be of thousands
            return None
        seconds, text = seconds + float(part[1].replace(",", ".")) * _SECONDS[part[2]], text[part.end() :]
    if clock := _CLOCK.fullmatch(text):
        return seconds + 3600 * int(clock[1]) + 60 * int(clock[2]) + float((clock[3] or "0").replace(",", "."))
    return None if text else seconds


def is_surely_duration(cell: Any, heading: str) -> bool:
    """Under another heading, 70:30 is more likely a ratio, and 2D a label."""
    if not isinstance(cell, str) or unit_in(heading) or re.search("time|duration|hour|minute|:mm|:ss", heading.lower()):
        return True
    return bool(re.search(r"[a-z ]|[A-Z]{2}|(^|:)0", cell))


def may_be_minutes_and_seconds(cell: Any, heading: str) -> bool:
    unit = unit_in(heading)
    is_short = (unit is not None and unit <= MINUTE) or bool(re.search(r"(?<![:m])m\w*:s", heading.casefold()))
    return is_short and isinstance(cell, str | Clock) and str(cell).count(":") == 1
