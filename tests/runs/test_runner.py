import math
import os
import signal
import sys
import threading
import time
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pickle import PicklingError

import psutil
import pytest

import kembo
from kembo.study.study import run_job


def in_turn(*results):
    """A function that returns, or raises, each of these in turn, and the last for ever."""
    queue = list(results)

    def function(params, seed):
        result = queue.pop(0) if len(queue) > 1 else queue[0]
        if isinstance(result, BaseException):
            raise result
        return result

    return function


def test_the_budget_counts_failures_and_hand_trials_but_not_imports_or_cancellations(make_study):
    study = make_study()
    study.add({"x": 0.5}, 9.0)
    told, cancelled, _ = study.ask_batch(3)
    study.tell(told, 8.0)
    study.cancel(cancelled)
    study.optimize(in_turn(kembo.Failed("dry"), 1.0), budget=3)
    study.optimize(in_turn(2.0), budget=3)
    assert study.table().status.tolist() == ["done", "done", "cancelled", "pending", "failed", "done"]


def test_each_way_to_fail_is_recorded_with_its_reason(make_study):
    study = make_study()
    study.optimize(in_turn(kembo.Failed("dry"), KeyError("k"), math.inf, None, 1.0), budget=5)
    assert study.table().reason.tolist() == [
        "dry",
        "KeyError: 'k'",
        "the value was inf",
        "TypeError: the function's result must be a number, got None",
        "",
    ]


@pytest.mark.parametrize("state", [{"a": "high"}, {"a": 10**400}, [[1, 2]]])
def test_a_bad_state_does_not_cost_the_value(make_study, state):
    study = make_study()
    with pytest.warns(UserWarning, match="trial 1 was recorded without its state") as caught:
        study.optimize(in_turn(kembo.Outcome(1, state={"a": 1}), kembo.Outcome(2, state=state)), budget=3)
    assert (study.table().value.tolist(), len(caught)) == ([1, 2, 2], 1)


@pytest.mark.filterwarnings("error")
def test_a_state_that_only_some_runs_report_is_kept_and_missing_in_the_others(make_study):
    study = make_study()
    states = {"b": 1, "c": 2}, {"b": 3}, {"a": 4, "b": 5, "c": 6}
    study.optimize(in_turn(*(kembo.Outcome(0, state=state) for state in states)), budget=3)
    assert study.table()[["a", "b", "c"]].fillna(-1).to_numpy().tolist() == [[-1, 1, 2], [-1, 3, -1], [4, 5, 6]]


def test_ten_first_failures_stop_the_run_with_the_cause_and_it_can_be_resumed(make_study):
    study = make_study()
    with pytest.raises(kembo.KeepsFailing, match="first 10 runs.*ZeroDivisionError") as caught:
        study.optimize(lambda params, seed: 1 / 0, budget=50)
    assert "1 / 0" in caught.value.__notes__[0]
    study.optimize(in_turn(math.nan, 1.0), budget=12)
    assert study.table().status.tolist() == ["failed"] * 11 + ["done"]


@pytest.mark.parametrize(("first", "deliberate"), [(kembo.Failed("dry"), True), (OSError(), False), (math.nan, False)])
def test_a_streak_is_deliberate_only_if_every_run_raised_failed(make_study, first, deliberate):
    with pytest.raises(kembo.KeepsFailing) as caught:
        make_study().optimize(in_turn(first, kembo.Failed("dry")), budget=50)
    assert caught.value.deliberate is deliberate


def test_a_short_run_that_only_fails_says_why(make_study):
    with pytest.warns(UserWarning, match="every run failed.*dry"):
        make_study().optimize(in_turn(kembo.Failed("dry")), budget=3)


def test_a_simulator_that_breaks_down_midway_stops_the_run(make_study):
    study = make_study()
    with pytest.raises(kembo.KeepsFailing, match="last 20 runs.*licence"):
        study.optimize(in_turn(*[1.0] * 5, OSError("licence expired")), budget=500)
    assert len(study.table()) == 25


def test_a_simulator_that_often_fails_is_not_taken_for_broken(make_study):
    study = make_study()
    study.optimize(in_turn(*[1.0, *[math.nan] * 5] * 5, *[math.nan] * 30, 1.0), budget=70)
    assert study.table().status.iloc[-1] == "done"


def test_quick_failures_do_not_stop_a_run_whose_slow_trials_succeed(make_study, until):
    study = make_study()

    def job(trial):
        if trial.id == 0:
            until(lambda: (study.table().status == "failed").sum() >= 10)
        return math.nan if 1 <= trial.id <= 10 else 1.0

    with ThreadPoolExecutor(2) as pool:
        run_job(study, job, budget=13, executor=pool)
    assert (study.table().status == "done").sum() == 3


