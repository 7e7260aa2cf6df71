"""Random sequences of calls, reopenings and sheets, against a plain list of what the log must hold."""

import csv
import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import kembo
from kembo.study.study import snapshot, tell_table
from kembo.tables import write_sheet

SPACE = {"x": kembo.Real(0, 1), "kind": kembo.Choice(["a", "=b", None, 1])}
STATUSES = ["pending", "done", "failed", "cancelled"]
picks = st.integers(0, 100)
reasons = st.sampled_from(["clogged", "", "=1+1", "a\0b", "\ud800\uffff", '1,2\n"3'])
numbers = st.integers(-999, 999).map(lambda number: number / 7)
points = st.fixed_dictionaries({"x": st.floats(0, 1), "kind": st.sampled_from(SPACE["kind"].options)})


@dataclass(frozen=True)
class Row:
    params: dict
    status: str = "pending"
    value: float | None = None
    level: float | None = None


class Log(RuleBasedStateMachine):
    """Two studies share one file, and every call goes to either."""

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.path, self.sheets = Path(self.folder.name, "study.db"), 0
        self.studies = [kembo.Study(SPACE, direction="minimize", seed=0, path=self.path) for _ in range(2)]
        self.rows, self.order = [], []  # the order in which trials were ended

    def teardown(self):
        self.folder.cleanup()

    @initialize(params=points, reason=reasons)
    def start(self, params, reason):
        self.ask(0, params)
        self.ask(1, params)
        self.fail(0, 1, reason)

    @rule(who=picks, params=points)
    def ask(self, who, params):
        assert self.studies[who % 2].ask(params=params).id == len(self.rows)
        self.rows.append(Row(params))

    @rule(who=picks, params=points, value=numbers)
    def add(self, who, params, value):
        self.rows.append(Row(params))
        self.set(self.studies[who % 2].add(params, value).id, status="done", value=value)

    def set(self, id, **ending):
        self.rows[id] = replace(Row(self.rows[id].params), **ending)
        self.order = [other for other in self.order if other != id] + [id] * bool(ending)

    def end(self, who, pick, call, **ending):
        study, id = self.studies[who % 2], pick % len(self.rows)
        if self.rows[id].status == "pending":
            call(study, id)
            self.set(id, **ending)
        elif self.rows[id] == Row(self.rows[id].params, **ending):
            call(study, id)
        else:
            with pytest.raises(ValueError, match="retract"):
                call(study, id)

    @rule(who=picks, pick=picks, value=numbers, level=numbers)
    def tell(self, who, pick, value, level):
        def call(study, id):
            study.tell(id, value, state={"level": level})

        self.end(who, pick, call, status="done", value=value, level=level)

    @rule(who=picks, pick=picks, reason=reasons)
    def fail(self, who, pick, reason):
        self.end(who, pick, lambda study, id: study.fail(id, reason), status="failed")

    @rule(who=picks, pick=picks)
    def cancel(self, who, pick):
        self.end(who, pick, lambda study, id: study.cancel(id), status="cancelled")

    @rule(who=picks, pick=picks)
    def retract(self, who, pick):
        self.studies[who % 2].retract(pick % len(self.rows))
        self.set(pick % len(self.rows))

    @rule(who=picks)
    def reopen(self, who):
        self.studies[who % 2] = kembo.Study.open(self.path)

    def sheet(self, who, suffix):
        self.sheets += 1
        path = self.path.with_name(f"{self.sheets}.{suffix}")
        with snapshot(self.studies[who % 2]) as now:
            write_sheet(path, now.sheet(range(len(self.rows)), value="value"))
        return path

    def hand_in(self, who, path, *, correct):
        return tell_table(self.studies[who % 2], path, value="value", state=(), repeats=None, correct=correct)

    @rule(who=picks, suffix=st.sampled_from(["csv", "tsv", "xlsx"]), correct=st.booleans())
    def tell_a_sheet_unchanged(self, who, suffix, correct):
        tally = self.hand_in(who + 1, self.sheet(who, suffix), correct=correct)
        assert (tally["known"], tally.total()) == (len(self.order), len(self.rows))

    @rule(who=picks, pick=picks, value=st.integers(1000, 2000), correct=st.booleans())
    def tell_a_sheet_with_one_value_written_in(self, who, pick, value, correct):
        path, id = self.sheet(who, "csv"), pick % len(self.rows)
        with path.open(encoding="utf-8-sig", newline="") as file:
            header, *cells = csv.reader(file)
        cells[id][header.index("value")], cells[id][header.index("status")] = value, "done"
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *cells])
        row = self.rows[id]
        if row.status != "pending" and row.value != value and not correct:
            with pytest.raises(ValueError, match="--correct"):
                self.hand_in(who, path, correct=False)
            return
        self.hand_in(who, path, correct=correct)
        if row.value != value:
            self.set(id, status="done", value=value, level=row.level)

    @invariant()
    def each_study_holds_what_was_recorded(self):
        for study in self.studies:
            with snapshot(study) as now:
                history = now.history
                levels = history.states[:, 0] if history.state_names else [math.nan] * len(history)
                held = [
                    Row(now.trial(id).params, STATUSES[status], *(None if math.isnan(n) else n for n in measured))
                    for id, (status, *measured) in enumerate(zip(history.status, history.values, levels, strict=True))
                ]
                assert (held, history.resolved) == (self.rows, self.order)


def test_calls_reopenings_and_sheets_in_any_order_match_a_plain_list():
    options = settings(max_examples=12, stateful_step_count=25, deadline=None, derandomize=True, database=None)
    run_state_machine_as_test(Log, settings=options)
