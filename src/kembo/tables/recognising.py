"""Which rows without an id are runs that the log already holds. It is sure, or it refuses the table.

Rows that look like those of an earlier table are the same runs if chance could not have made them so alike, or if
this is that very table: one of its name, that still has all its rows, and that is untouched or has grown.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from kembo._arrays import Vector
from kembo.errors import InputError
from kembo.runs.ledger import Ledger
from kembo.tables.chance import Ties, luck, luck_in_order
from kembo.tables.comparing import measured_state
from kembo.tables.earlier import Earlier, Record, earlier_tables
from kembo.tables.entries import Entry
from kembo.tables.matching import Likeness, Mark, Pair, Point, Pool, mark_of, unshortened
from kembo.tables.receipt import Receipt, others
from kembo.tables.table import Table, listed

# Chances of a coincidence. Under the first it is ruled out. So it is under the second, within one table or where names
# or labels agree too. Over the third, it is no reason to doubt that the rows added to a growing table are new.
_RULED_OUT, _UNLIKELY, _ORDINARY = 1e-5, 1e-3, 0.1
_NEARLY_ALL = 0.9  # of an earlier table's rows must be there, for any to be known after coarse rounding or an edit


@dataclass
class Recognised:
    sheet: int  # of the earlier table of which this is a version, or else a new one
    owners: dict[int, int] = field(default_factory=dict)  # the trial of each row that is recorded
    likeness: dict[int, Likeness] = field(default_factory=dict)  # of those rows
    gone: set[int] = field(default_factory=set)  # trials that have lost a row, and are to be withdrawn or rewritten


def marks_of(ledger: Ledger, entries: Sequence[Entry]) -> list[Mark]:
    points = unshortened(ledger.space, ledger.history.points, [ledger.space.encode(it.params or {}) for it in entries])
    return [
        mark_of(point, it.value, ledger.context.encode(it.context), measured_state(it.ending or {}), it.labels)
        for point, it in zip(points, entries, strict=True)
    ]


def recognise(
    ledger: Ledger, entries: Sequence[Entry], rows: Sequence[Mark], named: Set[int], receipt: Receipt
) -> Recognised:
    """`named` has the trials that the table's other rows name by id."""
    if receipt.new:
        return Recognised(len(ledger.asks))
    table = receipt.reading.table
    search = _Search(ledger, table, rows, named)
    sure = search.sure_overlaps(is_vouched=receipt.correct or receipt.new is False)
    versions = [each for each in sure if each.is_version]
    own = next((each for each in versions if each.is_namesake), None)
    doubts = search.other_overlaps(own if receipt.new is None else None)
    if doubts and receipt.new is None:
        raise InputError(_could_be_either(entries, doubts, len(search.owners), receipt))
    gone = sorted({id for each in versions for id in each.lost})
    if len(search.owners) < len(rows) and receipt.new is None and not receipt.correct:
        if gone:
            source = next(each.earlier.file for each in versions if each.lost)
            though = f", though it has others of {source}" if source not in (None, table.file) else ""
            raise InputError(
                f"{table.name} has new rows, and no longer has the row that gave trial {gone[0]}{others(gone)}{though}"
                f"; if you corrected it, {receipt.to_withdraw(gone)}; if the earlier rows still stand, {receipt.again}"
            )
        if redone := search.redone():
            raise InputError(
                f"{table.name} has the settings that it had when it was last told, with other results; if they are "
                f"new runs, {receipt.anew}; if you corrected them, {receipt.to_withdraw(redone)}"
            )
    sheet = len(ledger.asks) if own is None or own.earlier.sheet is None else own.earlier.sheet
    return Recognised(sheet, search.owners, search.likeness, set(gone if receipt.correct else ()))


def copies(rows: Sequence[Mark], recorded: Set[int]) -> list[tuple[int, int]]:
    """Each new row that equals another, with that other, if separate runs would hardly agree so often."""
    first: dict[Point, dict[Mark, int]] = defaultdict(dict)
    found, rivals, tries = [], [], 0
    for row in sorted(range(len(rows)), key=lambda row: row not in recorded):
        mark = Mark(rows[row].key, frozenset(each for each in rows[row].details if not isinstance(each[0], tuple)))
        here = first[mark.point]
        tries += bool(here) and row not in recorded
        if here.setdefault(mark, row) != row and row not in recorded:
            found.append((row, here[mark]))
            rivals.append(len(here))
    if not found:
        return []
    chances = Ties(rows).chances([rows[row].value for row, _ in found]) * rivals
    return [found[at] for at in np.flatnonzero(chances < 1)] if luck(chances, tries) <= _UNLIKELY else []


