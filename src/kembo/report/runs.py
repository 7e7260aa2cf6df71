"""Charts with a dot for each run."""

from collections.abc import Iterable
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from kembo._arrays import Mask, Vector
from kembo._words import counted
from kembo.errors import NotReady
from kembo.models.extremes import off_the_chart
from kembo.policies.goal import at_bounds, output_ends
from kembo.report.charts import AMBER, BLUE, GREY, INK, LONGEST_LABEL, ORANGE, RED, Chart, Panel, dots, label, legend
from kembo.report.curves import LIKELY
from kembo.report.findings import LEVEL, Findings, one_for_each_output
from kembo.report.measures import Measure
from kembo.report.ticks import number_axis
from kembo.report.words import sentence, told_apart
from kembo.runs.history import Status

_MOST_STATES = 6
_CLEAR_LINK = 2.5  # standard errors
_FEWEST_TO_JUDGE = 20


def progress(findings: Findings) -> Chart:
    ids = findings.goals[0].usable.ids
    if not len(ids):
        raise NotReady("there are no results yet")
    text, chances = "Each dot is one run's result.", np.full(len(findings.history), np.nan)
    lines: list[Vector | None] = [None] * len(findings.goals)
    try:
        tried = findings.tried
    except NotReady:
        pass
    else:
        lines = [_best_so_far(findings, goal) for goal in range(len(lines))]
        text += _on_the_line(findings)
        if findings.limits:
            chances = np.append(tried.chance, np.nan)[tried.of_trial]
    text += _on_bounds(each.usable.exact for each in findings.goals)
    for measure in one_for_each_output(findings.goals):
        if hidden := int(np.sum(~measure.ordinary)) + len(measure.usable.sentinels):
            text += f" Not drawn, for a {measure.subject} far beyond all the others: {counted(hidden, 'run')}."

    fresh = [id for trials in findings.snapshot.confirmations.values() for id in trials]

    def draw(measure: Measure, best: Vector | None, axes: Axes) -> None:
        results, shown = measure.usable.values, measure.ordinary
        numbers, chance = np.arange(1, len(results) + 1, dtype=float), chances[measure.usable.ids]
        searched = ~np.isin(measure.usable.ids, fresh)
        kinds = {
            "one run": (GREY, searched & ~(chance < LEVEL)),
            "limits in doubt": (AMBER, searched & (chance >= LIKELY) & (chance < LEVEL)),
            "limits likely broken": (RED, searched & (chance < LIKELY)),
            "run to confirm": (INK, ~searched),
        }
        for name, (color, these) in kinds.items():
            if (these := these & shown).any():
                exact = measure.usable.exact[these]
                dots(axes, numbers[these], results[these], color=color, name=name, among=len(numbers), exact=exact)
        number_axis(axes.xaxis, whole=True)
        number_axis(axes.yaxis, whole=_whole(results))
        label(axes, "runs with a result, in order", measure.subject)
        scales = [axes, _second_scale(axes, measure)] if best is not None and measure.is_chance else [axes]
        if best is not None:
            scales[-1].plot(numbers, best, color=BLUE, linewidth=2, drawstyle="steps-post", label="best setting so far")
        legend(*scales)

    pairs = zip(findings.goals, lines, strict=True)
    return Chart(
        text, [Panel(f"{each.subject} of each run, in order", partial(draw, each, best)) for each, best in pairs]
    )


def _on_bounds(exact: Iterable[Mask]) -> str:
    return " A hollow dot is a censored result, drawn at its bound." * (not all(each.all() for each in exact))


def _whole(values: Vector) -> bool:
    return bool(np.ptp(values) and np.all(values % 1 == 0))


def _second_scale(axes: Axes, measure: Measure) -> Axes:
    other = axes.twinx()
    label(other, "", measure.short_name)
    measure.scale(other.yaxis)
    other.spines[:].set_visible(False)
    other.tick_params(axis="y", colors=BLUE, labelsize=9)
    return other


def _on_the_line(findings: Findings) -> str:
    if findings.tried.eligible.any():
        what = "each objective at" if findings.several else f"the {findings.goals[0].name} of"
        among = ", among those known to meet the limits" * bool(findings.limits)
        text = f" The line is {what} the best setting tried by then{among}, as judged today."
    elif findings.tried.total:
        text = " No tried setting is known to meet the limits, so none counts as the best so far."
    else:
        text = " None was made at a setting that is now allowed."
    if not (here := findings.runs_at(findings.point)).any():
        return f"{text} {sentence(f'{findings.called} has not been run')}"
    return f"{text} {sentence(f'{findings.called} was first tried in run {np.argmax(here) + 1:,} of {len(here):,}')}"


