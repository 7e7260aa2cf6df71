import math
import pickle

import numpy as np
import optuna
import pytest

import kembo
from kembo.integrations import optuna_mirror
from kembo.integrations.learning_curves import Ending, Regression, usual_values
from kembo.integrations.optuna import KemboSampler, pareto_front, recommend, report_state
from kembo.integrations.optuna_forecasts import Forecasts, finished

PLANS = {"steady": (0.0, 0.3), "wild": (1.0, 3.0)}  # the mean and the standard deviation of the cost


def report(trial, values):
    for step, value in enumerate(values):
        trial.report(value, step)
        if trial.should_prune():
            raise optuna.TrialPruned


def plans(*, blur=0.0, sign=1, plans=PLANS):
    """`wild` has the worse mean, and the better survivors."""

    def objective(trial):
        mean, deviation = plans[trial.suggest_categorical("plan", list(plans))]
        luck, error = np.random.default_rng(trial.number).normal(size=2)
        cost = mean + deviation * luck
        report(trial, [sign * (cost + blur * error)])
        report_state(trial, {"spill": 2 * cost})
        return sign * cost

    return objective


def loss(params, step=8):
    return 0.2 + 2 * (params["x"] - 0.3) ** 2 + math.exp(-step / 2)


def training(trial):
    params, rng = {"x": trial.suggest_float("x", 0, 1)}, np.random.default_rng(trial.number)
    curve = [loss(params, step) * math.exp(rng.normal(0, 0.05)) for step in range(9)]
    report(trial, curve)
    return curve[-1]


def searched(objective, trials, sampler=None, **options):
    study = optuna.create_study(sampler=sampler or optuna.samplers.RandomSampler(seed=0), **options)
    study.optimize(objective, n_trials=trials)
    return study


def pruned(study):
    return study.get_trials(states=[optuna.trial.TrialState.PRUNED])


@pytest.mark.parametrize(("direction", "sign", "blur"), [("minimize", 1, 0), ("maximize", -1, 0), ("minimize", 1, 1)])
def test_the_better_mean_wins_over_the_better_survivors(direction, sign, blur):
    study = searched(plans(blur=blur, sign=sign), 80, KemboSampler(seed=0), direction=direction)
    best = recommend(study, level=0.99)
    assert best.params == {"plan": "steady"} and best.lower < 0 < best.upper
    assert best.best_draw == study.best_value and best.remaining_gain == math.inf
    assert f"{len(pruned(study))} pruned trials are forecast" in str(best)


def test_tails_states_and_limits_count_the_pruned_trials():
    study = searched(plans(plans={"wild": PLANS["wild"]}), 100)
    costs = np.array([trial.intermediate_values[0] for trial in study.trials])
    worst = recommend(study, objective=kembo.CVaR(tail=0.2))
    assert worst.lower < np.sort(costs)[-20:].mean() < worst.upper
    assert recommend(study, objective=kembo.Mean(of="spill")).estimate == pytest.approx(2 * costs.mean(), abs=0.4)
    (option,) = pareto_front(study, objectives=[kembo.Mean(), kembo.Mean(of="spill")])
    assert [each.estimate for each in option.estimates] == pytest.approx([costs.mean(), 2 * costs.mean()], abs=0.4)
    study.sampler = KemboSampler(constraints=[kembo.OutcomeConstraint(kembo.Mean(of="spill"), at_most=0)])
    assert recommend(study).feasible_probability < 0.2


def test_an_interval_is_wider_for_forecasts_than_for_the_results_themselves():
    objective = plans(blur=2, plans={"wild": PLANS["wild"]})
    cut, whole = (recommend(searched(objective, 80, pruner=each)) for each in (None, optuna.pruners.NopPruner()))
    assert cut.upper - cut.lower > 1.3 * (whole.upper - whole.lower)
    assert cut.lower < whole.estimate < cut.upper and "pruned" not in str(whole)


@pytest.mark.parametrize("pruner", [optuna.pruners.MedianPruner, optuna.pruners.HyperbandPruner])
def test_a_search_of_learning_curves_recommends_a_good_setting_that_was_run_to_the_end(pruner):
    study = searched(training, 40, KemboSampler(seed=0), pruner=pruner(), study_name="brackets follow the name")
    best = recommend(study, level=0.99)
    assert len(pruned(study)) > 10 and best.params["x"] == pytest.approx(0.3, abs=0.1)
    assert best.lower < loss(best.params) < best.upper and best.runs == 40
    assert best.params in [trial.params for trial in study.trials if trial.state.name == "COMPLETE"]


def test_a_pruned_search_is_read_again_seldom_and_resumes_exactly(monkeypatch):
    made, make = [], optuna_mirror.QuietStudy
    monkeypatch.setattr(optuna_mirror, "QuietStudy", lambda *given, **named: made.append(1) or make(*given, **named))
    whole = searched(training, 45, KemboSampler(seed=0))
    assert len(made) <= 15 < len(pruned(whole))
    study = searched(training, 41, KemboSampler(seed=0))
    study.sampler = pickle.loads(pickle.dumps(study.sampler))
    study.optimize(training, n_trials=4)
    assert [trial.params for trial in study.trials] == [trial.params for trial in whole.trials]


