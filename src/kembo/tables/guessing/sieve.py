"""Which of a table's columns are controls."""

import math
import re
import statistics
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from datetime import date
from itertools import combinations, pairwise
from typing import Any

from kembo.errors import InputError, option
from kembo.space import RESERVED_NAMES, Parameter, Real
from kembo.tables.guessing import doubts, headings, recipes, relations
from kembo.tables.guessing.columns import FEWEST_ROWS, Column, distinct_rows, guess_control
from kembo.tables.table import Table, fold, listed

_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?([-/.])\d\d?\1\d\d(\d\d)?( .*)?|\d\d?[- ][A-Za-z]{3}[- ]\d{2,4}")
_FEW_OPTIONS = 20  # past this, text is a choice only if each option is used a few times
_MOST_OPTIONS = 5_000
_MOST_GAPS = 0.1  # the share of a control's cells that may be blank or unreadable
_SAME_QUANTITY = 0.25  # of the value's spread: how near to it a column must usually be, to be a reading of it
_DESCRIBES = "it describes {}, so the two are one control"
_A_RECORD = "its name is that of a record, not of a setting"


def named_as_record(name: str) -> str:
    """Why a column with this heading is no control, if it is none."""
    if fold(name) == "id":
        return "kembo numbers its trials under that name, so give the table's id column another heading"
    if fold(name) in RESERVED_NAMES:
        return "kembo's sheets use that name; if it is a setting, give it another heading"
    return _A_RECORD if headings.is_record(name) else ""


