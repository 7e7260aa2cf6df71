"""What a table of past runs implies for a study: each column's part, with a reason for each that has none."""

import math
import re
import statistics
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any

from kembo.cli import designs, doubts, headings, recipes, relations
from kembo.cli.columns import FEWEST_ROWS, Column, distinct_rows, guess_condition, guess_control, read_columns
from kembo.space import RESERVED_NAMES
from kembo.study.limits import MOST_OPTIONS
from kembo.tables import Table, read_table
from kembo.tables.cells import is_missing, is_quantity
from kembo.tables.durations import unit_in
from kembo.tables.entries import is_summary, status_in
from kembo.tables.receipt import others
from kembo.tables.table import fold, listed

_DATE = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?([-/.])\d\d?\1\d\d(\d\d)?( .*)?|\d\d?[- ][A-Za-z]{3}[- ]\d{2,4}")
_FEW_OPTIONS = 20  # past this, text is a choice only if each option is used a few times
_MOST_GAPS = 0.1  # the share of a control's cells that may be blank or unreadable
_SAME_QUANTITY = 0.25  # of the value's spread: how near to it a column must usually be, to be a reading of it
_DESCRIBES = "it describes {}, so the two are one control"
_A_RECORD = "its name is that of a record, not of a setting"


@dataclass(frozen=True)
class Roles:
    """The columns whose part is known."""

    value: str
    state: Sequence[str] = ()
    context: Sequence[str] = ()
    control: Sequence[str] = ()
    ignore: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [self.value, *self.state, *self.context, *self.control, *self.ignore]


@dataclass
class Survey:
    """The parts of a study file, as plain keys."""

    value: str
    controls: dict[str, dict[str, Any]]
    state: list[str]
    context: dict[str, dict[str, Any]]
    left_out: dict[str, str] = field(default_factory=dict)  # why
    spares: dict[str, dict[str, Any]] = field(default_factory=dict)  # what those columns would be as controls
    rules: list[recipes.Rule] = field(default_factory=list)
    candidates: list[Sequence[Any]] = field(default_factory=list)  # a header, then rows
    in_minutes: list[str] = field(default_factory=list)  # durations whose heading names no unit
    advice: list[str] = field(default_factory=list)
    has_results: bool = False


def survey(path: Path, roles: Roles, *, candidates: bool) -> Survey:
    """With `candidates`, the table lists all that can be run, so it needs no results and its ties no constraints."""
    table = read_table(path, expect=roles.names)
    ignored = {fold(name) for name in roles.ignore}
    table.require([name for name in roles.ignore if fold(name) in map(fold, table.header)], roles.ignore)
    named = table.find([name for name in roles.names if name not in roles.ignore])
    value = named.get(roles.value)
    measured = [] if candidates and value is None else [roles.value, *roles.state]
    table.require(named, [*measured, *roles.context, *roles.control])
    spelled = {name: table.header[named[name]] if name in named else name for name in roles.names}
    summaries = list(filter(is_summary, table.rows))
    runs = [row for row in table.rows if not is_summary(row)]
    results = [row for row in runs if value is not None and _is_run(row[1], value)]
    table = replace(table, rows=[row for row in runs if _is_listed(row[1])] if candidates else results)
    if not table.rows:
        raise ValueError(f"{table.name} has no rows with a {roles.value!r} to take the controls from")

    found = Survey(spelled[roles.value], {}, [spelled[name] for name in roles.state], {}, has_results=bool(results))
    if candidates and summaries:  # otherwise `tell` names the row
        found.advice.append(
            f"{table.place(summaries[0])} looks like a summary{others(summaries)}, and was left out: "
            "if it can be run, add it to the file of candidates."
        )
    for at, name in enumerate(table.header):
        if at not in named.values() and (reason := "as asked" if fold(name) in ignored else _named_as_record(name)):
            found.left_out[name] = reason
    columns = read_columns(table, [name for name in table.header if name and name not in found.left_out])
    timed = [name for name, column in columns.items() if column.is_duration and not unit_in(name)]
    outcome = columns.pop(found.value, None)
    columns = {name: column for name, column in columns.items() if name not in found.state}
    conditions = [columns.pop(spelled[name]) for name in roles.context]
    for each in conditions:
        is_label = headings.is_label(each.name) or designs.is_block(each.name)
        found.context[each.name] = guess_condition(each, is_label=is_label)
    _Surveyor(table, columns, found, [spelled[name] for name in roles.control]).decide(outcome, candidates=candidates)
    found.left_out = {name: found.left_out[name] for name in table.header if name in found.left_out}
    found.in_minutes = [name for name in timed if name not in found.left_out]
    if not found.controls:
        reasons = "".join(f"; {name!r}: {reason}" for name, reason in found.left_out.items())
        raise ValueError(f"{table.name} has no column that looks like a control{reasons}; name one with --control")

    inputs = [columns[name].cells for name in found.controls] + [each.cells for each in conditions]
    settings = [row for at, row in enumerate(zip(*inputs, strict=True)) if outcome and outcome.cells[at] is not None]
    if len(set(settings)) < len(settings):
        found.advice.append(
            f"The {len(settings):,} results are at {len(set(settings)):,} different settings: set repeats in the "
            "file, to say whether rows with the same settings are separate runs or readings of one."
        )
    return found


