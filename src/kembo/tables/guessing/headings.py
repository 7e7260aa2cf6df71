"""What a column's heading suggests. Most patterns must match all of it: a batch is a label, but a batch size is not."""

import re
from collections.abc import Collection, Iterable

from kembo.errors import option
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
# What Minitab, JMP, Design-Expert, R and field plans add to lay out a design.
_LAYOUT = re.compile(
    r"std\.?|(std|standard|run)\.?(order|no\.?.*)|(pt|point|space|build)type|cent(er|re)(pt|point)s?"
    r"|(whole|main|sub|split)?plots?(id|no\.?|number|#)?|wp|replicat(ion|e)s?|reps"
    r"|(fits|resi|sres|pfit)\d+|pred(icted|formula).+|residual\(.+\)|.+simulated"
)
_BLOCK = re.compile(
    r"(random|incomplete|sub|i)?(block|blk)(id|no\.?|number|#)?|(trial|field|harvest|crop|growing)?(year|yr|season)"
    r"|month|siteyear|env|environment"
)
# Any of these could be a setting, but not in a table that has the columns above.
_PLACE = re.compile(r"site|loc|location|field|farm|group|range|col|column|bed|bench|tray")
_PATTERN = re.compile(r"[-+\u22120-9aA]{2,}")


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
    is_block = _BLOCK.fullmatch(fold(heading)) or _PLACE.fullmatch(fold(heading)) or fold(heading) == "blocks"
    return bool(is_block) or is_condition(heading) or is_record(heading) or may_be_record(heading)


def part_of_design(heading: str, levels: Collection[object], header: Iterable[str]) -> str:
    """Why the column is no control, if it only lays out the design."""
    name = fold(heading)
    if _LAYOUT.fullmatch(name) or (name == "pattern" and all(_PATTERN.fullmatch(str(each)) for each in levels)):
        return "it only describes the design"
    is_laid_out = any(_LAYOUT.fullmatch(each) or _BLOCK.fullmatch(each) or each == "rep" for each in map(fold, header))
    # Blocks are numbered from one, unlike those of a neural network.
    are_blocks = name == "blocks" and (is_laid_out or set(levels) == set(range(1, len(levels) + 1)))
    if _BLOCK.fullmatch(name) or are_blocks or (is_laid_out and _PLACE.fullmatch(name)):
        return f"it looks like a block of runs, which is a condition and is not chosen; see {option('context')}"
    return ""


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
