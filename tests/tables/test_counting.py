"""Each run counts once, or its table is refused."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import kembo
from kembo.study.study import tell_table

pytestmark = pytest.mark.filterwarnings("error")

SETTINGS = [0.2, 0.4, 0.6, 0.8]
RESULTS = {
    "continuous": lambda rng, x: rng.normal(50 + 20 * x, 3),
    "three digits": lambda rng, x: round(rng.normal(50 + 20 * x, 3), 1),
    "counts": lambda rng, x: float(rng.poisson(5 * x)),
    "thirds": lambda rng, x: rng.binomial(3, x) / 3,
    "pass or fail": lambda rng, x: float(rng.random() < 0.8),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def study():
    return kembo.Study({"x": kembo.Real(0, 1)}, direction="maximize", seed=0)


def saved(name, rows, **columns):
    """A file, or with no name a DataFrame."""
    frame = pd.DataFrame(rows, columns=["x", "y"]).assign(**columns)
    if name is None:
        return frame
    frame.to_csv(name, index=False)
    return name


def add(study, table, **options):
    return study.add_table(table, value="y", repeats="independent", **options)


def counted(study):
    table = study.table()
    return Counter(zip(*(table[table.status == "done"][name] for name in ("x", "value")), strict=True))


@dataclass
class Kept:
    name: str | None
    rows: list


class Lab:
    """Knows which runs were made, and answers each refusal truthfully, with a remedy that it names."""

    def __init__(self, study, result, rng):
        self.study, self.result, self.rng = study, result, rng
        self.made, self.tables, self.names, self.refusals = Counter(), [], 0, 0

    def runs(self, settings):
        rows = [(x, self.result(self.rng, x)) for x in settings]
        self.made.update(rows)
        return rows

    def fresh_name(self):
        self.names += 1
        return f"table{self.names}.csv"

    def refusal(self, name, rows):
        before = counted(self.study)
        try:
            add(self.study, saved(name, rows))
        except ValueError as error:
            assert (name or "the table") in str(error) and counted(self.study) == before
            self.refusals += 1
            return str(error)
        return None

    def pick(self):
        return self.tables[self.rng.integers(len(self.tables))]

    def new(self):
        name = [self.fresh_name(), "today.csv", None][self.rng.integers(3)]
        table = Kept(name, self.runs(SETTINGS))
        self.tables = [each for each in self.tables if name is None or each.name != name] + [table]
        if message := self.refusal(name, table.rows):
            assert "new=True" in message
            add(self.study, name or saved(None, table.rows), new=True)

    def grown(self):
        table = self.pick()
        old, more = len(table.rows), self.runs(self.rng.choice(SETTINGS, self.rng.integers(1, 6)).tolist())
        table.rows = [*table.rows, *more]
        if message := self.refusal(table.name, table.rows):
            matched = re.search(r"(\d+) of its \d+ rows", message)
            if matched and int(matched[1]) != old:
                assert "table of their own" in message
                add(self.study, saved(self.fresh_name(), more), new=True)
                self.tables.remove(table)  # its rows go on in other tables
            else:
                assert "new=False" in message
                add(self.study, saved(table.name, table.rows), new=False)

    def copied(self):
        table = self.pick()
        name = [table.name, self.fresh_name()][self.rng.integers(2)]
        rows = table.rows if name == table.name else [table.rows[at] for at in self.rng.permutation(len(table.rows))]
        if message := self.refusal(name, rows):
            assert "new=False" in message
            add(self.study, saved(name, rows), new=False)

    def corrected(self):
        table = self.pick()
        at = self.rng.integers(len(table.rows))
        wrong = x, y = table.rows[at]
        table.rows[at] = right = (x, 1 - y if y <= 1 else y + 7)
        self.made.subtract([wrong])
        self.made.update([right])
        message = self.refusal(table.name, table.rows)
        assert message, "a corrected row was not noticed"
        if table.name:
            assert "corrected" in message
            tell_table(self.study, table.name, value="y", state=(), repeats="independent", correct=True)
        else:
            trials = self.study.table()
            id = trials[(trials.x == x) & (trials.value == y)].id.iloc[-1]
            self.study.retract(id)
            self.study.tell(id, right[1])
            # Any table with such a row may be the one whose trial that was.
            self.tables = [each for each in self.tables if each is not table and wrong not in each.rows]


@pytest.mark.parametrize("kind", RESULTS)
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:.*counts as a separate run")
def test_every_run_of_new_grown_copied_and_corrected_tables_counts_once_or_is_asked_about(study, kind, seed):
    lab = Lab(study, RESULTS[kind], np.random.default_rng(seed))
    for _ in range(12):
        step = lab.rng.choice(["new", "grown", "copied", "corrected"], p=[0.35, 0.3, 0.2, 0.15])
        getattr(lab, step if lab.tables else "new")()
        assert rounded(counted(study)) == rounded(lab.made), step


def rounded(runs):
    return Counter((x, round(y, 9)) for x, y in runs.elements())


@pytest.mark.parametrize("rate", [0.8, 1.0])
@pytest.mark.parametrize("pattern", ["day{}.csv", "today.csv", "{}/results.csv"])
def test_daily_passes_and_fails_are_all_kept_and_the_last_file_again_adds_nothing(study, tmp_path, pattern, rate):
    rng = np.random.default_rng(0)
    for day in range(6):
        (tmp_path / str(day)).mkdir()
        name = saved(pattern.format(day), zip(SETTINGS, 1 * (rng.random(4) < rate), strict=True))
        try:
            add(study, name)
        except ValueError as error:
            assert name.split("/")[-1] in str(error)
            add(study, name, new=True)
        assert add(study, name) == 0
    assert counted(study).total() == 24


@pytest.mark.parametrize("kind", RESULTS)
@pytest.mark.parametrize("name", ["log.csv", None])
def test_a_growing_table_adds_its_new_rows_unasked(study, name, kind):
    rng, rows = np.random.default_rng(0), []
    for more in (4, 4, 0, 1, 3):
        rows += [(x, RESULTS[kind](rng, x)) for x in SETTINGS[:more]]
        assert add(study, saved(name, rows)) == more


PASSES = [(x, 1) for x in SETTINGS]


def test_a_growing_file_is_not_held_up_by_an_older_table_but_is_by_one_pasted_into_it(study):
    add(study, saved("pilot.csv", PASSES))
    add(study, saved("log.csv", PASSES), new=True)
    assert add(study, saved("log.csv", PASSES * 2)) == 4
    add(study, saved("monday.csv", PASSES[:2]), new=True)
    with pytest.raises(ValueError, match="log.csv could hold new runs or recorded ones: 10 of its 10 rows"):
        add(study, saved("log.csv", PASSES * 2 + PASSES[:2]))
    assert add(study, saved("log.csv", [*PASSES * 2, *PASSES[:2], (0.2, 0)]), new=False) == 1
    assert add(study, saved("log.csv", [*PASSES * 2, *PASSES[:2], (0.2, 0), (0.2, 1)])) == 1


def test_a_longer_file_under_a_name_that_has_been_reused_is_asked_about(study):
    for _ in range(2):
        add(study, saved("today.csv", PASSES), new=True)
    with pytest.raises(ValueError, match="today.csv could hold"):
        add(study, saved("today.csv", PASSES * 2))


@pytest.mark.parametrize("name", ["today.csv", None])
@pytest.mark.parametrize("column", [{"Date": "2024-03-0{}"}, {"Sample ID": "S{}"}])
def test_a_date_or_a_samples_id_tells_equal_rows_apart_unasked(study, name, column):
    ((heading, cell),) = column.items()
    added = [add(study, saved(name, PASSES * day, **{heading: cell.format(day)})) for day in (1, 2, 3)]
    assert added == [4, 8, 12]


@pytest.mark.parametrize("respelled", ["01/03/2024", "3/1/24", "2024-3-1"])
def test_a_date_that_a_spreadsheet_respelled_makes_no_new_run(study, respelled):
    add(study, saved("log.csv", PASSES, date="2024-03-01"))
    assert add(study, saved("log.csv", PASSES * 2, date=respelled)) == 4


def test_a_few_short_results_are_known_in_a_copy_by_their_samples_ids(study):
    rows = list(zip(SETTINGS, [31.5, 58.2, 47.9, 52.4], strict=True))
    assert [add(study, saved(name, rows, sample=[*"abcd"])) for name in ("lab.csv", "copy.csv")] == [4, 0]
    with pytest.raises(ValueError, match="bare.csv could hold"):
        add(study, saved("bare.csv", rows))


def test_a_measured_state_tells_equal_results_apart_unasked(study):
    for day in range(3):
        assert add(study, saved(f"day{day}.csv", PASSES, mass=np.arange(4) + day / 7), state=["mass"]) == 4


def test_many_passes_and_fails_in_the_same_order_are_a_copy_but_not_if_the_setting_decides_them(study):
    rng = np.random.default_rng(0)
    noisy, decided = [(x, rng.integers(2)) for x in SETTINGS * 10], [(x, 1 * (x > 0.5)) for x in rng.random(40)]
    assert [add(study, saved(name, noisy)) for name in ("a.csv", "copy.csv")] == [40, 0]
    add(study, saved("b.csv", decided))
    with pytest.raises(ValueError, match="c.csv could hold"):
        add(study, saved("c.csv", decided))


def test_a_file_whose_results_were_all_recalculated_is_asked_about_but_a_name_in_daily_use_is_not(study):
    days = [[(x, y) for x, y in zip(SETTINGS, day, strict=True)] for day in np.random.default_rng(0).random((3, 4))]
    add(study, saved("lab.csv", days[0]))
    with pytest.raises(ValueError, match="lab.csv has the settings that it had.*new=True.*ids 0, 1, 2, 3"):
        add(study, saved("lab.csv", days[1]))
    assert [add(study, "lab.csv", new=True), add(study, saved("lab.csv", days[2]))] == [4, 4]


def test_a_corrected_copy_replaces_the_run_and_the_original_does_not_bring_it_back(study):
    rows = list(zip(SETTINGS, np.random.default_rng(0).random(4), strict=True))
    add(study, saved("lab.csv", rows))
    saved("lab v2.csv", [*rows[:3], (0.8, 0.5)])
    options = {"value": "y", "state": (), "repeats": None}
    with pytest.raises(ValueError, match="lab v2.csv has new rows.*trial 3.*of lab.csv.*--correct.*--again"):
        tell_table(study, "lab v2.csv", **options, correct=False)
    assert tell_table(study, "lab v2.csv", **options, correct=True) == {"known": 3, "added": 1, "withdrawn": 1}
    assert add(study, "lab.csv") == 0


def test_a_table_of_the_latest_runs_only_loses_none(study):
    rows = list(zip(SETTINGS * 2, np.random.default_rng(0).random(8), strict=True))
    add(study, saved("week.csv", rows[:5]))
    with pytest.raises(ValueError, match="no longer has the row that gave trial 0.*new=False"):
        add(study, saved("week.csv", rows[2:7]))
    assert [add(study, "week.csv", new=False), add(study, saved("week.csv", rows[2:]))] == [2, 1]
    assert rounded(counted(study)) == rounded(Counter(rows))


def test_a_run_that_was_told_by_hand_is_known_in_a_table(study):
    study.tell(study.ask(params={"x": 0.2}), 58.23719)
    study.add({"x": 0.4}, 61.90377)
    assert add(study, saved("log.csv", [(0.2, 58.23719), (0.4, 61.90377), (0.6, 47.11256)])) == 1


@pytest.mark.parametrize("kind", ["continuous", "three digits"])
def test_rows_that_were_pasted_twice_are_refused_until_the_user_says(study, kind):
    rng = np.random.default_rng(0)
    rows = [(x, RESULTS[kind](rng, x)) for x in np.linspace(0, 1, 8)]
    with pytest.raises(ValueError, match="lab.csv, row 10 is an exact copy of row 2.*7 more.*new=True"):
        add(study, saved("lab.csv", rows * 2, run=range(16)))
    assert [add(study, "lab.csv", new=True), add(study, "lab.csv")] == [16, 0]


def test_a_copy_added_to_a_growing_table_is_refused_too(study):
    rows = list(zip(SETTINGS, np.random.default_rng(0).random(4), strict=True))
    add(study, saved("lab.csv", rows))
    with pytest.raises(ValueError, match="row 6 is an exact copy of row 2.*new=False"):
        add(study, saved("lab.csv", [*rows, rows[0]]))


@pytest.mark.parametrize("kind", [*RESULTS, "timed out"])
def test_ordinary_repeats_are_no_copies(study, kind):
    rng, result = np.random.default_rng(0), RESULTS.get(kind, lambda rng, x: min(rng.normal(1300, 99), 1234.567))
    assert add(study, saved(None, [(x, result(rng, x)) for x in SETTINGS * 25])) == 100


def test_a_studys_table_can_be_added_to_it_or_to_another_with_no_word_on_repeats(study):
    add(study, saved("lab.csv", PASSES * 2))
    for value in (0.123456789, 0.123456789):
        study.tell(study.ask(params={"x": 0.5}), value)
    study.ask(params={"x": 0.5})
    assert study.add_table(study.table(), value="value") == 0
    other = kembo.Study(study.space, direction="minimize")
    assert other.add_table(study.table(), value="value") == 10
    assert counted(other) == counted(study)
    assert add(other, saved("more.csv", [(0.1, 3)])) == 1