def _is_run(cells: Sequence[Any], value: int) -> bool:
    """A run has a result, even if it cannot be read yet. A row of units or a footnote has no number at all."""
    is_given = cells[value] is not None and not is_missing(cells[value])
    return is_given and (status_in(cells[value]) is not None or any(map(is_quantity, cells)))


def _is_listed(cells: Sequence[Any]) -> bool:
    """Whether the row is a candidate, and not a note below them."""
    return len(cells) - cells.count(None) > 1 or len(cells) <= 2


def _named_as_record(name: str) -> str:
    """Why a column with this heading is no control, if it is none."""
    if fold(name) == "id":
        return "kembo numbers its trials under that name, so give the table's id column another heading"
    if fold(name) in RESERVED_NAMES:
        return "kembo's sheets use that name; if it is a setting, give it another heading"
    return _A_RECORD if headings.is_record(name) else ""


class _Surveyor:
    """Starts with every column as a control, and leaves out one kind after another, but none that is `wanted`."""

    def __init__(self, table: Table, columns: dict[str, Column], found: Survey, wanted: Collection[str]) -> None:
        self.table, self.kept, self.found, self.wanted = table, dict(columns), found, set(wanted)
        for name in wanted:
            if not columns[name].levels:
                raise ValueError(f"column {name!r} is empty, so it shows no range; add it under [space] by hand")

    def decide(self, outcome: Column | None, *, candidates: bool) -> None:
        self._leave_out_each(lambda column: _no_setting(column) or designs.part_of_design(column, self.table.header))
        if outcome:
            self._leave_out_measurements(outcome)
        if len(self.kept) > 1:
            self._leave_out_each(_numbers_the_runs)
        blends = [] if candidates else relations.blends(self._amounts())
        parts = {name for blend in blends for name in blend.parts}
        self.wanted |= parts
        self._leave_out_each(self._too_many_gaps)
        if candidates:
            self._list_candidates()
        else:
            self._leave_out_each(_labels)
            self._leave_out_descriptions(blends)
            self._untie(blends, parts)
            self.found.advice += doubts.about_pairs(self.kept, parts)
        self.found.advice += doubts.about_each(self.table, self.kept, parts)
        self.found.controls = {name: guess_control(column) for name, column in self.kept.items()}
        for blend in blends:
            self.found.controls |= _parts([self.kept[name] for name in blend.parts], blend)

    def _amounts(self) -> dict[str, list[float]]:
        """The numeric columns, with 0 for a blank: that is how people leave out a part of a blend."""
        return {name: [cell or 0 for cell in each.cells] for name, each in self.kept.items() if each.is_numeric}

    def _full(self) -> dict[str, list[float]]:
        return {name: each.cells for name, each in self.kept.items() if each.is_numeric and None not in each.cells}

    def _leave_out(self, name: str, reason: str) -> None:
        if name not in self.wanted:
            column = self.kept.pop(name)
            self.found.left_out[name] = reason
            if column.levels and (column.is_numeric or len(column.levels) <= _FEW_OPTIONS):
                self.found.spares[name] = guess_control(column)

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
            if column.position > outcome.position and column.is_numeric and before:
                is_even = "step" in guess_control(column)
                if len(column.levels) > max(min(settings / 2, _FEW_OPTIONS), 3) and not is_even:
                    self._leave_out(name, f"it comes after {outcome.name}, and looks measured; see --state")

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
            if rest and FEWEST_ROWS <= len(set(rows[label.name])) == len(rows[label.name]):
                self._leave_out(label.name, "it names each setting; if only these can be run, see --candidates")
            elif any(set(blend.parts) <= set(tied) for blend in blends):
                self._leave_out(label.name, "it only names the blends")
            else:
                for name in tied:
                    self._leave_out(name, _DESCRIBES.format(label.name))
        # With no name to go by, a property is told from a setting by levels that nobody would have chosen.
        few = [name for name, each in self.kept.items() if each.is_numeric and len(each.levels) <= _FEW_OPTIONS]
        for first, second in combinations(few, 2):
            is_open = self.kept.keys() >= {first, second} and not self.kept[second].spacing
            if is_open and relations.are_paired(rows[first], rows[second]):
                self._leave_out(second, _DESCRIBES.format(first))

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
        self.found.rules = list(recipes.rules(self._amounts(), blends, rough, formulas))

    def _leave_out_other_units(self) -> None:
        full, namesakes = self._full(), dict[str, list[str]]()
        for name in full:
            namesakes.setdefault(headings.split(name)[0], []).append(name)
        for names in namesakes.values():
            for first, second in combinations(names[:_FEW_OPTIONS], 2):
                if self.kept.keys() >= {first, second} and relations.rise_together(full[first], full[second]):
                    self._leave_out(second, f"it looks like {first} in another unit")

    def _list_candidates(self) -> None:
        for column in self.kept.values():
            if None in column.cells:
                place = self.table.place(self.table.rows[column.cells.index(None)], column.position)
                raise ValueError(f"{place} is blank or cannot be read, and a candidate needs every setting")
        rows = distinct_rows(self.kept)
        self.found.candidates = [list(rows), *zip(*rows.values(), strict=True)]


