"""The exceptions that callers may want to raise or catch."""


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
