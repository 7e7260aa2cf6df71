"""Simulations made elsewhere."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from kembo.errors import InputError
from kembo.inference.failures import is_accident
from kembo.inference.log import Log
from kembo.inference.observation import Observation
from kembo.runs.frame import state_column
from kembo.runs.store import Event
from kembo.tables import Numbers, read_table
from kembo.tables.table import fold


class Imported(NamedTuple):
    numbers: list[float]  # the parameters, then the output, which is all NaN if the run failed
    reason: str  # for that


def read_simulations(source: Any, parameters: tuple[str, ...], observation: Observation) -> list[Imported]:
    output = observation.output.numbers
    required = np.array([observation.summarise is None and name in observation.statistics for name in output], bool)
    needed = [*parameters, *(state_column(name, parameters) for name in output)]
    table = read_table(source, expect=needed)
    found = table.find([*needed, *(name for name in ("status", "reason") if name not in map(fold, needed))])
    table.require(found, needed)
    columns = [found[name] for name in needed]
    numbers, rows = Numbers(table, columns), []
    for row in table.rows:
        status = fold(row[1][found["status"]]) if "status" in found else ""
        if status.startswith(("pending", "cancel")) or all(row[1][column] is None for column in columns):
            continue
        values = [numbers.read(row, column) for column in columns[: len(parameters)]]
        for column, value in zip(columns, values, strict=False):
            if value is None or not math.isfinite(value):
                raise InputError(f"{table.place(row, column)} must hold the finite value that was simulated")
        remedy = "if the run failed, leave it blank"
        results = np.array([numbers.read(row, column, remedy) for column in columns[len(parameters) :]], dtype=float)
        known = np.isfinite(results)  # the log keeps an infinity as missing
        failed = status.startswith("fail") or not known[required].all()
        reason = str(row[1][found["reason"]]) if "reason" in found else ""
        numbers_in_row = np.array([*values, *np.where(known & (not failed), results, np.nan)], dtype=float).tolist()
        rows.append(Imported(numbers_in_row, reason if is_accident(reason) else "the table has no result"))
    return rows


def _key(row: Iterable[float]) -> str:
    """Spreadsheets change the last digits."""
    return " ".join(f"{number:.8e}" for number in row)


def add_simulations(log: Log, rows: list[Imported]) -> None:
    """Record the rows that the log lacks, copy for copy, all or none."""
    ledger, names, output = log.ledger, log.ledger.space.names, list(log.observation.output.numbers)

    def decide() -> list[Event]:
        history = ledger.history
        known = Counter(map(_key, np.hstack([history.points, log.states(output)]).tolist()))
        events: list[Event] = []
        for row, reason in rows:
            key = _key(row)
            known[key] -= 1
            if known[key] < 0:
                ask = ledger.ask_event(dict(zip(names, row, strict=False)), "import", offset=len(events) // 2)
                if all(map(math.isnan, row[len(names) :])):
                    ending = {"kind": "fail", "id": ask["id"], "reason": reason}
                else:
                    state = dict(zip(output, row[len(names) :], strict=True))
                    ending = ledger.result_event(ask["id"], 0.0, state)
                events += [ask, ending]
        return events

    ledger.commit(decide)
