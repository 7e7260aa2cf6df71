"""Limits on what a setting gives, as opposed to limits on the setting itself."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from itertools import product

from kembo._checks import finite_number
from kembo.errors import InputError
from kembo.objectives import Direction, Objective, Target, checked_objective

_BOUNDED: dict[str, Direction] = {"at_most": "minimize", "at_least": "maximize"}  # the safe way, for each bound


@dataclass(frozen=True)
class OutcomeConstraint:
    """at_least <= objective <= at_most, for any objective of the value or of a state.

    For an objective that looks at the worst results, such as CVaR, `at_most` bounds the upper tail and `at_least`
    the lower. For a `WorstCase`, each bound must hold in every scenario.

    Example:
        >>> seldom_late = kembo.OutcomeConstraint(kembo.Probability(of="wait", above=20), at_most=0.05)
    """

    objective: Objective
    _: KW_ONLY
    at_most: float | None = None
    at_least: float | None = None

    def __post_init__(self) -> None:
        objective = checked_objective(self.objective)
        if self.at_most is None and self.at_least is None:
            raise InputError("an OutcomeConstraint needs at_most, at_least or both")
        for name, safe in _BOUNDED.items():
            if getattr(self, name) is None:
                continue
            bound = finite_number(getattr(self, name), name)
            object.__setattr__(self, name, bound)
            if objective._is_chance and not 0 < bound < 1:
                raise InputError(
                    f"a limit on a probability must lie between 0 and 1, got {name}={bound:g}; for 5%, pass 0.05. "
                    "No number of runs can show that a chance is exactly 0 or 1"
                )
            if isinstance(objective._each, Target) and (name == "at_least" or bound <= 0):
                raise InputError(
                    f"a limit on the distance from a Target must be at_most= and above 0, got {name}={bound:g}"
                )
            if objective._needs_direction and objective.direction not in (None, safe):
                raise InputError(
                    f"{name} bounds the {'upper' if name == 'at_most' else 'lower'} tail, but this objective's "
                    f"direction is {objective.direction!r}; leave its direction out"
                )
        if self.at_most is not None and self.at_least is not None:
            check_compatible(self._sides())

    def _sides(self) -> list["OutcomeConstraint"]:
        """A constraint for each bound that is given."""
        bounds = {name: getattr(self, name) for name in ("at_least", "at_most")}
        return [OutcomeConstraint(self.objective, **{name: at}) for name, at in bounds.items() if at is not None]

    def __str__(self) -> str:
        bounds = {"at least": self.at_least, "at most": self.at_most}
        return f"{self.objective} " + " and ".join(f"{way} {at:.15g}" for way, at in bounds.items() if at is not None)


def check_compatible(constraints: Sequence[OutcomeConstraint]) -> None:
    """Refuse limits that contradict each other whatever the runs give."""
    for floor, ceiling in product(constraints, repeat=2):
        if floor.at_least is None or ceiling.at_most is None or floor.at_least < ceiling.at_most:
            continue
        if replace(floor.objective, direction=None) == replace(ceiling.objective, direction=None):
            raise InputError(
                f"the {floor.objective} cannot be shown to be at least {floor.at_least:.15g} and at most "
                f"{ceiling.at_most:.15g}; leave some room between the two limits"
            )
