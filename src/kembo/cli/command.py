"""A simulator that is a program: input.json in, result.json out, and no process left behind."""

import itertools
import json
import math
import os
import re
import secrets
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from kembo._checks import is_number
from kembo.cli import guard
from kembo.errors import Failed
from kembo.runs import locks
from kembo.runs.censored import bounds_in
from kembo.runs.trials import Outcome, Trial
from kembo.tables.files import read_text

_MAX_RESULT_BYTES = 10_000_000
_MAX_LOG_BYTES = 10_000_000
_LONGEST_REASON = 500  # characters
_POLL = 0.1  # seconds
_T = TypeVar("_T")

# Its input closes even if kembo is killed. Windows may then take a moment to close kembo's own hold on the file.
_REMOVER = """
import contextlib, os, sys, time
os.read(0, 1)
for _ in range(100):
    with contextlib.suppress(PermissionError):
        sys.exit(os.remove(sys.argv[1]))
    time.sleep(0.01)
"""


def new_marker(folder: Path) -> Path:
    return folder / f".running-{secrets.token_hex(6)}"


@contextmanager
def marked(marker: Path) -> Iterator[None]:
    """Keep this file for as long as the block and the process last, and clear away any that a crash has left.

    Workers look only for the file, since a lock may not show on another host.
    """
    marker.parent.mkdir(exist_ok=True)
    for left in marker.parent.glob(".running-*"):
        locks.is_held(left)  # which removes the file if nobody holds it
    remover = [sys.executable, "-I", "-S", "-c", _REMOVER, str(marker)]
    with (
        subprocess.Popen(remover, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, **guard.APART),
        locks.holding(marker, patience=math.inf),
    ):
        yield


@dataclass(frozen=True)
class Command:
    """Runs go on only while the file `marker` exists. Removing it reaches threads and Dask workers alike."""

    arguments: tuple[str, ...]
    timeout: float | None
    marker: Path

    def __call__(self, trial: Trial) -> Outcome:
        return self.run(trial, read_result)

    def run(self, trial: Trial, read: Callable[[Path], _T]) -> _T:
        if not self.marker.exists():
            raise Failed(f"this worker cannot see {self.marker.parent}; workers must share the study's folder")
        folder = self._fresh_folder(trial.id)
        request = {"id": trial.id, "seed": trial.seed, "params": trial.params}
        (folder / "input.json").write_text(json.dumps(request, indent=2) + "\n", encoding="ascii")
        try:
            self._execute(folder)
            return read(folder / "result.json")
        except Failed as error:
            raise Failed(f"{error} (see {folder.parent.name}/{folder.name})") from None

    def _fresh_folder(self, id: int) -> Path:
        for attempt in itertools.count(1):
            folder = self.marker.parent / (f"{id:05}" if attempt == 1 else f"{id:05}-{attempt}")
            with suppress(FileExistsError):
                folder.mkdir()
                break
        return folder

    def _execute(self, folder: Path) -> None:
        with _guarded(self.arguments, folder) as process:
            deadline = time.monotonic() + (self.timeout or math.inf)
            while process.poll() is None:
                if time.monotonic() > deadline:
                    raise Failed(f"timed out after {self.timeout:g} s")
                if not self.marker.exists():
                    raise Failed("stopped")
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL)
            assert process.stdout is not None
            said = os.fsdecode(process.stdout.read()) or str(process.returncode)
        if not re.fullmatch(r"-?\d+", said):
            raise Failed(said)
        if code := int(said):
            cause = f"exit code {code}" if code > 0 else f"ended by signal {-code} ({signal.strsignal(-code)})"
            raise Failed(": ".join([cause, *_last_line(folder / guard.LOG)]))


@contextmanager
def _guarded(arguments: tuple[str, ...], folder: Path) -> Iterator["subprocess.Popen[bytes]"]:
    """The guard's process. On leaving, the program and all that it started have been ended."""
    with subprocess.Popen(
        [sys.executable, "-P", guard.__file__, str(_MAX_LOG_BYTES), *arguments],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        **guard.APART,
    ) as process:
        yield process
    if process.returncode:  # the guard itself was killed
        guard.end_sessions([process.pid])


def _last_line(log: Path) -> list[str]:
    if not log.exists():
        return []
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 2000))
        text = re.sub(r"\x1b\[[0-9;]*m", "", file.read().decode(errors="replace"))
    return [line.strip()[:200] for line in text.strip().splitlines()[-1:]]


def read_json(path: Path) -> Any:
    if not path.is_file():
        raise Failed("the command wrote no result.json in its working folder")
    try:
        return json.loads(read_text(path, limit=_MAX_RESULT_BYTES, remedy="write it in UTF-8"))
    except (json.JSONDecodeError, RecursionError) as error:
        raise Failed(f"result.json is not valid JSON: {error}") from None
    except ValueError as error:
        raise Failed(str(error)) from None


def stated_failure(why: object) -> Failed:
    """From the key "failed" of a result, which need not give a reason."""
    return Failed(why[:_LONGEST_REASON] if why and isinstance(why, str) else "failed")


def read_result(path: Path) -> Outcome:
    result = read_json(path)
    if isinstance(result, dict) and result.get("failed") not in (None, False):
        raise stated_failure(result["failed"])
    if not isinstance(result, dict) or "value" not in result:
        raise Failed(f'result.json must hold {{"value": number}} or {{"failed": "why"}}, got {json.dumps(result)[:80]}')
    if not (is_number(result["value"]) or isinstance(result["value"], bool) or bounds_in(result["value"])):
        raise Failed(f"the value in result.json must be a number, got {json.dumps(result['value'])[:80]}")
    return Outcome(result["value"], state=result.get("state"), context=result.get("context"))
