"""What a table suggests about its controls, but too weakly to act on."""

from collections.abc import Container, Iterator, Mapping
from itertools import combinations, product

from kembo.errors import option, worded
from kembo.space.syntax import spelled
from kembo.tables.guessing import headings, relations
from kembo.tables.guessing.columns import FEWEST_ROWS, Column, distinct_rows
from kembo.tables.table import Table, fold
from kembo.tables.text import quoted

_MOST_COMPARED = 30  # columns
_MOST_TIES = 5  # that are pointed out


def about_each(table: Table, columns: Mapping[str, Column], parts: Container[str]) -> Iterator[str]:
    for name, column in columns.items():
        if None in column.cells:
            remedy = "write 0 where that part was left out" if name in parts else "fill in what was used"
            yield f"{name} has no usable setting in row {table.rows[column.cells.index(None)][0]}: {remedy}."
        elif len(column.cells) > 3 and set(column.steps) == {1}:
            yield f"{name} goes up by one in each row: if it only numbers the runs, delete it."
        elif len(column.cells) > FEWEST_ROWS and min(column.steps, default=0) > 0:
            yield f"{name} rises in every row: if it only numbers or times the runs, delete it."
        if headings.is_ambient(name):
            yield f"If {name} is measured rather than set, start again and name it with {option('context')}."
        spellings: dict[str, object] = {}
        for level in () if column.is_numeric else column.levels:
            if (other := spellings.setdefault(fold(level).rstrip("."), level)) != level:
                yield f"{name} has both {other!r} and {level!r}: if they are the same, keep one."


def about_pairs(columns: Mapping[str, Column], parts: Container[str]) -> list[str]:
    """Ties that the suggestions will not keep."""
    rows, said = distinct_rows(columns), []
    full = [column for column in columns.values() if None not in column.cells][:_MOST_COMPARED]
    for first, second in combinations([column for column in full if column.name not in parts], 2):
        one, other = rows[first.name], rows[second.name]
        is_numeric = first.is_numeric and second.is_numeric
        if relations.are_paired(one, other) or (is_numeric and relations.never_cross(one, other)):
            said.append(f"{first.name} and {second.name} always change together: if they are one thing, keep one.")
    for label, column in product([each for each in full if not each.is_numeric], full):
        if odd := relations.exceptions(rows[label.name], rows[column.name]):
            said.append(
                f"{column.name} goes with {label.name}, but for slips such as {odd[0][1]!r} beside {odd[0][0]!r}: "
                f"if it only describes {label.name}, delete it."
            )
        elif column.is_numeric:
            pairs = list(zip(rows[label.name], rows[column.name], strict=True))
            without, with_ = ([level for level, cell in pairs if bool(cell) == has] for has in (False, True))
            if min(len(without), len(with_)) >= FEWEST_ROWS and set(without).isdisjoint(with_):
                none = list(dict.fromkeys(without))
                unless = " and ".join(f"{spelled(label.name)} != {each!r}" for each in none)
                rule = f"{unless} or {spelled(column.name)} == 0"
                how = worded(f"ExpressionConstraint({rule!r})", f"expression = {quoted(rule)} under [[constraints]]")
                when = f"{label.name} is {' or '.join(map(repr, none))}"
                said.append(f"{column.name} is 0 just when {when}: to keep it so, add {how}.")
    return said[:_MOST_TIES]
