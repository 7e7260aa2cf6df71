import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from kembo import CVaR, Mean, MeanVariance, Probability, Quantile
from kembo.policies.goal import Goal
from kembo.study import intervals


def interval(objective, *columns, sign=-1.0):
    return intervals.interval(Goal(objective, sign), np.column_stack(columns), 0.9, intervals.Background())


@pytest.mark.parametrize("events", [0, 1, 13, 30])
def test_a_chance_and_a_mean_of_yes_or_no_have_scipys_exact_interval(events):
    expected = stats.binomtest(events, 30).proportion_ci(0.9)
    for objective in (Mean(), Probability(above=0.5)):
        found = interval(objective, 1.0 * (np.arange(30) < events))
        assert (found.lower, found.upper) == pytest.approx(expected)


@pytest.mark.parametrize(("runs", "level"), [(30, 0.5), (30, 0.9), (200, 0.05), (20, 0.95)])
def test_a_quantile_has_scipys_exact_interval(runs, level):
    values = np.random.default_rng(0).lognormal(size=runs)
    low, high = stats.quantile_test(values, p=level).confidence_interval(0.9)
    found = interval(Quantile(level=level), values)
    assert (found.lower, found.upper) == (low, math.inf if np.isnan(high) else high)
    assert (runs < found.needed) == np.isnan(high)


@pytest.mark.parametrize(
    ("objective", "runs", "truth"),
    [
        (Mean(), 30, math.exp(0.5)),
        (CVaR(tail=0.25), 40, math.exp(0.5) * stats.norm.sf(stats.norm.ppf(0.75) - 1) / 0.25),
    ],
)
def test_intervals_hold_on_lognormal_results_and_seldom_fall_short_on_the_long_side(
    monkeypatch, objective, runs, truth
):
    monkeypatch.setattr(intervals, "_DRAWS", 500)
    found = [interval(objective, row) for row in np.random.default_rng(0).lognormal(size=(800, runs))]
    assert 0.87 < np.mean([each.lower <= truth <= each.upper for each in found]) < 0.97
    assert np.mean([each.upper < truth for each in found]) < 0.08


def test_pairs_that_all_agree_still_allow_a_rare_difference():
    values = 1.0 * (np.arange(40) % 2)
    found = interval(Mean(), values, values)
    assert (found.lower, found.upper) == pytest.approx(np.array([-1, 1]) * (1 - 0.05 ** (1 / 40)), rel=0.1)


def test_a_few_surprises_among_equal_results_allow_larger_ones():
    found = interval(Mean(), np.r_[np.zeros(48), 3.0, 5.0])
    assert found.upper > 4 * stats.binomtest(2, 50).proportion_ci(0.9).high
    assert found.assumes == "that every result lies between 0 and 10"


@settings(derandomize=True, max_examples=25, deadline=None)
@given(
    seed=st.integers(0, 10**6),
    shape=st.tuples(st.integers(1, 25), st.integers(1, 2)),
    step=st.sampled_from([2**-20, 1, 4]),
    objective=st.sampled_from([Mean(), CVaR(tail=0.3), Quantile(level=0.6), MeanVariance(aversion=0.5)]),
)
def test_an_interval_holds_its_estimate_and_follows_a_change_of_units(seed, shape, step, objective):
    sample = 2 + step * np.floor(np.random.default_rng(seed).lognormal(size=shape) / step)
    found = interval(objective, *sample.T)
    assert found.lower - 1e-9 <= found.estimate <= found.upper + 1e-9
    rescaled = MeanVariance(aversion=0.5 / 1024) if isinstance(objective, MeanVariance) else objective
    assert interval(rescaled, *(1024 * sample.T))[:3] == pytest.approx(1024 * np.array(found[:3]))
