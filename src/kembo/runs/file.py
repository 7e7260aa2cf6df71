"""A log in one SQLite file. docs/reference/storage.md specifies the format.

Beside its events a file keeps a `kind` and a description: any JSON object, saying what the log is a log of.
Opening a file as the wrong kind is an error.

Each transaction has its own connection, and the journal is SQLite's rollback journal rather than its write-ahead
log. So there is nothing to close, threads and forks are safe, a file on a full or read-only disk can be read, and
between transactions the one file holds everything.
"""

import errno
import glob
import json
import os
import secrets
import sqlite3
import zlib
from array import array
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import count
from pathlib import Path, PurePath
from typing import Any, Literal, TypeAlias
from urllib.parse import quote

from kembo._warn import warn
from kembo._words import counted
from kembo.errors import InputError, StorageError
from kembo.runs import copies, locks
from kembo.runs.store import Description, Event
from kembo.runs.trials import censored_in

Kind: TypeAlias = Literal["optimization", "inference"]

FORMAT = 2  # a file stays in format 1 until it has a censored result or a selection
_APPLICATION_ID = int.from_bytes(b"kemb")
LOCK_PATIENCE = 60.0  # seconds
TURN_PATIENCE = 30.0
_PAGE = 5000  # events that are read at once
_JSON = json.JSONEncoder(separators=(",", ":"))

_FULL = "the disk is full; free some space"
_UNWRITABLE = "it must exist, and both it and its folder must be writable; see to that"
_LOCK_FAULTS = (sqlite3.SQLITE_IOERR_LOCK, sqlite3.SQLITE_IOERR_RDLOCK, sqlite3.SQLITE_IOERR_CHECKRESERVEDLOCK)
_OPENERS = {"optimization": "kembo.Study.open", "inference": "kembo.infer"}


def address(path: PurePath, mode: str = "rw") -> str:
    """The URI that opens this file without creating it. `as_uri` makes a share's server the host, which SQLite bars."""
    text = path.as_posix()
    return f"file://{'' if text.startswith('/') else '/'}{quote(os.fsencode(text), '/:')}?mode={mode}"


