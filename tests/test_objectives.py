import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kembo import CVaR, Mean, MeanVariance, Probability, Quantile


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.integers(0, 10**6), st.integers(1, 12), st.floats(0.01, 1))
def test_cvar_under_signed_weights_is_the_maximum_found_by_brute_force(seed, count, tail):
    rng = np.random.default_rng(seed)
    values, weights = rng.integers(0, 8, count).astype(float), rng.normal(0.2, 0.5, count)
    levels = np.arange(-2, values.max() + 0.01, 0.25)
    expected = max(level - weights @ np.maximum(level - values, 0) / tail for level in levels)
    assert CVaR(tail=tail).evaluate(values, weights=weights, direction="maximize") == pytest.approx(expected)


def test_the_worst_share_follows_the_direction_and_may_split_an_atom():
    assert CVaR(tail=0.375).evaluate([1, 2, 3, 4], direction="maximize") == pytest.approx(4 / 3)
    assert CVaR(tail=0.375).evaluate([1, 2, 3, 4], direction="minimize") == pytest.approx(11 / 3)
    assert CVaR(tail=0.25, direction="minimize").evaluate([1, 2, 3, 4], direction="maximize") == 4


def test_cvar_of_the_whole_distribution_is_the_mean():
    values = np.random.default_rng(0).normal(size=50)
    assert CVaR(tail=1).evaluate(values, direction="minimize") == pytest.approx(Mean().evaluate(values))


def test_variance_makes_either_direction_worse_even_far_from_zero():
    values = 1e9 + np.array([1.0, 2.0, 6.0])
    for direction, sign in (("minimize", 1), ("maximize", -1)):
        found = MeanVariance(aversion=0.5).evaluate(values, direction=direction)
        assert found - 1e9 == pytest.approx(3 + sign * 0.5 * np.var([1, 2, 6]), abs=1e-5)


def test_bad_settings_name_the_remedy():
    with pytest.raises(ValueError, match="pass 0.05"):
        CVaR(tail=5)
    with pytest.raises(ValueError, match="direction sets its sign"):
        MeanVariance(aversion=-1)
    assert "worst 10%" in str(CVaR(tail=0.1))


@pytest.mark.parametrize("direction", [None, "minimize", "maximize"])
def test_quantiles_and_chances_match_numpy_whatever_the_direction(direction):
    rng = np.random.default_rng(0)
    values, weights = rng.integers(0, 12, 40), rng.dirichlet(np.ones(40))
    for level in (0.05, 0.3, 0.5, 0.95):
        objective = Quantile(level=level, direction=direction)
        assert objective.evaluate(values) == np.quantile(values, level, method="inverted_cdf")
        expected = np.quantile(values, level, weights=weights, method="inverted_cdf")
        assert objective.evaluate(values, weights=weights) == expected
    assert Probability(above=5, direction=direction).evaluate(values) == pytest.approx(np.mean(values > 5))
    assert Probability(below=5).evaluate(values, weights=weights) == pytest.approx(weights[values < 5].sum())


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Quantile(level=95), "pass 0.95"),
        (lambda: Probability(), "either above= or below="),
        (lambda: Probability(above=1, below=2), "one threshold"),
        (lambda: Probability(above=np.nan), "above"),
    ],
)
def test_a_quantile_or_a_chance_that_makes_no_sense_is_refused(make, message):
    with pytest.raises(ValueError, match=message):
        make()
