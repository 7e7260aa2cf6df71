import math
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from scipy import stats

import kembo
from kembo import CVaR, Mean, MeanVariance, OutcomeConstraint, Probability, Quantile
from kembo.study.study import ask_confirmation, snapshot

NEW, OLD = {"x": 0.25}, {"x": 0.75}


def simulate(params, seed):
    """Most of the luck is shared between settings."""
    shared, own = np.random.default_rng(seed).normal(), np.random.default_rng([seed, int(1e6 * params["x"])]).normal()
    return kembo.Outcome(params["x"] + shared + 0.1 * own, state={"wait": 4 * params["x"] + 0.2 * own})


def until_run(number):
    calls = count(1)

    def interrupted(params, seed):
        if next(calls) == number:
            raise KeyboardInterrupt
        return simulate(params, seed)

    return interrupted


def results(study, params, column="value"):
    table = study.table()
    return table[table.x == params["x"]][column].to_numpy()


def searched(path=None):
    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", seed=0, path=path)
    for index, x in enumerate(np.linspace(0, 1, 6)):
        study.add({"x": x}, 10 * x + 0.1 * (-1) ** index)
    return study


def test_the_answer_owes_nothing_to_earlier_runs(make_study):
    lucky, unlucky = make_study(), make_study()
    for _ in range(5):
        lucky.add(NEW, -100.0)
        unlucky.add(NEW, 100.0)
    found = lucky.confirm(simulate, budget=30, params=NEW)
    assert found == unlucky.confirm(simulate, budget=30, params=NEW)
    assert found.estimate == pytest.approx(results(lucky, NEW)[5:].mean())
    assert (found.runs, found.finished, found.difference, found.verdict) == (30, True, None, None)
    assert lucky.table().seed.nunique() == 30


def test_a_baseline_shares_each_seed_and_the_difference_is_about_as_sharp_as_a_paired_t_test(make_study):
    study = make_study()
    found = study.confirm(simulate, budget=60, params=NEW, against=OLD)
    assert results(study, NEW, "seed").tolist() == results(study, OLD, "seed").tolist()
    assert study.table().seed.nunique() == 30
    low, high = stats.ttest_rel(results(study, NEW), results(study, OLD)).confidence_interval(0.9)
    assert found.difference.estimate == pytest.approx((low + high) / 2)
    assert 1 < (found.difference.upper - found.difference.lower) / (high - low) < 1.4
    assert found.verdict == "better"
    assert make_study(direction="maximize").confirm(simulate, budget=60, params=NEW, against=OLD).verdict == "worse"


@pytest.mark.parametrize(
    "objective", [CVaR(tail=0.25), Quantile(level=0.8), Probability(above=1), MeanVariance(aversion=1), Mean(of="wait")]
)
def test_any_objective_is_that_of_the_fresh_runs(make_study, objective):
    study = make_study(objective=objective)
    found = study.confirm(simulate, budget=40, params=NEW, against=OLD)
    new, old = (
        objective.evaluate(results(study, at, objective.of or "value"), direction="minimize") for at in (NEW, OLD)
    )
    figures = found.estimate, found.baseline[0].estimate, found.difference.estimate
    assert figures == pytest.approx((new, old, new - old))
    assert found.lower < new < found.upper


def test_each_limit_gets_its_own_verdict(make_study):
    limits = [
        OutcomeConstraint(Mean(of="wait"), at_least=0.5, at_most=2),
        OutcomeConstraint(Quantile(level=0.5, of="wait"), at_most=1),
        OutcomeConstraint(Probability(of=lambda state: 2 * state["wait"], above=2), at_most=0.1),
    ]
    found = make_study(constraints=limits).confirm(simulate, budget=60, params=NEW, against=OLD)
    assert [each.verdict for each in found.constraints] == ["holds", "holds", "undecided", "broken"]
    assert found.limits_verdict == "broken"
    assert "the baseline is shown to break the limit of mean of wait at most 2" in str(found)


@pytest.mark.parametrize(("runs", "verdict"), [(58, "undecided"), (59, "holds")])
def test_a_five_percent_limit_takes_59_clean_runs(make_study, runs, verdict):
    study = make_study(constraints=[OutcomeConstraint(Probability(above=50), at_most=0.05)])
    found = study.confirm(simulate, budget=runs, params=NEW)
    assert found.limits_verdict == verdict
    assert ("that takes 59" in str(found)) == (verdict == "undecided")


def test_too_few_runs_for_a_tail_are_pointed_out_and_prove_nothing(make_study):
    tail = CVaR(tail=0.05)
    study = make_study(objective=tail, constraints=[OutcomeConstraint(tail, at_most=100)])
    found = study.confirm(simulate, budget=40, params=NEW, against=OLD)
    assert found.estimates[0].too_few
    assert (found.verdict, found.limits_verdict) == ("undecided", "undecided")
    assert "too few to see the worst 5%: the mean of the worst 5% needs at least 200 at each setting" in str(found)
    assert "no rare disaster" in str(found)


