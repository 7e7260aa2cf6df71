"""Linear limits on the controls, and ways to reach settings that obey them."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo._checks import finite_number
from kembo.space.parameters import Choice, Parameter


@dataclass(frozen=True)
class LinearConstraint:
    """at_least <= sum of weight * control <= at_most. For an equality, give both the same number."""

    weights: Mapping[str, float]
    _: KW_ONLY
    at_most: float | None = None
    at_least: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.weights, Mapping):
            raise TypeError(f"weights must map control names to numbers, got {self.weights!r}")
        weights = {name: finite_number(weight, f"the weight of {name!r}") for name, weight in self.weights.items()}
        if not any(weights.values()):
            raise ValueError("a constraint needs at least one weight that is not zero")
        object.__setattr__(self, "weights", weights)
        if self.at_most is None and self.at_least is None:
            raise ValueError("a constraint needs at_most, at_least or both")
        for name in ("at_most", "at_least"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, finite_number(getattr(self, name), name))
        if self.at_most is not None and self.at_least is not None and self.at_least > self.at_most:
            raise ValueError(f"no setting can be at_least {self.at_least} and at_most {self.at_most}")


class Region:
    """The points with lower <= weights @ point <= upper, for the controls that the constraints name."""

    def __init__(self, parameters: Mapping[str, Parameter], constraints: Sequence[LinearConstraint]) -> None:
        named = {name for constraint in constraints for name in constraint.weights}
        for name in sorted(named - set(parameters)):
            raise ValueError(f"a constraint names {name!r}, but the controls are {list(parameters)}")
        self._columns = [column for column, name in enumerate(parameters) if name in named]
        self._ranges = []
        for name, parameter in parameters.items():
            if name in named:
                if isinstance(parameter, Choice):
                    raise ValueError(f"a constraint names the choice {name!r}; only Real and Int can be summed")
                self._ranges.append(parameter)
        self._low = np.array([each.low for each in self._ranges], dtype=float)
        self._high = np.array([each._snap(np.array([each.high]))[0] for each in self._ranges], dtype=float)
        self._weights = np.array(
            [[c.weights.get(name, 0) for name in parameters if name in named] for c in constraints]
        )
        self._lower = np.array([-np.inf if c.at_least is None else c.at_least for c in constraints])
        self._upper = np.array([np.inf if c.at_most is None else c.at_most for c in constraints])
        self._rounding = 1e-13 * np.abs(self._weights) @ np.maximum(np.abs(self._low), np.abs(self._high))

    def contains(self, points: Matrix) -> Mask:
        totals = points[:, self._columns] @ self._weights.T
        return np.all((totals >= self._lower - self._rounding) & (totals <= self._upper + self._rounding), axis=1)

    def repair(self, points: Matrix, rng: np.random.Generator) -> Matrix:
        """Move each point to a nearby one that obeys the constraints; drop it if none turns up."""
        points, outside = points.copy(), ~self.contains(points)
        block = np.ix_(np.flatnonzero(outside), np.array(self._columns))
        free = np.ones(len(self._columns), dtype=bool)
        values = self._project(points[block], free)
        # Rounding every control at once breaks a tight sum. One at a time, the others absorb each error.
        for column in rng.permutation(len(free)):
            if self._ranges[column].step is not None:
                values[:, column] = self._ranges[column]._snap(values[:, column])
                free[column] = False
                values = self._project(values, free)
        points[block] = values
        return points[self.contains(points)]

    def _project(self, values: Matrix, free: Mask) -> Matrix:
        """Alternate projections on each constraint, moving only the free controls."""
        margin = np.minimum(100 * self._rounding, (self._upper - self._lower) / 2)
        reach = free * (self._high - self._low) ** 2
        for _ in range(30):
            before = values
            for row, lower, upper in zip(self._weights, self._lower + margin, self._upper - margin, strict=True):
                totals = values @ row
                gap = (np.clip(totals, lower, max(lower, upper)) - totals)[:, None]
                direction = row * reach * np.where(gap * row > 0, values < self._high, values > self._low)
                moved = values + gap * direction / np.maximum(direction @ row, 1e-300)[:, None]
                values = np.clip(moved, self._low, self._high)
            if np.all(np.abs(values - before) <= 1e-14 * (self._high - self._low)):
                break
        return values

    def solve(self, point: Vector, rng: np.random.Generator) -> Vector:
        """The point with its constrained controls set at a random extreme of the region, by integer programming."""
        from scipy import optimize

        stepped = np.array([each.step is not None for each in self._ranges])
        unit = np.where(stepped, [each.step or 0 for each in self._ranges], self._high - self._low)
        scale = np.abs(self._weights * unit).max(axis=1)
        offset = self._weights @ self._low
        found = optimize.milp(
            rng.normal(size=len(unit)),
            integrality=stepped,
            bounds=(0, np.round((self._high - self._low) / unit)),
            constraints=(
                self._weights * unit / scale[:, None],
                (self._lower - offset) / scale,
                (self._upper - offset) / scale,
            ),
            options={"mip_rel_gap": 1.0, "node_limit": 10_000},
        )
        if found.x is not None:
            values = self._low + unit * found.x
            point = point.copy()
            point[self._columns] = [each._snap(values[[i]])[0] for i, each in enumerate(self._ranges)]
            for repaired in self.repair(point[None], rng):
                return repaired
        raise ValueError("no setting obeys the constraints within the bounds and steps; loosen one of them")