def _parts(columns: Sequence[Column], blend: relations.Blend) -> dict[str, dict[str, Any]]:
    """A gap is 0 if the rest of its row makes the total. On steps, a total that was rounded would count as wrong."""
    rows = zip(*(column.cells for column in columns), strict=True)
    gaps = [0 if blend.is_made_by(sum(filter(None, row))) else None for row in rows]
    controls = {}
    for column in columns:
        cells = [gap if cell is None else cell for cell, gap in zip(column.cells, gaps, strict=True)]
        keys = guess_control(replace(column, cells=cells))
        is_plain = blend.is_exact and "log" not in keys
        controls[column.name] = keys if is_plain else {"type": "real", "low": keys["low"], "high": keys["high"]}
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
        return "it looks like a condition that is not chosen; see --context"
    return f"it is {listed(column.levels)} wherever it is filled in" if len(column.levels) == 1 else ""


def _labels(column: Column) -> str:
    count, rows = len(column.levels), len(column.cells)
    if column.is_numeric:
        return ""
    if headings.may_be_record(column.name) and 2 * count > rows > count:
        return _A_RECORD
    if count == rows and (rows >= FEWEST_ROWS or headings.may_be_record(column.name)):
        return "it differs in every row, like a label or a note; if only these rows can be run, see --candidates"
    return "it looks like labels or notes" if count > min(max(_FEW_OPTIONS, rows / 3), MOST_OPTIONS) else ""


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
