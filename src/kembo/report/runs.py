"""Charts with a dot for each run."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from kembo._arrays import Vector
from kembo.errors import NotReady
from kembo.models.extremes import off_the_chart
from kembo.report.charts import BLUE, GREY, ORANGE, Chart, Panel, dots, label, legend
from kembo.report.findings import LEVEL, Findings
from kembo.runs.history import Status

_MOST_STATES = 6
_MOST_ASSESSED = 200


def progress(findings: Findings) -> Chart:
    if not len(findings.ids):
        raise NotReady("there are no results yet")
    numbers, shown = np.arange(1, len(findings.ids) + 1, dtype=float), findings.ordinary
    text = "Each dot is one run's result."
    try:
        best, reached = _best_so_far(findings)
        text += (
            f" The line is the {findings.measure} of the best setting tried by then, as judged today."
            f" The recommended setting was first tried in run {reached:,} of {len(numbers):,}."
        )
    except NotReady:
        best = None
    if findings.hidden:
        text += f" Results far beyond all the others are not drawn: {findings.hidden:,}."

    def draw(axes: Axes) -> None:
        dots(axes, numbers[shown], findings.results[shown], name="one run")
        if best is not None:
            own = axes if findings.objective._in_own_units else _second_scale(axes, findings.short_measure)
            own.plot(numbers, best, color=BLUE, linewidth=2, drawstyle="steps-post", label="best setting so far")
        axes.xaxis.set_major_locator(MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
        label(axes, "runs with a result, in order", findings.subject)
        legend(axes)

    return Chart(text, [Panel(f"{findings.subject} of each run, in order", draw)])


def _second_scale(axes: Axes, name: str) -> Axes:
    other = axes.twinx()
    label(other, "", name)
    other.tick_params(axis="y", colors=BLUE)
    return other


def _best_so_far(findings: Findings) -> tuple[Vector, int]:
    """After each run, the estimate at the setting that would be recommended among those tried; and when it settled."""
    points = findings.history.points[findings.ids]
    reached = int(np.argmax(np.all(points == findings.point, axis=1))) + 1
    tried, which = np.unique(points[:reached], axis=0, return_inverse=True)
    which = which.ravel()
    # The earliest settings and the best ones give the line its shape, so the rest may be thinned.
    some = np.union1d(which[:_MOST_ASSESSED], which[:: reached // _MOST_ASSESSED + 1])
    some = np.union1d(some, findings.snapshot.contenders(tried))
    found, merit, estimate = findings.snapshot.assess(tried[some], LEVEL), *np.full((2, len(tried)), -np.inf)
    merit[some], estimate[some] = found.merit, found.estimate
    merit = np.where(findings.space.contains(tried), merit, -np.inf)[which]
    incumbent = np.maximum.accumulate(np.where(merit >= np.maximum.accumulate(merit), np.arange(reached), 0))
    best = np.full(len(points), findings.recommendation.estimate)
    best[: reached - 1] = np.where(merit > -np.inf, findings.goal.sign * estimate[which], np.nan)[incumbent][:-1]
    return best, reached


def states(findings: Findings) -> Chart:
    history = findings.history
    done = history.ids(Status.DONE)
    done = done[~off_the_chart(history.values[done])]
    pairs = {}
    for name, column in zip(history.state_names, history.states[done].T, strict=True):
        if (measured := ~np.isnan(column)).any():
            pairs[name] = column[measured], history.values[done][measured]
    if not pairs:
        raise NotReady("no run has reported a state")
    links = {name: _rank_correlation(*pair) for name, pair in pairs.items()}
    names = sorted(links, key=lambda name: -abs(links[name]))[:_MOST_STATES]
    text = f"Each dot is one run: something else measured in it, against its {findings.value_name}."
    if abs(link := links[names[0]]) * np.sqrt(len(pairs[names[0]][0]) - 1) > 2.5:
        text += (
            f" The closest link is with {names[0]}: when that is higher, {findings.value_name} tends to be "
            f"{'higher' if link > 0 else 'lower'} (rank correlation {link:.2f}). A link need not be a cause."
        )
    if len(links) > len(names):
        text += f" These are the {len(names)} most closely linked of {len(links):,}."

    def draw(name: str, axes: Axes) -> None:
        dots(axes, *pairs[name], color=BLUE)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        label(axes, name, findings.value_name)

    return Chart(text, [Panel(f"{findings.value_name} against {name}", partial(draw, name)) for name in names])


def _rank_correlation(first: Vector, second: Vector) -> float:
    from scipy.stats import spearmanr

    return float(spearmanr(first, second).statistic) if np.ptp(first) and np.ptp(second) else 0.0


def held_out(findings: Findings) -> Chart:
    if not len(findings.ids):
        raise NotReady("there are no results yet")
    ids, predicted, lower, upper = findings.snapshot.explainer.left_out(findings.objective.of, LEVEL)
    actual, shown = findings.results, findings.ordinary
    inside = (lower <= actual) & (actual <= upper)
    share, slack = inside.mean(), max(0.05, 2 * np.sqrt(LEVEL * (1 - LEVEL) / len(ids)))
    if len(ids) < 20:
        verdict = "That is too few runs to judge by."
    elif share < LEVEL - slack:
        verdict = "So the model is too sure of itself: treat its ranges as too narrow."
    else:
        verdict = "So the ranges are on the cautious side." if share > LEVEL + slack else "So the ranges hold up."
    text = (
        f"Each of {len(ids):,} runs was predicted from the other runs alone; dots near the diagonal were predicted "
        f"well. {share:.0%} fell inside their predicted range, where {LEVEL:.0%} should. {verdict}"
    )

    def draw(axes: Axes) -> None:
        x, y = predicted, actual
        for chosen, color, name in ((inside, BLUE, "inside its range"), (~inside, ORANGE, "outside")):
            dots(axes, x[chosen & shown], y[chosen & shown], color=color, name=name, among=len(ids))
        ends = [x[shown].min(), x[shown].max()]
        axes.plot(ends, ends, color=GREY, linewidth=1)
        label(axes, f"predicted {findings.subject}", f"actual {findings.subject}")
        legend(axes)

    return Chart(text, [Panel(f"Actual against predicted {findings.subject}", draw)])
