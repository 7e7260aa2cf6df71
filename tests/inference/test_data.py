"""Raw data: their forms, and summaries of them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kembo
from kembo.inference.layout import Layout
from kembo.inference.observation import Observation
from kembo.inference.summaries.learning import predictions


@pytest.mark.parametrize(
    ("data", "numbers"),
    [
        ([1.5, 2], {"x0": 1.5, "x1": 2}),
        (np.array([[1, 2], [3, 4]]), {"x[0,0]": 1, "x[0,1]": 2, "x[1,0]": 3, "x[1,1]": 4}),
        ({"cases": [30, 31], "peak": 2.5}, {"cases[0]": 30, "cases[1]": 31, "peak": 2.5}),
        (pd.DataFrame({"a": [1, 2], "b": [0.5, 4]}), {"a[0]": 1, "a[1]": 2, "b[0]": 0.5, "b[1]": 4}),
        (pd.Series({"a": 1.0, "b": 2.0}), {"a": 1, "b": 2}),
    ],
)
def test_data_become_named_numbers_and_come_back_in_their_own_form(data, numbers):
    layout = Layout.of(data, "observed")
    assert layout.numbers == numbers
    back = layout.restored(numbers)
    if hasattr(data, "equals"):
        assert back.equals(data)
    else:
        np.testing.assert_equal(back, data)


@pytest.mark.parametrize(("observed", "first"), [([1, 2], 1e30), ([1, 2], 0.5), ([True, False], 3)])
def test_summarise_sees_a_runs_true_numbers_where_the_observed_type_cannot_hold_them(observed, first):
    assert Observation(observed, lambda data: data).summarised({"x0": first, "x1": 1}).tolist() == [first, 1]


@pytest.mark.parametrize("cases", [[3, np.nan, 5], [3, None, 5], np.ma.masked_equal([3, -1, 5], -1)])
def test_a_missing_reading_is_left_out_of_the_data_and_of_every_run(cases):
    assert Observation({"cases": cases}).statistics == {"cases[0]": 3, "cases[2]": 5}
    observation = Observation({"cases": cases}, lambda data: [np.nansum(data["cases"])])
    assert observation.summarised({"cases[0]": 1, "cases[1]": 100, "cases[2]": 2}).tolist() == [3]


def test_stored_output_of_varying_length_serves_new_summaries_with_no_new_runs(tmp_path):
    def arrivals(params, seed):
        rng = np.random.default_rng(seed)
        return {"times": rng.random(rng.poisson(params["rate"]))}

    problem = {"rate": stats.gamma(4, scale=5)}, {"times": np.linspace(0.1, 0.9, 12)}
    options = {"path": tmp_path / "runs.db", "seed": 0, "progress": False}
    kembo.infer(arrivals, *problem, budget=100, summarise=lambda data: [data["times"].sum()], **options)
    posterior = kembo.infer(None, *problem, budget=0, summarise=lambda data: {"n": len(data["times"])}, **options)
    table, exact = posterior.table(), stats.gamma(4 + 12, scale=5 / 6)
    assert table["summary.n"].to_list() == [
        len(arrivals(row, row["seed"])["times"]) for row in table.to_dict("records")
    ]
    assert stats.kstest(posterior.sample(2000, seed=0).rate, exact.cdf).statistic < 0.1
    assert posterior.log_evidence == pytest.approx(stats.nbinom.logpmf(12, 4, 1 / 6), abs=0.3)


TIMES = np.linspace(0, 1, 64)
SIGNALS = {
    "frequency": lambda t, rng: np.sin((20 + 100 * t) * TIMES + rng.uniform(0, 7)),
    "peak": lambda t, rng: 3 * np.exp(-(((TIMES - t) / 0.03) ** 2)),
    "change": lambda t, rng: 2.0 * (t < TIMES),
    "burst": lambda t, rng: rng.normal(size=256) * (1 + 3 * (abs(np.linspace(0, 1, 256) - t) < 0.1)),
    "spot": lambda t, rng: 3 * np.exp(-((TIMES[::4, None] - rng.random()) ** 2 + (TIMES[::4] - t) ** 2) / 0.02),
}


@pytest.mark.parametrize("name", SIGNALS)
def test_summaries_read_what_no_linear_map_can(name):
    rng = np.random.default_rng(0)
    truths = rng.uniform(0.1, 0.9, 300)
    rows = rng.normal([SIGNALS[name](t, rng) for t in truths], 0.4)
    places = np.arange(rows[0].size).reshape(rows[0].shape)
    predicted = predictions(truths[:200, None], rows.reshape(300, -1), 200, [places])[1]
    assert np.corrcoef(predicted[200:, 0], truths[200:])[0, 1] > 0.98  # on rows that taught it nothing
