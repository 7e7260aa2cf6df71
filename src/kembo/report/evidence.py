"""The figures behind the verdicts: each limit's margin, and what fresh runs showed."""

import math
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from kembo._arrays import Matrix
from kembo._words import counted
from kembo.errors import NotReady
from kembo.policies.problem import Limit
from kembo.report.charts import BLUE, PALE, RED, Cell, Chart, Noted, Panel, Slots, Table
from kembo.report.findings import LEVEL, Findings
from kembo.report.measures import Measure, bound_of
from kembo.report.words import capitalised, sentence
from kembo.study.confirmation import Measurement
from kembo.study.wording import chance

_GAUGE = 2.0  # inches


def limits(findings: Findings) -> Chart:
    if not findings.limits:
        raise NotReady("the study has no limits on its outputs")
    chosen, fresh, baseline = findings.chosen, findings.own_confirmation, findings.baseline
    rows: list[list[Cell]] = []
    panels = []
    for index, (measure, limit) in enumerate(zip(findings.limits, findings.problem.limits, strict=True)):
        band = measure.band(found := chosen.constraints[index])
        bands = {findings.tag: band}
        if fresh and fresh.constraints[index].runs:
            bands["fresh runs"] = measure.band(fresh.constraints[index])
        if baseline is not None:
            bands["baseline"] = findings.predict(baseline[None], measure)[:, 0]
        draw = partial(_gauge, measure, limit, Slots(list(bands), sideways=True), np.array(list(bands.values())).T)
        panels.append(Panel(f"The {measure.name} beside its limit", draw, _GAUGE))
        margin = limit.goal.sign * band[0] - limit.least
        rows.append(
            [
                Noted(capitalised(measure.name), measure.rule(limit)),
                measure.cell(band),
                Noted(measure.gap(margin, band[2] - band[1]), "to spare" if margin >= 0 else "past the limit"),
                chance(found.probability),
            ]
        )
    text = (
        f"Each limit at {findings.called}. The dot is the estimate and the bar its {LEVEL:.0%} interval; "
        "anything in the red breaks the limit."
    )
    return Chart(text, panels, Table(("Limit", "Expected", "Margin", "Chance that it holds"), rows))


def _gauge(measure: Measure, limit: Limit, slots: Slots, bands: Matrix, axes: Axes) -> None:
    bound, places = bound_of(limit), np.arange(bands.shape[1])
    every = np.append(bands[np.isfinite(bands)], bound)
    margin = 0.15 * (np.ptp(every) or abs(bound) or 1.0)
    ends = max(every.min() - margin, measure.floor - margin / 4), every.max() + margin
    estimate, lower, upper = np.clip(bands, *ends)
    axes.hlines(places, lower, upper, color=PALE, linewidth=11)
    axes.plot(estimate, places, "o", color=BLUE)
    axes.axvline(bound, color=RED, linewidth=1.5, label="limit")
    axes.axvspan(bound, ends[limit.goal.sign < 0], color=RED, alpha=0.15, linewidth=0, zorder=0)
    axes.set_xlim(*ends)
    measure.scale(axes.xaxis)
    slots.label(axes, "", measure.short_name)


def fresh_runs(findings: Findings) -> Chart:
    found = findings.confirmation
    assert found is not None
    headings = ["", "This setting", *(["Its baseline", "Difference"] if found.against is not None else []), "Verdict"]
    rows: list[list[Cell]] = [["Controls", findings.settings(found.params)]]
    rows[0] += [] if found.against is None else [findings.settings(found.against)]
    for goal, measure in enumerate(findings.goals):
        rows.append([capitalised(measure.name), _cell(measure, found.estimates[goal])])
        if found.against is not None:
            difference = found.differences[goal]
            rows[-1] += [_cell(measure, found.baseline[goal]), _difference(measure, difference)]
            rows[-1] += [str(difference.verdict)]
    for measure, limit, measured in zip(findings.limits, findings.problem.limits, found.constraints, strict=True):
        rows.append([Noted(capitalised(measure.name), measure.rule(limit)), _cell(measure, measured)])
        rows[-1] += [""] * (len(headings) - 3) + [str(measured.verdict)]
    headings = headings[: max(map(len, rows))]
    made = counted(found.runs + found.failures, "fresh run")
    text = f"{made}, judged alone: they owe nothing to the model or to the search's luck."
    if found.against is not None:
        text += " Each pair of runs, one of each setting, shared a seed."
    text += f" With each figure is its {found.level:.0%} interval."
    table = Table(headings, [row + [""] * (len(headings) - len(row)) for row in rows])
    return Chart(text, [], table, [*map(sentence, found.notes), *found._assumptions])


def _cell(measure: Measure, found: Measurement) -> Cell:
    if math.isnan(found.estimate):
        return "no results"
    return measure.cell(measure.band(found), ", from too few runs" * found.too_few)


def _difference(measure: Measure, found: Measurement) -> Cell:
    if math.isnan(found.estimate):
        return "no results"
    width = found.upper - found.lower
    return Noted(measure.change(found.estimate, width), measure.between(found.lower, found.upper))
