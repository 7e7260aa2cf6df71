"""What a column's heading suggests. Most patterns must match all of it: a batch is a label, but a batch size is not."""

import re

from kembo.space import RESERVED_NAMES
from kembo.tables.table import fold

# What the study file's format leaves out of a table of candidates. Any other label may be what names a candidate.
_RECORD_KEEPING = re.compile(
    r"date|datetime|timestamp|notes?|comments?|remarks?|(sample|run|experiment|trial)(id|no\.?|number)"
)
_TAG = r"(id|no\.?|nr\.?|num|number|name|code|label|index|order|#)"
_THING = r"(sample|test|entry|specimen|file|mix|blend|recipe|formulation|vial|well|plate|tube)"
_RECORD = re.compile(
    r"no\.?|nr\.?|#|(new|row)?(index|idx)|(std|standard)order|unnamed:\d+|(start|end)time|notebookpage|observations?"
    rf"|(run|exp\.?|expt|experiment|trial|row|rep|replicate|notebook|page){_TAG}?|{_THING}{_TAG}"
    r"|(#|n|no\.?|number)of(measurements|readings|replicates|repeats|samples|specimens)"
)
_RECORD_WORD = re.compile(r"(?<![a-z])(date|notes?|comments?|remarks?)(?![a-z])")  # but not molybdate
_PERHAPS_RECORD = re.compile(rf"{_THING}|name|label|code|order|ref\.?|reference|start|end")
_CONDITION = re.compile(
    rf"(operator|analyst|technician|chemist|user|who|by|initials|day|weekday|shift|batch|.*(?<![psi])lot){_TAG}?"
)
_DESCRIPTION = re.compile(r"formula|smiles|inchi|\bcas\b|supplier|vendor|class|family|code|abbrev", re.IGNORECASE)
_AMBIENT = re.compile(r"humidity|ambient|room|^rh\b", re.IGNORECASE)
_SHARE = re.compile(r"%|percent|\bpct\b", re.IGNORECASE)
_WITH_UNIT = re.compile(r"(.+?) *[(\[](.+)[)\]]|(.+?)(?:[ _]in)?[ _/]([^ _]+)")


def is_record_keeping(heading: str) -> bool:
    return fold(heading) in RESERVED_NAMES or bool(_RECORD_KEEPING.fullmatch(fold(heading)))


def is_record(heading: str) -> bool:
    """Whether it names a record of the run, whatever its cells hold."""
    return is_record_keeping(heading) or bool(_RECORD.fullmatch(fold(heading)) or _RECORD_WORD.search(heading.lower()))


def may_be_record(heading: str) -> bool:
    """A sample may be one of a thousand, or one of steel and brass."""
    return bool(_PERHAPS_RECORD.fullmatch(fold(heading)))


def is_condition(heading: str) -> bool:
    return bool(_CONDITION.fullmatch(fold(heading)))


def is_label(heading: str) -> bool:
    """Whether any numbers under it are only names."""
    return is_condition(heading) or is_record(heading) or may_be_record(heading)


def is_description(heading: str) -> bool:
    return bool(_DESCRIPTION.search(heading))


def is_ambient(heading: str) -> bool:
    return bool(_AMBIENT.search(heading))


def is_share(heading: str) -> bool:
    return bool(_SHARE.search(heading))


def has_unit(heading: str) -> bool:
    return heading.endswith((")", "]", "%"))


def split(heading: str) -> tuple[str, str]:
    """The quantity and what may be its unit, as in "Water (g)" and "water_g". The unit is "" if there is none."""
    match = _WITH_UNIT.fullmatch(heading)
    quantity, unit = filter(None, match.groups()) if match else (heading, "")
    return fold(quantity), fold(unit)


def same_unit(first: str, second: str) -> bool:
    return split(first)[1] == split(second)[1] != ""
