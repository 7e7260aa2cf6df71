"""Columns that lay out a designed experiment or a field trial, as Minitab, JMP, Design-Expert and R head them."""

import re
from collections.abc import Iterable

from kembo.cli.columns import Column
from kembo.tables.table import fold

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


def is_block(heading: str) -> bool:
    """Whether it groups runs that shared their surroundings, so that any numbers under it are only names."""
    return bool(_BLOCK.fullmatch(fold(heading)) or _PLACE.fullmatch(fold(heading))) or fold(heading) == "blocks"


def part_of_design(column: Column, header: Iterable[str]) -> str:
    """Why the column is no control, if it only lays out the design."""
    name = fold(column.name)
    if _LAYOUT.fullmatch(name) or (name == "pattern" and all(_PATTERN.fullmatch(str(each)) for each in column.levels)):
        return "it only describes the design"
    is_laid_out = any(_LAYOUT.fullmatch(each) or _BLOCK.fullmatch(each) or each == "rep" for each in map(fold, header))
    # Blocks are numbered from one, unlike those of a neural network.
    are_blocks = name == "blocks" and (is_laid_out or set(column.levels) == set(range(1, len(column.levels) + 1)))
    if _BLOCK.fullmatch(name) or are_blocks or (is_laid_out and _PLACE.fullmatch(name)):
        return "it looks like a block of runs, which is a condition and is not chosen; see --context"
    return ""
