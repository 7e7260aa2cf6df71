"""Results that once gave a confident wrong answer."""

import re
import warnings

import numpy as np
import pytest
from scipy.special import ndtri

import kembo


def noise(seed):
    return np.random.default_rng(seed).normal()


def filled(count, simulate, **options):
    study = kembo.Study({"u": kembo.Real(0, 1)}, **{"direction": "minimize", "seed": 0, **options})
    rng = np.random.default_rng(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for u in rng.random(count):
            study.add({"u": u}, simulate(u, rng))
    return study


def with_disasters(size, of):
    def simulate(u, rng):
        cost = size if u > 0.5 and rng.random() < 1 / 8 else 20 - 10 * u + 0.3 * rng.normal()
        return kembo.Outcome(0, state={of: cost}) if of else cost

    return filled(120, simulate, objective=kembo.Mean(of=of))


@pytest.mark.parametrize("of", [None, "cost"])
def test_disasters_count_in_full(of):
    study = with_disasters(5e7, of)
    best, risky = study.recommend(level=0.99), study.predict([{"u": 0.8}])
    assert best.params["u"] < 0.5 and best.lower < 20 - 10 * best.params["u"] < best.upper
    assert risky.lower[0] < 5e7 / 8 < risky.upper[0] and "count in full" in str(best)


@pytest.mark.parametrize("of", [None, "cost"])
@pytest.mark.parametrize("size", [1e50, -1e300])
def test_a_sentinel_counts_as_a_failure_and_the_answer_says_so(size, of):
    best = with_disasters(size, of).recommend()
    assert best.lower - 0.2 < 20 - 10 * best.params["u"] < best.upper + 0.2 and best.estimate - best.lower < 0.5
    assert best.estimate == pytest.approx(20 - 10 * best.params["u"], abs=0.3)
    assert "too large to be a result. Such runs count as failed" in str(best)


def test_the_search_finds_the_best_setting_beside_a_region_of_large_penalties():
    def simulate(params, seed):
        return 1e9 if params["u"] > 0.8 else (params["u"] - 0.5) ** 2 + 0.005 * np.random.default_rng(seed).normal()

    study = kembo.Study({"u": kembo.Real(0, 1)}, direction="minimize", seed=0)
    with pytest.warns(UserWarning, match="far beyond"):
        study.optimize(simulate, budget=50)
    assert study.recommend().params["u"] == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("result", [0, 1])
def test_sixty_runs_that_agree_still_allow_one_in_twenty_that_does_not(result):
    best = filled(60, lambda u, rng: result).recommend()
    assert sorted(abs(end - result) for end in (best.lower, best.upper)) == pytest.approx([0, 0.0487], abs=0.003)


def test_passes_at_one_setting_give_about_the_binomial_interval():
    study = kembo.Study({"u": kembo.Real(0, 1)}, direction="maximize")
    for run in range(50):
        study.add({"u": 0.5}, run % 10 == 0)
    best = study.recommend()
    assert (best.lower, best.upper) == pytest.approx((0.047, 0.186), abs=0.02)  # Jeffreys' interval for 5 in 50


@pytest.mark.parametrize(
    "simulate, possible",
    [
        (lambda u, rng: rng.random() < u, lambda runs: runs.isin([0, 1])),
        (lambda u, rng: rng.poisson(0.5 + 3 * u), lambda runs: (runs >= 0) & (runs % 1 == 0)),
        (lambda u, rng: max(0, rng.normal(u - 1)), lambda runs: runs >= 0),
    ],
    ids=["yes or no", "counts", "mostly zero"],
)
def test_predicted_runs_are_possible_and_zero_about_as_often_as_real_ones(simulate, possible):
    runs, rng = filled(150, simulate).sample({"u": 0.3}, 2000, seed=0)["value"], np.random.default_rng(1)
    assert possible(runs).all()
    assert np.mean(runs == 0) == pytest.approx(np.mean([simulate(0.3, rng) == 0 for _ in range(2000)]), abs=0.13)


def test_a_setting_that_failed_in_one_of_two_runs_is_not_recommended_in_silence():
    study = filled(12, lambda u, rng: 1 + u + 0.01 * rng.normal())
    study.add({"u": 0.0}, 0.99)
    study.add({"u": 0.0}, np.nan)
    best = study.recommend(fixed={"u": 0.0})
    assert (best.runs_here, best.failures_here) == (1, 1) and best.upper > best.estimate + 1
    assert "1 of the 2 runs at this setting failed" in str(best)


@pytest.mark.parametrize("slope", [0, -0.02])
def test_a_drift_is_named_and_the_estimate_is_for_the_latest_run(slope):
    def drifting(seed):
        study, count = kembo.Study({"u": kembo.Real(0, 1)}, direction="minimize", seed=seed), iter(range(40))
        study.optimize(lambda p, seed: (p["u"] - 0.5) ** 2 + slope * next(count) + 0.05 * noise(seed), budget=40)
        best = study.recommend()
        assert ("results drift" in str(best)) == bool(slope)
        fall = sum(map(float, re.findall(r"they have fallen by about ([\d.]*\d)", str(best))))
        return -fall / 39, best.estimate - (best.params["u"] - 0.5) ** 2

    found, level = np.mean([drifting(seed) for seed in range(4)], axis=0)
    assert found == pytest.approx(slope, abs=0.0015) and level == pytest.approx(39 * slope, abs=0.05)


def test_three_runs_leave_single_runs_less_certain_than_their_mean():
    study = kembo.Study({"u": kembo.Real(0, 1)}, direction="maximize")
    for u, value in ((0.1, 41.5), (0.5, 58.2), (0.9, 47.0)):
        study.add({"u": u}, value)
    best = study.recommend(level=0.8)
    low, high = study.sample(best.params, 4000, seed=0)["value"].quantile([0.1, 0.9])
    assert low < best.lower < best.upper < high


def test_repeats_of_two_options_give_each_its_own_tail():
    """Among repeats, a run's leave-one-out prediction falls as its own result rises, and so gives its error away."""
    study = kembo.Study(
        {"by": kembo.Choice(["road", "rail"])}, direction="minimize", objective=kembo.CVaR(tail=0.1), seed=0
    )
    for score in ndtri((np.random.default_rng(0).permutation(40) + 0.5) / 40):
        study.add({"by": "road"}, 20 + 5 * score)
        study.add({"by": "rail"}, 23 + 0.3 * score)
    road = study.predict([{"by": "road"}])
    assert road.lower[0] < 20 + 5 * 1.755 < road.upper[0] and study.recommend().params == {"by": "rail"}


@pytest.mark.parametrize("side", [1, -1])
def test_the_chance_of_a_spike_at_a_bound_is_counted_once(side):
    """The other results crowd towards the bound, so some of the body's atoms reach it."""

    def simulate(u, rng):
        return side * (rng.random() < 0.6) * np.exp(-6 * u) * rng.exponential()

    past = kembo.Probability(**{"above" if side > 0 else "below": 0})
    assert filled(80, simulate).predict([{"u": 0.8}], objective=past).estimate[0] == pytest.approx(0.6, abs=0.13)


def test_repeats_that_agree_are_believed_though_their_neighbours_differ():
    study = kembo.Study({"u": kembo.Real(0, 1)}, direction="minimize")
    for u in np.linspace(0, 1, 6):
        study.add({"u": u}, 10 * u)
    for u, value in [*((0, each) for each in (0.3, -1.2, 0.8, 0.1, -0.5, 1)), (0.5, -50), (0.5, -51), (0.5, -52)]:
        study.add({"u": u}, value)
    best = study.recommend()
    assert best.params == {"u": 0.5} and -55 < best.lower < -51 < best.upper < -47


def test_losses_that_are_rare_at_a_setting_are_not_taken_for_small_ones():
    def profit(order, rng, size=None):
        return 9 * np.minimum(order, 0.3 * rng.weibull(2, size)) - 5 * order

    tail, flattered = kembo.CVaR(tail=0.1), 0
    truth = tail.evaluate(profit(0.06, np.random.default_rng(0), 100_000), direction="maximize")
    for seed in range(10):
        study, rng = kembo.Study({"u": kembo.Real(0, 0.5)}, direction="maximize"), np.random.default_rng(seed)
        for order in np.linspace(0.1, 0.5, 25):
            study.add({"u": order}, profit(order, rng))
        for order in np.linspace(0.05, 0.07, 25):  # one run in 25 loses here, and none of these did
            study.add({"u": order}, 4 * order)
        flattered += study.predict([{"u": 0.06}], objective=tail).lower[0] > truth
    assert flattered <= 1


@pytest.mark.parametrize("seed", range(4))
def test_runs_that_agree_at_one_setting_are_not_taken_for_outliers(seed):
    study, rng = kembo.Study({"u": kembo.Real(0, 1)}, direction="maximize"), np.random.default_rng(seed)
    for u in rng.permutation([*np.linspace(0, 0.6, 25), 0.8, 0.9, 1, *[0.2] * 20, 0.7, 0.7]):
        study.add({"u": u}, 5 * (u == 0.7) - 8 * (u - 0.2) ** 2 + 0.02 * rng.normal())
    best = study.recommend(level=0.98)
    assert best.params == {"u": 0.7} and best.lower < 3 < best.upper and best.estimate > 1  # its neighbours give -2
