"""What could make `confirm` claim something false: lost runs, the order, many tries, and a seed that is ignored."""

import math
from itertools import count

import numpy as np
import pytest
from scipy import stats

import kembo
from kembo import CVaR, Mean, MeanVariance, OutcomeConstraint, Probability, Quantile
from kembo.study import intervals
from kembo.study.study import ask_confirmation, snapshot

NEW, OLD = {"x": 0.25}, {"x": 0.75}
PAIR = {"params": NEW, "against": OLD}


def noise(params, seed):
    return np.random.default_rng([seed, int(100 * params["x"])]).normal()


def losing(where, lost=1, how=math.nan):
    """NEW is far better, but the first `lost` runs at `where` give no result."""
    calls = count()
    return lambda params, seed: (
        how if params == where and next(calls) < lost else 20 * params["x"] + noise(params, seed)
    )


def told(study, trials, value):
    for trial in trials:
        study.tell(trial, value(trial))
    with snapshot(study) as now:
        return now.confirmation(0.9)


@pytest.mark.parametrize("objective", [Mean(), CVaR(tail=0.5), MeanVariance(aversion=0.1)])
@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_one_lost_run_of_the_favoured_setting_leaves_a_mean_or_a_tail_open(make_study, objective, direction):
    winner, loser, verdict = (NEW, OLD, "better") if direction == "minimize" else (OLD, NEW, "worse")
    budget = 210 if isinstance(objective, MeanVariance) else 50
    spoiled, spared = (
        make_study(objective=objective, direction=direction).confirm(losing(at), budget=budget, **PAIR)
        for at in (winner, loser)
    )
    assert (spoiled.verdict, spoiled.difference.upper) == ("undecided", math.inf)
    assert spared.verdict == verdict and "no better than the best at its setting" in spared.difference.assumes


@pytest.mark.parametrize("objective", [Quantile(level=0.5), Probability(above=15)])
@pytest.mark.parametrize(("lost", "verdict"), [(2, "better"), (24, "undecided")])
def test_a_quantile_or_a_chance_survives_a_few_lost_runs_but_not_many(make_study, objective, lost, verdict):
    assert make_study(objective=objective).confirm(losing(NEW, lost), budget=60, **PAIR).verdict == verdict


@pytest.mark.parametrize("how", [math.nan, kembo.Outcome(5.0, state={"wait": 1e50}), kembo.Outcome(5.0)])
def test_no_limit_on_a_mean_holds_by_the_absence_of_a_run(make_study, how):
    calls = count()

    def run(params, seed):
        result = 5 + noise(params, seed)
        return how if next(calls) == 3 else kembo.Outcome(result, state={"wait": result})

    limits = [OutcomeConstraint(each, at_most=100) for each in (Mean(of="wait"), Quantile(level=0.5, of="wait"))]
    study = make_study(constraints=[*limits, OutcomeConstraint(Mean(of="wait"), at_least=1)])
    found = study.confirm(run, budget=20, params=NEW)
    assert [each.verdict for each in found.constraints] == ["undecided", "holds", "undecided"]


def test_lost_runs_widen_an_interval_to_that_of_their_worst_and_best_cases(make_study):
    def interval(objective, values):
        study = make_study(objective=objective)
        found = told(study, ask_confirmation(study, budget=40, params=NEW), lambda trial: values[trial.id])
        return found.lower, found.upper

    values = np.r_[np.arange(37.0), [math.nan] * 3]
    low, high = (stats.binomtest(events, 40).proportion_ci(0.9) for events in (6, 9))
    assert interval(Probability(above=30), values) == pytest.approx((low.low, high.high))
    assert interval(Mean(), np.where(np.isnan(values), math.nan, values > 30)) == pytest.approx((low.low, high.high))
    low, high = (
        stats.quantile_test(np.nan_to_num(values, nan=far), p=0.5).confidence_interval(0.9) for far in (-1e9, 1e9)
    )
    assert interval(Quantile(level=0.5), values) == (low.low, high.high)
    assert interval(Quantile(level=0.9), values)[1] == math.inf


@pytest.mark.parametrize("budget", [8, 20, 22])
def test_each_setting_goes_first_in_half_the_pairs_in_an_order_that_varies(make_study, budget):
    orders = []
    for seed in range(30):
        trials = ask_confirmation(make_study(seed=seed), budget=budget, **PAIR)
        assert all(a.seed == b.seed and a.params != b.params for a, b in zip(trials[::2], trials[1::2], strict=True))
        orders.append([trial.params == NEW for trial in trials[::2]])
    assert np.all(np.abs(np.sum(orders, axis=1) - budget / 4) <= 0.5)
    assert np.all(np.abs(np.mean(orders, axis=0) - 0.5) < 0.35)


@pytest.mark.parametrize(
    "effect",
    [lambda run: 0.5 * run, lambda run: -20 * math.exp(-run / 4), lambda run: 2 * (run % 2), lambda run: run % 4 == 1],
    ids=["steady", "warming", "second in its pair", "one of four places"],
)
def test_no_effect_of_the_order_passes_for_a_difference(make_study, monkeypatch, effect):
    monkeypatch.setattr(intervals, "_DRAWS", 300)
    claims = 0
    for seed in range(40):
        study = make_study(seed=seed)
        trials = ask_confirmation(study, budget=20, **PAIR)
        found = told(study, trials, lambda trial: effect(trial.id) + 0.05 * noise(trial.params, trial.seed))
        claims += found.verdict != "undecided"
    assert claims <= 5


def test_a_true_difference_is_still_found_on_a_rig_that_warms_up(make_study):
    clock = count()
    found = make_study().confirm(
        lambda p, seed: 0.5 * next(clock) + 2 * p["x"] + 0.2 * noise(p, seed), budget=20, **PAIR
    )
    assert found.verdict == "better" and found.difference.lower < -1 < found.difference.upper