def test_forecasts_undo_selection_at_every_step():
    """In a random walk, the complete trials are those whose later steps were lucky too."""
    walks = np.random.default_rng(0).normal(size=(300, 4)).cumsum(axis=1)

    def objective(trial):
        report(trial, walks[trial.number, :3])
        return walks[trial.number, 3]

    study = searched(objective, 300, pruner=optuna.pruners.SuccessiveHalvingPruner(1, reduction_factor=2))
    forecasts = Forecasts(finished(study.trials), "minimize")
    ends = [forecasts.result(trial) if trial.state.name == "PRUNED" else trial.value for trial in study.trials]
    assert np.mean([trial.value for trial in study.trials if trial.state.name == "COMPLETE"]) < -1
    assert (np.mean(ends), np.std(ends)) == pytest.approx((walks[:, 3].mean(), walks[:, 3].std()), abs=0.35)


def test_a_runs_passing_bad_luck_is_not_forecast_to_last_as_a_bad_setting_does():
    rng, ends = np.random.default_rng(0), []
    for _ in range(30):
        places = rng.random((40, 1))
        costs = 2 * np.abs(places[:, 0] - 0.3)
        last = costs + 0.1 * rng.normal(size=40)
        usual = usual_values(places, last)
        endings = [Ending(end) for end in costs[:10] + 0.02 * rng.normal(size=10)]
        regression = Regression(places[:10], np.c_[last, last, usual(places)][:10], endings, logged=False)
        here = np.array([0.6])  # whose cost is 0.6
        ends.append(regression.forecast(here, np.r_[0.9, 0.9, usual(here[None])], luck=0, worse=0).value)
    assert np.mean(ends) == pytest.approx(0.6, abs=0.04)


@pytest.mark.parametrize(
    ("blown_up", "where"), [(0, slice(10)), (1, slice(10, 40))], ids=["far out", "after a blow-up"]
)
def test_the_usual_value_is_closer_than_one_run_when_runs_crowd_round_the_best_setting(blown_up, where):
    rng, errors = np.random.default_rng(0), []
    for _ in range(20):
        places = np.r_[rng.random(10), rng.normal(0.3, 0.05, 30)][:, None]
        costs = 2 * (places[:, 0] - 0.3) ** 2
        last = costs + 0.05 * rng.normal(size=40)
        last[:blown_up] = 1e20
        errors.append((usual_values(places, last)(places) - costs)[where])
    assert np.sqrt(np.mean(np.square(errors))) < 0.05


def test_a_regressions_doubt_matches_its_error_beyond_the_survivors():
    rng, scores = np.random.default_rng(0), []
    for _ in range(60):
        last = -np.abs(rng.normal(size=20))
        endings = [Ending(end) for end in 2 * last + rng.normal(size=20)]
        regression = Regression(np.zeros((20, 1)), np.c_[last, last], endings, logged=False)
        value, doubt = regression.forecast(np.zeros(1), np.array([2.0, 2.0]), luck=0, worse=0)
        scores.append((value - 4) / doubt)
    assert abs(np.mean(scores)) < 0.35 and 0.75 < np.std(scores) < 1.25


def test_a_run_that_blew_up_is_never_forecast_to_do_well():
    last = np.arange(6.0)
    regression = Regression(np.zeros((6, 1)), np.c_[last, last], [*map(Ending, [3, 2, 3, 2, 2, 1.0])], logged=False)
    assert regression.forecast(np.zeros(1), np.array([1e6, 1e6]), luck=0, worse=1).value > 1


@pytest.mark.parametrize("how", ["no reports", "not a number", "before its last parameter"])
def test_survivors_do_not_speak_for_a_setting_whose_pruned_trials_cannot_be_forecast(how):
    def objective(trial, plans=PLANS):
        mean, deviation = plans[trial.suggest_categorical("plan", list(plans))]
        cost = np.random.default_rng(trial.number).normal(mean, deviation)
        if how != "no reports":
            trial.report(math.nan if cost > 1.2 and how == "not a number" else cost, 0)
        if cost > 1.2:
            raise optuna.TrialPruned
        return cost + trial.suggest_int("late", 0, 0)

    best = recommend(searched(objective, 60))
    assert best.params["plan"] == "steady" and best.lower < 0 < best.upper < 1 and "none ran near" in str(best)
    study = searched(lambda trial: objective(trial, {"wild": PLANS["wild"]}), 30)
    study.sampler = KemboSampler(constraints=[kembo.OutcomeConstraint(kembo.Mean(), at_most=0.5)])
    best = recommend(study)
    assert best.upper == math.inf and best.feasible_probability <= 0.5 and "only the survivors" in str(best)
    assert recommend(study, objective=kembo.Probability(above=0)).upper == 1


def test_pruning_to_skip_a_repeat_counts_against_no_setting():
    def objective(trial):
        n = trial.suggest_int("n", 0, 5)
        if trial.params in [each.params for each in trial.study.trials[:-1]]:
            raise optuna.TrialPruned
        return n

    best = recommend(searched(objective, 30))
    assert best.params == {"n": 0} and best.upper < math.inf


def test_a_certified_rule_is_given_no_forecast():
    rule = kembo.policies.IGPUCB(
        control_kernel=kembo.kernels.Matern(0.2), control_ridge=1, delta=0.1, mean_norm=1, value_noise=0.1
    )
    study = searched(training, 20, KemboSampler(policy=rule, seed=0))
    best = recommend(study)
    assert best.failures == len(pruned(study)) > 0 and "cannot be forecast" in str(best)