def test_several_objectives_need_a_setting_and_can_show_a_trade_off(make_study):
    study = make_study(objective=[Mean(), Mean(of="wait", direction="maximize")])
    with pytest.raises(ValueError, match="pareto_front"):
        study.confirm(simulate, budget=20)
    found = study.confirm(simulate, budget=20, params=NEW, against=OLD)
    assert [each.verdict for each in found.differences] == ["better", "worse"]
    assert found.verdict == "undecided"
    assert "a trade-off with the baseline" in str(found)


@pytest.mark.parametrize("stop", [1, 4])
def test_an_interrupted_confirmation_resumes_to_the_same_runs_and_answer(path, stop):
    steady = searched()
    expected = steady.confirm(simulate, budget=12, against=OLD)
    with pytest.raises(KeyboardInterrupt):
        searched(path).confirm(until_run(stop), budget=12, against=OLD)
    study = kembo.Study.open(path)
    with snapshot(study) as now:
        assert f"only {stop - 1} of the 12 runs are in" in str(now.confirmation(0.9))
    assert study.confirm(simulate, budget=12, against=OLD) == expected
    assert study.table().equals(steady.table())


def test_resuming_keeps_the_setting_though_its_own_runs_moved_the_recommendation():
    study, calls = searched(), count()

    def disappointing(params, seed):
        if next(calls) == 8:
            raise KeyboardInterrupt
        return 50 + simulate(params, seed).value

    first = study.recommend().params
    with pytest.raises(KeyboardInterrupt):
        study.confirm(disappointing, budget=12)
    assert study.recommend().params != first
    assert study.confirm(disappointing, budget=12).params == first
    assert len(study.table()) == 6 + 12


def test_after_more_search_the_recommendation_is_confirmed_afresh_and_params_finishes_the_old_one():
    study = searched()
    first = study.recommend().params
    with pytest.raises(KeyboardInterrupt):
        study.confirm(until_run(3), budget=6)
    for value in (-50, -51, -52):
        study.add({"x": 0.5}, value)
    assert study.confirm(simulate, budget=6, params=first).runs == 6
    assert len(study.table()) == 6 + 3 + 6
    assert study.confirm(simulate, budget=6).params == {"x": 0.5}


def test_a_repeat_makes_no_runs_and_another_budget_makes_fresh_ones(make_study):
    study, once = make_study(), until_run(11)
    found = study.confirm(once, budget=10, params=NEW)
    assert study.confirm(once, budget=10, params=NEW) == found
    assert study.confirm(once, budget=10, params=NEW, level=0.99).upper > found.upper
    again = study.confirm(simulate, budget=12, params=NEW)
    assert again.estimate == pytest.approx(results(study, NEW)[10:].mean())


def test_a_search_and_a_confirmation_leave_each_others_budget_and_pending_trials_alone(make_study):
    study = make_study()
    with pytest.raises(KeyboardInterrupt):
        study.confirm(until_run(3), budget=4, params=NEW)
    study.optimize(simulate, budget=2)
    assert study.table().status.tolist() == ["done", "done", "pending", "done", "done"]
    assert study.confirm(simulate, budget=4, params=NEW).runs == 4
    assert len(study.table()) == 6


def test_runs_on_an_executor_overlap_and_give_the_same_answer(make_study):
    together = threading.Barrier(3, timeout=60)

    def overlapping(params, seed):
        together.wait()
        return simulate(params, seed)

    with ThreadPoolExecutor(3) as pool:
        found = make_study().confirm(overlapping, budget=12, params=NEW, against=OLD, executor=pool)
    assert found == make_study().confirm(simulate, budget=12, params=NEW, against=OLD)


def test_two_calls_on_one_file_share_one_confirmation(path):
    searched(path)
    with ThreadPoolExecutor(2) as pool:
        calls = [pool.submit(kembo.Study.open(path).confirm, simulate, budget=10, against=OLD) for _ in range(2)]
    assert calls[0].result() == calls[1].result()
    assert len(kembo.Study.open(path).table()) == 6 + 10


def test_a_setting_whose_bad_runs_fail_is_not_shown_to_be_better_or_within_its_limit(make_study):
    def fragile(params, seed):
        if params == NEW and seed % 2:
            raise kembo.Failed("overflow")
        return simulate(params, seed)

    study = make_study(constraints=[OutcomeConstraint(Probability(above=50), at_most=0.2)])
    found = study.confirm(fragile, budget=80, params=NEW, against=OLD)
    assert found.difference.estimate < 0 and found.difference.upper == found.upper == math.inf
    assert found.constraints[0].estimate == 0 and found.constraints[0].upper > found.failures / 40
    assert (found.verdict, found.limits_verdict) == ("undecided", "undecided")
    assert found.failures == np.sum(results(study, NEW, "seed") % 2) == 80 - found.runs
    assert "commonest reason: overflow" in str(found)


