"""Named settings to and from arrays.

A point holds one number a control (see `parameters`). Models see `unit` or `natural` coordinates,
in which a choice takes several columns.
"""

import math
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo._checks import same_names
from kembo.space.candidates import Candidates
from kembo.space.constraints import LinearConstraint, Region
from kembo.space.parameters import Choice, Parameter

RESERVED_NAMES = ("id", "status", "value", "seed", "reason")
LARGEST_GRID = 100_000


def _check_names(names: Iterable[object]) -> None:
    for name in names:
        if not isinstance(name, str) or not name.strip():
            raise TypeError(f"the name of a control or parameter must be text that is not blank, got {name!r}")
        if name.strip().casefold() in RESERVED_NAMES:
            raise ValueError(
                f"a control or parameter cannot be called {name!r}: tables of trials have such a column; rename it"
            )


class Space:
    """The settings that a study may suggest."""

    def __init__(
        self, definition: Mapping[str, Parameter] | Candidates, constraints: Iterable[LinearConstraint] = ()
    ) -> None:
        if not isinstance(definition, Mapping | Candidates) or not definition:
            raise TypeError("space must map at least one name to Real, Int or Choice, or be Candidates(table)")
        self.definition = definition if isinstance(definition, Candidates) else dict(definition)
        self.parameters = definition._parameters if isinstance(definition, Candidates) else dict(definition)
        self.names = tuple(self.parameters)
        _check_names(self.names)
        for name, parameter in self.parameters.items():
            if not isinstance(parameter, Parameter):
                raise TypeError(f"control {name!r} must be a kembo.Real, Int or Choice, got {parameter!r}")
        self.constraints = (constraints,) if isinstance(constraints, LinearConstraint) else tuple(constraints)
        if not all(isinstance(constraint, LinearConstraint) for constraint in self.constraints):
            raise TypeError(f"constraints must be a list of kembo.LinearConstraint, got {constraints!r}")
        self.unordered = np.array([isinstance(each, Choice) for each in self.parameters.values()])
        self._region = Region(self.parameters, self.constraints) if self.constraints else None
        if self._region:
            self.sample(np.random.default_rng(0), 16)  # raises if the region is empty

    def encode(self, params: Mapping[str, Any]) -> Vector:
        """The point for these settings, which may lie outside the space."""
        if not isinstance(params, Mapping):
            raise TypeError(f"params must map control names to settings, got {params!r}")
        same_names(params, self.names, "params")
        return np.array([each._encode(params[name], name) for name, each in self.parameters.items()])

    def decode(self, point: Vector) -> dict[str, Any]:
        pairs = zip(self.parameters.items(), point.tolist(), strict=True)
        return {name: each._decode(number) for (name, each), number in pairs}

    def unit(self, points: Matrix) -> Matrix:
        """Coordinates in which every control spans 0 to 1."""
        return np.hstack([each._unit(column) for each, column in self._columns(points)])

    def natural(self, points: Matrix) -> Matrix:
        """The user's own units: the logarithm of a log control, and one-hot for a choice."""
        return np.hstack([each._natural(column) for each, column in self._columns(points)])

    def quantiles(self, points: Matrix) -> Matrix:
        """One column a control, in which random settings are uniform on 0 to 1."""
        return np.column_stack([each._to_quantiles(column) for each, column in self._columns(points)])

    @cached_property
    def grid(self) -> Matrix | None:
        """Every allowed point, or None if the space is continuous or has over `LARGEST_GRID` combinations."""
        if isinstance(self.definition, Candidates):
            points = np.array([self.encode(row) for row in self.definition.rows])
            points = points[np.sort(np.unique(points, axis=0, return_index=True)[1])]
        elif math.prod(each._levels for each in self.parameters.values()) <= LARGEST_GRID:
            axes = [each._at_level(np.arange(each._levels, dtype=float)) for each in self.parameters.values()]
            points = np.column_stack([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")])
        else:
            return None
        points = points[self._region.contains(points)] if self._region else points
        if not len(points):
            raise ValueError("no setting obeys the constraints within the bounds and steps; loosen one of them")
        return points

    def contains(self, points: Matrix) -> Mask:
        """Which of these points could be suggested."""
        if isinstance(self.definition, Candidates):
            return np.array([tuple(point) in self._rows for point in points.tolist()], dtype=bool)
        inside = np.all([each._contains(column) for each, column in self._columns(points)], axis=0)
        return inside & self._region.contains(points) if self._region else inside

    def sample(self, rng: np.random.Generator, count: int) -> Matrix:
        """Between one and `count` random allowed points."""
        if self.grid is not None and (self._region or isinstance(self.definition, Candidates)):
            return self.grid[rng.choice(len(self.grid), min(count, len(self.grid)), replace=False)]
        points = self._from_quantiles(rng.random((count, len(self.names))))
        if self._region is None:
            return points
        # Repair piles points on the region's edge; those that began inside fill it evenly.
        spare = self._from_quantiles(rng.random((4 * count, len(self.names))))
        points = np.vstack([spare[self._region.contains(spare)], self._region.repair(points, rng)])[:count]
        return points if len(points) else self._region.solve(spare[0], rng)[None]

    def perturb(self, points: Matrix, moves: Matrix, rng: np.random.Generator) -> Matrix:
        """Allowed points near these, shifted by `moves` in quantiles. Some may be dropped. Not for Candidates."""
        quantiles = self.quantiles(points)
        redrawn = self.unordered & (rng.random(moves.shape) < np.abs(moves))
        moved = np.where(redrawn, rng.random(moves.shape), quantiles + moves * ~self.unordered)
        points = self._from_quantiles(np.clip(moved, 0, 1))
        return self._region.repair(points, rng) if self._region else points

    def near(self, points: Matrix, rng: np.random.Generator) -> Matrix:
        """At least one allowed point, and where possible the one nearest to each of these."""
        if isinstance(self.definition, Candidates):
            return self.sample(rng, len(self.definition))
        moved = self.perturb(points, np.zeros_like(points), rng)
        return moved if len(moved) else self.sample(rng, len(points))

    def _from_quantiles(self, quantiles: Matrix) -> Matrix:
        return np.column_stack([each._from_quantiles(column) for each, column in self._columns(quantiles)])

    def _columns(self, points: Matrix) -> Iterable[tuple[Parameter, Vector]]:
        return zip(self.parameters.values(), points.T, strict=True)

    @cached_property
    def _rows(self) -> set[tuple[float, ...]]:
        assert self.grid is not None
        return set(map(tuple, self.grid.tolist()))
