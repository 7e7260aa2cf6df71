"""Locks between processes, on empty files that exist only while they are held.

They are SQLite's, which work on every platform and between threads, and which the system releases when a
process dies. Unlike a process id, they cannot be reused, and they mean the same in every container.
"""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path


def _acquire(path: Path) -> sqlite3.Connection | None:
    connection = sqlite3.connect(path, timeout=0, isolation_level=None)
    try:
        connection.execute("PRAGMA journal_mode = OFF")
        connection.execute("BEGIN IMMEDIATE")
    except sqlite3.Error as error:
        connection.close()
        if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
            raise
        return None
    return connection


@contextmanager
def holding(path: Path, *, patience: float = 0.0) -> Iterator[bool]:
    """Hold the lock if it comes free within `patience` seconds, and say whether it did."""
    deadline = time.monotonic() + patience
    while (connection := _acquire(path)) is None and time.monotonic() < deadline:
        time.sleep(0.01)
    if connection is None:
        yield False
        return
    with closing(connection):
        try:
            yield True
        finally:
            with suppress(OSError):  # Windows will not remove an open file; left behind, it does no harm
                path.unlink()


def is_held(path: Path) -> bool:
    """Whether anyone holds the lock. The file of a holder that has died is removed."""
    if not path.exists():
        return False
    with holding(path) as free:
        return not free
