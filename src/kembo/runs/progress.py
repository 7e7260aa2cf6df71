"""The progress bar of a run of trials, shown only in a terminal or a notebook."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def progress_bar(budget: int | None, wanted: bool) -> Iterator[Callable[[int], None]]:
    if not wanted:
        yield lambda finished: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    if console.is_jupyter:
        with _in_a_notebook(budget) as show:
            yield show
        return
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    hidden = not console.is_terminal
    # Rich would otherwise send what the function prints to the bar's stream, even if stdout is a file.
    with Progress(*columns, console=console, disable=hidden, redirect_stdout=Console().is_terminal) as bar:
        task = bar.add_task("Running", total=budget)
        yield lambda finished: bar.update(task, completed=finished)


@contextmanager
def _in_a_notebook(budget: int | None) -> Iterator[Callable[[int], None]]:
    """Rich's bar would need ipywidgets. A notebook drops a flood of updates, so there is one a percent or a second."""
    latest, shown, due = 0, 0, 0.0

    def bar() -> dict[str, str]:
        count = f"{latest:,}" if budget is None else f"{latest:,}/{budget:,}"
        extent = "" if budget is None else f' value="{latest}" max="{budget}"'
        html = f"Running <progress{extent}></progress> {count}"
        return {"text/plain": f"Running {count}", "text/html": html}

    def show(finished: int) -> None:
        nonlocal latest, shown, due
        latest = finished
        if latest != shown and (100 * (latest - shown) >= (budget or math.inf) or time.monotonic() >= due):
            shown, due = latest, time.monotonic() + 1
            handle.update(bar(), raw=True)

    handle = import_module("IPython.display").display(bar(), raw=True, display_id=True)
    try:
        yield show
    finally:
        handle.update(bar(), raw=True)
