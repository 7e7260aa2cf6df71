import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

import kembo
from kembo.study.study import snapshot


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
        (kembo.Quantile(level=0.8), lambda mean, sd: norm.ppf(0.8, mean, sd)),
        (kembo.Probability(above=1), lambda mean, sd: norm.sf(1, mean, sd)),
        (kembo.Probability(below=1.5, of="more"), lambda mean, sd: norm.cdf(0.5, mean, sd)),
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
    draws = study.sample({"u": 0.6}, 4000, seed=0)["value"]
    assert (draws.mean(), draws.std()) == pytest.approx((0.6, 0.7), abs=0.1)
    with snapshot(study) as now:
        ids, _, lower, upper = now.explainer.left_out(None, 0.9)
    rewards = study.table()["value"].to_numpy()[ids]
    assert np.mean((lower < rewards) & (rewards < upper)) == pytest.approx(0.9, abs=0.04)


def test_a_tail_is_never_estimated_better_than_the_mean():
    study = filled(60, lambda u, rng: np.sin(9 * u) + 0.01 * rng.normal() + 5 * (u > 0.7 and rng.random() < 0.3))
    places = {"u": np.linspace(0, 1, 50)}
    tail, mean = study.predict(places, objective=kembo.CVaR(tail=0.5)), study.predict(places)
    assert (tail.estimate >= mean.estimate).all() and (tail.estimate > mean.estimate + 0.1).any()
    assert (tail.lower <= tail.estimate).all() and (tail.estimate <= tail.upper).all()


LAWS = {
    "normal": lambda u, rng: u + rng.normal(),
    "skewed": lambda u, rng: np.exp(u + rng.normal()),
    "counts": lambda u, rng: rng.poisson(3 * u),
    "yes or no": lambda u, rng: rng.random() < u,
    "mostly zero": lambda u, rng: max(0, rng.normal(u - 1)),
    "crashes": lambda u, rng: u + 0.1 * rng.normal() + 9 * (rng.random() < 0.2),
    "no noise": lambda u, rng: np.sin(5 * u),
}


@settings(derandomize=True, max_examples=14, deadline=None)
@given(st.sampled_from(list(LAWS)), st.integers(2, 50), st.floats(0.02, 0.5))
def test_figures_from_one_distribution_can_all_be_true(law, count, tail):
    study, places = filled(count, LAWS[law]), {"u": [0, 0.4, 1]}

    def figures(objective):
        found = study.predict(places, objective=objective)
        assert (found.lower <= found.estimate).all() and (found.estimate <= found.upper).all()
        return np.array([found.lower, found.estimate, found.upper])

    worst, start = figures(kembo.CVaR(tail=tail)), figures(kembo.Quantile(level=1 - tail))
    assert (worst >= start - 1e-9).all() and (start >= figures(kembo.Quantile(level=0.5))).all()
    assert (worst >= figures(kembo.Mean()) - 1e-9).all()
    assert figures(kembo.CVaR(tail=1 - 1e-12)) == pytest.approx(figures(kembo.Mean()), abs=1e-6)
    chances = figures(kembo.Probability(above=0.5))
    assert ((chances >= 0) & (chances <= 1 + 1e-12)).all()


def test_the_shape_follows_the_controls_when_the_location_and_scale_do_not():
    study = filled(400, lambda u, rng: (1 if u > 0.5 else -1) * (rng.exponential() - 1))
    median, high = (study.predict({"u": [0.1, 0.9]}, objective=kembo.Quantile(level=q)).estimate for q in (0.5, 0.97))
    assert median == pytest.approx([0.31, -0.31], abs=0.2) and high[1] - high[0] > 0.3  # 0 for a pooled shape


def test_an_answer_does_not_depend_on_what_else_is_asked():
    def last(places, *before):
        study = filled(40, LAWS["skewed"])
        for objective in before:
            study.predict({"u": [0.2]}, objective=objective)
        return study.predict({"u": places}, objective=kembo.CVaR(tail=0.2)).upper[-1]

    assert last([0.5]) == pytest.approx(last([*np.linspace(0, 1, 200), 0.5], kembo.Mean()), rel=1e-9)
