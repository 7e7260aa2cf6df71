"""Locks between processes and threads, on empty files that exist only while they are held.

They are the system's, which it releases when a process dies. Unlike a process id, they cannot be reused, and they
mean the same in every container. A `flock` belongs to one opening of the file. SQLite's POSIX locks would not do:
they belong to the process, and are lost when any of its code opens and closes the file.
"""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from kembo.errors import StorageError

_RETRY = 0.01  # seconds
# Windows denies access to a file while another process is removing it, just as it does in a read-only folder.
_DENIED_TRIES = 100 if sys.platform == "win32" else 1
_REFUSALS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, 524)  # the last is Linux's own
_descriptors: set[int] = set()


class Unsupported(StorageError):
    """Its one argument is the folder."""

    def __str__(self) -> str:
        return (
            f"the file system of {self.args[0]} has no file locks, as on some network and cluster disks, so a study "
            "is not safe there; keep it on a local disk, or have this one mounted with locks"
        )


if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int, *, shared: bool) -> None:
        os.lseek(descriptor, 2**30, os.SEEK_SET)  # a locked byte cannot be read, so take one that no copy asks for
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)

else:
    import fcntl

    def _lock(descriptor: int, *, shared: bool) -> None:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)

    def _disown() -> None:
        """A forked worker shares its parent's locks, and would keep them after the parent had died."""
        while _descriptors:
            os.close(_descriptors.pop())

    os.register_at_fork(after_in_child=_disown)


@contextmanager
def holding(path: Path, *, patience: float = 0.0) -> Iterator[bool]:
    """Hold the lock if it comes free within `patience` seconds, and say whether it did."""
    deadline = time.monotonic() + patience
    while True:
        with _attempt(path, _create(path), shared=False) as held:
            if held or time.monotonic() >= deadline:
                yield held
                return
        time.sleep(_RETRY)


def is_held(path: Path) -> bool:
    """Whether anyone holds the lock. The file of a holder that has died is removed."""
    try:
        descriptor = _open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    with _attempt(path, descriptor, shared=True) as free:
        return not free and os.path.exists(path)  # noqa: PTH110  (Path's raises if access is denied)


def check(path: Path) -> None:
    """Raise if this lock could never be had, because its file system has none."""
    try:
        with holding(path):
            pass
    except Unsupported:
        raise
    except OSError:
        pass


def _open(path: Path, flags: int) -> int:
    for _ in range(_DENIED_TRIES - 1):
        with suppress(PermissionError):
            return os.open(path, flags, 0o666)
        time.sleep(_RETRY)
    return os.open(path, flags, 0o666)


def _create(path: Path) -> int:
    """Open the file so that other users can too, whatever the umask."""
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except PermissionError:  # it is another user's, and reading is enough to lock it
        return _open(path, os.O_RDONLY | os.O_CREAT)
    with suppress(OSError):
        path.chmod(os.fstat(descriptor).st_mode | 0o444)
    return descriptor


@contextmanager
def _attempt(path: Path, descriptor: int, *, shared: bool) -> Iterator[bool]:
    """Try the lock once. On leaving, close the descriptor and, if the lock was had, remove the file."""

    def close() -> None:
        if os.getpid() == owner:
            _descriptors.remove(descriptor)
            os.close(descriptor)

    def remove() -> None:
        if os.getpid() == owner:
            with suppress(OSError):  # left behind, it does no harm
                path.unlink()

    owner = os.getpid()
    _descriptors.add(descriptor)
    with ExitStack() as after, ExitStack() as before:
        before.callback(close)
        try:
            _lock(descriptor, shared=shared)
            held = os.path.samestat(os.fstat(descriptor), path.stat())  # or its last holder has just removed it
        except (BlockingIOError, PermissionError, FileNotFoundError):
            held = False
        except OSError as error:
            if error.errno not in _REFUSALS:
                raise
            after.callback(remove)
            raise Unsupported(path.parent) from error
        if held:
            (after if sys.platform == "win32" else before).callback(remove)  # Windows will not remove an open file
        yield held
