"""Quick runs go to workers and to the log together, and are otherwise treated as if they had gone alone."""

import os
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psutil
import pytest

import kembo
from kembo.runs import attempt
from kembo.study import limits
from kembo.study.study import run_job

pytestmark = pytest.mark.usefixtures("long_chunks")


def statuses(study):
    return study.table().status.value_counts().to_dict()


def spied(study):
    """The ids of each commit's results."""
    commits, append = [], study._ledger.store.append

    def spy(events):
        commits.extend(filter(None, [[event["id"] for event in events if event["kind"] == "tell"]]))
        append(events)

    study._ledger.store.append = spy
    return commits


@pytest.fixture
def where(request, tmp_path):
    """The arguments that make runs in this kind of place."""
    with ExitStack() as stack:
        if request.param == "threads":
            yield {"executor": stack.enter_context(ThreadPoolExecutor(2))}
        elif request.param == "dask":
            distributed = pytest.importorskip("distributed")
            scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
            local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "local_directory": tmp_path}
            cluster = distributed.LocalCluster(
                1, threads_per_worker=2, processes=False, scheduler_kwargs=scheduler, **local
            )
            yield {"executor": stack.enter_context(distributed.Client(stack.enter_context(cluster))).get_executor()}
        else:
            yield {"workers": {"here": 1, "processes": 2}[request.param]}


def test_quick_runs_of_a_search_or_a_confirmation_are_recorded_together(in_rounds):
    commits = spied(study := in_rounds())
    study.optimize(lambda params, seed: seed, budget=160)
    study.confirm(lambda params, seed: seed, budget=160, params={"x": 0}, against={"x": 1})
    assert sum(commits, []) == list(range(320)) and len(commits) < 40


def test_slow_runs_are_recorded_one_by_one(in_rounds, monkeypatch):
    now, commits = [0.0], spied(study := in_rounds())
    monkeypatch.setattr(attempt, "time", type("Clock", (), {"monotonic": lambda: now[0]}))

    def job(trial):
        now[0] += 3600 * (trial.id >= 20)
        return 1.0

    run_job(study, job, budget=40)
    assert len(commits[-20]) > 1 and commits[-19:] == [[id] for id in range(21, 40)]


@pytest.mark.parametrize("where", ["here", "threads", "processes", "dask"], indirect=True)
def test_quick_runs_are_saved_while_a_slow_one_holds_up_their_chunk(in_rounds, path, tmp_path, until, where):
    study, slow = in_rounds(repeats=50, path=path), tmp_path / "slow"

    def job(trial):
        with (tmp_path / "made").open("a") as file:
            print(trial.id, threading.get_ident(), os.getpid(), file=file)
        made = [line.split(maxsplit=1) for line in (tmp_path / "made").read_text().splitlines()]
        own = [int(id) for id, worker in made if worker == f"{threading.get_ident()} {os.getpid()}"]
        with suppress(FileExistsError):
            if trial.id >= 100 and own[-3:] == [trial.id - 2, trial.id - 1, trial.id]:
                slow.touch(exist_ok=False)  # so only one run is slow
                slow.write_text(str(trial.id))
                while not (tmp_path / "go").exists():
                    time.sleep(0.02)
        return trial.id

    with ThreadPoolExecutor(1) as aside:
        running = aside.submit(run_job, study, job, budget=200, **where)
        try:
            until(lambda: slow.exists() and slow.read_text())
            held = int(slow.read_text())
            until(
                lambda: statuses(in_rounds(repeats=50, path=path))["done"] >= (held if where == {"workers": 1} else 199)
            )
        finally:
            (tmp_path / "go").touch()
        running.result()
    assert study.table().value.tolist() == list(range(200))
    assert len((tmp_path / "made").read_text().splitlines()) == 200


def test_a_failure_or_a_crash_in_a_chunk_is_blamed_on_its_own_run(in_rounds):
    def job(trial):
        if trial.id == 70:
            psutil.Process().kill()
        return 1 / (trial.id - 50)

    run_job(study := in_rounds(), job, budget=100, workers=2)
    table = study.table()
    assert table.id[table.status != "done"].tolist() == [50, 70] and len(table) == 100
    assert "ZeroDivisionError" in table.reason[50] and "lost 3 times" in table.reason[70]


def test_a_simulator_that_breaks_down_in_a_chunk_fails_no_more_runs_than_it_would_alone(in_rounds, long_chunks):
    long_chunks(250)
    study = in_rounds(repeats=100)
    with pytest.raises(kembo.KeepsFailing, match="last 20 runs"):
        run_job(study, lambda trial: 1.0 if trial.id < 150 else float("nan"), budget=400)
    assert (statuses(study)["done"], statuses(study)["failed"]) == (150, 20)
    run_job(study, lambda trial: 1.0, budget=400)
    assert statuses(study) == {"done": 380, "failed": 20}


@pytest.mark.parametrize("where", ["here", "threads"], indirect=True)
def test_a_stop_comes_soon_and_leaves_every_quick_trial_done(in_rounds, where):
    study = in_rounds(repeats=100)
    study.optimize(lambda params, seed: 1.0, budget=400, callback=lambda study: statuses(study)["done"] >= 100, **where)
    assert statuses(study).keys() == {"done"} and statuses(study)["done"] < 200


def test_a_stop_starts_none_of_the_trials_that_were_behind_a_slow_run(in_rounds, monkeypatch):
    now, study = [0.0], in_rounds()
    monkeypatch.setattr(attempt, "time", type("Clock", (), {"monotonic": lambda: now[0]}))

    def job(trial):
        now[0] += 1e6 * (trial.id == 20)
        return 1.0

    run_job(study, job, budget=40, enough=lambda: now[0] > 0)
    assert statuses(study)["done"] == 21 and statuses(study).keys() == {"done", "cancelled"}


def test_workers_go_on_with_one_round_while_the_next_is_planned(in_rounds, until):
    study, made, overlapped = in_rounds(repeats=25), set(), []
    plan = study._engine.plan

    def slow_plan(rng, to_stop):
        if opened := len(study._engine.history):
            overlapped.append(len(made) < opened)
            until(lambda: len(made) == opened)  # only if they are fed meanwhile
        time.sleep(0.3)
        return plan(rng)

    def job(trial):
        time.sleep(0.002)
        made.add(trial.id)
        return 1.0

    study._engine.plan = slow_plan
    with ThreadPoolExecutor(2) as pool, pytest.MonkeyPatch.context() as patch:
        patch.setattr("kembo.runs.crew._CHUNK_TIME", 0.02)
        run_job(study, job, budget=300, executor=pool)
    assert any(overlapped) and statuses(study) == {"done": 300}


def test_each_run_keeps_its_own_params_and_conditions_though_the_function_reuses_them(in_rounds):
    study, weather, seen = in_rounds(context={"wind": kembo.Real(0, 99)}), {}, []

    def job(trial):
        seen.append(trial.params.pop("x"))
        weather["wind"] = trial.id
        return kembo.Outcome(1.0, context=weather)

    run_job(study, job, budget=40)
    assert study.table().wind.tolist() == list(range(40)) and study.table().x.tolist() == seen
    assert set(Counter(seen).values()) == {10}


def test_states_that_pass_the_limit_only_together_cost_no_value(in_rounds, monkeypatch):
    monkeypatch.setattr(limits, "WIDEST_STATE", 25)
    study = in_rounds()
    with pytest.warns(UserWarning, match="trial 25 was recorded without its state"):
        run_job(study, lambda trial: kembo.Outcome(1.0, state={f"s{trial.id}": 1}), budget=40)
    assert statuses(study) == {"done": 40}