def test_an_interrupted_run_resumes_as_if_it_had_not_been(make_study, path):
    def simulate(params, seed):
        return params["x"] + seed

    calls = iter([simulate, simulate, in_turn(KeyboardInterrupt())])
    with pytest.raises(KeyboardInterrupt):
        make_study(path=path).optimize(lambda *arguments: next(calls)(*arguments), budget=5)
    resumed, whole = make_study(path=path), make_study()
    resumed.optimize(simulate, budget=5)
    whole.optimize(simulate, budget=5)
    assert resumed.table().equals(whole.table())


def test_a_retracted_run_is_made_again_with_its_seed(make_study):
    study = make_study()
    study.optimize(in_turn(1.0), budget=2)
    study.retract(0)
    study.optimize(lambda params, seed: seed, budget=2, same_simulator=True)
    assert study.table().value.tolist() == [study.table().seed[0], 1]


def test_a_trial_ended_by_hand_while_it_runs_keeps_that_ending(make_study):
    study = make_study()
    with pytest.warns(UserWarning, match="trial 0 was ended by hand.*4.5"):
        study.optimize(lambda params, seed: study.cancel(0) or 4.5, budget=1)
    assert study.table().status.tolist() == ["cancelled", "done"]


def test_a_policy_that_waits_for_results_is_waited_for_unless_they_are_the_users_to_give(make_study):
    study = make_study()
    propose = study._engine.propose

    def one_at_a_time(rng):
        if study._ledger.history.pending:
            raise kembo.NotReady("a trial is pending")
        return propose(rng)

    study._engine.propose = one_at_a_time
    with ThreadPoolExecutor(3) as pool:
        study.optimize(in_turn(1.0), budget=4, executor=pool)
    assert [trial.id for trial in study.ask_batch(3)] == [4]
    with pytest.raises(kembo.NotReady, match=r"by hand: \[4\]"):
        study.optimize(in_turn(1.0), budget=6)


def test_an_executor_is_filled_and_refilled_while_one_run_drags(make_study, until):
    study, together = make_study(), threading.Barrier(3, timeout=120)

    def job(trial):
        if trial.id < 3:
            together.wait()
        if trial.id == 0:
            until(lambda: (study.table().status == "done").sum() == 9)
        return trial.id

    with ThreadPoolExecutor(3) as pool:
        run_job(study, job, budget=10, executor=pool)
        assert pool.submit(int, "1").result() == 1  # it is still the user's
    assert study.table().value.tolist() == list(range(10))


def test_workers_limits_the_runs_given_to_an_executor(make_study):
    study, running = make_study(), set()

    def simulate(params, seed):
        running.add(seed)
        time.sleep(0.01)
        together = len(running)
        running.remove(seed)
        return together

    with ThreadPoolExecutor(8) as pool:
        study.optimize(simulate, budget=20, executor=pool, workers=2)
    assert study.table().value.max() <= 2


def test_a_slow_policy_chooses_one_trial_ahead_of_busy_workers(make_study, until):
    study, runs = make_study(), []
    propose = study._engine.propose
    study._engine.propose = lambda rng: time.sleep(0.2) or propose(rng)

    def job(trial):
        runs.append(trial.id)
        if trial.id in (1, 2):
            until(lambda: len(study.table()) >= 4)
        return 1.0

    with ThreadPoolExecutor(2) as pool:
        run_job(study, job, budget=5, executor=pool)
    assert sorted(runs) == [0, 1, 2, 3, 4]
    assert study.table().status.tolist() == ["done"] * 5  # a run that waited in vain would have failed


def test_results_that_are_in_when_ctrl_c_comes_are_kept(make_study):
    class Interrupted(Executor):
        futures = []

        def submit(self, function, *arguments):
            if len(self.futures) < 3:
                self.futures.append((Future(), function(*arguments)))
                return self.futures[-1][0]
            for future, result in self.futures[:2]:
                future.set_result(result)
            raise KeyboardInterrupt

    study = make_study()
    with pytest.raises(KeyboardInterrupt):
        study.optimize(
            in_turn(1.0, OSError("killed by the same Ctrl-C"), 3.0), budget=9, executor=Interrupted(), workers=4
        )
    assert study.table().status.tolist() == ["done", "pending", "pending", "pending"]
    assert Interrupted.futures[2][0].cancelled()


def test_a_crash_reruns_its_own_trial_a_bounded_number_of_times_and_no_other(make_study, tmp_path):
    study = make_study()

    def job(trial):
        log = tmp_path / str(trial.id)
        with log.open("a") as file:
            print(trial.seed, file=file)
        if trial.id == 1 or (trial.id == 0 and len(log.read_text().split()) == 1):
            psutil.Process().kill()
        return sys.exit(4) if trial.id == 2 else os.getpid()

    run_job(study, job, budget=5, workers=2)
    table = study.table()
    assert table.status.tolist() == ["done", "failed", "failed", "done", "done"]
    assert "lost 3 times" in table.reason[1] and table.reason[2] == "SystemExit: 4"
    for id, count in enumerate([2, 3, 1, 1, 1]):
        assert (tmp_path / str(id)).read_text().split() == [str(table.seed[id])] * count
    assert os.getpid() not in set(table.value)


