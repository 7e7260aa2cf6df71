import math
import pickle

import numpy as np
import optuna
import pytest

import kembo
from kembo.integrations.optuna import KemboSampler, recommend, report_state


def bowl(trial):
    x = trial.suggest_float("x", 0, 1)
    return (x - 0.3) ** 2 + np.random.default_rng(trial.number).normal(0, 0.01)


def mirrored(study):
    """The table of the study that made the sampler's last choice."""
    return list(study.sampler._mirrors.values())[-1].study.table()


@pytest.mark.parametrize(("direction", "sign"), [("minimize", 1), ("maximize", -1)])
@pytest.mark.parametrize("seed", range(3))
def test_the_search_closes_in_on_the_optimum(direction, sign, seed):
    study = optuna.create_study(direction=direction, sampler=KemboSampler(seed=seed))
    study.optimize(lambda trial: sign * bowl(trial), n_trials=22)
    assert np.median([abs(trial.params["x"] - 0.3) for trial in study.trials[-8:]]) < 0.12
    assert recommend(study).params["x"] == pytest.approx(0.3, abs=0.12)


def test_a_loaded_or_pickled_sampler_goes_on_as_the_first_would(storage):
    whole = optuna.create_study(sampler=KemboSampler(seed=3))
    whole.optimize(bowl, n_trials=13)
    study = optuna.create_study(sampler=KemboSampler(seed=3), storage=storage)
    study.optimize(bowl, n_trials=11)
    sampler = pickle.loads(pickle.dumps(study.sampler))
    study = optuna.load_study(study_name=study.study_name, storage=storage, sampler=sampler)
    study.optimize(bowl, n_trials=2)
    assert [trial.params for trial in study.trials] == [trial.params for trial in whole.trials]


def test_a_reported_state_can_be_the_objective(storage):
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        report_state(trial, {"waste": np.float64(1 - x), "missing": math.nan})
        return x

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0), storage=storage)
    study.optimize(objective, n_trials=15)
    assert recommend(study).params["x"] < 0.3
    study.sampler = KemboSampler(objective=kembo.Mean(of="waste"), seed=0)
    assert recommend(study).params["x"] > 0.7


def test_running_failed_and_pruned_trials_reach_the_policy(storage):
    study = optuna.create_study(sampler=KemboSampler(seed=0), storage=storage)
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1) + trial.suggest_float("y", 0, 1), n_trials=1)
    trials = [study.ask() for _ in range(5)]
    settings = [trial.suggest_float("x", 0, 1) for trial in trials[:4]]  # and not yet y
    study.tell(trials[0], state=optuna.trial.TrialState.FAIL)
    study.tell(trials[1], state=optuna.trial.TrialState.PRUNED)
    trials[2].suggest_float("y", 0, 1)
    study.tell(trials[2], math.inf)
    trials[4].suggest_float("x", 0, 1)
    assert mirrored(study).status.tolist() == ["done", "failed", "failed", "failed", "pending"]
    assert mirrored(study).p0[1:].tolist() == settings
    assert len(set(settings)) == 4


def test_an_enqueued_setting_is_learned_as_it_was_run():
    study = optuna.create_study(sampler=KemboSampler(seed=0))

    def objective(trial):
        return trial.suggest_float("x", 0, 1) + trial.suggest_float("y", 0, 1)

    study.optimize(objective, n_trials=1)
    study.enqueue_trial({"x": 0.125})
    study.optimize(objective, n_trials=2)
    assert mirrored(study).loc[1, ["p0", "p1"]].tolist() == [0.125, study.trials[1].params["y"]]


def test_the_recommendation_has_every_parameter_of_the_best_branch_under_its_own_name():
    def objective(trial):
        trial.suggest_int("fixed", 4, 4)
        if trial.suggest_categorical("seed", [None, "deep"]):
            return trial.suggest_int("value", 1, 5) + bowl(trial)
        return 50.0 + trial.number % 2

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    study.optimize(objective, n_trials=24)
    study.sampler = KemboSampler(seed=0)
    study.optimize(objective, n_trials=2)
    best = recommend(study)
    assert best.params in [trial.params for trial in study.trials]
    assert (best.params["seed"], best.params["fixed"], best.params["value"]) == ("deep", 4, 1)


@pytest.mark.parametrize(("low", "high"), [(5, 6), (0.5, 1), (0.75, 0.75)])
def test_the_recommendation_lies_in_the_present_range_and_earlier_runs_are_learned_from(low, high):
    study = optuna.create_study(sampler=KemboSampler(seed=0))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=6)
    study.optimize(lambda trial: trial.suggest_float("x", low, high), n_trials=6)
    best = recommend(study)
    assert low <= best.params["x"] <= high and best.runs_here
    assert best.estimate == pytest.approx(best.params["x"], abs=0.05)
    if low < high:
        assert (len(mirrored(study)), best.runs) == (11, 12)


def test_a_range_that_follows_another_parameter_is_not_taken_for_narrowed():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        return -trial.suggest_float("y", x, x + 0.1)

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    study.optimize(objective, n_trials=12)
    study.enqueue_trial({"x": 0.0})
    study.optimize(objective, n_trials=1)
    best = recommend(study)
    assert best.params == study.best_params and "range of 'y' varies" in best.notes[-1]


def ridge(trial):
    """The best y is x."""
    x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
    return 4 * (y - x) ** 2 + x