class _Search:
    """Pairs the rows with those of one earlier table after another, beginning with those of its name."""

    def __init__(self, ledger: Ledger, table: Table, rows: Sequence[Mark], named: Set[int]) -> None:
        self.table, self.rows, self.named = table, rows, named
        self.settings = Counter(row.point for row in rows)
        self.owners: dict[int, int] = {}
        self.likeness: dict[int, Likeness] = {}
        tables = earlier_tables(ledger, without=named)
        self.namesakes = sorted(filter(self._is_namesake, tables), key=lambda each: table.saved not in each.saves)
        self._open = [*self.namesakes, *(each for each in tables if not self._is_namesake(each))]
        self._recorded = {record.id: each for each in tables for record in each.records}
        self._marks = [r.marks[0] for each in tables for r in each.records if self._recorded[r.id] is each]
        space = ledger.space
        added = {space.names.index(n): space.parameters[n]._encode(v, n) for n, v in ledger.previously.items()}
        self._pool = Pool(rows, (mark for each in tables for record in each.records for mark in record.marks), added)
        self._taken: set[int] = set()

    def _is_namesake(self, earlier: Earlier) -> bool:
        saved = self.table.saved
        is_elsewhere = saved and earlier.saves and saved.folder not in {each.folder for each in earlier.saves}
        is_another_round = self.named and self.named.isdisjoint(earlier.ids)
        return earlier.sheet is not None and earlier.file == self.table.file and not (is_elsewhere or is_another_round)

    def sure_overlaps(self, *, is_vouched: bool) -> list["_Overlap"]:
        """If the user vouches that this is no new table, it is the latest of its name, should it resemble that."""
        found, unsure = [], []
        for earlier in self._open:
            overlap = self._overlap(earlier)
            is_meant = is_vouched and earlier is next(iter(self.namesakes), None) and overlap.resembles
            if is_meant or overlap.is_sure:
                found.append(self._accept(overlap))
            elif overlap.pairs:
                self._pool.give_back(pair.row for pair in overlap.pairs.values())
                unsure.append(earlier)
        self._open = unsure
        return found

    def other_overlaps(self, own: "_Overlap | None") -> list["_Overlap"]:
        """Those that may be chance. Rows added to a file that was told before are new, unless they look pasted in."""
        grows = own and own.earlier.is_listed and (self.table.file or own.is_same_table)
        found = []
        for earlier in self._open:
            overlap = self._overlap(earlier)
            if overlap.luck > _UNLIKELY:  # equal results on other days, or under other conditions, are other runs
                overlap = self._without(overlap, Likeness.ALTERED)
                overlap = overlap if overlap.is_whole else self._without(overlap, Likeness.ROUNDED)
            is_since = own and max(earlier.ids) > max(own.earlier.ids)
            if grows and overlap.luck > _ORDINARY and not (overlap.is_whole and is_since):
                self._without(overlap, Likeness.EQUAL)
            elif overlap.pairs:
                found.append(self._accept(overlap))
        return found

    def redone(self) -> list[int]:
        """The trials of the only earlier file of this name, if all that changed may be that they were recalculated."""
        if not self.table.file or len(self.namesakes) != 1:
            return []
        overlap = _Overlap(self, self.namesakes[0], self.namesakes[0].records, {})
        before = {label for record in overlap.records for label in record.marks[0].labels.items()}
        now = {label for row in self.rows for label in row.labels.items()}
        is_relabelled = (dict(before).keys() & dict(now).keys()) - dict(before & now).keys()
        is_open = self._taken.isdisjoint(overlap.earlier.ids) and not is_relabelled
        return sorted(overlap.lost) if is_open and overlap.has_its_settings else []

    def chances(self, values: Sequence[Mark]) -> Vector:
        """A result that separate runs have already shared is no evidence."""
        is_shared = [self._counts[mark.key] > 1 for mark in values]
        return np.where(is_shared, 1.0, self._ties.chances([mark.value for mark in values]))

    @cached_property
    def _ties(self) -> Ties:
        """A row that is a recorded one, rounded, would pass for a very close repeat, so the rows are left out."""
        return Ties(self._marks)

    @cached_property
    def _counts(self) -> Counter[tuple[float, ...]]:
        return Counter(mark.key for mark in self._marks)

    def _overlap(self, earlier: Earlier) -> "_Overlap":
        records = [record for record in earlier.records if record.id not in self._taken]
        pairs = self._pool.take([record.marks for record in records]) if len(self.owners) < len(self.rows) else {}
        overlap = _Overlap(self, earlier, records, pairs)
        return overlap if overlap.share >= _NEARLY_ALL else self._without(overlap, Likeness.ROUNDED)

    def _without(self, overlap: "_Overlap", looser: Likeness) -> "_Overlap":
        self._pool.give_back(pair.row for pair in overlap.pairs.values() if pair.likeness >= looser)
        pairs = {at: pair for at, pair in overlap.pairs.items() if pair.likeness < looser}
        return _Overlap(self, overlap.earlier, overlap.records, pairs)

    def _accept(self, overlap: "_Overlap") -> "_Overlap":
        for at, (row, likeness) in overlap.pairs.items():
            self.owners[row], self.likeness[row] = overlap.records[at].id, likeness
            self._taken.add(overlap.records[at].id)
        return overlap


