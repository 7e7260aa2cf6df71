"""The exceptions that callers may want to raise or catch, and the wording of their remedies."""

from contextvars import ContextVar

ON_COMMAND_LINE = ContextVar("ON_COMMAND_LINE", default=False)


class InputError(ValueError):
    """An argument, a table or a file cannot be used as it is. The message gives the cause, and nothing was recorded."""


class Failed(Exception):
    """Raise this from a simulator to say that the run gave no result, and why."""


class NotReady(RuntimeError):
    """The study cannot answer until more results have been told."""


class KeepsFailing(RuntimeError):
    """So many runs failed in a row that going on would waste the budget.

    `deliberate` says whether every one of them raised `Failed`, rather than failing by accident.
    """

    deliberate: bool = False


class StorageError(OSError):
    """A study's file could not be read or written. Whatever it held before, it still holds."""


def worded(python: str, command_line: str) -> str:
    """A remedy, in the terms of whoever will read it."""
    return command_line if ON_COMMAND_LINE.get() else python


def option(name: str) -> str:
    """A keyword argument, or the flag of that name."""
    return worded(f"{name}=", f"--{name}")
