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
from unicodedata import east_asian_width

from kembo.errors import KeepsFailing, NotReady

_CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_IN_OUR_TERMS = {  # a remedy as the library words it for Python, and for the command line
    r"call retract\(\d+\) and then fail\(\d+, reason\)": "write 'failed' in its row and tell with --correct",
    r"To start another study, use another path": "To start another study, rename the study file",
    r": previously=\{(.*): \.\.\.\}": r": under [previously], write \1 = ...",
    r"To start another inference, use another path": "To start another inference, rename its .toml file",
    r"declare it in Study\(context=\)": "declare it under [context]",
}


def say(text: str = "", *, aside: bool = False) -> None:
    """Print, without the control codes in users' text. An aside goes to standard error."""
    stream = sys.stderr if aside else sys.stdout
    encoding = stream.encoding or "utf-8"
    print(_CONTROL_CODES.sub("?", text).encode(encoding, "replace").decode(encoding), file=stream, flush=True)


def say_table(rows: Sequence[Sequence[object]], *, indent: int = 0) -> None:
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        padded = (cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        say(" " * indent + "  ".join(padded).rstrip())


def _width(text: str) -> int:
    """In a terminal's columns, of which a Chinese character takes two."""
    return len(text) if text.isascii() else sum(1 + (east_asian_width(letter) in "WF") for letter in text)


def command(*words: object) -> str:
    return shlex.join(["kembo", *map(str, words)])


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
    say(f"Warning: {_in_our_terms(str(message))}", aside=True)


def _in_our_terms(message: str) -> str:
    for pattern, words in _IN_OUR_TERMS.items():
        message = re.sub(pattern, words, message)
    return message


def _exit(code: int, message: str) -> NoReturn:
    if os.environ.get("KEMBO_TRACEBACK"):
        traceback.print_exc()
    say(_in_our_terms(message), aside=True)
    raise SystemExit(code)
