"""Find a sync service's conflicted copies of a log, which hold results that the log itself lacks.

Each service names them in its own way and in the user's language, but all extend the file's stem:
`pump (Ann's conflicted copy).db`, `pump.sync-conflict-20250101.db`, `pump-LAPTOP.db`, `pump (1).db`, `pump 2.db`.
So a name only makes a file worth opening, and its rows decide.
"""

import glob
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from itertools import chain, repeat
from pathlib import Path

_RESULTS = (b'"kind":"tell"', b'"kind":"fail"')


def conflicted(path: Path, own: sqlite3.Connection, address: Callable[[Path], str]) -> Iterator[tuple[Path, int]]:
    """Each file beside `path` that began as the same log, and how many results it has had since they parted."""
    for other in sorted(path.parent.glob(f"{glob.escape(path.stem)}[!0-9A-Za-z]*")):
        if other == path or path.suffix not in other.name or other.name.startswith(f"{path.name}-"):
            continue
        with suppress(sqlite3.Error), closing(sqlite3.connect(address(other), uri=True, timeout=0)) as copy:
            if _origin(copy) != _origin(own):
                continue
            # A checksum covers all the rows before it too.
            known = chain(own.execute("SELECT checksum FROM events ORDER BY position"), repeat((None,)))
            rows = copy.execute("SELECT checksum, CAST(body AS BLOB) FROM events ORDER BY position")
            shared = results = 0
            for (checksum, body), (ours,) in zip(rows, known, strict=False):
                shared += checksum == ours
                results += checksum != ours and any(kind in (body or b"") for kind in _RESULTS)
            # Two studies with one definition and seed are not copies, if they have no event in common.
            if results and (shared or "conflict" in other.name.lower()):
                yield other, results


def _origin(connection: sqlite3.Connection) -> object:
    return connection.execute("SELECT checksum FROM descriptions WHERE position = 0").fetchone()
