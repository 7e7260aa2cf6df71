"""An inference's report: the parameters, and whether the fitted simulator reproduces the data."""

from collections import Counter
from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.stats import rankdata

from kembo._arrays import Indices, Matrix, Vector, own_errstate
from kembo._words import counted
from kembo.findings.sections.parts import Table
from kembo.findings.verdicts import Answer, Verdict
from kembo.findings.words import number, sentence, shortened
from kembo.inference.diagnostics import MISFIT
from kembo.inference.posterior import Particulars, Posterior, particulars
from kembo.report.charts import BLUE, GREY, ORANGE, PALE, Chart, Panel, dots, label, legend
from kembo.report.layout import render, section
from kembo.report.ticks import number_axis

if TYPE_CHECKING:
    import pandas as pd

_BINS, _DOTS = 36, 1000
_MOST_PAIRS, _MOST_SERIES, _MOST_ROWS = 6, 12, 12
_BANDED = ["observed", "lower", "median", "upper"]


class _Parameter(NamedTuple):
    name: str
    draws: Vector
    prior: Vector  # draws too
    whole: bool
    log: bool


@own_errstate()
def posterior_to_html(
    posterior: Posterior, *, check: "pd.DataFrame | None" = None, title: str = "Inference report"
) -> str:
    """The report, to save as UTF-8. `check` is what `posterior.check` returned; no simulator is run here."""
    if not isinstance(posterior, Posterior):
        raise TypeError(f"posterior must be what kembo.infer returned, got {type(posterior).__name__}")
    found, runs = particulars(posterior), posterior.table()
    names = list(found.observation.statistics)
    if check is not None and ("overall_p_value" not in getattr(check, "columns", ()) or list(check.index) != names):
        raise ValueError("check must be the table that this posterior's `check` returned")
    parameters = _parameters(found)
    charts = {"What the data say of each parameter": _marginals(parameters)}
    if len(parameters) > 1:
        charts["How the parameters go together"] = _pairs(parameters)
    sections = [section(heading, chart) for heading, chart in charts.items()]
    if check is not None:
        sections.append(section("The data beside new runs", _predictions(found, check)))
    reasons = Counter(runs["reason"][runs["status"] == "failed"])
    if reasons:
        rows = [[f"{count:,}", shortened(reason, 200)] for reason, count in reasons.most_common(_MOST_ROWS)]
        text = "The observed data did not fail, so the posterior shuns parameters that tend to."
        sections.append(section("Failed runs", Chart(text, [], Table(["Runs", "Reason"], rows))))
    return render(
        "posterior.html",
        sections=sections,
        absent=[],
        title=title,
        observed=counted(len(names), "observed number"),
        done=int((runs["status"] == "done").sum()),
        failed=reasons.total(),
        parameters=_summary(posterior.summary(), found),
        verdict=Verdict("Does the simulator reproduce the data?", *_reproduced(check)),
        warnings=[sentence(note.text) for note in found.notes if note.serious],
        notes=[sentence(note.text) for note in found.notes if not note.serious],
    )


def _parameters(found: Particulars) -> list[_Parameter]:
    prior, parameters = found.prior, []
    before = prior.values(prior.design(4 * len(found.draws), np.random.default_rng(0)))
    for name, draws, others in zip(prior.names, found.draws.T, before.T, strict=True):
        if name in prior.varying:
            low, high = np.quantile(draws, [0.001, 0.999])
            log = name in prior.logarithmic and 0 < 10 * low < high
            parameters.append(_Parameter(name, draws, others, name in prior.whole, log))
    return parameters


def _summary(summary: "pd.DataFrame", found: Particulars) -> Table:
    rows = []
    for name, row in summary.iterrows():
        if name not in found.prior.varying:
            rows.append([name, f"{row['median']:.12g} (fixed)", "", "", ""])
            continue
        texts = {key: number(value, row["upper"] - row["lower"]) for key, value in row.items()}
        if name in found.prior.whole:
            texts |= {key: f"{round(row[key]):,}" for key in ("lower", "median", "upper")}
        rows.append([name, texts["median"], f"{texts['lower']} to {texts['upper']}", texts["mean"], texts["sd"]])
    return Table(["Parameter", "Median", "90% interval", "Mean", "Standard deviation"], rows)


def _reproduced(check: "pd.DataFrame | None") -> Answer:
    if check is None:
        return "Not checked", "That takes new runs at the fitted parameters.", "plain"
    chance, runs = check["overall_p_value"].iloc[0], int(check["runs"].iloc[0])
    beside = f"{counted(runs, 'new run')} at the fitted parameters (p = {chance:.2g})"
    if chance <= MISFIT:
        return "No", f"The data stand out from {beside}, so the intervals may mislead.", "bad"
    if 1 / (runs + 1) > MISFIT:
        return "Too few runs to tell", f"There are only {beside}.", "unsure"
    return "No misfit found", f"The data do not stand out from {beside}. Other models may fit too.", "good"