@dataclass
class _Overlap:
    """The rows that look like those of one earlier table. `pairs` is by position in `records`."""

    search: _Search
    earlier: Earlier
    records: list[Record]
    pairs: dict[int, Pair]

    @cached_property
    def lost(self) -> list[int]:
        return [record.id for at, record in enumerate(self.records) if record.counts and at not in self.pairs]

    @property
    def share(self) -> float:
        return len(self.pairs) / max(len(self.pairs) + len(self.lost), 1)

    @property
    def is_whole(self) -> bool:
        return self.share == 1

    @property
    def is_namesake(self) -> bool:
        return any(each is self.earlier for each in self.search.namesakes)

    @property
    def has_its_settings(self) -> bool:
        settings = Counter(record.marks[0].point for record in self.records if record.counts)
        return bool(settings) and not settings - self.search.settings

    @property
    def resembles(self) -> bool:
        return self.share >= 0.5 or self.has_its_settings

    @property
    def is_version(self) -> bool:
        """Given that the pairs are the same runs: whether this is that table again, and not an extract from it."""
        return self.earlier.sheet is not None and (self.resembles or bool(self.is_namesake and self.earlier.file))

    @property
    def is_sure(self) -> bool:
        if not self.pairs:
            return False
        if self.is_namesake and self.search.table.saved in self.earlier.saves:
            return True
        if 2 * sum(pair.likeness == Likeness.ALTERED for pair in self.pairs.values()) > len(self.pairs):
            return False
        is_labelled_alike = all(
            self.records[at].marks[0].labels.items() & self.search.rows[pair.row].labels.items()
            for at, pair in self.pairs.items()
        )
        return self.is_same_table or self.luck <= (_UNLIKELY if self.is_namesake or is_labelled_alike else _RULED_OUT)

    @property
    def is_same_table(self) -> bool:
        """The same rows, saved again, may be the next day's. So may any, under a name that has been reused."""
        earlier, search = self.earlier, self.search
        if not (self.is_namesake and self.is_whole):
            return False
        may_be_untouched = bool(earlier.file) and not earlier.saves
        is_longer = len(search.rows) > len(self.pairs)
        is_continued = earlier.has_grown or (self._is_in_place and (is_longer or may_be_untouched))
        return bool(search.named) or (len(search.namesakes) == 1 and is_continued)

    @cached_property
    def _paired(self) -> list[Mark]:
        return [self.search.rows[pair.row] for _, pair in sorted(self.pairs.items())]

    @property
    def _ends(self) -> list[Sequence[Mark]]:
        return [self.search.rows[: len(self.pairs)], self.search.rows[-len(self.pairs) :]]

    @property
    def _is_in_place(self) -> bool:
        """Whether they begin or end the table, in their old order. That of averaged readings was not kept."""
        is_averaged = len({record.id for record in self.records}) < len(self.records)
        return Counter(self._paired) in map(Counter, self._ends) if is_averaged else self._paired in self._ends

    @cached_property
    def luck(self) -> float:
        """The chance that new runs would agree so well with that table."""
        if not self.pairs:
            return 1.0
        known = [self.records[at].marks[0] for at in sorted(self.pairs)]
        chances = np.maximum(self.search.chances(known), self.search.chances(self._paired))
        rivals = Counter(record.marks[0].point for record in self.records)
        tries = sum(self.search.settings[point] for point in rivals)
        anyhow = luck(chances * [rivals[mark.point] for mark in known], tries)
        is_in_order = self.is_whole and self._paired in self._ends
        return min(anyhow, luck_in_order(known, chances)) if is_in_order else anyhow


def _could_be_either(entries: Sequence[Entry], doubts: Sequence[_Overlap], matched: int, receipt: Receipt) -> str:
    table, first = receipt.reading.table, doubts[0]
    at, pair = min(first.pairs.items())
    source = f" from {first.earlier.file}" if first.earlier.file else ""
    sources = list(dict.fromkeys(each.earlier.file for each in doubts if each.earlier.file))
    message = (
        f"{table.name} could hold new runs or recorded ones: {matched:,} of its {len(entries):,} rows match recorded "
        f"runs{f' of {listed(sources, 3)}' * (len(sources) > 1)}, as row {entries[pair.row].row[0]} does trial "
        f"{first.records[at].id}{source}, but that could be chance. If every row is a new run, {receipt.anew}. If all "
        f"that match are those runs, {receipt.again}. If only some are, tell the new rows in a table of their own"
    )
    if first.lost and first.is_version:
        where = "" if first.is_namesake or receipt.is_python else f"save it as {first.earlier.file} and "
        message += f". If you corrected that table, {where}{receipt.to_withdraw(first.lost)}"
    return message