def test_a_broken_simulator_stops_it_and_retracted_runs_are_made_again(make_study):
    study = make_study()
    with pytest.raises(kembo.KeepsFailing, match="retract"):
        study.confirm(lambda params, seed: 1 / 0, budget=30, params=NEW)
    with snapshot(study) as now:
        found = now.confirmation(0.9)
    assert (math.isnan(found.estimate), found.lower, found.upper) == (True, -math.inf, math.inf)
    for id in range(10):
        study.retract(id)
    assert study.confirm(simulate, budget=30, params=NEW) == make_study().confirm(simulate, budget=30, params=NEW)


def test_results_that_drift_get_a_note(make_study):
    clock = count()
    found = make_study().confirm(lambda *run: simulate(*run).value + 0.3 * next(clock), budget=30, params=NEW)
    assert "the value rises from one run to the next" in str(found)
    assert not make_study().confirm(simulate, budget=30, params=NEW).notes


def test_a_price_that_is_a_formula_is_exact_but_a_run_of_zeros_is_not(make_study):
    def priced(params, seed):
        return kembo.Outcome(100 * params["x"], state={"defects": 0})

    study = make_study(constraints=[OutcomeConstraint(Mean(of="defects"), at_most=0.01)])
    study.optimize(priced, budget=8)
    found = study.confirm(priced, budget=60, params=NEW)
    assert (found.lower, found.upper) == pytest.approx((25, 25))
    assert found.constraints[0].upper == pytest.approx(1 - 0.05 ** (1 / 60))


def test_a_labs_repeats_leave_out_runs_that_were_cancelled_or_made_elsewhere(make_study):
    study = make_study()
    trials = ask_confirmation(study, budget=8, params=NEW, against=OLD)
    new, old = ([trial for trial in trials if trial.params == at] for at in (NEW, OLD))
    study.cancel(new[0])
    study.tell(new[1], 99.0, params={"x": 0.3})
    rest = ask_confirmation(study, budget=8, params=NEW, against=OLD)
    assert rest == [trial for trial in trials if trial not in new[:2]]
    for trial, value in zip([*new[2:], *old], [1.0, 2.0, 5.0, 6.0, 4.0, 7.0], strict=True):
        study.tell(trial, value)
    with snapshot(study) as now:
        found = now.confirmation(0.9)
        assert now.confirmations == {0: list(range(8))}
    assert (found.finished, found.estimate, found.baseline[0].estimate) == (True, 1.5, 5.5)
    assert (found.difference.estimate, found.difference.runs) == pytest.approx((-4, 2))
    assert "left out, as cancelled: 1" in str(found)


def test_a_setting_against_itself_gets_every_run_and_no_verdict(make_study):
    found = make_study().confirm(simulate, budget=10, params=NEW, against=NEW)
    assert (found.estimates[0].runs, found.difference.upper, found.verdict) == (10, 0, "undecided")


def test_a_baseline_outside_the_space_is_run_with_one_warning(make_study):
    with pytest.warns(UserWarning, match="trial [01] lies outside.*x: 7.5") as caught:
        found = make_study().confirm(simulate, budget=10, params=NEW, against={"x": 7.5})
    assert (found.runs, len(caught)) == (10, 1)


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"budget": 1}, ValueError, "budget"),
        ({"budget": 3, "against": OLD}, ValueError, "budget"),
        ({"against": {"y": 1}}, ValueError, "'y'"),
        ({"level": 90}, ValueError, "level"),
        ({"workers": 0}, ValueError, "workers"),
        ({"objective": "mean"}, TypeError, "objective"),
        ({"function": lambda params: 1}, TypeError, "params and seed"),
        ({"params": None}, kembo.NotReady, "no results"),
    ],
)
def test_a_bad_call_names_its_fault_and_opens_no_trial(make_study, options, error, words):
    study = make_study()
    with pytest.raises(error, match=words):
        study.confirm(**{"function": simulate, "budget": 10, "params": NEW} | options)
    assert study.table().empty


def test_runs_that_share_a_seed_do_not_make_the_model_surer_than_one_run_of_each_seed():
    """With the same luck at eight settings, 80 runs know the level no better than 10 do."""
    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", seed=0)
    luck = np.random.default_rng(0).normal(size=10)
    for seed, shared in enumerate(luck):
        for x in np.linspace(0, 1, 8):
            study.tell(study.ask(params={"x": x}, seed=seed), shared + 0.01 * x)
    found = study.predict([{"x": 0.5}])
    assert found.upper[0] - found.lower[0] > 0.9 * 2 * 1.645 * stats.sem(luck)


def test_the_model_learns_both_settings_of_a_confirmation():
    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", seed=0)
    study.confirm(simulate, budget=24, params=NEW, against=OLD)
    assert [study.sample(at, 200, seed=0).wait.median() for at in (NEW, OLD)] == pytest.approx([1, 3], abs=0.3)


def test_a_difference_whose_noise_cancels_is_printed_without_rounding_error():
    def simulate(params, seed):
        return params["x"] + np.random.default_rng(seed).normal()

    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", seed=0)
    found = study.confirm(simulate, budget=12, params={"x": 1 / 3}, against={"x": 1}, progress=False)
    assert "difference: -0.6667, 90% interval -0.6667 to -0.6667; better" in str(found)
