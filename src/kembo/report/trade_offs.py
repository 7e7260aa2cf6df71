"""One measure against another: a study's own objectives, or else the average against the worst runs."""

from collections.abc import Mapping
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from kembo._arrays import Indices, Matrix
from kembo.errors import NotReady
from kembo.objectives import Mean
from kembo.policies.fronts import undominated
from kembo.report.charts import BLUE, INK, Cell, Chart, Panel, Table, dots, label, legend, mark
from kembo.report.findings import LETTERS, LEVEL, Findings
from kembo.report.measures import Measure
from kembo.report.words import capitalised, sentence
from kembo.study.wording import chance

_MOST_IF_DEAR = 16  # settings
_LETTER_GAP = 8  # points
_WILD = 3  # times the usual doubt
_CROWD = 40  # settings
_CLEAR = 0.8  # the chance with which another setting must be better, for it to be named


def trade_off(findings: Findings) -> Chart:
    return _front(findings) if findings.several else _average_against_risk(findings)


def _front(findings: Findings) -> Chart:
    goals, front, baseline = findings.goals, findings.front, findings.baseline
    bands = np.array([[each.band(row.estimates[goal]) for row in front] for goal, each in enumerate(goals)])
    bands = bands.transpose(0, 2, 1)  # by objective, then as `predict` gives them
    others = np.array([findings.at_eligible(goal)[0] for goal in range(len(goals))])
    base = None if baseline is None else np.array([findings.predict(baseline[None], each)[:, 0] for each in goals])
    if not findings.feasible:
        text = "No setting is known to meet the limits, so there is no trade-off to show yet: only the likeliest."
    elif len(front) == 1:
        text = "One setting is expected to be the best on every objective, so there is no trade-off to make."
    else:
        text = (
            f"Each of these {len(front)} settings gives up something on one objective to gain on another. No tried "
            f"setting{' that is known to meet the limits' * bool(findings.limits)} is expected to beat any of them on "
            "all. Choosing among them is a matter of priorities."
        )
    text += f" The pale bars are {LEVEL:.0%} intervals: where they overlap, the order could be the other way round."

    def draw(pair: list[int], axes: Axes) -> None:
        dots(axes, *others[pair], name="other tried settings" if others.size else None)
        _with_doubt(axes, *bands[pair], joined=len(goals) == 2, name="_")
        ahead = (_LETTER_GAP * goals[pair[0]].goal.sign, _LETTER_GAP * goals[pair[1]].goal.sign)  # no dots lie there
        for letter, place in zip(LETTERS, bands[pair, 0].T, strict=False):
            axes.annotate(letter, place, ahead, textcoords="offset points", ha="center", va="center", color=INK, size=9)
        axes.margins(0.08)
        mark(axes, bands[pair, 0, findings.place], name=findings.tag)
        if base is not None:
            axes.plot(*base[pair, 0], "s", color=INK, label="baseline")
        _finish(axes, *(goals[at] for at in pair))

    def line(name: str, params: Mapping[str, Any], figures: Matrix, holds: float, runs: int) -> list[Cell]:
        limits = [chance(holds)] if findings.limits else []
        return [name, findings.settings(params), *map(Measure.cell, goals, figures), *limits, f"{runs:,}"]

    rows = [
        line(f"Setting {LETTERS[at]}", row.params, bands[..., at], row.feasible_probability, row.runs_here)
        for at, row in enumerate(front)
    ]
    if baseline is not None and base is not None:
        runs = int(findings.runs_at(baseline).sum())
        rows.append(line("Baseline", findings.space.decode(baseline), base, findings.baseline_chance, runs))
    headings = ["", "", *(capitalised(each.name) for each in goals)]
    headings += ["Limits hold"] * bool(findings.limits) + ["Runs"]
    panels = [
        Panel(f"The {goals[second].name} against the {goals[first].name}", partial(draw, [first, second]))
        for first, second in combinations(range(len(goals)), 2)
    ]
    notes = [
        f"Setting {LETTERS[at]}: {note}"
        for at, row in enumerate(front)
        for note in row.notes
        if note not in findings.chosen.notes
    ]
    return Chart(text, panels, Table(headings, rows, findings.place), notes)


