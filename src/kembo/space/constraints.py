"""Linear limits on the controls."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass

from kembo._checks import finite_number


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

    def _fault(self, total: float) -> tuple[tuple[str, ...], str]:
        """The controls that are summed, and what is wrong with this total."""
        weights = {name: weight for name, weight in self.weights.items() if weight}
        terms = " ".join(
            f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):.12g} * '}{name}"
            for name, weight in weights.items()
        )
        if self.at_least == self.at_most:
            limit = f"{self.at_most:.12g}"
        elif self.at_most is not None and total > self.at_most:
            limit = f"at most {self.at_most:.12g}"
        else:
            limit = f"at least {self.at_least:.12g}"
        terms = terms[2:] if terms.startswith("+") else "-" + terms[2:]
        return tuple(weights), f"{terms} is {total:.12g}, and must be {limit}"
