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
def test_the_search_closes_in_on_the_optimum(direction, sign):
    study = optuna.create_study(direction=direction, sampler=KemboSampler(seed=0))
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


def test_runs_in_an_earlier_range_are_learned_from_and_can_be_recommended():
    study = optuna.create_study(sampler=KemboSampler(seed=0))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=6)
    study.optimize(lambda trial: trial.suggest_float("x", 5, 6), n_trials=6)
    assert len(mirrored(study)) == 11
    assert recommend(study).params["x"] <= 1


def test_there_is_no_recommendation_without_results():
    with pytest.raises(kembo.NotReady, match="no complete trials"):
        recommend(optuna.create_study(sampler=KemboSampler()))
