import sys
from pathlib import Path

import pytest

from kembo import Study

SIMULATOR = """
import time

import numpy as np

import kembo


def bowl(params, seed):
    return (params["x"] - 0.3) ** 2 + np.random.default_rng(seed).normal(0, 0.01)


def slow(params, seed):
    time.sleep(0.3)
    return params["x"]


def busy(params, seed):
    return kembo.Outcome(1.0, context={"calls": np.int64(seed % 50), "day": "Monday"})
"""
CONTEXT = '[context]\ncalls = { type = "int", low = 0, high = 50 }\n'


@pytest.fixture(autouse=True)
def simulator(kembo):
    Path("stopping_simulator.py").write_text(SIMULATOR)
    yield
    sys.modules.pop("stopping_simulator", None)


def test_a_run_stops_on_its_tolerance_and_stays_stopped(kembo, study_file):
    study_file('[simulator]\nfunction = "stopping_simulator:bowl"')
    counts = []
    for _ in range(2):
        assert "better by the tolerance, 0.05" in kembo("run", "s.toml", "--budget", 60, "--tolerance", 0.05).err
        counts.append(len(Study.open("s.db").table()))
    assert counts[0] == counts[1] < 30
    assert (Study.open("s.db").recommend().params["x"] - 0.3) ** 2 < 0.05


def test_a_run_says_whether_time_or_the_budget_ran_out(kembo, study_file):
    study_file('[simulator]\nfunction = "stopping_simulator:slow"')
    assert "time-out of 0.2 s" in kembo("run", "s.toml", "--budget", 50, "--timeout", 0.2).err
    assert len(Study.open("s.db").table()) <= 1
    assert "budget is spent, before the tolerance" in kembo("run", "s.toml", "--budget", 2, "--tolerance", 1).err


@pytest.mark.parametrize(
    ("more", "flag", "message"),
    [("", "0", "tolerance must be above 0"), ('[[objective]]\n[[objective]]\nof = "a"', "1", "needs one objective")],
)
def test_a_tolerance_that_cannot_be_used_leaves_no_store(kembo, study_file, more, flag, message):
    study_file(f'[simulator]\nfunction = "stopping_simulator:bowl"\n{more}')
    assert message in kembo("run", "s.toml", "--budget", 5, "--tolerance", flag, code=2).err
    assert not Path("s.db").exists()


@pytest.mark.filterwarnings("default")
@pytest.mark.parametrize("timeout", ["", "timeout = 120"], ids=["here", "through result.json"])
def test_a_simulator_reports_its_conditions(kembo, study_file, timeout):
    study_file(f'{CONTEXT}[simulator]\nfunction = "stopping_simulator:busy"\n{timeout}')
    assert "declare it under [context]" in kembo("run", "s.toml", "--budget", 1).err
    table = Study.open("s.db").table()
    assert table.calls[0] == table.seed[0] % 50


@pytest.mark.parametrize("timeout", ["", "timeout = 60"], ids=["in this process", "in its own"])
def test_a_run_refuses_a_corrected_function_unless_it_is_vouched_for(kembo, study_file, shown, timeout):
    def write(rate):
        Path("corrected.py").write_text(f"RATE = {rate}\ndef cost(params, seed):\n    return RATE * params['x']")
        sys.modules.pop("corrected", None)

    write(1)
    study_file(f'[simulator]\nfunction = "corrected:cost"\n{timeout}')
    kembo("run", "s.toml", "--budget", 1)
    write(20)
    assert "RATE differs" in kembo("run", "s.toml", "--budget", 2, code=2).err
    kembo("run", "s.toml", "--budget", 2, "--same-simulator")
    assert shown()["counts"]["done"] == 2
    del sys.modules["corrected"]
