"""Conditions that are measured but not chosen, to and from arrays.

A row holds one number for each variable, as a point does for each control, and NaN where it is not known.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo._checks import is_number
from kembo.space import RESERVED_NAMES, Parameter


def _is_missing(value: object, variable: Parameter) -> bool:
    if value is None:
        return None not in variable._options
    return bool(np.ma.is_masked(value)) or (is_number(value) and math.isnan(value))  # type: ignore[arg-type]


class Context:
    """A numeric variable's range only sets its scale: readings outside it are welcome."""

    def __init__(self, variables: Mapping[str, Parameter] | None = None, controls: Iterable[str] = ()) -> None:
        if not isinstance(variables, Mapping | None):
            raise TypeError(f"context must map names to Real, Int or Choice, got {variables!r}")
        self.variables = dict(variables or {})
        self.names = tuple(self.variables)
        for name, variable in self.variables.items():
            if not isinstance(name, str) or not name.strip():
                raise TypeError(f"a name in the context must be text that is not blank, got {name!r}")
            if name in controls or name.strip().casefold() in RESERVED_NAMES:
                raise ValueError(f"the context cannot hold {name!r}: tables of trials have such a column; rename it")
            if not isinstance(variable, Parameter):
                raise TypeError(f"context {name!r} must be a kembo.Real, Int or Choice, got {variable!r}")

    def __len__(self) -> int:
        return len(self.names)

    def encode(self, conditions: Mapping[str, Any] | None) -> Vector:
        """The row for these conditions. Any that are left out, None or NaN are not known."""
        if not isinstance(conditions, Mapping | None):
            raise TypeError(f"context must map names to the conditions of a run, got {conditions!r}")
        row = np.full(len(self), np.nan)
        for name, value in (conditions or {}).items():
            if name not in self.variables:
                known = f"it has {', '.join(map(repr, self.names))}" if self.names else "it has none"
                raise ValueError(f"{name!r} is not in the study's context ({known}); declare it in Study(context=)")
            if not _is_missing(value, self.variables[name]):
                row[self.names.index(name)] = self.variables[name]._encode(value, name)
        return row

    def decode(self, row: Vector) -> dict[str, Any]:
        """The conditions that are known."""
        pairs = zip(self.variables.items(), row.tolist(), strict=True)
        return {name: variable._decode(number) for (name, variable), number in pairs if not math.isnan(number)}

    def marks(self, conditions: Mapping[str, Any] | None) -> dict[str, Any]:
        """What an event must hold to record these conditions: nothing, if none is known."""
        known = self.decode(self.encode(conditions)) if conditions is not None else {}
        return {"context": known} if known else {}

    def salvaged(self, conditions: Mapping[str, Any] | None) -> tuple[dict[str, Any], str]:
        """The marks for as much of them as fits, and what did not: for a run that cannot be retold."""
        if conditions is None:
            return {}, ""
        known: dict[str, Any] = {}
        fault = ""
        parts = [dict([item]) for item in conditions.items()] if isinstance(conditions, Mapping) else [conditions]
        for part in parts:
            try:
                known |= self.decode(self.encode(part))
            except (TypeError, ValueError) as error:
                fault = str(error)
        return self.marks(known), fault

    def unit(self, rows: Matrix) -> list[Matrix]:
        """Each variable's coordinates, on a scale of 0 to 1. What is not known is put in the middle."""
        blocks = []
        for variable, numbers in zip(self.variables.values(), rows.T, strict=True):
            known, scale = ~np.isnan(numbers), variable._scale()
            block = np.tile(scale._unit(variable._ends).mean(axis=0), (len(rows), 1))
            block[known] = scale._unit(numbers[known])
            blocks.append(block)
        return blocks
