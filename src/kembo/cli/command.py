"""A simulator that is a program: input.json in, result.json out, and no process left behind."""

import itertools
import json
import math
import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from kembo._checks import is_number
from kembo.errors import Failed
from kembo.runs.trials import Outcome, Trial
from kembo.tables.files import read_text

MAX_RESULT_BYTES = 10_000_000
_POLL = 0.1  # seconds

# The guard leads the run's process group, and kills it when its input closes: that happens even if kembo is killed.
_GUARD = "import os; os.read(0, 1); os.killpg(0, 9)"


@dataclass(frozen=True)
class Command:
    """Runs go on only while the file `marker` exists. Removing it reaches threads and Dask workers alike."""

    arguments: tuple[str, ...]
    timeout: float | None
    marker: Path

    def __call__(self, trial: Trial) -> Outcome:
        if not self.marker.exists():
            raise Failed(f"this worker cannot see {self.marker.parent}; workers must share the study's folder")
        folder = self._fresh_folder(trial.id)
        request = {"id": trial.id, "seed": trial.seed, "params": trial.params}
        (folder / "input.json").write_text(json.dumps(request, ensure_ascii=False, indent=2) + "\n", encoding="utf-8")
        try:
            self._execute(folder)
            return read_result(folder / "result.json")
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
        with (folder / "output.log").open("wb") as log, _started(self.arguments, folder, log) as process:
            deadline = time.monotonic() + (self.timeout or math.inf)
            while process.poll() is None:
                if time.monotonic() > deadline:
                    raise Failed(f"timed out after {self.timeout:g} s")
                if not self.marker.exists():
                    raise Failed("stopped")
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_POLL)
        if code := process.returncode:
            cause = f"exit code {code}" if code > 0 else f"ended by signal {-code} ({signal.strsignal(-code)})"
            raise Failed(": ".join([cause, *_last_line(folder / "output.log")]))


@contextmanager
def _started(arguments: tuple[str, ...], folder: Path, log: IO[bytes]) -> Iterator["subprocess.Popen[bytes]"]:
    """On leaving, the process and all that it started are ended."""

    def start(group: int | None) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                arguments, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=group
            )
        except OSError as error:
            raise Failed(f"{arguments[0]} could not be started: {error.strerror}") from None

    if sys.platform == "win32":
        with start(None) as process:
            try:
                yield process
            finally:
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
    else:
        guard = subprocess.Popen([sys.executable, "-I", "-S", "-c", _GUARD], stdin=subprocess.PIPE, process_group=0)
        with guard, start(guard.pid) as process:
            try:
                yield process
            finally:
                # A program such as `timeout` makes a group of its own.
                for group in (process.pid, guard.pid) if process.returncode is None else (guard.pid,):
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(group, signal.SIGKILL)


def _last_line(log: Path) -> list[str]:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 2000))
        text = re.sub(r"\x1b\[[0-9;]*m", "", file.read().decode(errors="replace"))
    return [line.strip()[:200] for line in text.strip().splitlines()[-1:]]


def read_result(path: Path) -> Outcome:
    if not path.is_file():
        raise Failed("the command wrote no result.json in its working folder")
    try:
        result = json.loads(read_text(path, limit=MAX_RESULT_BYTES, remedy="write it in UTF-8"))
    except (json.JSONDecodeError, RecursionError) as error:
        raise Failed(f"result.json is not valid JSON: {error}") from None
    except ValueError as error:
        raise Failed(str(error)) from None
    if isinstance(result, dict) and result.get("failed") not in (None, False):
        raise Failed(result["failed"][:500] or "failed" if isinstance(result["failed"], str) else "failed")
    if not isinstance(result, dict) or "value" not in result:
        raise Failed(f'result.json must hold {{"value": number}} or {{"failed": "why"}}, got {json.dumps(result)[:80]}')
    if not (is_number(result["value"]) or isinstance(result["value"], bool)):
        raise Failed(f"the value in result.json must be a number, got {json.dumps(result['value'])[:80]}")
    return Outcome(result["value"], state=result.get("state"))