@pytest.mark.filterwarnings("ignore:.*experimental", "ignore:Fixed parameter")
@pytest.mark.parametrize(("how", "x"), [("enqueued", 0.8), ("enqueued", 1.1), ("partial", 0.8)])
def test_the_other_parameters_are_chosen_to_suit_the_fixed_ones(how, x):
    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    study.optimize(ridge, n_trials=30)
    ours = KemboSampler(seed=0)
    study.sampler = ours if how == "enqueued" else optuna.samplers.PartialFixedSampler({"x": x}, ours)
    for _ in range(3 * (how == "enqueued")):
        study.enqueue_trial({"x": x})
    study.optimize(ridge, n_trials=3)
    assert [trial.params["x"] for trial in study.trials[-3:]] == [x] * 3
    assert np.median([trial.params["y"] for trial in study.trials[-3:]]) == pytest.approx(min(x, 1), abs=0.15)


def wasteful(trial):
    x = trial.suggest_float("x", 0, 1)
    report_state(trial, {"waste": 1 - x})
    return x


def test_a_loaded_study_keeps_what_its_sampler_leaves_out_until_that_is_cleared(storage):
    def load(sampler):
        return optuna.load_study(study_name=study.study_name, storage=storage, sampler=sampler)

    limit, aim = kembo.OutcomeConstraint(kembo.Mean(of="waste"), at_most=0.4), kembo.CVaR(tail=0.5)
    study = optuna.create_study(sampler=KemboSampler(objective=aim, constraints=[limit], seed=0), storage=storage)
    study.optimize(wasteful, n_trials=10)
    load(KemboSampler(seed=0)).optimize(wasteful, n_trials=3)
    assert np.median([trial.params["x"] for trial in load(None).trials[-3:]]) > 0.5
    best = recommend(load(None))
    assert (best.objective, best.constraints[0].constraint) == (aim, limit) and best.params["x"] >= 0.6
    load(KemboSampler(constraints=[], seed=0)).optimize(wasteful, n_trials=1)
    best = recommend(load(KemboSampler()))
    assert (best.objective, best.constraints) == (aim, ()) and best.params["x"] < 0.3


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"constraints_func": lambda trial: [-1.0]}, "a constraints_func"),
        ({"constraints": [kembo.OutcomeConstraint(kembo.Mean(of=len), at_most=2)]}, "constraints= of a function"),
    ],
)
def test_a_limit_that_cannot_be_stored_must_be_given_again_or_cleared(given, cause):
    study = optuna.create_study(sampler=KemboSampler(**given))
    study.optimize(wasteful, n_trials=1)
    study.sampler = KemboSampler()
    with pytest.raises(ValueError, match=cause):
        study.optimize(wasteful, n_trials=1)
    for again in (given, {"constraints": []}, {}):
        study.sampler = KemboSampler(**again)
        study.optimize(wasteful, n_trials=1)
    assert [trial.number for trial in study.trials if trial.values] == [0, 2, 3, 4]


def test_settings_that_were_refused_are_not_remembered():
    study = optuna.create_study(sampler=KemboSampler(objective=[kembo.Mean(), kembo.Mean()]))
    with pytest.raises(ValueError, match="given twice"):
        study.optimize(bowl, n_trials=1)
    study.sampler = KemboSampler()
    study.optimize(bowl, n_trials=3)
    assert recommend(study).objective == kembo.Mean()


@pytest.mark.parametrize("release", ["installed", "4.5"])
def test_only_feasible_trials_are_recommended(monkeypatch, release):
    if release == "4.5":
        for kind in (optuna.trial.FrozenTrial, optuna.trial.BaseTrial):
            monkeypatch.delattr(kind, "constraints", raising=False)
    study, ranges = optuna.create_study(), {"x": optuna.distributions.FloatDistribution(0, 1)}

    def add(x, excess):
        marks = {"constraints": [-1.0, excess]}  # as a sampler's constraints_func leaves them
        study.add_trial(optuna.trial.create_trial(params={"x": x}, distributions=ranges, value=x, system_attrs=marks))

    add(0.0, 0.5)
    add(0.1, math.nan)
    with pytest.raises(kembo.NotReady, match="meet the constraints"):
        recommend(study)
    for x in np.linspace(0.2, 1, 9).tolist():
        add(x, 0.45 - x)
    best = recommend(study)
    assert best.params["x"] >= 0.5 and best.best_draw == 0.5 and "1 of the trials broke" in best.notes[-1]


@pytest.mark.filterwarnings("ignore:.*experimental")
def test_the_objective_is_kept_inside_a_partial_fixed_sampler():
    ours = KemboSampler(objective=kembo.CVaR(tail=0.2), seed=0)
    study = optuna.create_study(sampler=optuna.samplers.PartialFixedSampler({"y": 0.5}, ours))
    study.optimize(lambda trial: bowl(trial) + trial.suggest_float("y", 0, 1), n_trials=5)
    best = recommend(study)
    assert (best.objective, best.params["y"]) == (kembo.CVaR(tail=0.2), 0.5)


@pytest.mark.parametrize(
    ("low", "high", "options"),
    [(0, 2**63 - 1, {}), (1, 2**63 - 1, {"log": True}), (-(2**62), 2**62, {"step": 2**60}), (2**60, 2**60 + 9, {})],
)
def test_integers_too_large_for_a_float_stay_in_their_range(low, high, options):
    given = []

    def objective(trial):
        given.append(trial.suggest_int("n", low, high, **options))
        return -given[-1] / high

    study = optuna.create_study(sampler=KemboSampler(seed=0))
    study.optimize(objective, n_trials=10)
    best = recommend(study).params["n"]
    for n in (*given, best, *(trial.params["n"] for trial in study.trials)):
        assert type(n) is int and low <= n <= high and (n - low) % options.get("step", 1) == 0
    assert best in given and best >= np.median(given)


def test_there_is_no_recommendation_without_results():
    with pytest.raises(kembo.NotReady, match="no complete trials"):
        recommend(optuna.create_study(sampler=KemboSampler()))
