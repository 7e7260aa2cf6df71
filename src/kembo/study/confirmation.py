"""What fresh runs show, as the values that users get."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from kembo.objectives import Direction, Objective
from kembo.outcome_constraints import OutcomeConstraint
from kembo.study.intervals import SAME_GAP
from kembo.study.wording import settings, with_interval

Verdict: TypeAlias = Literal["better", "worse", "holds", "broken", "undecided"]

_ON_LIMITS = {"holds": "the limits are shown to hold", "broken": "a limit is shown to be broken"}
_ON_BASELINE = {"better": "better than the baseline", "worse": "worse than the baseline"}


@dataclass(frozen=True)
class Measurement:
    """An objective, a limit's objective or a difference, from `runs` fresh runs (or pairs) that gave a result.

    The interval also allows for the runs that gave none. It is as good as what it `assumes`, and is not to be relied
    on if the runs are `too_few`. An end that the runs cannot mark is infinite, and with no results the estimate is
    NaN. The `verdict` on a `constraint` is "holds", "broken" or "undecided"; on a difference it is "better", "worse"
    or "undecided".
    """

    objective: Objective
    direction: Direction
    estimate: float
    lower: float
    upper: float
    level: float
    runs: int
    assumes: str
    too_few: bool
    verdict: Verdict | None = None
    constraint: OutcomeConstraint | None = None

    def __str__(self) -> str:
        return f"{self.constraint or self.objective}: {self._figures}"

    @property
    def _figures(self) -> str:
        if math.isnan(self.estimate):
            return "no results"
        # Where the noise cancels in every pair, the interval is only rounding error, and must not set the digits.
        lower, upper = (self.estimate,) * 2 if self.assumes == SAME_GAP else (self.lower, self.upper)
        found = with_interval(self.estimate, lower, upper, self.level)
        return found + " (too few runs)" * self.too_few + (f"; {self.verdict}" if self.verdict else "")


@dataclass(frozen=True)
class Confirmation:
    """The setting `params`, judged by fresh runs alone, and perhaps `against` a baseline that shared their seeds.

    `estimates` has one entry for each objective. So have `baseline` and `differences` (this setting less the
    baseline), if there is one. `estimate`, `lower`, `upper` and `difference` are those of the first objective.
    `runs` gave a result and `failures` did not; both count the two settings together. `tries` counts this
    confirmation and the earlier ones that asked the same.
    """

    params: dict[str, Any]
    against: dict[str, Any] | None
    estimates: tuple[Measurement, ...]
    baseline: tuple[Measurement, ...]
    differences: tuple[Measurement, ...]
    constraints: tuple[Measurement, ...]
    level: float
    budget: int
    runs: int
    failures: int
    finished: bool
    tries: int
    notes: tuple[str, ...]
    _baseline_breaks: bool = field(default=False, repr=False)  # a limit
    _spans: dict[str, float] = field(default_factory=dict, repr=False, compare=False)

    @property
    def estimate(self) -> float:
        return self.estimates[0].estimate

    @property
    def lower(self) -> float:
        return self.estimates[0].lower

    @property
    def upper(self) -> float:
        return self.estimates[0].upper

    @property
    def difference(self) -> Measurement | None:
        return self.differences[0] if self.differences else None

    @property
    def verdict(self) -> Verdict | None:
        """Whether it is "better" or "worse" on every objective, or else "undecided". None without a baseline."""
        verdicts = {each.verdict for each in self.differences}
        return "undecided" if len(verdicts) > 1 else next(iter(verdicts), None)

    @property
    def limits_verdict(self) -> Verdict | None:
        """It "holds" if every limit does, is "broken" if any is, or else is "undecided". None without limits."""
        verdicts = {each.verdict for each in self.constraints}
        ranked: tuple[Verdict, ...] = ("broken", "undecided", "holds")
        return next((verdict for verdict in ranked if verdict in verdicts), None)

    @property
    def _conclusion(self) -> str:
        """Both verdicts in words; empty if there is neither."""
        said = ["the baseline is shown to break a limit"] * self._baseline_breaks
        if self.verdict:
            mixed = {"better", "worse"} <= {each.verdict for each in self.differences}
            otherwise = "a trade-off with the baseline" if mixed else "undecided against the baseline"
            said.append(_ON_BASELINE.get(self.verdict, otherwise))
        if self.limits_verdict:
            said.append(_ON_LIMITS.get(self.limits_verdict, "undecided whether the limits hold"))
        return "; ".join(said)

    def __str__(self) -> str:
        lines = [] if self.against is None else [f"against the baseline {settings(self.against, self._spans)}"]
        if self._conclusion:
            lines.append(f"Verdict: {self._conclusion if self.finished else 'none until every run is in'}.")
        for index, own in enumerate(self.estimates):
            lines.append(f"{own.objective} ({own.direction}): {own._figures}")
            if self.against is not None:
                lines.append(f"  baseline: {self.baseline[index]._figures}")
                lines.append(f"  difference: {self.differences[index]._figures}")
        lines += [*map(str, self.constraints), f"from {self.runs} fresh runs; {self.failures} failed"]
        lines += [*self._assumptions, *(f"Note: {note}" for note in self.notes)]
        return "\n  ".join([f"Confirmation of {settings(self.params, self._spans)}", *lines])

    @property
    def _assumptions(self) -> list[str]:
        """A sentence for each assumption, naming the intervals that rest on it."""
        kinds = {
            "the ": self.estimates + self.constraints,
            "the baseline's ": self.baseline,
            "the difference in the ": self.differences,
        }
        resting: dict[str, dict[str, None]] = {}
        for prefix, measurements in kinds.items():
            for each in measurements:
                if each.runs:
                    resting.setdefault(each.assumes, {})[f"{prefix}{each.objective}"] = None
        if len(resting) == 1:
            return [f"Each interval assumes {assumes}." for assumes in resting]
        return [f"Assumed for {', '.join(names)}: {assumes}." for assumes, names in resting.items()]
