"""Context columns, and tables that are told again after the study or their digits changed."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kembo import Choice, Int, Real, Study
from kembo.study.study import snapshot, tell_table
from kembo.tables import write_sheet
from kembo.tables.comparing import same_number

pytestmark = pytest.mark.filterwarnings("error")

CONTEXT = {"humidity": Real(20, 80), "batch": Choice(["A", "B", 1])}
LAB = {"x": [0.1, 0.2, 0.3], "value": [1.5137, 2.5419, "failed"], "Humidity": [40, None, 55], "batch": ["a", "B", None]}


def tell(study, table, *, correct=False, repeats=None, new=None):
    return tell_table(study, table, value="value", state=(), repeats=repeats, correct=correct, new=new)


def sheet(study, path):
    with snapshot(study) as now:
        write_sheet(path, now.sheet(range(len(now.history)), value="value"))
    return path


def conditions(study):
    with snapshot(study) as now:
        return [now.trial(id).context for id in range(len(now.history))]


@pytest.fixture
def study():
    return Study({"x": Real(0, 1)}, direction="minimize", context=CONTEXT, seed=0)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_sheet_carries_the_conditions_that_are_known(study, tmp_path, suffix):
    study.tell(study.ask(params={"x": 0.5}, context={"batch": 1}), 2, context={"humidity": 100 / 3})
    study.tell(study.ask(params={"x": 0.6}), 3)
    path = sheet(study, tmp_path / f"all.{suffix}")
    assert tell(study, path) == {"known": 2}
    copy = Study(study.space, direction="minimize", context=CONTEXT)
    copy.add_table(path, value="value")
    assert conditions(copy) == [{"humidity": pytest.approx(100 / 3), "batch": 1}, {}]


def test_conditions_come_before_with_or_after_the_result_and_a_blank_erases_none(study):
    for _ in range(2):
        study.ask(params={"x": 0.5}, context={"batch": "A"})
    tell(study, {"id": [0, 1], "value": [1, "failed"], "humidity": [None, None], "batch": ["B", None]})
    assert conditions(study) == [{"batch": "B"}, {"batch": "A"}]
    assert tell(study, {"id": [0, 1], "value": [1, "failed"], "humidity": [45, 95]}) == {"corrected": 2}
    assert tell(study, {"id": [0], "value": [7]}, correct=True) == {"corrected": 1}
    assert conditions(study) == [{"batch": "B", "humidity": 45}, {"batch": "A", "humidity": 95}]


def test_a_recorded_condition_changes_only_with_the_word_correct(study):
    study.tell(study.ask(params={"x": 0.5}), 1, context={"humidity": 45, "batch": "A"})
    row = {"id": [0], "value": [1], "humidity": [54]}
    with pytest.raises(ValueError, match="already recorded with humidity = 45.*--correct"):
        tell(study, row)
    tell(study, row, correct=True)
    assert conditions(study) == [{"humidity": 54, "batch": "A"}]


def test_a_past_tables_conditions_are_filled_in_and_corrected_without_adding_runs(study):
    assert study.add_table(LAB, value="value") == 3
    assert conditions(study) == [{"humidity": 40, "batch": "A"}, {"batch": "B"}, {"humidity": 55}]
    assert study.add_table(LAB | {"Humidity": [None, 50, 55], "batch": ["A", "B", "B"]}, value="value") == 0
    fixed = LAB | {"Humidity": [44, 50, 55]}
    with pytest.raises(ValueError, match=r"row 0 is trial 0, which is already recorded with humidity = 40.*retract"):
        study.add_table(fixed, value="value")
    with pytest.warns(UserWarning, match=r"row 0 is taken for trial 0, which stays recorded with humidity = 40"):
        assert study.add_table(fixed, value="value", new=False) == 0
    assert tell(study, fixed, correct=True) == {"corrected": 1, "known": 2}
    assert [tuple(each.values()) for each in conditions(study)] == [(44, "A"), (50, "B"), (55, "B")]


def test_equal_results_under_other_conditions_are_other_runs(study):
    first = {"x": [0.1, 0.1, 0.2], "value": [0, 0, 1], "batch": ["A", "B", "A"], "humidity": [None] * 3}
    assert study.add_table(first, value="value") == 3
    assert study.add_table(pd.DataFrame(first)[::-1], value="value", new=False) == 0
    assert study.add_table({"x": [0.2], "value": [1], "batch": ["B"], "humidity": [30]}, value="value") == 1


def test_readings_are_averaged_within_their_conditions_which_need_be_written_once(study):
    table = {"x": [0.1] * 5, "value": [1, 3, 10, 20, 5], "batch": ["A", None, "B", None, "A"], "humidity": [40] * 5}
    study.add_table(table, value="value", repeats="average")
    assert study.table()[["batch", "value"]].to_numpy().tolist() == [["A", 3], ["B", 15]]


@pytest.mark.parametrize(
    ("cells", "message"),
    [("damp,A", r"cell C2 \(column 'humidity'\): 'damp' is not a number"), ("40,C", "cell D2.*'C' is not one of")],
)
def test_a_condition_that_does_not_fit_is_named(study, tmp_path, cells, message):
    (tmp_path / "lab.csv").write_text(f"x,value,humidity,batch\n0.5,1,{cells}\n")
    with pytest.raises(ValueError, match=message):
        tell(study, tmp_path / "lab.csv")


def test_a_missing_context_column_is_pointed_out_when_it_matters(study):
    table = {"x": [0.1], "value": [1.2345], "RH": [40], "batch": ["A"]}
    with pytest.warns(UserWarning, match="no column 'humidity'"):
        study.add_table(table, value="value")
    assert study.add_table(table, value="value") == 0


BEFORE = {"x": Real(0, 1), "solvent": Choice(["water", "DMF", "ethanol"])}
PLANS = {
    "retired": {"space": BEFORE | {"solvent": Choice(["ethanol", "water"])}},
    "pinned": {"space": BEFORE | {"x": Real(0.5, 0.5)}},
    "pinned at zero": {"space": BEFORE | {"x": Real(0, 0)}},
    "listed": {"space": BEFORE | {"x": Choice([0.25, 0.5])}},
    "added": {"space": {"stir": Int(100, 900)} | BEFORE, "previously": {"stir": 300}},
    "a new condition": {"space": BEFORE, "context": CONTEXT},
}


@pytest.mark.parametrize("plan", PLANS.values(), ids=PLANS)
def test_old_tables_and_sheets_are_known_after_a_change_of_plan(tmp_path, plan):
    path, lab = (
        tmp_path / "s.db",
        pd.DataFrame({"x": [1 / 3, 1 / 7], "solvent": ["DMF", "water"], "value": [1.137, 2.419]}),
    )
    study = Study(BEFORE, direction="minimize", path=path)
    tell(study, lab)
    study.tell(study.ask(params={"x": 2 / 3, "solvent": "DMF"}), 1 / 7)
    study.ask(params={"x": 2 / 7, "solvent": "DMF"})
    old = pd.read_csv(sheet(study, tmp_path / "all.csv")).round(9)
    with warnings.catch_warnings(action="ignore"):  # that the old runs lie outside
        study = Study(**plan, direction="minimize", path=path)
    assert tell(study, lab.round(9)) == {"known": 2}
    assert tell(study, old) == {"known": 3, "pending": 1}
    old = old.fillna({"value": 5}).assign(**dict.fromkeys(study.context))
    assert tell(study, old) == {"known": 3, "tell": 1}


@pytest.fixture
def stirred(tmp_path):
    """A study of two old runs, which has since gained a control."""
    table = {"x": [0.1, 0.2], "value": [0, 2.419531]}
    Study({"x": Real(0, 1)}, direction="minimize", path=tmp_path / "s.db").add_table(table, value="value")
    space = {"x": Real(0, 1), "stir": Int(100, 900)}
    return Study(space, direction="minimize", previously={"stir": 300}, path=tmp_path / "s.db"), table


def test_a_row_without_an_added_control_ran_as_previously_unless_it_names_a_trial(stirred):
    study, _ = stirred
    with pytest.warns(UserWarning, match="row 2 gives no 'stir', so it is taken as 300"):
        tell(study, {"x": [0.1, 0.2, 0.3, 0.1], "value": [0, 2.419531, 3, 0], "stir": [None, None, None, 500]})
    study.ask(params={"x": 0.9, "stir": 800})
    assert tell(study, {"id": [4], "x": [0.9], "value": [1]}) == {"tell": 1}
    assert study.table().stir.tolist() == [300, 300, 300, 500, 800]


def test_an_old_table_can_give_the_true_settings_of_an_added_control(stirred):
    study, table = stirred
    assert tell(study, {"x": [0.1], "value": [0], "stir": [700]}) == {"added": 1}
    with pytest.raises(ValueError, match="already recorded with other settings.*--correct"):
        tell(study, table | {"stir": [300, 400]})
    assert tell(study, table | {"stir": [300, 400]}, correct=True) == {"known": 1, "corrected": 1}
    assert tell(study, table | {"stir": [300, 400]}) == {"known": 2}
    assert study.table().stir.tolist() == [300, 400, 700]


@settings(derandomize=True, deadline=None, database=None)
@given(st.floats(-1e5, 1e5, allow_subnormal=False), st.integers(6, 17))
def test_a_number_is_the_same_rounded_to_six_digits_or_more_and_not_if_the_fifth_changes(number, digits):
    rounded = float(f"{number:.{digits}g}")
    assert same_number(number, rounded) and same_number(rounded, number)
    assert not number or not same_number(number * 1.0001, rounded)


@pytest.mark.parametrize(("first", "second"), [(1.4, 1), (58.24, 58.2), (9192631750, 9192631753), (1e9, 1e9 + 3.2)])
def test_a_shorter_number_is_not_always_a_rounded_one(first, second):
    assert not same_number(first, second)


@pytest.mark.parametrize("repeats", ["independent", "average"])
def test_a_table_that_was_rounded_adds_only_its_new_rows(tmp_path, repeats):
    rng, path = np.random.default_rng(0), tmp_path / "lab.csv"
    table = pd.DataFrame({"x": rng.random(50).repeat(2), "value": rng.normal(size=100), "pH": rng.random(100)})
    study = Study({"x": Real(0, 1)}, direction="minimize")

    def add(rows, style):
        table[:rows].to_csv(path, float_format=style)
        return study.add_table(path, value="value", state=["pH"], repeats=repeats) * (1 + (repeats == "average"))

    assert [add(96, None), add(96, "%.9g"), add(98, "%.6g"), add(98, None)] == [96, 0, 2, 0]
    with pytest.warns(UserWarning, match="row 2 is taken for trial 0"):
        assert add(100, "%.3f") == 2


def test_an_edit_of_one_step_is_an_edit_however_fine_the_steps():
    study = Study({"nm": Real(1500, 1600, step=0.0005)}, direction="minimize")
    study.ask(params={"nm": 1550.1255})
    assert tell(study, {"id": [0], "nm": [1550.125], "value": [1]})["edited"] == 1
