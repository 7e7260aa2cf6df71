"""Named settings to and from arrays.

A point holds one number a control (see `parameters`). Models see `unit` or `natural` coordinates,
in which a choice takes several columns.
"""

import copy
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from kembo._arrays import Layout, Mask, Matrix, Vector
from kembo._checks import is_number, same_names
from kembo.errors import InputError
from kembo.space import changes
from kembo.space.candidates import Candidates, Rows
from kembo.space.constraints import ControlConstraint
from kembo.space.parameters import ON_STEP, Option, Parameter, Real
from kembo.space.region import NO_SETTING, Fault
from kembo.space.ruled import region_for

RESERVED_NAMES = ("id", "status", "value", "seed", "reason")
_LARGEST_GRID = 100_000


def _check_names(names: Iterable[object]) -> None:
    for name in names:
        if not isinstance(name, str) or not name.strip():
            raise TypeError(f"the name of a control or parameter must be text that is not blank, got {name!r}")
        if name.strip().casefold() in RESERVED_NAMES:
            raise InputError(
                f"a control or parameter cannot be called {name!r}: tables of trials have such a column; rename it"
            )


class Space:
    """The settings that a study may suggest.

    Two things outlive a change of plan, for the sake of the earlier runs (see `after`). `retired` gives the options
    that are encoded but never suggested; one that the definition has is in use again. `spans` gives the two values
    at which a control's `unit` coordinate is 0 and 1, and makes a Choice of numbers a quantity.
    """

    def __init__(
        self,
        definition: Mapping[str, Parameter] | Candidates,
        constraints: Iterable[ControlConstraint] = (),
        *,
        retired: Mapping[str, Sequence[Option]] = {},
        spans: Mapping[str, Sequence[float]] = {},
    ) -> None:
        if not isinstance(definition, Mapping | Candidates) or not definition:
            raise TypeError("space must map at least one name to Real, Int or Choice, or be Candidates(table)")
        self.definition = definition if isinstance(definition, Candidates) else dict(definition)
        given = definition._parameters if isinstance(definition, Candidates) else dict(definition)
        self.names = tuple(given)
        _check_names(self.names)
        for name, parameter in given.items():
            if not isinstance(parameter, Parameter):
                raise TypeError(f"control {name!r} must be a kembo.Real, Int or Choice, got {parameter!r}")
        self.constraints = tuple(constraints)
        if isinstance(definition, Candidates):
            given = given | {name: definition._as_choice(name) for name in given if retired.get(name)}
        self._given = given
        self.retired = {name: gone for name, each in given.items() if (gone := each._lacks(retired.get(name, ())))}
        self.spans = {name: (float(spans[name][0]), float(spans[name][1])) for name in given if name in spans}
        self.parameters = {
            name: each._widened(self.retired.get(name, ()), self.spans.get(name)) for name, each in given.items()
        }
        self.unordered = np.array([not each._ordered for each in self.parameters.values()])
        self._held: dict[int, float] = {}  # by column
        self._offered = list(self.parameters.values())  # with each held one pinned
        self._last_held: Space | None = None
        self._rows = Rows(definition, self.parameters) if isinstance(definition, Candidates) else None
        self._scales = {
            column: Rows.scale(each, self.spans.get(name)) if self._rows else each._scale(self.spans.get(name))
            for column, (name, each) in enumerate(self.parameters.items())
            if not (self._rows and column in self._rows.labels)
        }
        self._region = region_for(self.parameters, self.constraints, {}) if self.constraints else None
        if self._region and self.grid is None:
            self._region.check()

    def after(self, earlier: "Space") -> "Space":
        """This space, able to encode and to learn from the runs of an earlier one.

        Options that have gone are retired. A range that was pinned, much narrowed or replaced by a Choice of numbers
        keeps a span. Controls that only one of the spaces has are left alone.
        """
        retired, spans = dict(self.retired), dict(self.spans)
        for name in self.names:
            if name in earlier.parameters:
                before = earlier.parameters[name]
                if span := changes.span_after(self._given[name], before, earlier.spans.get(name)):
                    spans.setdefault(name, span)
                    continue
                now = self._given[name]
                if isinstance(self.definition, Candidates) and not all(map(is_number, before._options)):
                    now = self.definition._as_choice(name)
                if now._lacks(gone := before._settings):
                    retired[name] = now._lacks([*retired.get(name, ()), *gone])
        if (retired, spans) == (self.retired, self.spans):
            return self
        return Space(self.definition, self.constraints, retired=retired, spans=spans)

    def holding(self, fixed: Mapping[str, Any]) -> "Space":
        """The same space and encoding, allowing only the points at which these controls have these values."""
        if not isinstance(fixed, Mapping):
            raise TypeError(f"fixed must map control names to settings, got {fixed!r}")
        if not fixed:
            return self
        held = dict(self._held)
        for name, value in fixed.items():
            column, parameter = self.column(name), self.parameters[name]
            number = parameter._encode(value, name)
            if fault := self._fault(column, number):
                raise InputError(f"{name} cannot be held there: {fault}")
            held[column] = parameter._snap(np.array([number]))[0]
        if (last := self._last_held) and last._held == held:  # a round holds the same values for each of its asks
            return last
        space = copy.copy(self)
        space._held, space._last_held = held, None
        space._offered = [Real(held[at], held[at]) if at in held else each for at, each in enumerate(self._offered)]
        vars(space).pop("grid", None)
        settings = ", ".join(f"{name} = {value!r}" for name, value in fixed.items())
        if self._rows:
            assert self.grid is not None
            space.grid = matching = self.grid[space.is_held(self.grid)]
            if not len(matching):
                raise InputError(f"no candidate has {settings}{' and obeys the constraints' if self._region else ''}")
        elif self._region and not held.keys().isdisjoint(self._region.columns):
            try:
                space._region = region_for(self.parameters, self.constraints, held)
                if space.grid is None:
                    space._region.check()
            except InputError as error:
                raise InputError(f"with {settings}, {error}") from None
        self._last_held = space
        return space

    def sharing(self, point: Vector, names: Collection[str]) -> "Space":
        """This space, holding these controls at the point's settings."""
        return self.holding({name: value for name, value in self.decode(point).items() if name in names})

    def encode(self, params: Mapping[str, Any]) -> Vector:
        """The point for these settings, which may lie outside the space."""
        if not isinstance(params, Mapping):
            raise TypeError(f"params must map control names to settings, got {params!r}")
        same_names(params, self.names, "params")
        return np.array([each._encode(params[name], name) for name, each in self.parameters.items()])

    def decode(self, point: Vector) -> dict[str, Any]:
        pairs = zip(self.parameters.items(), point.tolist(), strict=True)
        return {name: each._decode(number) for (name, each), number in pairs}

    def checked(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """These settings as plain values, in the order of the controls."""
        return self.decode(self.encode(params))

    def same(self, first: Mapping[str, Any] | None, second: Mapping[str, Any] | None) -> bool:
        """Compared as points, since Python holds the choices True and 1 equal."""
        if first is None or second is None:
            return first is second
        return np.array_equal(self.encode(first), self.encode(second))

    def unit(self, points: Matrix) -> Matrix:
        """Coordinates in which every control spans 0 to 1. A candidate's label has none."""
        return np.hstack([each._unit(points[:, column]) for column, each in self._scales.items()])

    @property
    def layout(self) -> Layout:
        """What the columns of `unit` are."""
        return tuple(block for each in self._scales.values() for block in each._layout)

    def natural(self, points: Matrix) -> Matrix:
        """The user's own units: the logarithm of a log control, and one-hot for a choice."""
        return np.hstack([each._natural(column) for each, column in self._columns(points)])

    def quantiles(self, points: Matrix) -> Matrix:
        """One column a control, in which random settings are uniform on 0 to 1. A candidate's label is always 1/2."""
        quantiles = np.column_stack([each._to_quantiles(column) for each, column in self._columns(points)])
        quantiles[:, self._rows.labels if self._rows else []] = 0.5
        return quantiles

    @cached_property
    def grid(self) -> Matrix | None:
        """Every allowed point, or None if the space is continuous or has over `_LARGEST_GRID` combinations."""
        if self._rows:
            points = self._rows.points
        elif math.prod(each._levels for each in self._offered) <= _LARGEST_GRID:
            axes = np.meshgrid(*(each._across(math.inf) for each in self._offered), indexing="ij")
            points = np.column_stack([axis.ravel() for axis in axes])
        else:
            return None
        if self._region:
            points = points[self._region.admits(points) if self._rows else self._region.obeys(points)]
        if not len(points):
            raise InputError(NO_SETTING)
        return points

    def contains(self, points: Matrix) -> Mask:
        """Which of these points are allowed. A sum may miss its constraint by the rounding of the numbers written."""
        if self._rows:
            inside = self._rows.contains(points)
        else:
            inside = np.all([each._contains(column) for each, column in self._columns(points)], axis=0)
        inside &= self.is_held(points)
        return inside & self._region.tolerates(points) if self._region else inside

    def faults(self, point: Vector) -> list[Fault]:
        """Each limit that a point breaks: the controls concerned, and a phrase. Empty for a point of the space."""
        if self.contains(point[None])[0]:
            return []
        found: list[Fault] = [
            ((name,), fault) for column, name in enumerate(self.names) if (fault := self._fault(column, point[column]))
        ]
        found += self._region.faults(point) if self._region else []
        return found or [(self.names, "no candidate has these settings")]

    def why_outside(self, point: Vector) -> tuple[str, ...]:
        """The `faults` in words. One that concerns a single control names it."""
        return tuple(f"{names[0]}: {fault}" if len(names) == 1 else fault for names, fault in self.faults(point))

    def sample(self, rng: np.random.Generator, count: int) -> Matrix:
        """Between one and `count` random allowed points, spread evenly inside any constraints."""
        if (self._region or self._rows) and self.grid is not None:
            return self.grid[rng.choice(len(self.grid), min(count, len(self.grid)), replace=False)]
        columns = zip(self._offered, rng.random((count, len(self.names))).T, strict=True)
        points = np.column_stack([each._from_quantiles(quantiles) for each, quantiles in columns])
        return self._region.fill(points, rng) if self._region else points

    def perturb(self, points: Matrix, moves: Matrix, rng: np.random.Generator) -> Matrix:
        """Allowed points near these, shifted by `moves` in quantiles. Some may be dropped. Not for Candidates."""
        if self._region:
            moves = np.where(self.unordered, moves, self._region.along(points, moves))
        columns = zip(self._offered, points.T, moves.T, *rng.random((2, *moves.shape)).mT, strict=True)
        points = np.column_stack([each._moved(*arguments) for each, *arguments in columns])
        return self._region.repair(points, rng) if self._region else points

    def switched(self, points: Matrix, most: int, rng: np.random.Generator) -> Matrix:
        """Allowed points that differ from one of these in one option: all of them, or `most` at random."""
        levels = [0 if each._ordered else int(each._levels) for each in self.parameters.values()]
        if not any(levels):
            return points[:0]
        columns, options = np.repeat(np.arange(len(levels)), levels), np.concatenate([np.arange(n) for n in levels])
        rows, at = np.nonzero(points[:, columns] != options)
        chosen = rng.permutation(len(rows))[:most]
        found = points[rows[chosen]]
        found[np.arange(len(found)), columns[at[chosen]]] = options[at[chosen]]
        found = found[self.is_held(found)]
        return found[self.contains(found)] if self._rows else self.perturb(found, np.zeros_like(found), rng)

    def near(self, points: Matrix, rng: np.random.Generator) -> Matrix:
        """At least one allowed point, and where possible the one nearest to each of these."""
        if isinstance(self.definition, Candidates):
            return self.sample(rng, len(self.definition))
        moved = self.perturb(points, np.zeros_like(points), rng)
        return moved if len(moved) else self.sample(rng, len(points))

    def alike(self, point: Vector, names: Collection[str], others: Matrix, rng: np.random.Generator) -> Matrix:
        """Distinct allowed points with this one's settings of these controls, and otherwise like the `others`."""
        points = np.where(shared := np.isin(self.names, list(names)), point, others)
        if self._rows or (self._region and shared[self._region.columns].any()):
            try:
                held = self.sharing(point, names)
            except InputError:  # the point is all that a search can find there
                return point[None]
            points = held.sample(rng, 4 * len(others)) if self._rows else held.near(points, rng)
        return np.unique(np.vstack([point, points]), axis=0)

    def path(self, point: Vector, name: str, count: int) -> Matrix:
        """Allowed points that take one control across all that it can really be, in ascending order of it.

        A range gives up to `count` settings, and the point's own as well; a choice gives every option in use.
        The other controls stay put unless a constraint moves them. The other parts of a blend keep their proportions
        (Cox's direction) as far as their bounds allow.

        Of Candidates it gives real rows only: for each setting, the row that is most like the point. Unless the rows
        form a grid, other controls then change too, so the path compares rows and is not this control's effect alone.
        A label gives the `count` rows most like the point.
        """
        column, parameter = self.column(name), self.parameters[name]
        if self._rows:
            assert self.grid is not None
            gaps = self.quantiles(self.grid) - self.quantiles(point[None])
            return self._rows.path(self.grid, np.where(self.unordered, gaps != 0, gaps**2), point, column, count)
        if not self.contains(point[None])[0]:
            point = self.near(point[None], np.random.default_rng(0))[0]
        if self._region and column in self._region.columns:
            return self._region.path(point, column, count)
        settings = np.union1d(parameter._across(count), parameter._snap(point[[column]]))
        points = np.tile(point, (len(settings), 1))
        points[:, column] = settings
        return points[self.is_held(points)]

    def column(self, name: str) -> int:
        if name not in self.parameters:
            raise InputError(f"{name!r} is not a control; the controls are {list(self.names)}")
        return self.names.index(name)

    def _fault(self, column: int, number: float) -> str:
        """What is wrong with this setting of one control, if anything."""
        parameter, numbers = self.parameters[self.names[column]], np.array([number], dtype=float)
        if not parameter._contains(numbers)[0]:
            return parameter._fault(number)
        if column in self._held and parameter._snap(numbers)[0] != self._held[column]:
            setting, held = (parameter._decode(float(each)) for each in (number, self._held[column]))
            return f"{setting!r} is not the setting at which it is held, {held!r}"
        return ""

    def is_held(self, points: Matrix) -> Mask:
        matching = np.ones(len(points), dtype=bool)
        for column, number in self._held.items():
            step = self.parameters[self.names[column]]._step
            matching &= np.abs(points[:, column] - number) <= ON_STEP * step
        return matching

    def _columns(self, points: Matrix) -> Iterable[tuple[Parameter, Vector]]:
        return zip(self.parameters.values(), points.T, strict=True)
