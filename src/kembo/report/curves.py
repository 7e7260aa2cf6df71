"""The objectives along one control or one condition, as panels that share a scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from kembo._arrays import Indices, Matrix, Vector
from kembo.report.charts import AMBER, BLUE, GREY, LONGEST_LABEL, PALE, RED, Panel, Slots, label, mark
from kembo.report.findings import LEVEL, Findings, exact
from kembo.report.measures import Measure, Ranged
from kembo.report.ticks import number_axis
from kembo.report.words import listed, told_apart
from kembo.space import Choice, Int, Parameter

LIKELY = 0.5  # a limit with less chance than this is said to be likely to break
MOST_OPTIONS = 30
_MOST_MARKED, _MOST_IN_A_RUG = 16, 200


@dataclass(frozen=True)
class Curve:
    """`bands` has three rows for each objective, and `chances` those of `Findings.chances`, with a column a setting.

    `here` is the setting to mark, or NaN, and `seen` those of the runs. Settings that are `apart` are not joined.
    """

    name: str
    parameter: Parameter
    settings: Vector
    bands: Sequence[Matrix]
    chances: Matrix
    here: float
    seen: Vector
    apart: bool = False

    def swing(self, goal: int) -> float:
        return float(np.ptp(self.bands[goal][0]))


def panels(findings: Findings, curves: Sequence[Curve]) -> list[Panel]:
    made, names = [], told_apart([curve.name for curve in curves], LONGEST_LABEL)
    for goal, measure in enumerate(findings.goals):
        ends = _ends(measure, np.hstack([curve.bands[goal] for curve in curves]), findings.chosen.estimates[goal])
        for name, curve in zip(names, curves, strict=True):
            description = f"The effect of {curve.name} on the {measure.name}"
            if isinstance(curve.parameter, Choice):
                kept = _options(curve, findings.goals[0])
                slots = Slots([exact(curve.parameter, curve.parameter._decode(each)) for each in curve.settings[kept]])
                made.append(slots.panel(description, partial(_bars, curve, name, goal, measure, ends, kept, slots)))
            else:
                made.append(Panel(description, partial(_line, curve, name, goal, measure, ends)))
    return made


def on_limits(findings: Findings, curves: Sequence[Curve]) -> str:
    """What the shading means, and which limit is behind it."""
    if all(curve.chances[0].min() >= LEVEL for curve in curves):
        return " The limits hold throughout." if findings.limits else ""
    text = " The background is red where the limits are likely to be broken, and amber where that is in doubt."
    said = []
    for row, measure in enumerate(findings.limits, 1):
        along = [curve.name for curve in curves if curve.chances[row].min() < LIKELY <= curve.chances[row].max()]
        if along:
            said.append(f" The limit on the {measure.name} depends on {listed(along)}.")
    return text + "".join(dict.fromkeys(said))  # a limit with two sides is two of them


def _ends(measure: Measure, bands: Matrix, chosen: Ranged) -> tuple[float, float]:
    """Every estimate, and the intervals as far as they leave the estimates a third of the room."""
    core = np.r_[bands[0], measure.band(chosen)]
    core, every = core[np.isfinite(core)], bands[np.isfinite(bands)]
    low, high = np.clip([every.min(), every.max()], core.min() - np.ptp(core), core.max() + np.ptp(core))
    margin = 0.07 * (high - low) or 0.05 * abs(low) or 1.0
    ceiling = 1.03 if measure.is_chance else np.inf
    return max(low - margin, measure.floor - margin / 2), min(high + margin, ceiling)


def _options(curve: Curve, first: Measure) -> Indices:
    """The marked one, and the best of the rest. They keep their order unless there are many."""
    ranked = np.argsort(-first.goal.sign * curve.bands[0][0], kind="stable")
    kept = np.sort(np.argsort(curve.settings[ranked] != curve.here, kind="stable")[:MOST_OPTIONS])
    return ranked[kept] if len(kept) > _MOST_MARKED // 2 else np.sort(ranked[kept])


def _shade(axes: Axes, edges: Vector, chances: Vector, *, sideways: bool = False) -> None:
    grades = np.digitize(chances, [LIKELY, LEVEL])
    starts = np.flatnonzero(np.diff(grades, prepend=-1))
    span = axes.axhspan if sideways else axes.axvspan
    for start, end in zip(starts, [*starts[1:], len(grades)], strict=True):
        if grades[start] < 2:
            color, name = ((RED, "likely broken"), (AMBER, "in doubt"))[grades[start]]
            span(edges[start], edges[end], color=color, alpha=0.15, linewidth=0, zorder=0, label=name)


def _bars(
    curve: Curve,
    name: str,
    goal: int,
    measure: Measure,
    ends: tuple[float, float],
    kept: Indices,
    slots: Slots,
    axes: Axes,
) -> None:
    (estimate, lower, upper), places = np.clip(curve.bands[goal][:, kept], *ends), np.arange(len(kept), dtype=float)
    (axes.hlines if slots.sideways else axes.vlines)(places, lower, upper, color=PALE, linewidth=11)
    axes.plot(*slots.xy(places, estimate), "o", color=BLUE)
    _shade(axes, np.arange(len(kept) + 1) - 0.5, curve.chances[0, kept], sideways=slots.sideways)
    for place in np.flatnonzero(curve.settings[kept] == curve.here):
        mark(axes, slots.xy(place, estimate[place]))
    (axes.set_xlim if slots.sideways else axes.set_ylim)(*ends)
    measure.scale(axes.xaxis if slots.sideways else axes.yaxis)
    slots.label(axes, name, measure.short_name)


def _line(curve: Curve, name: str, goal: int, measure: Measure, ends: tuple[float, float], axes: Axes) -> None:
    parameter, settings, (estimate, lower, upper) = curve.parameter, curve.settings, np.clip(curve.bands[goal], *ends)
    assert not isinstance(parameter, Choice)
    if curve.apart or len(settings) == 1:
        axes.vlines(settings, lower, upper, color=PALE, linewidth=4)
        axes.plot(settings, estimate, "o", color=BLUE, markersize=4)
    else:
        axes.fill_between(settings, lower, upper, color=PALE, linewidth=0)
        marker = "o" if parameter._levels == len(settings) <= _MOST_MARKED else ""
        axes.plot(settings, estimate, color=BLUE, linewidth=2, marker=marker, markersize=4)
    _shade(axes, np.r_[settings[0], (settings[1:] + settings[:-1]) / 2, settings[-1]], curve.chances[0])
    seen = np.unique(curve.seen[(settings[0] <= curve.seen) & (curve.seen <= settings[-1])])
    seen = seen[:: len(seen) // _MOST_IN_A_RUG + 1]
    axes.plot(seen, np.full(len(seen), ends[0]), marker=2, linestyle="", color=GREY, alpha=0.6)
    for place in np.flatnonzero(settings == curve.here):
        mark(axes, (curve.here, estimate[place]))
    if parameter.log:
        axes.set_xscale("log")
    number_axis(axes.xaxis, whole=isinstance(parameter, Int), log=parameter.log)
    axes.set_ylim(*ends)
    measure.scale(axes.yaxis)
    label(axes, name, measure.short_name)
