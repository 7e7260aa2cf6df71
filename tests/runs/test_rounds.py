"""A long search's rounds are in its log, so neither the clock nor a reopening changes them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

import kembo
from kembo.policies import Adaptive
from kembo.runs import file, ledger
from kembo.study import stopping

PLANE = {"x": kembo.Real(0, 1), "y": kembo.Real(0, 1)}


def simulate(params, seed):
    return (params["x"] - 0.3) ** 2 + seed / 2**33


def by_hand(study, count):
    for _ in range(count):
        trial = study.ask()
        study.tell(trial, simulate(trial.params, trial.seed))


def rounds(study):
    study.table()
    return [ask.get("round") for ask in study._ledger.asks]


@pytest.mark.parametrize("longest", [1, 7, 250])
def test_neither_chunks_nor_reopenings_change_a_trial(in_rounds, long_chunks, path, longest):
    steady = in_rounds()
    by_hand(steady, 130)
    long_chunks(longest)
    for budget in (41, 80, 130):
        in_rounds(path=path).optimize(simulate, budget=budget)
    assert in_rounds(path=path).table().equals(steady.table())
    assert rounds(steady) == [0] * 40 + [40] * 40 + [80] * 40 + [120] * 10
    assert (steady.table().groupby("seed").x.nunique()[steady.table().seed[:128]] == 4).all()


def test_reopening_before_every_ask_changes_no_trial(in_rounds, path):
    steady = in_rounds(repeats=2)
    steady.optimize(simulate, budget=20)
    for _ in range(20):
        by_hand(in_rounds(repeats=2, path=path), 1)
    assert in_rounds(repeats=2, path=path).table().equals(steady.table())


def test_the_defaults_rounds_are_the_same_however_they_are_made(monkeypatch, long_chunks, path):
    monkeypatch.setattr(Adaptive, "_settings", replace(Adaptive._settings, first_round=8, full_growth=8, growth=1.0))
    options = {"direction": "minimize", "seed": 0, "baseline": {"x": 0.9}}
    steady, durable = (kembo.Study({"x": kembo.Real(0, 1)}, path=where, **options) for where in (None, path))
    steady.optimize(simulate, budget=70)
    durable.optimize(simulate, budget=21)
    by_hand(kembo.Study.open(path), 14)
    kembo.Study.open(path).optimize(simulate, budget=70)
    assert durable.table().equals(steady.table())
    assert steady.table().x[0] == 0.9 and len(set(rounds(steady))) >= 4


def test_a_search_that_was_stopped_or_interrupted_goes_on_as_if_it_had_not_been(in_rounds, long_chunks, path):
    steady, calls = in_rounds(), []
    steady.optimize(simulate, budget=100)

    def interrupted(params, seed):
        calls.append(seed)
        if len(calls) == 30:
            raise KeyboardInterrupt
        return simulate(params, seed)

    in_rounds(path=path).optimize(simulate, budget=100, callback=lambda study: len(study.table()) >= 20)
    stopped = in_rounds(path=path).table()
    assert set(stopped.status) == {"done"} and 20 <= len(stopped) < 36
    with pytest.raises(KeyboardInterrupt):
        in_rounds(path=path).optimize(interrupted, budget=100, same_simulator=True)
    assert (in_rounds(path=path).table().status == "done").sum() == len(stopped) + 29
    in_rounds(path=path).optimize(simulate, budget=100, same_simulator=True)
    assert in_rounds(path=path).table().equals(steady.table())


def test_a_search_that_was_killed_in_a_chunk_makes_the_same_runs_again(in_rounds, launch, path):
    process = launch(
        f"""
        import psutil, runpy
        import kembo
        from kembo.study.study import run_job

        def job(trial):
            if trial.id == 70:
                psutil.Process().kill()
            return trial.seed

        policy = runpy.run_path({str(Path(__file__).with_name("conftest.py"))!r})["InRounds"]()
        study = kembo.Study(dict(x=kembo.Real(0, 1)), direction="minimize", policy=policy, seed=0, path="study.db")
        run_job(study, job, budget=100)
        """
    )
    process.communicate()
    steady, resumed = in_rounds(), in_rounds(path=path)
    assert set(resumed.table().status[:40]) == {"done"} and resumed.table().status[70] == "pending"
    for study in (steady, resumed):
        study.optimize(lambda params, seed: seed, budget=100)
    assert resumed.table().equals(steady.table())


@pytest.mark.parametrize("longest", [1, 7])
def test_the_tolerance_is_looked_at_where_rounds_end(in_rounds, long_chunks, longest):
    study, looks = in_rounds(), []
    long_chunks(longest)

    def recommend():
        looks.append(len(study.table()))
        return SimpleNamespace(feasible_probability=1, level=0.9, remaining_gain=1)

    enough = stopping.within(study._ledger, study._problem, recommend, lambda: True, 0.1)
    study.optimize(simulate, budget=130, callback=lambda study: enough())
    assert looks == [40, 80, 120]


def test_a_batch_starts_a_round_and_repeats_no_setting_until_all_have_come(in_rounds):
    study = in_rounds()
    by_hand(study, 5)
    batch = [trial.params["x"] for trial in study.ask_batch(6)]
    assert len({*batch[:4], *study.table().x[:5]}) == 8 and batch[4:] == batch[:2]
    study.ask_batch(45)
    assert rounds(study) == [0] * 5 + [5] * 6 + [11] * 40 + [51] * 5


def test_batches_of_one_are_not_each_the_first_of_a_round(in_rounds):
    study = in_rounds()
    study.ask_batch(1)
    assert rounds(study) == [None]


def test_studies_on_one_file_share_a_round(in_rounds, long_chunks, path):
    steady, sharers = in_rounds(repeats=25), [in_rounds(repeats=25, path=path) for _ in range(2)]
    steady.optimize(simulate, budget=100)
    for turn in range(6):
        by_hand(sharers[turn % 2], 1)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda study: study.optimize(simulate, budget=100), sharers))
    assert sharers[0].table().equals(steady.table())


@pytest.mark.filterwarnings("ignore:.*outside the space")
@pytest.mark.parametrize(
    "change",
    [
        {"space": PLANE | {"x": kembo.Real(2, 3)}},
        {"space": {"y": PLANE["y"], "x": kembo.Real(0, 1)}},
        {"space": {"x": PLANE["x"], "z": PLANE["y"]}, "renamed": {"y": "z"}},
        {"space": PLANE | {"z": kembo.Int(1, 5)}, "previously": {"z": 2}},
    ],
)
def test_a_changed_definition_ends_the_round(in_rounds, path, change):
    in_rounds(PLANE, path=path).optimize(simulate, budget=6)
    before = in_rounds(PLANE, path=path).table()
    for budget in (9, 12):
        in_rounds(path=path, **change).optimize(simulate, budget=budget)
    study = in_rounds(change["space"], path=path)
    assert rounds(study) == [0] * 6 + [6] * 6
    assert study.table().x[:6].equals(before.x) and study.table().x[6:].between(change["space"]["x"].low, 3).all()


def test_a_round_ends_once_as_many_runs_have_come_from_elsewhere(in_rounds):
    study = in_rounds(repeats=1)
    for added in (4, 1, 0):
        by_hand(study, 1)
        for _ in range(added):
            study.add({"x": 0.5}, 1.0)
    assert [each for each in rounds(study) if each is not None] == [0, 0, 7]


def test_the_baseline_is_asked_for_first_and_once_even_if_the_run_strayed_from_it(in_rounds, path):
    study = in_rounds(baseline={"x": 0.5}, path=path)
    first, second = study.ask_batch(2)
    study.tell(first, 1.0, params={"x": 0.51})
    assert first.params == {"x": 0.5} != in_rounds(path=path).ask().params
    assert second.params != first.params


def test_a_log_that_is_read_in_pages_is_the_same_log(make_study, path, monkeypatch):
    study = make_study(context={"heat": kembo.Real(0, 9)}, path=path)
    trials = study.ask_batch(6)
    for trial in reversed(trials):
        study.tell(trial, trial.id, params={"x": trial.id / 8}, context={"heat": trial.id + 1})
    monkeypatch.setattr(file, "_PAGE", 3)
    monkeypatch.setattr(ledger, "_PAGE", 4)
    assert make_study(path=path).table().equals(study.table())
    table = make_study({"x": kembo.Real(0, 1), "heat": kembo.Real(0, 9)}, context={}, path=path).table()
    assert table[["x", "heat"]].to_numpy().tolist() == [[id / 8, id + 1] for id in range(6)]


def test_a_study_in_memory_recovers_from_ctrl_c_in_the_middle_of_recording(in_rounds, long_chunks):
    steady, study = in_rounds(), in_rounds()
    steady.optimize(simulate, budget=60)
    resolve = study._ledger.history.resolve

    def interrupted(id, *arguments, **options):
        if id == 25:
            raise KeyboardInterrupt
        resolve(id, *arguments, **options)

    study._ledger.history.resolve = interrupted
    with pytest.raises(KeyboardInterrupt):
        study.optimize(simulate, budget=60)
    study.optimize(simulate, budget=60)
    assert study.table().equals(steady.table())
