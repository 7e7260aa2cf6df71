"""A study from a table, in Python. tests/cli/test_init.py has the guesses themselves."""

import numpy as np
import pandas as pd
import pytest

import kembo


@pytest.fixture
def sheet():
    rng = np.random.default_rng(0)
    oil = rng.integers(10, 90, 12)
    return pd.DataFrame(
        {
            "made": pd.date_range("2024-03-01", periods=12),
            "Operator": ["Al", "Bo"] * 6,
            "oil": oil,
            "wax": 100 - oil,
            "stirred": rng.random(12) < 0.5,
            "gas": pd.Categorical(rng.choice(["air", "argon"], 12)),
            "Humidity": [None, *rng.integers(30, 70, 11)],
            "Gloss": rng.normal(500, 9, 12),
            "haze": rng.random(12),
        }
    )


@pytest.mark.parametrize("form", ["frame", "lab.csv", "lab.xlsx"])
def test_a_survey_makes_a_study_that_takes_its_table_and_keeps_its_blend(sheet, tmp_path, form):
    table = sheet if form == "frame" else tmp_path / form
    if form != "frame":
        (sheet.to_csv if form == "lab.csv" else sheet.to_excel)(table, index=False)
    found = kembo.survey_table(table, value="gloss", state="haze", context=["humidity"])
    assert (list(found.space), list(found.left_out)) == (["oil", "wax", "stirred", "gas"], ["made", "Operator"])
    assert set(found.space["stirred"].options) == {True, False}
    study = kembo.Study(found.space, direction="maximize", constraints=found.constraints, context=found.context, seed=0)
    assert study.add_table(table, value=found.value, state=found.state) == 12
    assert study.table().Humidity.count() == 11
    asked = study.ask().params
    assert asked["oil"] + asked["wax"] == 100


def test_a_survey_speaks_of_arguments_and_not_of_flags(sheet):
    said = str(kembo.survey_table(sheet, value="Gloss"))
    assert "oil + wax total 100" in said and "see context=" in said and "--" not in said


def test_a_survey_of_candidates_needs_no_results():
    rows = [{"name": "water", "bp": 100.0}, {"name": "ethanol", "bp": 78.4}]
    assert kembo.survey_table(rows, value="yield", candidates=True).space.rows == rows


def test_a_table_that_will_not_do_is_an_input_error_and_a_value_error(sheet):
    with pytest.raises(ValueError, match="no column 'shine'") as raised:
        kembo.survey_table(sheet, value="shine")
    assert raised.type is kembo.InputError
