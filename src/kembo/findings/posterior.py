"""What an inference has shown. The text, the JSON and the page all render this one value."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal, NamedTuple

from kembo._arrays import Vector
from kembo._words import counted
from kembo.study.wording import rounded


@dataclass(frozen=True)
class Peak:
    """A `share` of a parameter's posterior, described as if it were all of it."""

    share: float
    mean: float
    sd: float
    lower: float
    median: float
    upper: float


@dataclass(frozen=True)
class Parameter:
    """With several `peaks`, read those: the mean may lie between them. `informed` is unlike its prior."""

    mean: float
    sd: float
    lower: float
    median: float
    upper: float
    fixed: bool
    informed: bool
    peaks: tuple[Peak, ...]


@dataclass(frozen=True)
class Reading:
    """An observed statistic beside new runs."""

    observed: float
    lower: float
    median: float
    upper: float
    p_value: float


@dataclass(frozen=True)
class Check:
    """A predictive check. `outside` names the statistics beyond their central `level` of runs, furthest off first."""

    runs: int
    p_value: float
    level: float
    statistics: Mapping[str, Reading]
    outside: tuple[str, ...]


@dataclass(frozen=True)
class Verdict:
    question: str
    answer: str
    text: str
    tone: Literal["good", "unsure", "bad", "plain"]


@dataclass(frozen=True)
class Cause:
    """Why some runs failed. Only a failure on purpose is `evidence`."""

    reason: str
    runs: int
    evidence: bool


class Draws(NamedTuple):
    """Of one parameter, for plots."""

    name: str
    posterior: Vector
    prior: Vector
    whole: bool
    log: bool


class Series(NamedTuple):
    """An observed array's statistics, each at a place along an axis. With `labels`, the places are times."""

    name: str
    statistics: Sequence[str]
    axis: str
    places: Vector
    labels: Sequence[str] | None


class Plots(NamedTuple):
    draws: Sequence[Draws]
    pairs: Sequence[tuple[Draws, Draws]]  # the most closely linked first
    series: Sequence[Series]


@dataclass(frozen=True)
class PosteriorFindings:
    """`Posterior.findings` makes it. `failures` account for every failed run, and `observed` counts the statistics."""

    counts: Mapping[str, int]
    observed: int
    level: float
    parameters: Mapping[str, Parameter]
    check: Check | None
    verdict: Verdict
    failures: tuple[Cause, ...]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    _plots: Plots = field(repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """What `kembo infer --json` prints."""
        entries = asdict(replace(self, _plots=Plots((), (), ())))
        return {name: entry for name, entry in entries.items() if name != "_plots"}

    def __str__(self) -> str:
        runs, failed = counted(self.counts["done"] + self.counts["failed"], "simulation"), self.counts["failed"]
        lines = [f"Posterior from {runs} ({failed:,} failed):", *_aligned(parameter_rows(self))]
        if self.check:
            lines.append(f"{self.verdict.question} {self.verdict.answer}. {self.verdict.text}")
        lines += _aligned(failure_rows(self)) if self.failures else []
        lines += [f"Warning: {text}" for text in self.warnings]
        return "\n".join([*lines, *(f"Note: {text}" for text in self.notes)])


def parameter_rows(found: PosteriorFindings) -> list[list[str]]:
    """Under their headings, with a row for each peak."""
    rows = [["Parameter", "Median", f"{found.level:.0%} interval", "Mean", "Standard deviation"]]
    for name, parameter in found.parameters.items():
        if parameter.fixed:
            rows.append([name, f"{parameter.median:.12g} (fixed)", "", "", ""])
            continue
        for peak in parameter.peaks:
            numbers = peak.median, peak.lower, peak.upper, peak.mean, peak.sd
            median, lower, upper, mean, sd = (rounded(each, peak.upper - peak.lower) for each in numbers)
            heading = name if len(parameter.peaks) == 1 else f"{name}, a peak of {peak.share:.0%}"
            rows.append([heading, median, f"{lower} to {upper}", mean, sd])
    return rows


def failure_rows(found: PosteriorFindings) -> list[list[str]]:
    rows = [[f"{each.runs:,}", "evidence" if each.evidence else "left out", each.reason] for each in found.failures]
    return [["Failed runs", "Taken as", "Reason"], *rows]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