def _average_against_risk(findings: Findings) -> Chart:
    point, tried, (goal,) = findings.point, findings.tried, findings.goals
    measures, elsewhere = (goal.aimed(Mean), goal.risk), np.any(tried.points != point, axis=1)
    if not elsewhere.any():
        raise NotReady("no other setting that is allowed has been tried")
    if not (elsewhere & tried.eligible).any():
        lacks = "meet the limits" if findings.limits else "give results reliably"
        raise NotReady(f"no other tried setting is known to {lacks}")
    points, sign = np.vstack([point, tried.points[elsewhere & tried.eligible]]), measures[0].goal.sign
    total = len(points)
    try:
        means = findings.predict(points, measures[0])
        most = _MOST_IF_DEAR if findings.averages else len(points)
        kept = np.union1d(0, np.argsort(-sign * means[0], kind="stable")[:most])
        bands = np.array([means[:, kept], findings.predict(points[kept], measures[1])])
    except ValueError:
        raise NotReady("this study's policy does not estimate both the average and the worst runs") from None
    # A setting about which little is known can look best by accident, and would then be named as such.
    doubt = (bands[:, 2] - bands[:, 1]).sum(axis=0)
    known = doubt <= max(_WILD * np.median(doubt), doubt[0])
    points, bands = points[kept][known], bands[..., known]
    rewards = sign * bands[:, 0].T
    front = undominated(rewards)
    which = "a tried setting" + " that is known to meet the limits" * bool(findings.limits)
    text = f"Each dot is {which}; the best lie towards the {'top right' if sign > 0 else 'bottom left'}. "
    text += _story(findings, measures, points, bands, front)
    # Poor settings would squeeze those worth choosing between into a corner.
    shown = np.ones(len(points), dtype=bool)
    if len(points) >= _CROWD:
        for own in rewards.T:
            shown &= own >= min(np.quantile(own, 1 / 3), own[front].min(), own[0])
    if shown.sum() < total or len(tried.points) < tried.total:
        text += f" Only {shown.sum():,} settings are drawn: the poorest and the least certain are left out."

    def draw(axes: Axes) -> None:
        dots(axes, *bands[:, 0, shown])
        _with_doubt(axes, *bands[..., front], joined=True, name="not beaten on both")
        mark(axes, bands[:, 0, 0], name=findings.tag)
        _finish(axes, *measures)

    return Chart(text, [Panel(f"Average {goal.subject} against its {goal.worst}, for tried settings", draw)])


def _story(findings: Findings, measures: tuple[Measure, Measure], points: Matrix, bands: Matrix, front: Indices) -> str:
    """The recommended setting is the first of the points. Any other is told of by how it differs from that."""
    (goal,), sign = findings.goals, measures[0].goal.sign

    def figures(row: int) -> str:
        mean, tail = (
            each.text(band[0, row], band[2, 0] - band[1, 0]) for each, band in zip(measures, bands, strict=True)
        )
        return f"{mean} on average, and {tail} in its {goal.worst}"

    said, leads = [sentence(f"{findings.called} gives {figures(0)}")], sign * (bands[:, 0] - bands[:, 0, :1])
    if len(points) == 1:
        return f"{said[0]} Too little is known of the others to compare them."
    ends = (front[0], "do better on average", "worse bad runs"), (front[-1], "be safer", "a worse average")
    for axis, (row, way, price) in enumerate(ends):
        gives_up = leads[1 - axis, row] < 0 < leads[axis, row]
        if gives_up and _clearly_better(findings, measures[axis], points[row], bands[axis][:, [row, 0]]):
            said.append(
                f"To {way}, at the price of {price}, set {findings.departures(points[row])}: that gives {figures(row)}."
            )
    if np.all(leads > 0, axis=0).any():
        if goal.objective in [each.objective for each in measures]:
            why = "less is known about it, and the choice goes by a cautious estimate so that luck does not win"
        else:
            why = f"the choice goes by a cautious estimate of the {goal.name}, which is neither of these"
        said.append(f"Where a dot looks better on both counts, it was passed over because {why}.")
    elif len(said) == 1:
        said.append("No other setting is clearly better on either count, so there is no trade-off to make.")
    return " ".join(said)


def _clearly_better(findings: Findings, measure: Measure, point: Matrix, bands: Matrix) -> bool:
    """`bands` are for this point and for the recommended one."""
    if findings.model is None:
        return bool(np.max(measure.goal.sign * bands[1:, 1]) < np.min(measure.goal.sign * bands[1:, 0]))
    found = findings.snapshot.compare(findings.space.decode(point), findings.chosen.params, measure.objective, LEVEL)
    return found.probability_better >= _CLEAR


def _with_doubt(axes: Axes, x: Matrix, y: Matrix, *, joined: bool, name: str) -> None:
    axes.plot(x[0], y[0], "o-" if joined else "o", color=BLUE, markersize=4, label=name, zorder=3)
    if np.isfinite([x, y]).all():
        axes.hlines(y[0], x[1], x[2], color=BLUE, alpha=0.3, linewidth=3, zorder=0.8)
        axes.vlines(x[0], y[1], y[2], color=BLUE, alpha=0.3, linewidth=3, zorder=0.8)


def _finish(axes: Axes, x: Measure, y: Measure) -> None:
    x.scale(axes.xaxis)
    y.scale(axes.yaxis)
    label(axes, x.short_name, y.short_name)
    legend(axes)