class Sieve:
    """Starts with every column as a control, and leaves out one kind after another, but none that is `wanted`."""

    def __init__(self, table: Table, columns: dict[str, Column], wanted: Collection[str]) -> None:
        self.table, self.kept, self.wanted = table, dict(columns), set(wanted)
        self.left_out: dict[str, str] = {}  # why
        self.spares: dict[str, Parameter] = {}  # what those would be as controls
        self.rules: list[recipes.Rule] = []
        self.notes: list[str] = []
        self._later: list[Column] = []  # left out for coming after the value
        self._descriptors: dict[str, list[Column]] = {}
        for name in wanted:
            if not columns[name].levels:
                raise InputError(f"column {name!r} is empty, so it shows no range; add that control by hand")

    def controls(self, outcome: Column) -> dict[str, Parameter]:
        self._leave_out_records(outcome)
        blends = relations.blends(self._amounts())
        parts = {name for blend in blends for name in blend.parts}
        self.wanted |= parts
        self._leave_out_each(self._too_many_gaps)
        self._leave_out_each(lambda column: "" if self._is_described(column) else _labels(column))
        self._leave_out_descriptions(blends)
        self._untie(blends, parts)
        self.notes += [*doubts.about_pairs(self.kept, parts), *doubts.about_each(self.table, self.kept, parts)]
        controls = {name: guess_control(each, self._descriptors.get(name, ())) for name, each in self.kept.items()}
        for blend in blends:
            controls |= _parts([self.kept[name] for name in blend.parts], blend)
        return controls

    def candidates(self, outcome: Column | None) -> dict[str, Any]:
        """By column. The table lists all that can be run, so its ties need no constraints."""
        self._leave_out_records(outcome)
        self._leave_out_each(self._too_many_gaps)
        for column in self.kept.values():
            if None in column.cells:
                place = self.table.place(self.table.rows[column.cells.index(None)], column.position)
                raise InputError(f"{place} is blank or cannot be read, and a candidate needs every setting")
        self.notes += doubts.about_each(self.table, self.kept, ())
        return distinct_rows(self.kept)

    def _leave_out_records(self, outcome: Column | None) -> None:
        self._leave_out_each(_no_setting)
        self._leave_out_each(lambda column: headings.part_of_design(column.name, column.levels, self.table.header))
        if outcome:
            self._leave_out_measurements(outcome)
        if len(self.kept) > 1:
            self._leave_out_each(_numbers_the_runs)

    def _amounts(self) -> dict[str, list[float]]:
        """The numeric columns, with 0 for a blank: that is how people leave out a part of a blend."""
        return {name: [cell or 0 for cell in each.cells] for name, each in self.kept.items() if each.is_numeric}

    def _full(self) -> dict[str, list[float]]:
        return {name: each.cells for name, each in self.kept.items() if each.is_numeric and None not in each.cells}

    def _leave_out(self, name: str, reason: str) -> None:
        if name not in self.wanted:
            column = self.kept.pop(name)
            self.left_out[name] = reason
            if column.levels and (column.is_numeric or len(column.levels) <= _FEW_OPTIONS):
                self.spares[name] = guess_control(column)

    def _leave_out_each(self, why: Callable[[Column], str]) -> None:
        for name, column in list(self.kept.items()):
            if reason := why(column):
                self._leave_out(name, reason)

    def _too_many_gaps(self, column: Column) -> str:
        gaps = column.cells.count(None)
        if gaps <= _MOST_GAPS * len(column.cells):
            return ""
        fault = "are blank or hold no number" if column.is_numeric else "are blank"
        first = self.table.rows[column.cells.index(None)][0]
        return f"{gaps:,} of its {len(column.cells):,} cells {fault}, the first in row {first}"

    def _leave_out_measurements(self, outcome: Column) -> None:
        """People write what they set, then what they measured. But a column of a few levels was set, wherever it is."""
        self._leave_out_each(lambda column: f"it looks like a reading of {outcome.name}" * _repeats(column, outcome))
        before = [column.cells for column in self.kept.values() if column.position < outcome.position]
        settings = len(set(zip(*before, strict=True)))
        for name, column in list(self.kept.items()):
            is_varied = len(column.levels) > max(min(settings / 2, _FEW_OPTIONS), 3) and column.is_numeric
            if before and column.position > outcome.position and is_varied and not column.is_stepped:
                self._later += [column] * (name not in self.wanted)
                self._leave_out(name, f"it comes after {outcome.name}, and looks measured; see {option('state')}")

    def _is_described(self, label: Column) -> bool:
        """Options may be many and seldom repeat, like labels. But no numbers would go with a note."""
        if label.is_numeric or headings.may_be_record(label.name) or len(label.levels) > _MOST_OPTIONS:
            return False
        numeric = [column for column in (*self.kept.values(), *self._later) if column.is_numeric]
        return any(relations.describes(label.cells, column.cells, is_expected=False) for column in numeric)

    def _leave_out_descriptions(self, blends: Sequence[relations.Blend]) -> None:
        """A solvent's formula and boiling point go with its name."""
        rows = distinct_rows(self.kept)
        labels = [column for column in self.kept.values() if not column.is_numeric]
        labels.sort(key=lambda it: (it.name not in self.wanted, -len(it.levels), headings.is_description(it.name)))
        for label in labels:
            if label.name not in self.kept:
                continue
            rest = [name for name in self.kept if name != label.name]
            tied = [name for name in rest if relations.describes(rows[label.name], rows[name])]
            later = [column for column in self._later if relations.describes(label.cells, column.cells)]
            named = [name for name in rest if fold(label.name) in fold(name)]
            # Once one column that is named after it describes it, the others need no proof.
            if any(fold(label.name) in fold(name) for name in (*tied, *(column.name for column in later))):
                tied = [n for n in rest if n in tied or (n in named and relations.fixes(rows[label.name], rows[n]))]
            if rest and FEWEST_ROWS <= len(set(rows[label.name])) == len(rows[label.name]):
                self._leave_out(
                    label.name, f"it names each setting; if only these can be run, see {option('candidates')}"
                )
            elif any(set(blend.parts) <= set(tied) for blend in blends):
                self._leave_out(label.name, "it only names the blends")
            else:
                self._describe(label, [self.kept[name] for name in tied if name not in self.wanted], later)
        # With no name to go by, a property is told from a setting by levels that nobody would have chosen.
        few = [name for name, each in self.kept.items() if each.is_numeric and len(each.levels) <= _FEW_OPTIONS]
        for first, second in combinations(few, 2):
            is_open = self.kept.keys() >= {first, second} and not self.kept[second].spacing
            if is_open and relations.are_paired(rows[first], rows[second]):
                self._leave_out(second, _DESCRIBES.format(first))

    def _describe(self, label: Column, tied: Sequence[Column], later: Sequence[Column]) -> None:
        for column in tied:
            self._leave_out(column.name, _DESCRIBES.format(label.name))
        if len(label.levels) > 2:  # two options are as far apart whatever describes them
            self._descriptors[label.name] = found = [column for column in (*tied, *later) if column.is_numeric]
            self.left_out |= {
                column.name: f"it describes {label.name}, and is among its descriptors" for column in found
            }

    def _untie(self, blends: Sequence[relations.Blend], parts: set[str]) -> None:
        """Leave out each number that follows from others, and write down what limits the rest."""
        formulas = relations.formulas(self._full(), keep=self.wanted)
        for formula in formulas:
            self._leave_out(formula.name, formula.how)
        self._leave_out_other_units()
        rough = relations.rough_blends({name: cells for name, cells in self._full().items() if name not in parts})
        self.wanted.update(*rough)
        for formula in relations.weighted_sums(self._full(), keep=self.wanted):
            self._leave_out(formula.name, formula.how)
        self.rules = list(recipes.rules(self._amounts(), blends, rough, formulas))

    def _leave_out_other_units(self) -> None:
        full, namesakes = self._full(), dict[str, list[str]]()
        for name in full:
            namesakes.setdefault(headings.split(name)[0], []).append(name)
        for names in namesakes.values():
            for first, second in combinations(names[:_FEW_OPTIONS], 2):
                if self.kept.keys() >= {first, second} and relations.rise_together(full[first], full[second]):
                    self._leave_out(second, f"it looks like {first} in another unit")


