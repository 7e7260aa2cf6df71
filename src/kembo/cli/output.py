"""A simulator's output, in the form of the observed table. Run as a module, this serves one run as a command would."""

import json
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kembo.cli.command import Command, read_json, stated_failure
from kembo.cli.function import Function, plain
from kembo.errors import Failed
from kembo.runs.trials import Trial


class ProgramError(Exception):
    """The program crashed, ran out of time or wrote no result. Unlike `Failed`, that is not on purpose."""


@dataclass(frozen=True)
class Output:
    """`lengths` are the numbers of readings that each column must have, or None if any number will do."""

    job: Command | Function
    lengths: Mapping[str, int | None]

    def __call__(self, trial: Trial) -> dict[str, Any]:
        result = self.job(trial) if isinstance(self.job, Function) else _written(self.job, trial)
        if not (isinstance(result, Mapping) or hasattr(result, "columns") or self._is_labelled(result)):
            if len(self.lengths) > 1 or result is None or isinstance(result, str):
                raise ValueError(f"the result must give each of {list(self.lengths)} by name, got {repr(result)[:60]}")
            result = dict.fromkeys(self.lengths, result)
        return {name: self._column(result, name) for name in self.lengths}

    def _is_labelled(self, result: Any) -> bool:
        """A pandas Series may hold the columns by name, or the readings of one."""
        return hasattr(result, "keys") and any(name in result for name in self.lengths)

    def _column(self, result: Any, name: str) -> Any:
        if name not in result:
            raise ValueError(f"the result has no {name!r}, only {repr(list(result.keys()))[:200]}")
        readings, length = np.asanyarray(result[name], dtype=object), self.lengths[name]
        if readings.ndim > 1 or length not in (None, readings.size):
            found = "is a list of lists" if readings.ndim > 1 else f"has {readings.size} numbers"
            raise ValueError(f"the result's {name!r} {found}, but the observed column has {length or 'one list'}")
        return readings.reshape(() if length == 1 else -1)


def _written(command: Command, trial: Trial) -> Any:
    try:
        result = command.run(trial, read_json)
    except Failed as error:
        raise ProgramError(str(error)) from None
    why = result.get("failed") if isinstance(result, dict) else None
    if why is True or isinstance(why, str):  # a number or a list is a column of that name
        raise stated_failure(why)
    return result


def _serve(simulate: Callable[[Trial], Any]) -> None:
    destination = Path("result.json").absolute()  # the function may change the working directory
    try:
        result = simulate(Trial(**json.loads(Path("input.json").read_bytes())))
    except Failed as error:
        result = {"failed": str(error)}
    named = hasattr(result, "items") and all(isinstance(name, str) for name, _ in result.items())
    destination.write_text(json.dumps(dict(result.items()) if named else result, default=plain))


if __name__ == "__main__":
    _serve(Function(Path(sys.argv[1]), sys.argv[2]))
