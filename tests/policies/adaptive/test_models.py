import numpy as np
import pytest
from scipy.stats import norm

import kembo
from kembo.embedding.centred import Kernels
from kembo.policies.adaptive.belief import Belief
from kembo.policies.adaptive.gain import log_gain
from kembo.policies.adaptive.mean import MeanModel


def filled(count, simulate, **options):
    study, rng = kembo.Study({"u": kembo.Real(0, 1)}, direction="minimize", seed=0, **options), np.random.default_rng(0)
    for u in rng.random(count):
        study.add({"u": u}, simulate(u, rng))
    return study


def trade_off(u, rng):
    """The mean rises with u while the spread falls."""
    cost = u + (1.6 - 1.5 * u) * rng.normal()
    return kembo.Outcome(cost, state={"more": cost + 1})


@pytest.fixture(scope="module")
def study():
    return filled(1200, trade_off)  # enough runs for the finite features


@pytest.mark.parametrize(
    "objective, truth",
    [
        (kembo.Mean(), lambda mean, sd: mean),
        (kembo.CVaR(tail=0.1), lambda mean, sd: mean + sd * norm.pdf(norm.ppf(0.1)) / 0.1),
        (kembo.CVaR(tail=0.1, direction="maximize"), lambda mean, sd: mean - sd * norm.pdf(norm.ppf(0.1)) / 0.1),
        (kembo.MeanVariance(aversion=2), lambda mean, sd: mean + 2 * sd**2),
        (kembo.Mean(of="more"), lambda mean, sd: mean + 1),
        (kembo.Mean(of=lambda state: (state["more"] - 1) ** 2), lambda mean, sd: mean**2 + sd**2),
    ],
)
def test_one_set_of_runs_answers_every_objective_as_its_closed_form_does(study, objective, truth):
    places = np.array([0.3, 0.6, 0.9])
    found, expected = study.predict({"u": places}, objective=objective, level=0.99), truth(places, 1.6 - 1.5 * places)
    assert found.estimate == pytest.approx(expected, rel=0.15, abs=0.2)
    assert (found.lower < expected).all() and (expected < found.upper).all()


def test_the_mean_and_the_tail_get_different_recommendations(study):
    assert study.recommend().params["u"] < 0.35
    assert study.recommend(objective=kembo.CVaR(tail=0.1)).params["u"] > 0.85


def test_the_recommendation_says_when_the_tail_has_not_been_seen(study):
    assert not study.recommend(objective=kembo.CVaR(tail=0.1)).notes
    assert "too few runs to see the worst 1%" in str(filled(40, trade_off, objective=kembo.CVaR(tail=0.01)).recommend())


def test_a_tails_interval_never_promises_better_than_the_typical_run():
    study = filled(60, lambda u, rng: 5 + np.exp(4 * u) * rng.exponential() / 10, objective=kembo.CVaR(tail=0.1))
    found = study.predict({"u": [0.9, 1.0]}, level=0.999)
    assert (found.estimate - found.lower < 0.8 * (found.upper - found.estimate)).all()


def test_predicted_draws_and_held_out_intervals_match_the_simulator(study):
    draws = -study._engine.draws(np.array([0.6]), study._goal)
    assert (draws.mean(), draws.std()) == pytest.approx((0.6, 0.7), abs=0.1)
    ids, _, lower, upper = study._engine.held_out(study._goal)
    rewards = -study.table()["value"].to_numpy()[ids]
    assert np.mean((lower < rewards) & (rewards < upper)) == pytest.approx(0.9, abs=0.04)


def test_the_gain_is_the_expected_improvement_of_the_updated_means():
    belief = Belief(np.array([0, -0.3, 0.2]), np.array([0.2, 0.5, 0.3]), np.array([0.2, 0.1, 0.05]), np.full(3, 1.0))
    shocks = norm.ppf((np.arange(10**5) + 0.5) / 10**5)
    for index in (1, 2):
        result = shocks / np.sqrt(belief.variance[index] + 1 / 5)
        own, leader = belief.mean[index] + belief.variance[index] * result, belief.covariance[index] * result
        assert np.exp(log_gain(belief, 1.0)[index]) == pytest.approx(np.maximum(own, leader).mean(), rel=1e-3)


def missing_some(states, rng):
    return np.where(rng.random((len(states), 1)) < 0.3, np.nan, states)


@pytest.mark.parametrize(
    "change, most",
    [
        (lambda states, rng: states, 0.5),
        (lambda states, rng: np.hstack([states, 3 * states, np.ones_like(states)]), 0.5),
        (lambda states, rng: np.hstack([rng.normal(size=(len(states), 49)), states]), 0.5),
        (missing_some, 0.7),
        (lambda states, rng: rng.normal(size=states.shape), 1.1),
    ],
    ids=["plain", "duplicated and constant", "fifty wide", "missing", "irrelevant"],
)
def test_a_state_cuts_the_error_if_it_explains_the_reward_and_is_harmless_if_not(change, most):
    rng = np.random.default_rng(0)
    controls, mixing = rng.random((260, 6)), rng.normal(size=(6, 1))
    means = (controls - 0.5) @ mixing
    states = means[:60] + 0.02 * rng.normal(size=(60, 1))
    rewards = np.sin(8 * states[:, 0]) + 0.1 * rng.normal(size=60)

    def error(states):
        model = MeanModel(Kernels(), controls[:60], rewards, states)
        return np.sqrt(np.mean((model.report(controls[60:]).mean - np.sin(8 * means[60:, 0])) ** 2))

    assert error(change(states, rng)) < most * error(states[:, :0])


def test_a_state_that_grows_exponentially_is_followed_where_it_is_small():
    rng = np.random.default_rng(0)
    controls = rng.random((240, 3))
    means = np.exp(6 * controls.mean(axis=1))
    backlogs = means[:40] * rng.gamma(10, 0.1, 40)
    small = means[40:] < np.median(means)

    def error(states):
        model = MeanModel(Kernels(), controls[:40], -backlogs, states)
        return np.sqrt(np.mean((model.report(controls[40:]).mean + means[40:])[small] ** 2))

    # Shifted below zero, the same state cannot be logged.
    assert error(backlogs[:, None]) < 0.7 * error(backlogs[:, None] - 1000)


def test_a_tail_is_never_estimated_better_than_the_mean():
    study = filled(60, lambda u, rng: np.sin(9 * u) + 0.01 * rng.normal() + 5 * (u > 0.7 and rng.random() < 0.3))
    places = {"u": np.linspace(0, 1, 50)}
    tail, mean = study.predict(places, objective=kembo.CVaR(tail=0.5)), study.predict(places)
    assert (tail.estimate >= mean.estimate).all() and (tail.estimate > mean.estimate + 0.1).any()
    assert (tail.lower <= tail.estimate).all() and (tail.estimate <= tail.upper).all()
