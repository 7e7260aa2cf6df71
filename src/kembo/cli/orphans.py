"""End the processes that a Python simulator has started, once kembo has been killed or interrupted.

    python orphans.py PID MARK

The simulator runs in kembo's own process, so its children have no session of their own, and an orphan does not
remember its parent. A watcher therefore notes them while kembo lives. It knows those that it missed, because they were
new or their parent left at once, by a mark in their environment. To start quickly, it imports nothing of kembo.
"""

import os
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

import psutil

_POLL = 0.5  # seconds
_GRACE = 2.0  # seconds from asking a process to end until killing it


@contextmanager
def watched() -> Iterator[None]:
    """Ctrl-C in the block leaves the watcher to do its work when this process ends. Any other exit dismisses it."""
    mark, nowhere = f"KEMBO_RUN_{secrets.token_hex(6).upper()}", subprocess.DEVNULL
    arguments = [sys.executable, "-P", __file__, str(os.getpid()), mark]
    group = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)  # Windows' way to keep Ctrl-C from it
    watcher = subprocess.Popen(
        arguments, stdin=nowhere, stdout=nowhere, stderr=nowhere, start_new_session=True, creationflags=group
    )
    os.environ[mark] = "1"
    with ExitStack() as dismissal:
        dismissal.callback(os.environ.pop, mark, None)
        dismissal.callback(watcher.wait)
        dismissal.callback(watcher.kill)
        try:
            yield
        except KeyboardInterrupt:
            dismissal.pop_all()
            raise


def _descendants(pid: int) -> set[psutil.Process]:
    """Wait until this process has ended, and return those that were seen to descend from it."""
    seen: set[psutil.Process] = set()
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            seen = {each for each in seen if each.is_running()} | set(parent.children(recursive=True))
            time.sleep(_POLL)
    return seen


def _end(seen: set[psutil.Process], mark: str) -> None:
    ended = {psutil.Process()}
    while found := _relatives(seen, mark) - ended:  # again, for any that was being started meanwhile
        ended |= found
        for process in found:
            with suppress(psutil.Error):
                process.terminate()
        for process in psutil.wait_procs(found, _GRACE)[1]:
            with suppress(psutil.Error):
                process.kill()


def _relatives(seen: set[psutil.Process], mark: str) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process in seen or mark in process.environ():
                found |= {process, *process.children(recursive=True)}
    return found


if __name__ == "__main__":
    _end(_descendants(int(sys.argv[1])), sys.argv[2])