def _parts(columns: Sequence[Column], blend: relations.Blend) -> dict[str, Parameter]:
    """A gap is 0 if the rest of its row makes the total. On steps, a total that was rounded would count as wrong."""
    rows = zip(*(column.cells for column in columns), strict=True)
    gaps = [0 if blend.is_made_by(sum(filter(None, row))) else None for row in rows]
    controls: dict[str, Parameter] = {}
    for column in columns:
        cells = [gap if cell is None else cell for cell, gap in zip(column.cells, gaps, strict=True)]
        control: Any = guess_control(replace(column, cells=cells))
        controls[column.name] = control if blend.is_exact and not control.log else Real(control.low, control.high)
    return controls


def _no_setting(column: Column) -> str:
    """Why the column is no control, whatever the other columns hold."""
    if not column.levels:
        return "it is empty"
    if headings.may_be_record(column.name) and column.is_numeric:
        return _A_RECORD
    if all(isinstance(level, date) or _DATE.fullmatch(str(level)) for level in column.levels[:_FEW_OPTIONS]):
        return "it holds dates"
    if len(set(column.cells)) == 1:
        return "it never changes"
    if headings.is_condition(column.name):
        return f"it looks like a condition that is not chosen; see {option('context')}"
    return f"it is {listed(column.levels)} wherever it is filled in" if len(column.levels) == 1 else ""


def _labels(column: Column) -> str:
    count, rows = len(column.levels), len(column.cells)
    if column.is_numeric:
        return ""
    if headings.may_be_record(column.name) and 2 * count > rows > count:
        return _A_RECORD
    if count == rows and (rows >= FEWEST_ROWS or headings.may_be_record(column.name)):
        return f"it differs in every row, like a label; if only these rows can be run, see {option('candidates')}"
    return "it looks like labels or notes" if count > min(max(_FEW_OPTIONS, rows / 3), _MOST_OPTIONS) else ""


def _numbers_the_runs(column: Column) -> str:
    """Whole numbers with no unit, all different, that mostly follow one another. The first column needs less proof."""
    cells, steps = column.cells, column.steps
    if not steps or len(column.levels) < max(len(cells), FEWEST_ROWS) or column.is_duration:
        return ""
    is_ordered, is_first = min(steps) > 0 or max(steps) < 0, column.position == 0 and len(cells) >= 2 * FEWEST_ROWS
    neighbours = sum(second - first == 1 for first, second in pairwise(sorted(cells))) / len(steps)
    if is_ordered:  # settings that were sorted would be round numbers
        is_likely = neighbours >= 1 / 3 or (is_first and math.gcd(*map(int, steps)) == 1 and neighbours > 0)
    else:
        is_shuffled = len(cells) >= 2 * FEWEST_ROWS and neighbours == min(cells) == 1
        is_likely = is_shuffled or (neighbours >= 2 / 3 and is_first)
    return "it only numbers the runs" if is_likely and not headings.has_unit(column.name) else ""


def _repeats(column: Column, outcome: Column) -> bool:
    """Whether it stays so near the value as to be one of the readings that the value is made of."""
    if not (column.is_numeric and outcome.is_numeric):
        return False
    pairs = [pair for pair in zip(column.cells, outcome.cells, strict=True) if None not in pair]
    if len({value for _, value in pairs}) < FEWEST_ROWS:
        return False
    middle = statistics.median(value for _, value in pairs)
    spread = statistics.fmean(abs(value - middle) for _, value in pairs)
    return statistics.fmean(abs(cell - value) for cell, value in pairs) < _SAME_QUANTITY * spread
