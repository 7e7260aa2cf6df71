"""How much single runs vary at the chosen setting."""

import numpy as np
from matplotlib.axes import Axes

from kembo._arrays import Vector
from kembo.objectives import Mean, Quantile
from kembo.report.charts import BLUE, ORANGE, PALE, Chart, Panel, label, legend
from kembo.report.findings import Findings, one_for_each_output
from kembo.report.measures import Measure, number
from kembo.report.ticks import number_axis
from kembo.study.wording import chance

_DRAWS, _BINS = 2000, 30
_NOTICEABLE = 1.5  # times the tail's share
_SHOWN = (0.002, 0.998)  # the quantiles that the histogram spans


def distribution(findings: Findings) -> Chart:
    texts, panels = zip(*(_one(findings, each) for each in one_for_each_output(findings.goals)), strict=True)
    return Chart(" ".join([f"Single runs vary, even at {findings.called}.", *texts]), panels)


def _one(findings: Findings, measure: Measure) -> tuple[str, Panel]:
    point, mean, risk = findings.point, measure.aimed(Mean), measure.risk
    draws = findings.snapshot.explainer.quantiles(point, measure.objective.of, (np.arange(_DRAWS) + 0.5) / _DRAWS)
    draws, sign = np.maximum(draws, mean.floor), mean.goal.sign
    edge = measure.aimed(Quantile, level=measure.tail if sign > 0 else 1 - measure.tail)
    (average, *_), (cut, *_), (tail, *ends) = (findings.predict(point[None], each)[:, 0] for each in (mean, edge, risk))
    low, high = np.quantile(draws, [0.1, 0.9], method="nearest")
    is_worst, whole = sign * draws < sign * cut, bool(np.ptp(draws) and np.all(draws % 1 == 0))

    def shown(value: float, doubt: float = 0.0) -> str:
        if whole and value % 1 == 0:
            return f"{value:z,.0f}".replace("-", "−")
        return number(value, max(high - low, doubt))

    if len(values := np.unique(draws)) == 2:
        is_worst = sign * draws < np.max(sign * values)
        rare, usual = sorted(values, key=lambda each: np.count_nonzero(draws == each))
        text = (
            f"Allowing for what is not yet known, the {measure.subject} should be {shown(rare)} in "
            f"{chance(float(np.mean(draws == rare)))} of runs, and otherwise {shown(usual)}."
        )
    else:
        text = (
            f"For {measure.subject}, the best estimate is that the {measure.worst} start at {shown(cut)} and "
            f"average {shown(tail, min(ends[1] - ends[0], abs(tail - cut)))}. Allowing also for what is not yet "
            f"known, 8 runs in 10 should lie between {shown(low)} and {shown(high)}"
        )
        doubtful = is_worst.mean() > _NOTICEABLE * measure.tail
        text += f", and {is_worst.mean():.0%} beyond {shown(cut)}." if doubtful else "."
    first, last = np.quantile(draws, _SHOWN, method="nearest")
    edges = _edges(min(first, cut), max(last, cut), cut, whole, mean.floor)

    def draw(axes: Axes) -> None:
        clipped = np.clip(draws, first, last)
        axes.hist(
            [clipped[~is_worst], clipped[is_worst]],
            edges.tolist(),
            weights=[np.full(np.count_nonzero(part), 1 / len(draws)) for part in (~is_worst, is_worst)],
            stacked=True,
            color=[PALE, ORANGE],
            edgecolor="white",
            label=["", "the worse result" if len(values) == 2 else measure.worst],
        )
        axes.axvline(average, color=BLUE, linewidth=2, label="average")
        number_axis(axes.xaxis, whole=whole)
        number_axis(axes.yaxis, percent=True)
        label(axes, f"{measure.subject} of one run", "share of runs")
        legend(axes)

    return text, Panel(f"Predicted {measure.subject} of single runs at {findings.called}", draw)


def _edges(first: float, last: float, cut: float, whole: bool, floor: float) -> Vector:
    """One falls at the cut. Whole numbers get the same count of values in each bar."""
    width = max((last - first) / _BINS, 1e-9 * abs(cut)) or 1.0
    width, cut = (np.ceil(width), np.floor(cut) + 0.5) if whole else (width, cut)
    edges = cut + width * np.arange(np.floor((first - cut) / width), np.floor((last - cut) / width) + 2)
    return np.unique(np.maximum(edges, floor - 0.5 * whole))
