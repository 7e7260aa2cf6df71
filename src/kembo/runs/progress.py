"""The progress bar of a run of trials, shown only in a terminal or a notebook."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(budget: int, wanted: bool) -> Iterator[Callable[[int], None]]:
    if not wanted:
        yield lambda finished: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    hidden = not (console.is_terminal or console.is_jupyter)
    # Rich would otherwise send what the function prints to the bar's stream, even if stdout is a file.
    with Progress(*columns, console=console, disable=hidden, redirect_stdout=Console().is_terminal) as bar:
        task = bar.add_task("Running", total=budget)
        yield lambda finished: bar.update(task, completed=finished)