class FileStore:
    def __init__(self, path: str | os.PathLike[str], *, kind: Kind = "optimization") -> None:
        # Resolved now, since a simulator may change the working directory.
        self.path, self.kind = Path(path).expanduser().resolve(), kind
        self._connection: sqlite3.Connection | None = None
        self._checksums = {"descriptions": array("I", [0]), "events": array("I", [0])}  # entry n covers n rows
        self._inspected = False  # for damage and for conflicted copies, which takes reading all of it

    def description(self) -> Description | None:
        """The latest description, or None if the file is missing or empty."""
        if self.path.is_dir():
            raise IsADirectoryError(f"{self.path} is a folder; give the name of a file")
        if not self.path.exists():
            return None
        with self._transaction("BEGIN") as connection:
            description = self._description(connection)
            if self._inspected:
                return description
            self._inspected = True
            if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                raise self._damaged("its pages are inconsistent")
            found = list(copies.conflicted(self.path, connection, partial(address, mode="ro")))
        for copy, results in found:
            warn(
                f"{self.path} lacks {counted(results, 'result')} of {copy.name!r}, which began as the same file. "
                "A sync service, such as Dropbox or OneDrive, leaves such a conflicted copy when two computers change "
                "a file. Add those runs to this one, move the copy to another folder, and use one computer at a time"
            )
        return description

    def create(self, description: Description) -> Description:
        """Start the file with this description, unless it has been started. Returns the one that it holds."""
        if (stored := self.description()) is not None:
            return stored
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"cannot create {self.path}: there is no folder {self.path.parent}")
        # In turn, so that nobody takes a file that another has only just made for one that was emptied.
        with self.turn():
            if not self.path.exists():
                with self._explained():
                    self.path.touch()  # SQLite would withhold the group's right to write, whatever the umask
            elif self.description() is None:
                warn(
                    f"{self.path} was empty, so it starts afresh; if it held trials, they have been wiped, "
                    "so restore it from a backup"
                )
            return self._start(description)

    def _start(self, description: Description) -> Description:
        with self._transaction("BEGIN IMMEDIATE") as connection:
            if not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                connection.execute("PRAGMA user_version = 1")
                for table in self._checksums:
                    connection.execute(
                        f"CREATE TABLE {table} "
                        "(position INTEGER PRIMARY KEY, body TEXT NOT NULL, checksum INTEGER NOT NULL)"
                    )
                self.describe(description)
            stored = self._description(connection)
        assert stored is not None
        return stored

    def describe(self, description: Description) -> None:
        """Make this the latest description. The earlier ones stay in the file."""
        with self._transaction("BEGIN IMMEDIATE") as connection:
            self._read(connection, "descriptions", 0)
            self._append(connection, "descriptions", [{"kind": self.kind, "description": description}])

    def read(self, start: int, *, having: str = "") -> Iterator[Event]:
        for position in count(start, _PAGE):
            with self._transaction("BEGIN") as connection:
                self._check_format(connection)
                bodies = self._read(connection, "events", position, _PAGE)
            yield from json.loads(
                b"[" + b",".join([body for body in bodies if having.encode() in body] if having else bodies) + b"]"
            )
            if len(bodies) < _PAGE:
                return

    @contextmanager
    def writing(self) -> Iterator[None]:
        with self._transaction("BEGIN IMMEDIATE"):
            yield

    def append(self, events: Sequence[Event]) -> None:
        assert self._connection is not None
        if any("among" in event or censored_in(event) for event in events):
            self._connection.execute(f"PRAGMA user_version = {FORMAT}")
        self._append(self._connection, "events", events)

    @contextmanager
    def turn(self) -> Iterator[None]:
        with ExitStack() as held:
            with self._explained():
                held.enter_context(locks.holding(self._beside("asking"), patience=TURN_PATIENCE))
            yield

    @contextmanager
    def lease(self) -> Iterator[str]:
        runner = secrets.token_hex(6)
        with ExitStack() as held:
            # Under the write lock, so that no sweep meets a new lease's file before it is locked.
            with FileStore(self.path, kind=self.kind).writing():
                for left in self.path.parent.glob(glob.escape(f"{self.path.name}-running-") + "[0-9a-f]" * 12):
                    locks.is_held(left)
                locks.is_held(self._beside("asking"))  # which removes the file, if its holder has died
                held.enter_context(locks.holding(self._beside(f"running-{runner}")))
            yield runner

    def is_live(self, runner: str) -> bool:
        with self._explained():
            return locks.is_held(self._beside(f"running-{runner}"))

    def _beside(self, suffix: str) -> Path:
        return self.path.with_name(f"{self.path.name}-{suffix}")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        """Join the open transaction, or make one. Closing without a commit rolls it back."""
        if self._connection is not None:
            yield self._connection
            return
        with (
            self._explained(),
            closing(
                sqlite3.connect(address(self.path), uri=True, timeout=LOCK_PATIENCE, isolation_level=None)
            ) as connection,
        ):
            try:
                self._connection = connection
                if begin != "BEGIN":
                    connection.execute("PRAGMA synchronous = EXTRA")  # FULL leaves the journal's removal unsynced
                    connection.execute("PRAGMA fullfsync = ON")  # on macOS, fsync stops at the drive's cache
                connection.execute(begin)
                yield connection
                connection.execute("COMMIT")
            finally:
                self._connection = None

    def _description(self, connection: sqlite3.Connection) -> Description | None:
        # The size is read under SQLite's lock, after it has undone any creation that was cut short.
        if not connection.execute("SELECT 1 FROM sqlite_master").fetchone() and not self.path.stat().st_size:
            return None
        self._check_format(connection)
        rows = list(map(json.loads, self._read(connection, "descriptions", 0)[-1:]))
        if not rows:
            raise self._damaged("its description is missing")
        if (kind := rows[-1]["kind"]) != self.kind:
            opener = _OPENERS.get(kind, "a newer kembo")
            raise InputError(f"{self.path} holds an {kind}, not an {self.kind}; use {opener}, or another path")
        return rows[-1]["description"]

    def _check_format(self, connection: sqlite3.Connection) -> None:
        if connection.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
            raise self._foreign()
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > FORMAT:
            raise InputError(
                f"{self.path} is in format {version}, from a newer kembo; this one reads up to format {FORMAT}, "
                "so upgrade it"
            )

    def _read(self, connection: sqlite3.Connection, table: str, start: int, most: int = 2**62) -> list[bytes]:
        """Each checksum continues the one before, so a row that is altered, lost or from another file shows."""
        query = f"SELECT CAST(body AS BLOB), checksum FROM {table} WHERE position >= ? ORDER BY position LIMIT ?"
        rows = connection.execute(query, (start - 1, most + bool(start))).fetchall()
        checksums = self._checksums[table]
        del checksums[start + 1 :]
        if start and (not rows or rows.pop(0)[1] != checksums[start]):
            raise StorageError(
                f"{self.path} was replaced while it was in use, as a sync service does when another computer changes "
                "it; open it again"
            )
        for body, checksum in rows:
            if zlib.crc32(body or b"", checksums[-1]) != checksum:
                raise self._damaged(f"row {len(checksums) - 1} of its {table} fails its checksum")
            checksums.append(checksum)
        return [body for body, _ in rows]

    def _append(self, connection: sqlite3.Connection, table: str, entries: Sequence[Any]) -> None:
        checksums, rows = self._checksums[table], []
        for entry in entries:
            body = _JSON.encode(entry)
            rows.append((len(checksums) - 1, body, zlib.crc32(body.encode(), checksums[-1])))
            checksums.append(rows[-1][2])
        connection.executemany(f"INSERT INTO {table} VALUES (?, ?, ?)", rows)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            detailed = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT)
            code = detailed & 0xFF
            if detailed in _LOCK_FAULTS:
                raise locks.Unsupported(self.path.parent) from error
            if code == sqlite3.SQLITE_BUSY:  # which SQLite also says where a server grants no locks
                locks.check(self._beside("asking"))
            if code == sqlite3.SQLITE_NOTADB:
                raise self._foreign() from error
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT):
                raise self._damaged(str(error)) from error
            cause = {
                sqlite3.SQLITE_FULL: _FULL,
                sqlite3.SQLITE_IOERR: "the disk is full, over a quota or failing; free some space",
                sqlite3.SQLITE_BUSY: f"another program has kept it locked for {LOCK_PATIENCE:g} s; close that",
            }.get(code, _UNWRITABLE)
            raise self._unusable(error, cause) from error
        except OSError as error:
            if error.errno is None:  # it has been explained already
                raise
            raise self._unusable(
                error, _FULL if error.errno in (errno.ENOSPC, errno.EDQUOT) else _UNWRITABLE
            ) from error

    def _unusable(self, error: Exception, cause: str) -> StorageError:
        return StorageError(
            f"cannot use {self.path} ({error}): {cause} and repeat the call. Nothing recorded earlier is lost"
        )

    def _foreign(self) -> InputError:
        return InputError(f"{self.path} is not a kembo study, or its start is damaged; it was left untouched")

    def _damaged(self, cause: str) -> InputError:
        return InputError(f"{self.path} is damaged ({cause}); it was left untouched, so restore it from a backup")