def test_a_function_that_cannot_reach_the_workers_is_an_error_that_fails_no_trial(make_study):
    class Unloadable:
        def __reduce__(self):
            return int, ("not here",)

    for cargo, error in [(threading.Lock(), PicklingError), (Unloadable(), BrokenExecutor)]:
        study = make_study()
        with pytest.raises(error, match="still pending"):
            study.optimize(lambda params, seed, cargo=cargo: 1.0, budget=1, workers=2)
        assert study.table().status.tolist() == ["pending"]


def test_a_users_pool_that_breaks_leaves_its_trials_pending(make_study):
    study = make_study()
    pool = ProcessPoolExecutor(1, mp_context=get_context("spawn"), initializer=os._exit, initargs=(1,))
    with pool, pytest.raises(BrokenExecutor, match="new executor"):
        study.optimize(max, budget=3, executor=pool)
    assert study.table().status.tolist() == ["pending"]


ctrl_c = pytest.mark.skipif(sys.platform == "win32", reason="on Windows, Ctrl-C would reach the whole console")


@pytest.mark.parametrize("how", [pytest.param("ctrl-c", marks=ctrl_c), "kill"])
def test_a_stopped_run_leaves_no_process_and_resumes_all_but_the_hand_trial(path, launch, until, how):
    process = launch(
        """
        import os, subprocess, sys
        from pathlib import Path
        import kembo

        def simulate(params, seed):
            if Path(f"{os.getpid()}.once").exists():
                stuck = f"import time; open('{os.getpid()}.stuck', 'w').close(); time.sleep(600)"
                subprocess.run([sys.executable, "-c", stuck], stderr=subprocess.STDOUT)
            Path(f"{os.getpid()}.once").touch()
            return 1.0

        study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", path="study.db")
        study.ask()
        study.optimize(simulate, budget=5, workers=2)
        """
    )
    until(lambda: len(list(path.parent.glob("*.stuck"))) == 2)
    os.killpg(process.pid, signal.SIGINT) if how == "ctrl-c" else process.kill()
    errors = process.communicate(timeout=120)[1]  # the pipes stay open for as long as any worker or its program lives
    assert errors.count("KeyboardInterrupt") == (how == "ctrl-c")
    study = kembo.Study.open(path)
    study.optimize(lambda params, seed: 2.0, budget=5, same_simulator=True)
    assert study.table().status.tolist() == ["pending"] + ["done"] * 5
    assert sorted(study.table().value[1:]) == [1, 1, 2, 2, 2]
    assert list(path.parent.glob("study.db*")) == [path]


@ctrl_c
def test_a_run_that_ctrl_c_cut_short_is_not_recorded_however_slow_the_caller_is_to_stop(path, launch, until):
    process = launch(
        """
        import signal, subprocess
        from pathlib import Path
        import kembo

        def simulate(params, seed):
            if Path("started").exists():
                return 2.0
            subprocess.run(["sh", "-c", "touch started; exec sleep 600"])
            return 1.0

        signal.signal(signal.SIGINT, lambda *_: None)
        study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", path="study.db")
        study.optimize(simulate, budget=1, workers=2)
        """
    )
    until((path.parent / "started").exists)
    os.killpg(process.pid, signal.SIGINT)
    process.communicate(timeout=120)
    assert kembo.Study.open(path).table().value.tolist() == [2.0]


def test_a_finished_search_removes_the_lock_file_of_a_killed_ask(path):
    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", path=path)
    study.optimize(in_turn(1.0), budget=1)
    path.with_name(f"{path.name}-asking").touch()
    study.optimize(in_turn(1.0), budget=1)
    assert list(path.parent.glob("study.db*")) == [path]


@pytest.mark.parametrize("function", [lambda params: 1.0, lambda x, y, seed: 1.0, "simulate"])
def test_a_function_that_cannot_take_params_and_a_seed_spends_no_trial(make_study, function):
    study = make_study()
    with pytest.raises(TypeError, match="two arguments, params and seed"):
        study.optimize(function, budget=3)
    assert study.table().empty


@pytest.mark.parametrize("result", [(1.0, {"late": 2}), {"value": 1.0}])
def test_a_value_returned_with_its_state_points_to_outcome(make_study, result):
    with pytest.warns(UserWarning, match=r"kembo.Outcome\(value, state=...\)"):
        make_study().optimize(in_turn(result), budget=1)


def test_runs_without_the_state_that_the_objective_needs_get_one_warning(make_study):
    with pytest.warns(UserWarning, match="trial 0 gave no state.*mean of late") as caught:
        make_study(objective=kembo.Mean(of="late")).optimize(in_turn(1.0), budget=3)
    assert len(caught) == 1


def test_failures_that_were_not_the_settings_fault_can_be_run_again(make_study):
    study = make_study()
    with pytest.raises(kembo.KeepsFailing, match=r"retract\(id\)"):
        study.optimize(in_turn(NameError("typo")), budget=12)
    for id in study.table().id:
        study.retract(id)
    study.optimize(in_turn(1.0), budget=12)
    assert study.table().status.tolist() == ["done"] * 12
