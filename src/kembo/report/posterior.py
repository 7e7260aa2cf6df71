"""An inference's report: the parameters, and whether the fitted simulator reproduces the data."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from kembo._arrays import own_errstate
from kembo.findings.posterior import Check, Draws, Plots, Series, failure_rows, parameter_rows
from kembo.inference.posterior import Posterior
from kembo.report.charts import BLUE, GREY, ORANGE, PALE, Chart, Panel, Table, dots, label, legend
from kembo.report.layout import render, section
from kembo.report.ticks import number_axis
from kembo.report.words import sentence
from kembo.study.wording import rounded

if TYPE_CHECKING:
    import pandas as pd

_BINS, _DOTS = 36, 1000
_MOST_PAIRS, _MOST_SERIES, _MOST_ROWS = 6, 12, 12


@own_errstate()
def posterior_to_html(
    posterior: Posterior, *, check: "pd.DataFrame | None" = None, title: str = "Inference report"
) -> str:
    """The report, to save as UTF-8. `check` is what `posterior.check` returned; no simulator is run here."""
    if not isinstance(posterior, Posterior):
        raise TypeError(f"posterior must be what kembo.infer returned, got {type(posterior).__name__}")
    found = posterior.findings(check=check)
    plots = found._plots
    text = "The posterior is what to believe given the data. Where it matches the prior, the data said little."
    panels = [Panel(f"The posterior of {each.name}", partial(_histogram, each)) for each in plots.draws]
    sections = [section("What the data say of each parameter", Chart(text, panels))]
    if plots.pairs:
        sections.append(section("How the parameters go together", _pairs(plots)))
    if found.check:
        sections.append(section("The data beside new runs", _predictions(found.check, plots)))
    if found.failures:
        text = "The observed data did not fail, so a failure on purpose is evidence. An accident is left out."
        sections.append(section("Failed runs", Chart(text, [], _table(failure_rows(found)))))
    content = {"found": found, "parameters": _table(parameter_rows(found)), "sentence": sentence}
    return render("posterior.html", sections=sections, absent=[], title=title, **content)


def _table(rows: list[list[str]]) -> Table:
    return Table(rows[0], rows[1:])


def _histogram(parameter: Draws, axes: Axes) -> None:
    low, high = np.quantile(parameter.posterior, [0.001, 0.999])
    if parameter.whole:
        step = np.ceil((high - low + 1) / _BINS)
        edges = np.arange(np.floor(low) - step - 0.5, np.ceil(high) + 2 * step, step)
    else:
        edges = np.geomspace(low, high, _BINS + 1) if parameter.log else np.histogram_bin_edges([low, high], _BINS)
    after, before = (np.histogram(each, edges)[0] / len(each) for each in (parameter.posterior, parameter.prior))
    axes.stairs(after, edges, fill=True, color=BLUE, label="posterior")
    axes.stairs(before, edges, baseline=None, color=ORANGE, linewidth=1.5, label="prior")
    axes.set_xscale("log" if parameter.log else "linear")
    number_axis(axes.xaxis, whole=parameter.whole, log=parameter.log)
    axes.set_yticks([])
    label(axes, parameter.name, "probability")
    legend(axes)


def _pairs(plots: Plots) -> Chart:
    count, shown = len(plots.pairs), plots.pairs[:_MOST_PAIRS]
    text = "Each dot is a draw from the posterior. A slanted cloud means that one parameter can make up for the other."
    text += f" These are the {_MOST_PAIRS} most closely linked of {count} pairs." * (count > _MOST_PAIRS)
    return Chart(text, [Panel(f"{y.name} against {x.name}", partial(_cloud, x, y)) for x, y in shown])


def _cloud(x: Draws, y: Draws, axes: Axes) -> None:
    """Whole numbers are scattered a little, or their dots would hide each other."""
    shifts = np.random.default_rng(0).uniform(-0.25, 0.25, (2, _DOTS))
    dots(axes, x.posterior[:_DOTS] + x.whole * shifts[0], y.posterior[:_DOTS] + y.whole * shifts[1], color=BLUE)
    for each, axis, set_scale in ((x, axes.xaxis, axes.set_xscale), (y, axes.yaxis, axes.set_yscale)):
        set_scale("log" if each.log else "linear")
        number_axis(axis, whole=each.whole, log=each.log)
    label(axes, x.name, y.name)


def _predictions(check: Check, plots: Plots) -> Chart:
    """A panel for each array, and a table of the readings that are furthest off and of the single numbers."""
    series, rows = plots.series[:_MOST_SERIES], []
    panels = [Panel(f"The observed {each.name} beside new runs", partial(_band, each, check)) for each in series]
    drawn = {name for each in series for name in each.statistics}
    times = {name: f" ({at})" for each in series for name, at in zip(each.statistics, each.labels or (), strict=False)}
    for name in list(dict.fromkeys([*check.outside, *(n for n in check.statistics if n not in drawn)]))[:_MOST_ROWS]:
        at = check.statistics[name]
        seen, low, middle, high = (
            rounded(n, at.upper - at.lower) for n in (at.observed, at.lower, at.median, at.upper)
        )
        rows.append([name + times.get(name, ""), seen, middle, f"{low} to {high}", f"{at.p_value:.2g}"])
    text = (
        f"The range holds the middle {check.level:.0%} of the new runs. Of the observed numbers, "
        f"{len(check.outside):,} of {len(check.statistics):,} lie outside it."
    )
    table = Table(["Furthest off first", "Observed", "Median run", "Range", "p-value"], rows)
    return Chart(text, panels, table if rows else None)


def _band(series: Series, check: Check, axes: Axes) -> None:
    at, readings = series.places, map(check.statistics.__getitem__, series.statistics)
    observed, lower, median, upper = np.transpose([(r.observed, r.lower, r.median, r.upper) for r in readings])
    axes.fill_between(at, lower, upper, color=PALE, linewidth=0, label="new runs", rasterized=len(at) > _DOTS)
    axes.plot(at, median, color=GREY, linewidth=1)
    dots(axes, at, observed, color=ORANGE, name="observed")
    number_axis(axes.xaxis, whole=True)
    if series.labels:
        count = 5 if max(map(len, series.labels)) < 6 else 3 if max(map(len, series.labels)) < 12 else 2
        ticks = np.unique(np.abs(at[:, None] - np.linspace(at[0], at[-1], count)).argmin(axis=0))
        axes.set_xticks(at[ticks], [series.labels[tick] for tick in ticks], parse_math=False)
    label(axes, series.axis, series.name)
    legend(axes)