def _marginals(parameters: list[_Parameter]) -> Chart:
    text = "The posterior is what to believe given the data. Where it matches the prior, the data said little."
    return Chart(text, [Panel(f"The posterior of {each.name}", partial(_histogram, each)) for each in parameters])


def _histogram(parameter: _Parameter, axes: Axes) -> None:
    low, high = np.quantile(parameter.draws, [0.001, 0.999])
    if parameter.whole:
        step = np.ceil((high - low + 1) / _BINS)
        edges = np.arange(np.floor(low) - step - 0.5, np.ceil(high) + 2 * step, step)
    elif parameter.log:
        edges = np.geomspace(low, high, _BINS + 1)
    else:
        edges = np.histogram_bin_edges([low, high], _BINS)
    after, before = (np.histogram(each, edges)[0] / len(each) for each in (parameter.draws, parameter.prior))
    axes.stairs(after, edges, fill=True, color=BLUE, label="posterior")
    axes.stairs(before, edges, baseline=None, color=ORANGE, linewidth=1.5, label="prior")
    axes.set_xscale("log" if parameter.log else "linear")
    number_axis(axes.xaxis, whole=parameter.whole, log=parameter.log)
    axes.set_yticks([])
    label(axes, parameter.name, "probability")
    legend(axes)


def _pairs(parameters: list[_Parameter]) -> Chart:
    ranks = rankdata([each.draws for each in parameters], axis=1)
    links = np.abs(np.corrcoef(ranks + np.random.default_rng(0).random(ranks.shape)))  # all draws may be equal
    pairs = sorted(combinations(range(len(parameters)), 2), key=lambda pair: -links[pair])
    text = "Each dot is a draw from the posterior. A slanted cloud means that one parameter can make up for the other."
    text += f" These are the {_MOST_PAIRS} most closely linked of {len(pairs)} pairs." * (len(pairs) > _MOST_PAIRS)
    shown = [(parameters[first], parameters[second]) for first, second in pairs[:_MOST_PAIRS]]
    return Chart(text, [Panel(f"{y.name} against {x.name}", partial(_cloud, x, y)) for x, y in shown])


def _cloud(x: _Parameter, y: _Parameter, axes: Axes) -> None:
    """Whole numbers are scattered a little, or their dots would hide each other."""
    shifts = np.random.default_rng(0).uniform(-0.25, 0.25, (2, _DOTS))
    dots(axes, x.draws[:_DOTS] + x.whole * shifts[0], y.draws[:_DOTS] + y.whole * shifts[1], color=BLUE)
    for each, axis, set_scale in ((x, axes.xaxis, axes.set_xscale), (y, axes.yaxis, axes.set_yscale)):
        set_scale("log" if each.log else "linear")
        number_axis(axis, whole=each.whole, log=each.log)
    label(axes, x.name, y.name)


def _predictions(found: Particulars, check: "pd.DataFrame") -> Chart:
    """A panel for each array, and a table of the single numbers and of the readings that are furthest off."""
    figures, panels, in_arrays = check[_BANDED].to_numpy(), [], np.zeros(len(check), dtype=bool)
    for name, places in list(found.observation.arrays.items())[:_MOST_SERIES]:
        in_arrays[places] = True
        at = np.flatnonzero(~np.isnan(found.observation.layout.arrays[name]))
        draw = partial(_band, name or "data", at, figures[places.ravel()[at]])
        panels.append(Panel(f"The observed {name or 'data'} beside new runs", draw))
    observed, lower, median, upper = figures.T
    misses = np.abs(observed - median) / (upper - lower + 1e-12 * np.abs(median) + 1e-300)
    outside = (observed < lower) | (observed > upper)
    listed = [at for at in np.argsort(-misses, kind="stable") if outside[at] or not in_arrays[at]][:_MOST_ROWS]
    rows = []
    for at in listed:
        seen, low, middle, high = (number(each, upper[at] - lower[at]) for each in figures[at])
        rows.append([check.index[at], seen, middle, f"{low} to {high}", f"{check['p_value'].iloc[at]:.2g}"])
    level = f"{100 * check.attrs['level']:g}% " if "level" in check.attrs else ""
    text = (
        f"The range holds the middle {level}of the new runs. Of the observed numbers, {outside.sum():,} of "
        f"{len(check):,} lie outside it; a few do by chance."
    )
    table = Table(["Furthest off first", "Observed", "Median run", "Range", "p-value"], rows)
    return Chart(text, panels, table if rows else None)


def _band(name: str, at: Indices, figures: Matrix, axes: Axes) -> None:
    """`figures` has a row for each reading that is not missing, and `at` gives its position in the array."""
    observed, lower, median, upper = figures.T
    axes.fill_between(at, lower, upper, color=PALE, linewidth=0, label="new runs", rasterized=len(at) > _DOTS)
    axes.plot(at, median, color=GREY, linewidth=1)
    dots(axes, at.astype(float), observed, color=ORANGE, name="observed")
    number_axis(axes.xaxis, whole=True)
    label(axes, "reading, from 0", name)
    legend(axes)
