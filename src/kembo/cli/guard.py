"""Run one program, keep its output within a cap, and leave none of its processes behind.

    python guard.py LOG_BYTES PROGRAM [ARGUMENT ...]

It runs in a session of its own, and stops the program once its own input closes, which happens even if kembo is killed.
It prints the program's exit code, or why it could not start. To start quickly, it imports nothing of kembo.
"""

import ctypes
import io
import os
import re
import signal
import struct
import subprocess
import sys
import threading
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

LOG = "output.log"
# For a process that must not get the terminal's Ctrl-C.
APART: dict[str, Any] = {"start_new_session": True, "creationflags": getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)}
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


if sys.platform == "win32":
    # It has no sessions, but a job serves as well. The system ends a job's processes when its last handle is closed.
    _kernel, _jobs = ctypes.WinDLL("kernel32", use_last_error=True), []
    _PROCESS_IDS, _EXTENDED_LIMITS, _KILL_ON_CLOSE = 3, 9, 0x2000

    def _start(arguments: list[str], **streams: Any) -> "subprocess.Popen[bytes]":
        job, limits = _kernel.CreateJobObjectW(None, None), struct.pack("16xI124x", _KILL_ON_CLOSE)
        _kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, len(limits))
        if not _kernel.AssignProcessToJobObject(job, ctypes.c_void_p(-1)):  # this process, and so all that it starts
            raise ctypes.WinError(ctypes.get_last_error())
        _jobs.append(job)
        if not arguments[0].lower().endswith((".bat", ".cmd")):
            return subprocess.Popen(arguments, **streams)
        # cmd.exe runs these, and would act on the & of a folder such as R&D.
        words = (w if re.fullmatch(r"[\w./\\:+-]+", w) else '"' + w.replace('"', '""') + '"' for w in arguments)
        return subprocess.Popen(f'"{os.environ["COMSPEC"]}" /d /s /c "{" ".join(words)}"', **streams)

    def _members(leaders: Collection[int]) -> set[int]:
        ids = (ctypes.c_size_t * 4096)()  # after two counts, which share the first
        for job in _jobs:
            _kernel.QueryInformationJobObject(job, _PROCESS_IDS, ids, ctypes.sizeof(ids), None)
        return set(ids[1:]) - {0}

else:
    _start = subprocess.Popen

    def _members(leaders: Collection[int]) -> set[int]:
        found = set()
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
        program = _start(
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
