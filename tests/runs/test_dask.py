import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from kembo.runs.dask import Dask
from kembo.study.study import run_job

distributed = pytest.importorskip("distributed")
dask = pytest.importorskip("dask")


def local_cluster(tmp_path, workers, threads, *, processes=False):
    scheduler = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "local_directory": tmp_path / "dask"}
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=threads, processes=processes, scheduler_kwargs=scheduler, **local
    )


def test_a_dask_worker_killed_mid_run_costs_no_trial_and_counts_none_twice(make_study, path, tmp_path):
    def job(trial):
        log = tmp_path / f"{trial.id}.log"
        with log.open("a") as file:
            print(trial.seed, file=file)
        while trial.id == 0 and not (tmp_path / "1.log").exists():  # ends only if both workers are given a trial
            time.sleep(0.02)
        if trial.id == 3 and len(log.read_text().split()) == 1:
            psutil.Process().kill()
        return trial.seed

    study = make_study(path=path)
    with (
        local_cluster(tmp_path, 2, 1, processes=True) as cluster,
        distributed.Client(cluster) as client,
    ):
        run_job(study, job, budget=8, executor=client.get_executor())
        study.optimize(lambda params, seed: seed, budget=10, executor=client.get_executor())
    table = make_study(path=path).table()
    assert table.status.tolist() == ["done"] * 10
    assert table.value.tolist() == table.seed.tolist()
    assert (tmp_path / "3.log").read_text().split() == [str(table.seed[3])] * 2


def test_an_adaptive_cluster_fills(make_study, tmp_path):
    def simulate(params, seed):
        (tmp_path / f"{distributed.get_worker().name}.seen").touch()
        deadline = time.monotonic() + 30
        while len(list(tmp_path.glob("*.seen"))) < 3 and time.monotonic() < deadline:
            time.sleep(0.02)
        assert time.monotonic() < deadline
        return 1.0

    study = make_study()
    with local_cluster(tmp_path, 0, 1) as cluster, distributed.Client(cluster) as client:
        cluster.adapt(maximum=3, interval="100ms", target_duration="500ms")
        study.optimize(simulate, budget=4, executor=client.get_executor())
    assert study.table().status.tolist() == ["done"] * 4


def test_dask_forgets_a_finished_run_and_so_cannot_make_it_again(make_study, tmp_path, until):
    study = make_study()

    def job(trial):
        while trial.id == 1 and not (tmp_path / "go").exists():
            time.sleep(0.02)
        return 1.0

    with (
        local_cluster(tmp_path, 1, 2) as cluster,
        distributed.Client(cluster) as client,
        ThreadPoolExecutor(1) as aside,
    ):
        running = aside.submit(run_job, study, job, budget=2, executor=client.get_executor())
        try:
            until(lambda: study.table().status.tolist() == ["done", "pending"])
            until(lambda: len(cluster.scheduler.tasks) == 1)
        finally:
            (tmp_path / "go").touch()
        running.result()
    assert study.table().status.tolist() == ["done", "done"]


def test_a_run_that_kills_its_worker_fails_no_neighbour(make_study, tmp_path):
    def job(trial):
        with (tmp_path / f"{trial.id}.log").open("a") as file:
            print(os.getpid(), file=file)
        time.sleep(0.5 if trial.id == 0 else 1.5)
        if trial.id == 0:
            psutil.Process().kill()
        return 1.0

    study = make_study()
    with (
        dask.config.set({"distributed.scheduler.allowed-failures": 0}),
        local_cluster(tmp_path, 1, 2, processes=True) as cluster,
        distributed.Client(cluster) as client,
    ):
        run_job(study, job, budget=2, executor=client.get_executor(), workers=2)
    assert study.table().status.tolist() == ["failed", "done"]
    assert len((tmp_path / "0.log").read_text().split()) == 3


@pytest.mark.parametrize("workers", [1, 2])
def test_a_scheduler_that_ends_is_an_error_and_the_study_resumes(make_study, tmp_path, until, workers):
    address, study = tmp_path / "scheduler.json", make_study()
    local = ["--host", "127.0.0.1", "--port", "0", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    command = [sys.executable, "-m", "distributed.cli.dask_scheduler", *local, "--scheduler-file", address]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as scheduler, ThreadPoolExecutor(1) as aside:
        try:
            until(address.exists)
            with distributed.Client(scheduler_file=str(address), timeout=60) as client:
                client._timeout = 0.5  # for reconnecting
                options = {"budget": 3, "executor": client.get_executor(), "workers": workers}
                running = aside.submit(study.optimize, lambda params, seed: 1.0, **options)
                until(lambda: len(client.futures) == workers)
                scheduler.kill()
                with pytest.raises(ConnectionError, match="scheduler has ended"):
                    running.result(timeout=120)
        finally:
            scheduler.kill()
    study.optimize(lambda params, seed: 2.0, budget=3)
    assert study.table().value.tolist() == [2] * 3


def test_only_the_workers_that_an_executor_may_use_are_filled(tmp_path):
    with local_cluster(tmp_path, 2, 3) as cluster, distributed.Client(cluster) as client:
        first, second = cluster.workers.values()
        client.sync(second.set_resources, GPU=2)
        sizes = [
            ({}, 6),
            ({"workers": first.address}, 3),
            ({"workers": [f"localhost:{first.port}"]}, 3),
            ({"workers": first.name}, 3),
            ({"workers": "127.0.0.1"}, 6),
            ({"resources": {"GPU": 1}}, 2),
            ({"workers": "absent", "allow_other_workers": True}, 6),
        ]
        assert [(each, Dask(client.get_executor(**each), 1).capacity()) for each, _ in sizes] == sizes
