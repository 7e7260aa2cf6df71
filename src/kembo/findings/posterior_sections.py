"""The evidence in a posterior's report."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from kembo._arrays import Vector
from kembo.findings.posterior import PredictiveCheck
from kembo.findings.sections.parts import Mark, Plot, Scale, Section, Table
from kembo.findings.words import number

_BINS, _DOTS = 36, 1000
_MOST_PAIRS, _MOST_SERIES, _MOST_ROWS = 6, 12, 12
_LETTERS = 30  # of labels, along an axis


class Draws(NamedTuple):
    scale: Scale
    posterior: Vector
    prior: Vector


class Series(NamedTuple):
    """An observed array's statistics, each at a place along an axis. With `labels`, the places are times."""

    name: str
    statistics: Sequence[str]
    axis: str
    places: Vector
    labels: Sequence[str] = ()


def marginals(parameters: Sequence[Draws]) -> Section:
    text = "The posterior is what to believe given the data. Where it matches the prior, the data said little."
    return Section(text, list(map(_histogram, parameters)))


def _histogram(parameter: Draws) -> Plot:
    scale, (low, high) = parameter.scale, np.quantile(parameter.posterior, [0.001, 0.999])
    if scale.whole:
        step = np.ceil((high - low + 1) / _BINS)
        edges = np.arange(np.floor(low) - step - 0.5, np.ceil(high) + 2 * step, step)
    else:
        edges = np.geomspace(low, high, _BINS + 1) if scale.log else np.histogram_bin_edges([low, high], _BINS)
    after, before = (np.histogram(each, edges)[0] / len(each) for each in (parameter.posterior, parameter.prior))
    marks = [
        Mark("bars", "estimate", np.array([edges[:-1], edges[1:]]), after, "posterior"),
        Mark("steps", "notable", edges, np.r_[before, before[-1]], "prior"),
    ]
    return Plot(f"The posterior of {scale.name}", scale, Scale("probability", percent=True), marks)


def pairs(parameters: Sequence[Draws]) -> Section:
    """Whole numbers are scattered a little, or their dots would hide each other."""
    from scipy.stats import rankdata

    ranks, rng, plots = rankdata([each.posterior for each in parameters], axis=1), np.random.default_rng(0), []
    links = np.abs(np.corrcoef(ranks + rng.random(ranks.shape)))  # all draws may be equal
    ranked = sorted(combinations(range(len(parameters)), 2), key=lambda pair: -links[pair])
    for x, y in ((parameters[first], parameters[second]) for first, second in ranked[:_MOST_PAIRS]):
        across, up = (each.posterior[:_DOTS] + each.scale.whole * rng.uniform(-0.25, 0.25, _DOTS) for each in (x, y))
        marks = [Mark("dots", "estimate", across, up)]
        plots.append(Plot(f"{y.scale.name} against {x.scale.name}", x.scale, y.scale, marks))
    text = "Each dot is a draw from the posterior. A slanted cloud means that one parameter can make up for the other."
    text += f" These are the {_MOST_PAIRS} most closely linked of {len(ranked)} pairs." * (len(ranked) > _MOST_PAIRS)
    return Section(text, plots)


def predictions(check: PredictiveCheck, arrays: Sequence[Series]) -> Section:
    """A plot for each array, and a table of the readings that are furthest off and of the single numbers."""
    series, rows = arrays[:_MOST_SERIES], []
    drawn = {name for each in series for name in each.statistics}
    times = {name: f" ({at})" for each in series for name, at in zip(each.statistics, each.labels, strict=False)}
    for name in list(dict.fromkeys([*check.outside, *(it for it in check.statistics if it not in drawn)]))[:_MOST_ROWS]:
        at = check.statistics[name]
        seen, low, middle, high = (
            number(it, at.upper - at.lower) for it in (at.observed, at.lower, at.median, at.upper)
        )
        rows.append([name + times.get(name, ""), seen, middle, f"{low} to {high}", f"{at.p_value:.2g}"])
    text = (
        f"The range holds the middle {100 * check.level:g}% of the new runs. Of the observed numbers, "
        f"{len(check.outside):,} of {len(check.statistics):,} lie outside it."
    )
    table = Table(["Furthest off first", "Observed", "Median run", "Range", "p-value"], rows)
    return Section(text, [_band(each, check) for each in series], table if rows else None)


def _band(series: Series, check: PredictiveCheck) -> Plot:
    at, readings = series.places, map(check.statistics.__getitem__, series.statistics)
    observed, lower, median, upper = np.transpose([(it.observed, it.lower, it.median, it.upper) for it in readings])
    marks = [
        Mark("band", "interval", at, np.array([lower, upper]), "new runs"),
        Mark("line", "run", at, median),
        Mark("dots", "notable", at, observed, "observed"),
    ]
    count = max(_LETTERS // max([4, *map(len, series.labels)]), 2) if series.labels else 0
    rows = np.abs(at[:, None] - np.linspace(at[0], at[-1], count)).argmin(axis=0)
    x = Scale(series.axis, whole=True, ticks={at[row]: series.labels[row] for row in rows})
    return Plot(f"The observed {series.name} beside new runs", x, Scale(series.name), marks)
