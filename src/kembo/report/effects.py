"""Charts with a panel for each control."""

from functools import partial
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from kembo._arrays import Indices, Mask, Vector
from kembo.errors import NotReady
from kembo.report.charts import BLUE, GREY, ORANGE, PALE, Chart, Panel, label, log_scale, mark, name_options
from kembo.report.findings import Findings
from kembo.runs.history import Status
from kembo.space import Candidates, Choice, Parameter
from kembo.study.recommendation import Prediction

_MOST_CONTROLS = 24
_MOST_OPTIONS = 12
_POINTS = 41
_BINS = 6


def effects(findings: Findings) -> Chart:
    space, point, recommendation = findings.space, findings.point, findings.recommendation
    curves: dict[str, tuple[Vector, Prediction, Mask]] = {}
    for column, (name, parameter) in enumerate(space.parameters.items()):
        count = len(parameter.options) if isinstance(parameter, Choice) else _POINTS
        settings = np.union1d(parameter._from_quantiles(np.linspace(0, 1, count)), point[column])
        points = np.tile(point, (len(settings), 1))
        points[:, column] = settings
        allowed = space.contains(points) | isinstance(space.definition, Candidates)
        curves[name] = settings, findings.predict(points), allowed
    swings = {name: float(np.ptp(found.estimate[allowed])) for name, (_, found, allowed) in curves.items()}
    names = sorted(swings, key=lambda name: -swings[name])[:_MOST_CONTROLS]
    ends = np.concatenate([end for name in names for found in [curves[name][1]] for end in (found.lower, found.upper)])
    ends = np.concatenate([ends[np.isfinite(ends)], *(curves[name][1].estimate for name in names)])
    margin = 0.07 * np.ptp(ends) or 0.05 * abs(ends[0]) or 1.0
    low, high = ends.min() - margin, ends.max() + margin
    text = (
        f"The {findings.measure} as one control changes and the others stay as recommended (the diamond). "
        f"Shading is the {100 * recommendation.level:g}% interval; ticks along the bottom are tried settings."
    )
    if len(names) > 1 and swings[names[0]] > recommendation.upper - recommendation.lower:
        text += f" The largest effect is that of {names[0]}: {findings.number(swings[names[0]])} across its range."
    if not all(allowed.all() for _, _, allowed in curves.values()):
        text += " Where the line is dotted, a constraint rules the setting out."
    if len(curves) > len(names):
        text += f" These are the {len(names)} controls that matter most, of {len(curves)}."

    def draw(name: str, axes: Axes) -> None:
        (settings, found, allowed), parameter, column = curves[name], space.parameters[name], space.names.index(name)
        lower, upper, chosen = np.maximum(found.lower, low), np.minimum(found.upper, high), point[column]
        if isinstance(parameter, Choice):
            rank = np.lexsort((-findings.goal.sign * found.estimate, settings != chosen))
            kept = np.sort(rank[:_MOST_OPTIONS])
            at = np.arange(len(kept), dtype=float)
            axes.vlines(at, lower[kept], upper[kept], color=PALE, linewidth=14)
            axes.plot(at, found.estimate[kept], "o", color=BLUE)
            name_options(axes, at.tolist(), [parameter._decode(number) for number in settings[kept]])
            chosen = at[settings[kept] == chosen][0]
        else:
            axes.fill_between(settings, lower, upper, color=PALE, linewidth=0)
            if not allowed.all():
                axes.plot(settings, found.estimate, ":", color=BLUE)
            axes.plot(settings, np.where(allowed, found.estimate, np.nan), color=BLUE, linewidth=2)
            tried = np.unique(findings.history.points[findings.ids, column])
            tried = tried[(tried >= parameter.low) & (tried <= parameter.high)]
            tried = tried[:: len(tried) // 200 + 1]
            axes.plot(tried, np.full(len(tried), low), marker=2, linestyle="", color=GREY, alpha=0.6)
            if parameter.log:
                log_scale(axes)
        mark(axes, chosen, recommendation.estimate)
        axes.set_ylim(low, high)
        label(axes, name, findings.short_measure)

    return Chart(text, [Panel(f"The effect of {name}", partial(draw, name)) for name in names])


def failures(findings: Findings) -> Chart:
    history, space = findings.history, findings.space
    ids = history.ids(Status.DONE, Status.FAILED)
    failed = history.status[ids] == Status.FAILED
    if not failed.any():
        raise NotReady("no run has failed")
    tables: dict[str, tuple[list[str], Vector, Indices]] = {}
    surprise = {}
    for (name, parameter), settings in zip(space.parameters.items(), history.points[ids].T, strict=True):
        labels, bins = _bins(parameter, settings)
        counts = np.bincount(bins, minlength=len(labels))
        rates = np.bincount(bins, failed, len(labels)) / np.maximum(counts, 1)
        tables[name] = labels, rates, counts
        # Pearson's statistic, in standard deviations above what chance would give.
        statistic, freedom = counts @ (rates - failed.mean()) ** 2 / (failed.var() or 1), np.count_nonzero(counts) - 1
        surprise[name] = (statistic - freedom) / np.sqrt(2 * max(int(freedom), 1))
    names = sorted(surprise, key=lambda name: -surprise[name])[:3]
    text = f"{failed.sum():,} of {len(ids):,} runs gave no result ({100 * failed.mean():.3g}%)."
    if surprise[names[0]] > 4 and failed.sum() >= 4:
        labels, rates, _ = tables[names[0]]
        text += f" They are most common where {names[0]} is {labels[int(np.argmax(rates))]}."
    top = 1.15 * np.concatenate([tables[name][1] for name in names]).max()

    def draw(name: str, axes: Axes) -> None:
        labels, rates, counts = tables[name]
        kept = np.sort(np.argsort(-rates, kind="stable")[:_MOST_OPTIONS])
        bars = axes.bar(range(len(kept)), rates[kept], color=ORANGE)
        shares = [f"{rates[at] * counts[at]:.0f}/{counts[at]}" for at in kept]
        axes.bar_label(bars, shares if len(kept) <= _BINS and counts.max() < 1000 else [""] * len(kept), fontsize=8)
        name_options(axes, range(len(kept)), [labels[at] for at in kept])
        axes.set_ylim(0, top)
        axes.set_yticks([tick for tick in axes.get_yticks() if tick <= min(top, 1)])
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0 if top > 0.2 else 1))
        label(axes, name, "runs that failed")

    return Chart(text, [Panel(f"The share of runs that failed, by {name}", partial(draw, name)) for name in names])


def _bins(parameter: Parameter, settings: Vector) -> tuple[list[str], Indices]:
    levels, bins = np.unique(settings, return_inverse=True)
    if isinstance(parameter, Choice):
        return [str(parameter._decode(level)) for level in levels], bins
    if len(levels) <= _BINS:
        return [f"{level:.4g}" for level in levels], bins
    edges = (np.geomspace if parameter.log else np.linspace)(levels[0], levels[-1], _BINS + 1)
    digits = next(
        n for n in range(2, 18) if all(abs(float(f"{e:.{n}g}") - e) <= (edges[1] - edges[0]) / 8 for e in edges)
    )
    edges = np.array([float(f"{edge:.{digits}g}") for edge in edges])
    between = [f"{first:.15g} to {second:.15g}" for first, second in pairwise(edges[1:-1])]
    labels = [f"below {edges[1]:.15g}", *between, f"{edges[-2]:.15g} or more"]
    return labels, np.searchsorted(edges[1:-1], settings, side="right")
