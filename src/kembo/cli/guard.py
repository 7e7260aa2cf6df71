"""Run one program, keep its output within a cap, and leave none of its processes behind.

    python guard.py LOG_BYTES PROGRAM [ARGUMENT ...]

It runs in a session of its own, and stops the program once its own input closes, which happens even if kembo is killed.
It prints the program's exit code, or why it could not start. To start quickly, it imports nothing of kembo.
"""

import io
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import psutil

LOG = "output.log"
_DRAIN = 5.0  # seconds to wait for the end of the output, which a process that has escaped may hold open


class _Log:
    """The first half of the cap is written as it comes, and the latest half when the run ends."""

    def __init__(self, cap: int) -> None:
        self._file = Path(LOG).open("wb", buffering=0)  # noqa: SIM115  (it lasts as long as the process)
        self._half, self._size, self._latest = (cap - 100) // 2, 0, bytearray()  # 100 for the line between them

    def follow(self, output: io.RawIOBase) -> None:
        while piece := output.read(2**16):
            room = max(self._half - self._size, 0)
            self._size += len(piece)
            self._write(piece[:room])
            self._latest += piece[room:]
            del self._latest[: -self._half]

    def finish(self) -> None:
        if (dropped := self._size - 2 * self._half) > 0:
            self._write(f"\n[kembo left out {dropped:,} bytes here]\n".encode())
        self._write(bytes(self._latest))

    def _write(self, data: bytes) -> None:
        with suppress(OSError):  # a full disk must not leave the program blocked on its output
            self._file.write(data)


def end_sessions(leaders: Collection[int]) -> None:
    """Kill every other process in these sessions. Not by group, since programs such as `timeout` make their own."""
    killed = {os.getpid()}
    while found := _members(leaders) - killed:  # again, for any that was being started meanwhile
        killed |= found
        for pid in found:
            with suppress(psutil.Error):
                psutil.Process(pid).kill()


def _members(leaders: Collection[int]) -> set[int]:
    found = set()
    if sys.platform == "win32":  # which has no sessions
        for leader in leaders:
            with suppress(psutil.Error):
                found |= {child.pid for child in psutil.Process(leader).children(recursive=True)}
    else:
        for pid in psutil.pids():
            with suppress(OSError):
                if pid and os.getsid(pid) in leaders:
                    found.add(pid)
    return found


def _guard(cap: int, arguments: list[str]) -> str:
    for number in (signal.SIGINT, signal.SIGTERM):  # a script may signal its whole group
        signal.signal(number, lambda *_: None)  # SIG_IGN would pass to the program
    try:
        log = _Log(cap)
        program = subprocess.Popen(
            arguments, bufsize=0, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    except OSError as error:
        return f"{arguments[0]} could not be started: {error.strerror}"

    def stop_when_told() -> None:
        os.read(0, 1)
        end_sessions([os.getpid(), program.pid])

    reader = threading.Thread(target=log.follow, args=[program.stdout], daemon=True)
    reader.start()
    threading.Thread(target=stop_when_told, daemon=True).start()
    code = program.wait()
    end_sessions([os.getpid(), program.pid])
    reader.join(_DRAIN)
    log.finish()
    return str(code)


if __name__ == "__main__":
    with suppress(BrokenPipeError):
        os.write(1, os.fsencode(_guard(int(sys.argv[1]), sys.argv[2:])))