@pytest.mark.parametrize(("step", "gap", "verdict"), [(0.5, 0, "undecided"), (0, 1, "better")])
def test_a_stored_confirmation_in_a_fixed_order_has_a_verdict_only_if_nothing_drifted(make_study, step, gap, verdict):
    study = make_study()
    asks = [
        {"kind": "ask", "id": id, "params": [NEW, OLD][id % 2], "seed": id // 2, "origin": "hand"}
        | {"confirmation": 0, "budget": 20}
        for id in range(20)
    ]
    study._ledger.commit(lambda: [asks[0] | {"against": OLD}, *asks[1:]])
    found = told(study, range(20), lambda id: step * id + gap * (id % 2) + 0.1 * noise(NEW, id))
    assert (found.params, found.against, found.verdict) == (NEW, OLD, verdict)


@pytest.mark.parametrize(("step", "verdicts"), [(1, ["undecided", "broken"]), (-1, ["holds", "undecided"])])
def test_a_limit_gets_no_verdict_that_the_drift_is_about_to_overturn(make_study, step, verdicts):
    study = make_study(constraints=[OutcomeConstraint(Mean(), at_most=bound) for bound in (15, -15)])
    found = told(study, ask_confirmation(study, budget=10, params=NEW), lambda trial: step * trial.id)
    assert [each.verdict for each in found.constraints] == verdicts


def test_there_is_no_verdict_until_every_run_is_in(make_study):
    study = make_study(constraints=[OutcomeConstraint(Mean(), at_most=100)])
    trials = ask_confirmation(study, budget=20, **PAIR)
    early, late = (
        told(study, some, lambda trial: 20 * trial.params["x"] + noise(trial.params, trial.seed))
        for some in (trials[:18], trials[18:])
    )
    assert (early.verdict, early.limits_verdict) == ("undecided", "undecided")
    assert (late.verdict, late.limits_verdict) == ("better", "holds")


def test_later_tries_share_a_quarter_of_the_first_ones_error(make_study):
    study, misses = make_study(constraints=[OutcomeConstraint(Probability(above=50), at_most=0.01)]), []
    for tries, budget in enumerate(range(10, 16), 1):
        found = study.confirm(noise, budget=budget, params=NEW)
        assert found.tries == tries and (f"this is try {tries}" in str(found)) == (tries > 1)
        misses.append((1 - found.constraints[0].upper) ** budget)  # the chance of no event at that bound
    assert misses[0] == pytest.approx(0.05)
    assert sum(misses[1:]) == pytest.approx(0.05 / 4 * (1 - 1 / 6))


def test_a_try_counts_whichever_way_round_it_was_asked_and_another_question_does_not(make_study):
    study = make_study()
    study.confirm(noise, budget=4, **PAIR)
    assert study.confirm(noise, budget=4, params=OLD, against=NEW).tries == 2
    assert study.confirm(noise, budget=4, params=NEW, against={"x": 0.5}).tries == 1
    assert study.confirm(noise, budget=4, params=NEW).tries == 1
    study.add({"x": 0.5}, 1.0)
    assert study.confirm(noise, budget=4, **PAIR).tries == 3


def test_confirming_each_new_recommendation_against_one_baseline_is_trying_again():
    study, found = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", seed=0), []
    for x, value in ((0.1, -50), (0.4, -500)):
        for _ in range(4):
            study.add({"x": x}, value + noise(NEW, len(study.table())))
        found.append(study.confirm(noise, budget=4, against=OLD))
    assert [(each.params["x"], each.tries) for each in found] == [(0.1, 1), (0.4, 2)]


def helper(seed):
    return np.random.default_rng(7).normal()


@pytest.mark.parametrize(
    "simulate",
    [
        lambda params, seed: params["x"] + np.random.default_rng(7).normal(),
        lambda params, seed: params["x"] + helper(seed),
        lambda params, seed: round(8 * params["x"] + helper(seed)),
        lambda params, seed: float(np.random.default_rng(7).random() < params["x"]),
        lambda params, seed: kembo.Outcome(
            params["x"] + helper(0), state={"seconds": np.random.default_rng().random()}
        ),
    ],
    ids=["itself", "in a helper", "a count", "pass or fail", "beside a clock"],
)
def test_a_simulator_that_seeds_itself_is_named_and_gets_no_verdict(make_study, simulate):
    study = make_study(constraints=[OutcomeConstraint(Probability(above=50), at_most=0.2)])
    study.optimize(simulate, budget=8)
    found = study.confirm(simulate, budget=40, **PAIR)
    assert (found.verdict, found.limits_verdict) == ("undecided", "undecided")
    assert (found.difference.lower, found.difference.upper) == (-math.inf, math.inf)
    assert "A simulator that seeds itself" in str(found)


@pytest.mark.parametrize(
    "simulate",
    [
        lambda params, seed: math.exp(params["x"]),
        lambda params, seed: kembo.Outcome(math.exp(params["x"]), state={"wait": noise(params, seed)}),
    ],
    ids=["a formula", "a price beside a random state"],
)
def test_an_output_that_is_not_random_is_exact(make_study, simulate):
    study = make_study()
    study.optimize(simulate, budget=8)
    found = study.confirm(simulate, budget=10, **PAIR)
    assert found.verdict == "better" and found.difference.lower == found.difference.upper and not found.notes


def test_runs_that_all_pass_still_show_that_failing_is_rare(make_study):
    study = make_study(constraints=[OutcomeConstraint(Mean(), at_most=0.05)])
    assert study.confirm(lambda params, seed: noise(params, seed) > 9, budget=59, params=NEW).limits_verdict == "holds"
