"""Write a file whole, or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from kembo.errors import InputError


def _draft(target: Path) -> Path:
    return target.with_name(f".kembo-{secrets.token_hex(6)}.tmp")


def check_folder(path: Path) -> None:
    """Raise if no file can be made there. On Windows, `tempfile` would go on trying other names for hours."""
    try:
        (draft := _draft(path)).touch(exist_ok=False)
        draft.unlink()
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def whole_file(path: Path, *, overwrite: bool) -> Iterator[BinaryIO]:
    """A draft beside `path`, which takes its place if the block ends well. Any OSError names `path`."""
    target = path.resolve()  # a link stays a link
    draft = _draft(target)
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if not overwrite:
            target.touch(exist_ok=False)  # claims the name; a hard link would too, but not on every file system
        elif target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        with suppress(OSError):
            draft.unlink()
