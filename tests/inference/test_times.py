"""A run's readings meet the observed ones of the same time, or the run is refused."""

from datetime import date, datetime

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kembo
from kembo.inference.dates import find_moments
from kembo.inference.observation import Observation
from kembo.inference.times import Times
from kembo.runs.trials import Trial

WEEKS = pd.date_range("2024-01-07", periods=8, freq="7D")
COUNTS = pd.Series(np.arange(8.0), WEEKS)


def matched(observed, result):
    return list(Observation(observed).job(lambda trial: result, ())(Trial(0, {}, 0)).state.values())


@pytest.mark.parametrize(
    "columns",
    [
        {"when": ["2024-12-22", "2024-12-29", "2025-01-12", "2025-01-19"]},
        {"when": ["22/12/2024", "29/12/2024", "12/01/2025", "19/01/2025"]},
        {"when": ["12/22/24", "12/29/24", "1/12/25", "1/19/25"]},
        {"when": ["01.02.2024", "02.02.2024", "04.02.2024", "05.02.2024"]},
        {"when": ["22 Dec 2024", "29-Dec-24", "Jan 12, 2025", "19 January 2025"]},
        {"when": ["2024-01-01T22:00", "2024-01-01 23:00", "2024-01-02 01:00", "2024-01-02 02:00"]},
        {"when": [date(2024, 1, 31), datetime(2024, 2, 29), date(2024, 4, 30), date(2024, 5, 31)]},
        {"when": ["2024-W51", "2024-W52", "2025-W02", "2025-W03"]},
        {"when": ["2024-11", "2024-12", "2025-02", "2025-03"]},
        {"when": ["Nov-24", "Dec-24", "Feb-25", "Mar-25"]},
        {"when": ["2024 Q3", "2024 Q4", "2025 Q2", "2025 Q3"]},
        {"when": ["day 8", "day 9", "day 11", "day 12"]},
        {"Date": ["20241230", "20241231", "20250102", "20250103"]},
        {"Week": ["51", "52", "2", "3"], "Year": ["2024", "2024", "2025", "2025"]},
        {"year": [2024] * 4, "month": ["Jan", "Jan", "Feb", "Feb"], "day": [30, 31, 2, 3]},
        {"week no.": [52, 1, 3, 4]},
        {"site": [4, 3, 2, 1], "Time (h)": ["0,5", "1", "2", "2,5"]},
        {"time": ["08:00", "08:30", "09:30", "10:00"]},
    ],
    ids=lambda columns: str(list(columns.values())[-1][0]),
)
def test_a_gap_is_seen_however_the_times_are_written(columns):
    assert Times(find_moments(columns)).rows(None, 5, any_length=False).tolist() == [0, 1, 3, 4]
    backwards = find_moments({name: cells[::-1] for name, cells in columns.items()})
    assert "goes back" in Times(backwards).doubt


@pytest.mark.parametrize("columns", [{"dose": [3, 1, 2]}, {"well": ["D3", "D1", "W2"]}, {"time zone": [2, 1, 0]}])
def test_other_columns_are_not_taken_for_times(columns):
    assert find_moments(columns) is None


@pytest.mark.parametrize("hours", [[0, 0.5, 1, 2, 4, 8, 24], [1, 2, 3, 1, 2, 3], [1, 1, 2, 2], [0.3, 1.1, 1.4, 3]])
def test_a_design_of_times_in_order_is_matched_row_for_row(hours):
    observed = pd.Series(1.0, pd.Index(hours, name="hour"))
    assert matched(observed, np.arange(len(hours))) == list(range(len(hours)))


@pytest.mark.parametrize(
    "form",
    [
        lambda series: series,
        lambda series: series.to_frame("cases"),
        lambda series: series.to_period("W").to_frame("cases"),
        lambda series: pd.DataFrame({"date": series.index, "cases": series.to_numpy()}),
        lambda series: {"date": list(series.index.strftime("%Y-%m-%d")), "cases": series.to_list()},
    ],
)
def test_a_result_with_dates_is_matched_by_them_in_any_order(form):
    assert matched(form(COUNTS.iloc[[6, 1, 2, 5]]), form(COUNTS)) == [6, 1, 2, 5]
    with pytest.raises(ValueError, match="no reading for date 2024-02"):
        matched(form(COUNTS), form(COUNTS[:5]))


def test_a_result_without_dates_is_matched_only_if_there_is_one_way():
    gapped = COUNTS.drop(WEEKS[3])
    assert matched(gapped, np.arange(8)) == [0, 1, 2, 4, 5, 6, 7]
    with pytest.raises(ValueError, match="skips from 2024-01-21 to 2024-02-04.*each of the 8 steps"):
        matched(gapped, np.arange(7))
    with pytest.raises(ValueError, match="goes back from 2024-02-25 to 2024-02-18"):
        matched(COUNTS[::-1], np.arange(8))


def test_stored_runs_do_not_serve_rows_at_other_times(tmp_path):
    def simulate(params, seed):
        return COUNTS + np.random.default_rng(seed).normal(params["level"], 1, 8)

    problem, options = (simulate, {"level": stats.norm()}), {"budget": 12, "path": tmp_path / "runs.db"}
    kembo.infer(*problem, COUNTS[::-1], **options)
    with pytest.raises(ValueError, match="matched to rows with other times"):
        kembo.infer(*problem, COUNTS, **options)
