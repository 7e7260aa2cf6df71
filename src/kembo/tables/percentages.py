"""A cell that shows 4% holds 0.04. Whatever it is compared or pooled with must be a fraction too.

The events of results that were shown so have the key `percent`: the names of those states, and None for the value.
"""

import statistics
from collections.abc import Iterator, Sequence

from kembo.errors import InputError
from kembo.policies.problem import Problem
from kembo.runs.censored import nominal
from kembo.runs.ledger import Ledger
from kembo.runs.store import Event
from kembo.tables.cells import FAR_LARGER, percentages, shown_as_percent
from kembo.tables.comparing import measured_state
from kembo.tables.entries import Reading


def percent_marks(reading: Reading) -> Event:
    names = [name for name, column in reading.outputs.items() if percentages(reading.table, column)]
    return {"percent": names} if names else {}


def check_table(ledger: Ledger, reading: Reading, problem: Problem | None) -> None:
    """Refuse results whose scale is not that of the study's limits, or of its earlier results."""
    table, marked = reading.table, _marked(ledger)
    for name, column in reading.outputs.items():
        if cells := percentages(table, column):
            fractions, plain = [row[1][column] for row in cells], _results(ledger, name, as_percent=False)
            if stated := _too_large(problem, name, [*fractions, *_results(ledger, name, as_percent=True)]):
                raise InputError(shown_as_percent(table, cells[0], column, stated))
            if _are_out_of_100(plain, fractions):
                earlier = f"earlier results are about {statistics.median(plain):.3g}"
                raise InputError(shown_as_percent(table, cells[0], column, earlier, is_stated=False))
        elif name in marked:
            given = [_result(entry.ending or {}, name) for entry in reading.entries]
            if _are_out_of_100([each for each in given if each is not None], _results(ledger, name, as_percent=True)):
                raise InputError(
                    f"{table.name}: column {table.header[column]!r} seems to be out of 100, but earlier results were "
                    "shown as percentages, and are recorded as fractions (0.04 for 4%); write these as fractions too"
                )


def check_recorded(ledger: Ledger, problem: Problem) -> None:
    """Refuse a limit or a threshold out of 100, on results that were recorded as fractions."""
    for name in _marked(ledger):
        if stated := _too_large(problem, name, _results(ledger, name, as_percent=True)):
            raise InputError(
                f"{stated}, but the cells of {'the value' if name is None else repr(name)} were shown as percentages, "
                "and are recorded as fractions; write it as a fraction too, such as 0.05 for 5%"
            )


def _marked(ledger: Ledger) -> set[str | None]:
    return {name for ending in ledger.endings.values() for name in ending.get("percent", ())}


def _results(ledger: Ledger, name: str | None, *, as_percent: bool) -> list[float]:
    endings = (each for each in ledger.endings.values() if (name in each.get("percent", ())) == as_percent)
    return [number for ending in endings if (number := _result(ending, name)) is not None]


def _result(ending: Event, name: str | None) -> float | None:
    number = ending.get("value") if name is None else measured_state(ending).get(name)
    return None if number is None else nominal(number)


def _too_large(problem: Problem | None, name: str | None, fractions: Sequence[float]) -> str | None:
    largest = max(map(abs, fractions), default=0)
    for number, what in _stated(problem, name) if problem and fractions else ():
        if largest < 1 <= abs(number) or 0 < FAR_LARGER * largest < abs(number):
            return f"the study has {what} of {number:g}"
    return None


def _stated(problem: Problem, name: str | None) -> Iterator[tuple[float, str]]:
    for goal in problem.questions:
        if goal.objective.of == name:
            yield from ((each, "a threshold") for each in goal.objective._thresholds)
    for limit in problem.limits:
        if limit.goal.objective.of == name and limit.goal.objective._in_own_units:
            yield limit.goal.sign * limit.least, "a limit"


def _are_out_of_100(plain: Sequence[float], fractions: Sequence[float]) -> bool:
    if not (plain and fractions):
        return False
    return statistics.median(map(abs, plain)) > max(1, FAR_LARGER * statistics.median(map(abs, fractions)))
