import os
import signal

import pytest

from kembo.study.study import run_job

distributed = pytest.importorskip("distributed")


def test_a_dask_worker_killed_mid_run_costs_no_trial_and_counts_none_twice(make_study, path, tmp_path):
    def job(trial):
        import time

        log = tmp_path / f"{trial.id}.log"
        with log.open("a") as file:
            print(trial.seed, file=file)
        while trial.id == 0 and not (tmp_path / "1.log").exists():  # ends only if both workers are given a trial
            time.sleep(0.02)
        if trial.id == 3 and len(log.read_text().split()) == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return trial.seed

    study = make_study(path=path)
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            local_directory=tmp_path / "dask",
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        run_job(study, job, budget=8, executor=client.get_executor())
        study.optimize(lambda params, seed: seed, budget=10, executor=client.get_executor())
    table = make_study(path=path).table()
    assert table.status.tolist() == ["done"] * 10
    assert table.value.tolist() == table.seed.tolist()
    assert (tmp_path / "3.log").read_text().split() == [str(table.seed[3])] * 2
