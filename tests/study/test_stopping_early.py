import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import kembo
from kembo.study import stopping
from kembo.study.study import run_job, stop_rule

LINE = {"x": kembo.Real(0, 1)}


def bowl(params, seed):
    return 4 * (params["x"] - 0.3) ** 2 + np.random.default_rng(seed).normal(0, 0.05)


def statuses(study):
    return study.table().status.value_counts().to_dict()


@pytest.fixture
def minute_long(monkeypatch):
    """A function whose runs each move the timeout's clock on by a minute."""
    runs = []
    monkeypatch.setattr(stopping, "time", SimpleNamespace(monotonic=lambda: 60.0 * len(runs)))
    return lambda params, seed: runs.append(seed) or 1.0


def test_each_call_has_its_own_timeout_and_the_budget_still_binds(make_study, minute_long):
    study, sizes = make_study(), []
    for _ in range(3):
        study.optimize(minute_long, budget=7, timeout=150)
        sizes.append(statuses(study))
    assert sizes == [{"done": 3}, {"done": 6}, {"done": 7}]


def test_the_callback_sees_each_result_once_and_none_from_before_resuming(make_study, path):
    seen = []

    def callback(study):
        seen.append(len(study.table()))
        return len(seen) == 3

    for _ in range(2):
        make_study(path=path).optimize(bowl, budget=5, callback=callback)
        seen.append("returned")
    assert seen == [1, 2, 3, "returned", 4, 5, "returned"]


def test_runs_under_way_are_recorded_after_a_stop(make_study):
    study, stopped, together = make_study(), threading.Event(), threading.Barrier(3, timeout=60)

    def waiting(params, seed):
        assert together.wait() == 0 or stopped.wait(60)  # all three have started, and one finishes first
        return 1.0

    with ThreadPoolExecutor(3) as pool:
        study.optimize(waiting, budget=50, executor=pool, callback=lambda study: stopped.set() or True)
    assert statuses(study) == {"done": 3}


def test_a_trial_chosen_ahead_is_cancelled_by_a_stop_rather_than_started(make_study, until):
    study = make_study()
    propose = study._engine.propose
    study._engine.propose = lambda rng: time.sleep(0.2) or propose(rng)
    stopped = threading.Event()

    def job(trial):
        if trial.id == 1:
            assert stopped.wait(60)
        if trial.id == 2:
            until(lambda: len(study.table()) == 4)
        return 1.0

    def callback(study):
        if statuses(study)["done"] == 2:
            stopped.set()
        return stopped.is_set()

    with ThreadPoolExecutor(2) as pool:
        run_job(study, job, budget=50, executor=pool, enough=stop_rule(study, None, None, callback))
    assert study.table().status.tolist() == ["done", "done", "done", "cancelled"]


def test_an_error_in_the_callback_is_raised_and_loses_no_result(make_study):
    study = make_study()
    with pytest.raises(ZeroDivisionError):
        study.optimize(bowl, budget=5, callback=lambda study: 1 / 0)
    assert statuses(study) == {"done": 1}


def test_a_study_that_stopped_on_tolerance_stays_stopped_until_it_is_tightened(path):
    study = kembo.Study(LINE, direction="minimize", seed=0, path=path)
    study.optimize(bowl, budget=100, tolerance=0.2)
    runs, found = len(study.table()), study.recommend()
    assert runs < 50
    assert max(found.remaining_gain, 4 * (found.params["x"] - 0.3) ** 2) < 0.2
    kembo.Study.open(path).optimize(bowl, budget=100, tolerance=0.2)
    assert len(study.table()) == runs
    kembo.Study.open(path).optimize(bowl, budget=runs + 2, tolerance=1e-6)
    assert len(study.table()) == runs + 2


def test_tolerance_stops_workers_and_leaves_nothing_pending():
    study = kembo.Study(LINE, direction="minimize", seed=0)
    with ThreadPoolExecutor(3) as pool:
        study.optimize(bowl, budget=100, tolerance=0.2, executor=pool)
    assert statuses(study)["done"] < 60
    assert "pending" not in statuses(study)


def test_tolerance_does_not_stop_while_no_setting_meets_the_limits():
    limit = kembo.OutcomeConstraint(kembo.Mean(), at_most=-1)
    study = kembo.Study(LINE, direction="minimize", constraints=[limit], seed=0)
    study.optimize(bowl, budget=22, tolerance=100)
    assert statuses(study) == {"done": 22}


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"timeout": 0}, ValueError, "timeout must be above 0"),
        ({"timeout": "60"}, TypeError, "timeout"),
        ({"tolerance": -1}, ValueError, "tolerance must be above 0"),
        ({"callback": 3}, TypeError, "callback"),
    ],
)
def test_a_bad_rule_is_refused_before_any_run(options, error, words):
    study = kembo.Study(LINE, direction="minimize")
    with pytest.raises(error, match=words):
        study.optimize(bowl, budget=5, **options)
    assert study.table().empty


def test_tolerance_is_refused_where_there_is_no_remaining_gain(make_study):
    for study in (make_study(), make_study(policy=None, objective=[kembo.Mean(), kembo.CVaR(tail=0.1)])):
        with pytest.raises(ValueError, match="one objective and the default policy"):
            study.optimize(bowl, budget=5, tolerance=1)
