"""What reaches the terminal: text, tables, warnings, and errors with their exit codes."""

import os
import re
import shlex
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from kembo.errors import KeepsFailing, NotReady

_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_RETRACT_AND_FAIL = re.compile(r"call retract\(\d+\) and then fail\(\d+, reason\)")


def say(text: str = "", *, aside: bool = False) -> None:
    """Print, without the control codes in users' text. An aside goes to standard error."""
    stream = sys.stderr if aside else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(_CONTROL_CODES.sub("?", text).encode(encoding, "replace").decode(encoding), file=stream, flush=True)


def say_table(rows: Sequence[Sequence[object]]) -> None:
    cells = [[f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def command(*words: object) -> str:
    return shlex.join(["kembo", *map(str, words)])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn every warning and error into one message, and every error into its exit code."""
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        try:
            yield
        except KeyboardInterrupt:
            _exit(130, "Interrupted. Finished trials are saved; repeat the command to go on.")
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        except KeepsFailing as error:
            _exit(3, f"Error: {error}")
        except OSError as error:
            _exit(2, f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}")
        except Exception as error:
            origin = Path(traceback.extract_tb(error.__traceback__)[-1].filename)
            if isinstance(error, ValueError | NotReady) and origin.is_relative_to(Path(__file__).parents[1]):
                _exit(2, f"Error: {error}")
            _exit(1, f"Internal error: {type(error).__name__}: {error}. For a traceback, set KEMBO_TRACEBACK=1.")


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(
        "Warning: " + _RETRACT_AND_FAIL.sub("write 'failed' in its row and tell with --correct", str(message)),
        aside=True,
    )


def _exit(code: int, message: str) -> NoReturn:
    if os.environ.get("KEMBO_TRACEBACK"):
        traceback.print_exc()
    say(message, aside=True)
    raise SystemExit(code)
