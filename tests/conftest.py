import contextlib
import os
import random
import secrets
import signal
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass

import pytest

import kembo
from kembo.policies.base import Policy


@dataclass(frozen=True)
class Uniform(Policy):
    """Proposes at random, so that a test of the study does not wait for a model."""

    def _start(self, space, problem, history, seed):
        return UniformEngine(space)


@dataclass
class UniformEngine:
    space: object

    def propose(self, rng):
        return self.space.sample(rng, 1)[0]


@pytest.fixture(autouse=True)
def repeatable_seeds(request, monkeypatch):
    """A study that is given no seed draws its own from a stream that belongs to the test."""
    stream = random.Random(request.node.name)
    monkeypatch.setattr(secrets, "randbits", stream.getrandbits)
    monkeypatch.setattr(secrets, "randbelow", stream.randrange)


@pytest.fixture
def make_study():
    def make(space=None, **options):
        options = {"direction": "minimize", "policy": Uniform(), "seed": 0} | options
        return kembo.Study(space or {"x": kembo.Real(0, 1)}, **options)

    return make


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.db"


@pytest.fixture
def until():
    def wait(condition):
        deadline = time.monotonic() + 120
        while not condition():
            assert time.monotonic() < deadline, "timed out"
            time.sleep(0.02)

    return wait


@pytest.fixture
def launch(tmp_path):
    """Runs a script in the test's folder, in a process group of its own that ends with the test."""
    started = []

    def start(source):
        script = tmp_path / f"script{len(started)}.py"
        script.write_text(textwrap.dedent(source))
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a child would inherit an ignored SIGINT
        started.append(
            subprocess.Popen(
                [sys.executable, script],
                cwd=tmp_path,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
                start_new_session=True,
            )
        )
        signal.signal(signal.SIGINT, previous)
        return started[-1]

    yield start
    for process in started:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill() if sys.platform == "win32" else os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
