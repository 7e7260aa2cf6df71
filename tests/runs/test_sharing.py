"""Several studies, threads and processes on one file."""

import json
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import kembo
from kembo.runs import file


@pytest.mark.skipif(sys.platform == "win32", reason="the processes are forked")
def test_sixteen_processes_killed_while_writing_lose_and_repeat_nothing(path, launch):
    process = launch(
        """
        import json, os, random, signal, time, traceback
        from pathlib import Path
        from kembo import Real, Study
        from kembo.runs.file import FileStore

        def write(doomed):
            study = Study({"x": Real(0, 1)}, direction="minimize", path="study.db")
            for round in range(4):
                if doomed and round == 1:
                    append = FileStore.append

                    def fatal(store, events):  # dies with uncommitted pages already in the file
                        store._connection.execute("PRAGMA cache_size = 1")
                        append(store, list(events) * 500)
                        os.kill(os.getpid(), signal.SIGKILL)

                    FileStore.append = fatal
                trial = study.ask(params={"x": 0.5})
                study.tell(trial, os.getpid())
                os.write(1, json.dumps([trial.id, os.getpid()]).encode() + b"\\n")

        children = []
        for number in range(16):
            children.append(os.fork())
            if not children[-1]:
                try:
                    write(doomed=number < 4)
                except BaseException:
                    traceback.print_exc()
                os._exit(0)
        for child in children[4:8]:  # and these at any moment of someone's commit
            deadline = time.monotonic() + 2
            while not Path("study.db-journal").exists() and time.monotonic() < deadline:
                time.sleep(0.001)
            os.kill(child, signal.SIGKILL)
            time.sleep(0.05)
        assert sum(os.waitpid(child, 0)[1] == signal.SIGKILL for child in children) >= 4
        """
    )
    output, errors = process.communicate()
    assert (errors, process.returncode) == ("", 0)
    receipts = [json.loads(line) for line in output.splitlines()]
    values = kembo.Study.open(path).table().value
    assert len(dict(receipts)) == len(receipts) >= 8 * 4 + 4
    assert all(values[id] == value for id, value in receipts)


def test_a_study_sees_what_another_has_told(make_study, path):
    first, second = make_study(path=path), make_study(path=path)
    trial = first.ask()
    second.tell(trial.id, 1.0)
    first.tell(trial, 1.0)
    with pytest.raises(ValueError, match="already told"):
        first.tell(trial, 2.0)
    assert first.table().equals(second.table())


def test_others_can_write_while_a_proposal_is_made_and_it_is_then_made_again(make_study, path, monkeypatch):
    monkeypatch.setattr(file, "TURN_PATIENCE", 0)
    monkeypatch.setattr(file, "LOCK_PATIENCE", 0)
    slow, quick = make_study(path=path), make_study(path=path)
    propose, overtakers = slow._engine.propose, []

    def overtaken(rng):
        if not overtakers:
            overtakers.append(quick.ask())
            quick.tell(overtakers[0], 1.0)
        return propose(rng)

    slow._engine.propose = overtaken
    late = slow.ask()
    assert [*overtakers, late] == make_study().ask_batch(2)


def test_studies_asking_at_once_get_the_proposals_of_one_batch(path):
    def ask(where):
        return kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", seed=0, path=where).ask_batch(2)

    with ThreadPoolExecutor(4) as pool:
        trials = sorted((trial for pair in pool.map(ask, [path] * 4) for trial in pair), key=lambda trial: trial.id)
    assert trials == kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", seed=0).ask_batch(8)


@pytest.mark.parametrize("dies", [False, True])
def test_a_second_optimize_shares_the_budget_and_takes_a_trial_only_from_the_dead(make_study, path, until, dies):
    first, second = make_study(path=path), make_study(path=path)
    started, release, runs = threading.Event(), threading.Event(), []

    def slow(params, seed):
        started.set()
        release.wait(120)
        if dies:
            raise KeyboardInterrupt
        return 1.0

    with ThreadPoolExecutor(2) as pool:
        pool.submit(first.optimize, slow, budget=4)
        assert started.wait(120)
        joined = pool.submit(second.optimize, lambda params, seed: runs.append(seed) or 2.0, budget=4)
        try:
            until(lambda: (second.table().status == "done").sum() >= 3)
            assert second.table().status[0] == "pending" and not joined.done()
        finally:
            release.set()
        joined.result()
    assert second.table().value.tolist() == [2 if dies else 1, 2, 2, 2]
    assert len(runs) == 3 + dies