def _best_so_far(findings: Findings, goal: int) -> Vector | None:
    """After each run, the estimate at the setting that would be chosen among those tried; NaN until one could be."""
    tried, measure = findings.tried, findings.goals[goal]
    if not tried.eligible.any():
        return None
    merit, estimate = np.full((2, len(tried.points) + 1), [[-np.inf], [np.nan]])  # the last is for trials with no row
    rows = np.flatnonzero(tried.eligible)
    if findings.several:
        estimate[rows] = findings.at_eligible(goal)[0]
        merit[rows] = measure.goal.sign * estimate[rows]
    else:
        found = findings.snapshot.assess(tried.points[rows], LEVEL)
        merit[rows], estimate[rows] = found.merit, np.maximum(measure.goal.sign * found.estimate, measure.floor)
        merit[np.flatnonzero(np.all(tried.points == findings.point, axis=1) & tried.eligible)] = np.inf
    which = tried.of_trial[measure.usable.ids]
    leads = merit[which] >= np.maximum.accumulate(merit[which])
    return estimate[which][np.maximum.accumulate(np.where(leads, np.arange(len(which)), 0))]


def states(findings: Findings) -> Chart:
    history = findings.history
    done, pairs, exact = history.ids(Status.DONE), {}, {}
    values = at_bounds(*(ends := output_ends(history, None, done)))
    shown = np.flatnonzero(~off_the_chart(values))
    for name in history.state_names:
        column = at_bounds(*(own := output_ends(history, name, done)))
        if len(measured := shown[~np.isnan(column[shown])]):
            measured = measured[~off_the_chart(column[measured])]
            pairs[name], exact[name] = (
                (column[measured], values[measured]),
                (np.equal(*own) & np.equal(*ends))[measured],
            )
    if not pairs:
        raise NotReady("no run has reported a state")
    links = {name: _rank_correlation(*pair) for name, pair in pairs.items()}
    names = sorted(links, key=lambda name: -abs(links[name]))[:_MOST_STATES]
    text = f"Each dot is one run: something else measured in it, against its {findings.value_name}."
    text += _on_bounds(exact[name] for name in names)
    if abs(link := links[names[0]]) * np.sqrt(len(pairs[names[0]][0]) - 1) > _CLEAR_LINK:
        text += (
            f" The closest link is with {names[0]}: when that is higher, {findings.value_name} tends to be "
            f"{'higher' if link > 0 else 'lower'} (rank correlation {link:.2f}). A link need not be a cause."
        )
    if len(links) > len(names):
        text += f" These are the {len(names)} most closely linked of {len(links):,}."

    def draw(name: str, title: str, axes: Axes) -> None:
        dots(axes, *pairs[name], color=BLUE, exact=exact[name])
        for axis, values in zip((axes.xaxis, axes.yaxis), pairs[name], strict=True):
            number_axis(axis, whole=_whole(values))
        label(axes, title, findings.value_name)

    titles = zip(names, told_apart(names, LONGEST_LABEL), strict=True)
    return Chart(text, [Panel(f"{findings.value_name} against {name}", partial(draw, name, to)) for name, to in titles])


def _rank_correlation(first: Vector, second: Vector) -> float:
    from scipy.stats import spearmanr

    return float(spearmanr(first, second).statistic) if np.ptp(first) and np.ptp(second) else 0.0


def held_out(findings: Findings) -> Chart:
    if not len(findings.goals[0].usable.ids):
        raise NotReady("there are no results yet")
    verdicts, panels = zip(
        *(_held_out(findings, each) for each in one_for_each_output(findings.goals + findings.limits)), strict=True
    )
    text = (
        "Each run was predicted from the other runs alone. Dots near the diagonal were predicted well, and "
        f"{LEVEL:.0%} should fall inside their predicted range."
    )
    return Chart(" ".join([text, *verdicts]), panels)


def _held_out(findings: Findings, measure: Measure) -> tuple[str, Panel]:
    ids, predicted, lower, upper = findings.snapshot.explainer.left_out(measure.objective.of, LEVEL)
    low, high = output_ends(findings.history, measure.objective.of, ids)
    actual, exact = at_bounds(low, high), low == high
    inside, shown = (lower <= high) & (low <= upper), ~off_the_chart(actual)
    predicted = np.maximum(predicted, 0) if measure.never_negative else predicted
    share, slack = inside.mean(), max(0.05, 2 * np.sqrt(LEVEL * (1 - LEVEL) / len(ids)))
    if len(ids) < _FEWEST_TO_JUDGE:
        verdict = "which is too few runs to judge by"
    elif share < LEVEL - slack:
        verdict = "so the model is too sure of itself: treat its ranges as too narrow"
    else:
        verdict = "so the ranges are on the cautious side" if share > LEVEL + slack else "so the ranges hold up"

    def draw(axes: Axes) -> None:
        for these, color, name in ((inside, BLUE, "inside its range"), (~inside, ORANGE, "outside")):
            rows = these & shown
            dots(axes, predicted[rows], actual[rows], color=color, name=name, among=len(ids), exact=exact[rows])
        ends = [predicted[shown].min(), predicted[shown].max()]
        axes.plot(ends, ends, color=GREY, linewidth=1)
        label(axes, f"predicted {measure.subject}", f"actual {measure.subject}")
        legend(axes)

    paired = " (runs that share a seed count once)" if len(ids) < len(measure.usable.ids) else ""
    text = f"For {measure.subject}, {inside.sum():,} of {len(ids):,} did{paired}, {verdict}.{_on_bounds([exact])}"
    return text, Panel(f"Actual against predicted {measure.subject}", draw)
