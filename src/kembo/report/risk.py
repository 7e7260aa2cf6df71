"""Charts of how much single runs vary."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from kembo._arrays import Indices, Vector
from kembo.errors import NotReady
from kembo.objectives import Mean, Quantile
from kembo.report.charts import BLUE, ORANGE, PALE, Chart, Panel, dots, label, legend, mark, printable
from kembo.report.findings import Findings
from kembo.study.wording import settings

_MOST_SETTINGS = 400
_NOTICEABLE = 1.2  # times the tail's share
_SHOWN = (0.002, 0.998)  # the quantiles that the histogram spans


def distribution(findings: Findings) -> Chart:
    draws, sign, number = findings.draws, findings.goal.sign, findings.result
    edge = findings.aimed(Quantile, level=findings.tail if sign > 0 else 1 - findings.tail)
    average, cut, tail = (
        float(findings.predict(findings.point[None], objective).estimate[0])
        for objective in (findings.aimed(Mean), edge, findings.risk)
    )
    low, high = np.quantile(draws, [0.1, 0.9], method="nearest")
    text = (
        f"Single runs vary. At the recommended setting, 8 runs in 10 should give between {number(low)} and "
        f"{number(high)}, allowing for what is not yet known. The best estimate is that the {findings.worst} start "
        f"at {number(cut)} and average {number(tail)}."
    )
    if (beyond := np.mean(sign * draws < sign * cut)) > _NOTICEABLE * findings.tail:
        text += f" That is itself in doubt, so {beyond:.0%} of the predicted runs lie past it."
    first, last = np.quantile(draws, _SHOWN, method="nearest")
    first, last = min(first, cut), max(last, cut)
    width = max((last - first) / np.clip(np.sqrt(len(draws)) * 1.5, 6, 30), 1e-9 * abs(cut)) or 1.0
    edges = cut + width * np.arange(np.floor((first - cut) / width), np.floor((last - cut) / width) + 2)

    def draw(axes: Axes) -> None:
        shown = np.clip(draws, first, last)
        is_worst = sign * draws < sign * cut
        axes.hist(
            [shown[~is_worst], shown[is_worst]],
            edges.tolist(),
            weights=[np.full(np.count_nonzero(part), 1 / len(draws)) for part in (~is_worst, is_worst)],
            stacked=True,
            color=[PALE, ORANGE],
            edgecolor="white",
            label=["", findings.worst],
        )
        axes.axvline(average, color=BLUE, linewidth=2, label="average")
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        axes.locator_params(axis="y", steps=[1, 2, 5, 10])
        label(axes, f"{findings.subject} of one run", "share of runs")
        legend(axes)

    return Chart(text, [Panel(f"Predicted {findings.subject} of single runs at the recommended setting", draw)])


def trade_off(findings: Findings) -> Chart:
    point, sign = findings.point, findings.goal.sign
    tried = findings.history.points[findings.ids]
    tried = tried[np.sort(np.unique(tried, axis=0, return_index=True)[1])]
    tried = tried[findings.space.contains(tried) & np.any(tried != point, axis=1)]
    if not len(tried):
        raise NotReady("only one setting has been tried")
    total = len(tried) + 1
    points = np.vstack([point, tried[:: -(-len(tried) // _MOST_SETTINGS)]])
    try:
        mean, tail = (findings.predict(points, objective) for objective in (findings.aimed(Mean), findings.risk))
    except ValueError:
        raise NotReady("this study's policy does not estimate both the average and the worst runs") from None
    # A setting about which little is known can look best by accident, and would then be named as such.
    doubt = mean.upper - mean.lower + tail.upper - tail.lower
    known = doubt <= max(3 * np.median(doubt), doubt[0])
    points, means, tails = points[known], mean.estimate[known], tail.estimate[known]
    front = _front(sign * means, sign * tails)
    best, safest, number = front[0], front[-1], findings.result
    text = f"Each dot is a tried setting; the best lie towards the {'top right' if sign > 0 else 'bottom left'}. "
    if number(tails[best]) == number(tails[safest]) or number(means[best]) == number(means[safest]):
        text += f"The best setting on average is about the best in its {findings.worst} too: there is no trade-off."
    else:
        text += (
            f"The best on average gives {number(means[best])}, and {number(tails[best])} in its {findings.worst}. "
            f"The safest gives {number(means[safest])} on average, and {number(tails[safest])} in its {findings.worst}."
        )
        other, which = (best, "best on average") if safest == 0 else (safest, "safest")
        text += f" The {which} is {printable(settings(findings.space.decode(points[other])), 160)}."
    # Poor settings would squeeze those worth choosing between into a corner.
    shown = np.ones(len(points), dtype=bool)
    for rewards in (sign * means, sign * tails) if len(points) >= 40 else ():
        shown &= rewards >= min(np.quantile(rewards, 1 / 3), rewards[front].min(), rewards[0])
    if shown.sum() < total:
        text += f" Shown are {shown.sum():,} of {total:,} settings, leaving out the poorest and least certain."

    def draw(axes: Axes) -> None:
        dots(axes, means[shown], tails[shown])
        axes.plot(means[front], tails[front], "o-", color=BLUE, markersize=4, label="not beaten on both")
        mark(axes, means[0], tails[0])
        label(axes, f"average {findings.subject}", f"average of the {findings.worst}")
        legend(axes)

    return Chart(text, [Panel(f"Average {findings.subject} against its {findings.worst}, for tried settings", draw)])


def _front(first: Vector, second: Vector) -> Indices:
    """The points that no other beats in both rewards, from the best in the first to the best in the second."""
    order = np.lexsort((-second, -first))
    before = np.maximum.accumulate(np.append(-np.inf, second[order][:-1]))
    return order[second[order] > before]
