"""Targets and windows: results can be both too high and too low."""

import math

import numpy as np
import pytest
from scipy import stats

import kembo
from kembo import Censored, OutcomeConstraint, Probability, Target, WorstCase

SQUARE = {"a": kembo.Real(0, 1), "b": kembo.Real(0, 1)}
PLANS = {"plan": kembo.Choice(["biased", "wild", "good"])}
SPREADS = {"biased": (506, 1), "wild": (500, 6), "good": (501, 2)}


def normal(*key):
    return np.random.default_rng(key).normal()


def fill(params, seed):
    return 400 + 150 * params["a"] + 80 * params["b"] + (3 + 25 * params["b"]) * normal(seed)


def by_plan(params, seed):
    mean, deviation = SPREADS[params["plan"]]
    return mean + deviation * normal(seed, mean)


def test_a_target_counts_bias_and_spread_and_a_window_includes_its_ends():
    values = np.array([1.0, 2, 3, 7])
    assert Target(2).evaluate(values) == pytest.approx(math.hypot(values.mean() - 2, values.std()))
    chances = [Probability(**side).evaluate(values) for side in ({"below": 2}, {"between": [2, 3]}, {"above": 3})]
    assert chances == [0.25, 0.5, 0.25]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Target(math.nan), "finite"),
        (lambda: Target(5, direction="maximize"), "always minimised"),
        (lambda: Probability(between=(2, 1)), "low end first"),
        (lambda: Probability(between=3), "pair"),
        (lambda: Probability(between=(1, 2), above=0), "one threshold"),
        (lambda: OutcomeConstraint(Target(5), at_least=1), "at_most"),
        (lambda: OutcomeConstraint(WorstCase(Probability(between=(1, 2))), at_least=95), "between 0 and 1"),
    ],
)
def test_a_question_that_means_nothing_is_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


@pytest.mark.parametrize("seed", range(3))
def test_a_target_is_minimised_in_a_study_that_maximises_and_is_stored(path, seed):
    limit = OutcomeConstraint(Probability(between=(490, 510)), at_least=0.8)
    study = kembo.Study(SQUARE, direction="maximize", objective=Target(500), constraints=[limit], seed=seed, path=path)
    study.optimize(fill, budget=50, progress=False)
    best = kembo.Study.open(path).recommend()
    assert (best.objective, best.direction, best.constraints[0].constraint) == (Target(500), "minimize", limit)
    runs = [fill(best.params, run) for run in range(1000)]
    assert 0 <= best.lower <= best.estimate
    assert Target(500).evaluate(runs) < 6
    assert limit.objective.evaluate(runs) > 0.8
    study.optimize(fill, budget=80, progress=False)
    best = study.recommend()
    assert 0 <= best.lower <= best.estimate < 5  # the least possible is 3


def test_a_confirmation_measures_the_distance_and_the_share_inside(make_study):
    window = Probability(between=(495, 505))
    limits = [OutcomeConstraint(window, at_least=0.8), OutcomeConstraint(Target(500), at_most=1.5)]
    study = make_study(PLANS, objective=Target(500), constraints=limits)
    found = study.confirm(by_plan, budget=120, params={"plan": "good"}, against={"plan": "wild"}, progress=False)
    assert found.lower < math.sqrt(5) < found.upper
    assert found.difference.lower < math.sqrt(5) - 6 < found.difference.upper < 0
    assert [each.verdict for each in found.constraints] == ["holds", "broken"]
    inside = study.table().query("plan == 'good'")["value"].between(495, 505).sum()
    assert found.constraints[0].lower == pytest.approx(stats.binomtest(inside, 60).proportion_ci(0.9).low)


def test_a_lost_or_censored_run_may_have_been_inside_a_window_or_outside(make_study):
    results = iter([math.nan, Censored(at_least=1.5), Censored(at_least=3), *np.linspace(1, 2, 17)])
    study = make_study(objective=[Probability(between=(1, 2)), Target(1.5)])
    chance, distance = study.confirm(
        lambda p, seed: next(results), budget=20, params={"x": 0}, progress=False
    ).estimates
    fewest, most = (stats.binomtest(inside, 20).proportion_ci(0.9) for inside in (17, 19))
    assert (chance.lower, chance.upper) == pytest.approx((fewest.low, most.high))
    assert 0 < distance.lower < distance.estimate < distance.upper == math.inf


@pytest.mark.parametrize(
    "question",
    [
        {"objective": Target(500)},
        {"objective": Probability(between=(497, 503), direction="maximize")},
        {"objective": kembo.Mean(direction="maximize"), "constraints": [OutcomeConstraint(Target(500), at_most=4)]},
    ],
)
def test_a_selection_finds_the_plan_that_is_neither_biased_nor_wild(make_study, question):
    among = [{"plan": plan} for plan in SPREADS]
    found = make_study(PLANS, **question).select(by_plan, tolerance=0.2, among=among, progress=False)
    assert found.guaranteed
    assert found.params == {"plan": "good"}
