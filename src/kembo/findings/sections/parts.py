"""What a section holds: words, a table, and plots as marks on two axes. How they look is the report's affair."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from kembo._arrays import Mask, Matrix
from kembo.findings.facts import Forecast
from kembo.findings.measures import Measure, Ranged

Role: TypeAlias = Literal["run", "estimate", "interval", "notable", "reference", "in doubt", "broken"]
Shape: TypeAlias = Literal[
    "dots", "points", "diamond", "line", "beads", "steps", "band", "ranges", "bars", "shade", "rule", "rug", "letters"
]


class Scale(NamedTuple):
    """An axis. With `options`, which only x can have, its places are those, numbered from 0.

    `ticks` label chosen places, as with dates.
    """

    name: str
    whole: bool = False
    percent: bool = False
    log: bool = False
    ends: tuple[float, float] | None = None
    options: Sequence[str] = ()
    ticks: Mapping[float, str] = {}


class Mark(NamedTuple):
    """Bands, ranges, bars and shades have two rows, their ends, in x or in y. Shades and rules lack the other one.

    Dots that are not `exact` stand at a bound. `texts` label bars or letters, and `name` goes in the legend.
    """

    shape: Shape
    role: Role
    x: Any = None
    y: Any = None
    name: str | None = None
    exact: Mask | None = None
    texts: Sequence[str] = ()
    aside: tuple[float, float] = (1, 1)  # the way from each place to its letter


class Plot(NamedTuple):
    """A `flat` one has its options down the side, and is no taller than they need."""

    description: str
    x: Scale
    y: Scale
    marks: Sequence[Mark]
    flat: bool = False


class Noted(NamedTuple):
    """A cell with a quieter second line."""

    text: str
    aside: str


Cell: TypeAlias = str | Noted | Mapping[str, str]  # the last is a setting


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    marked: int | None = None  # a row


@dataclass(frozen=True)
class Section:
    """`text` says in plain words what the plots show. The `table` and the `notes` follow them."""

    text: str
    plots: Sequence[Plot] = field(compare=False, repr=False)
    table: Table | None = None
    notes: Sequence[str] = ()


def scale_of(measure: Measure, ends: tuple[float, float] | None = None) -> Scale:
    return Scale(measure.short_name, percent=measure.is_chance, ends=ends)


def bands_of(cases: Iterable[Forecast]) -> Matrix:
    """Indexed by (objective or limit, estimate or end, case)."""
    figures: list[tuple[Ranged, ...]] = [each.estimates + each.constraints for each in cases]
    return np.array([[[it.estimate, it.lower, it.upper] for it in each] for each in figures]).transpose(1, 2, 0)


def cell_of(measure: Measure, found: Ranged, remark: str = "") -> Noted:
    estimate, lower, upper = measure.texts(found)
    return Noted(estimate, f"{lower} to {upper}{remark}")
