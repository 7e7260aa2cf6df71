"""Where runs failed, and why."""

import re
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from kembo._arrays import Indices, Vector
from kembo._words import counted
from kembo.errors import NotReady
from kembo.report.charts import LONGEST_LABEL, ORANGE, Cell, Chart, Noted, Slots, Table
from kembo.report.curves import MOST_OPTIONS
from kembo.report.findings import Findings, exact
from kembo.report.ticks import number_axis
from kembo.report.words import shortened, told_apart
from kembo.runs.history import Status
from kembo.space import Choice, Int, Parameter

_BINS, _MOST_CONTROLS = 6, 3
_CLEAR, _FEWEST_FAILED = 4, 4  # standard deviations, and runs, that show where failures gather
_MOST_REASONS, _LONGEST_REASON, _TRIALS_NAMED = 8, 240, 4
_MOST_CODES = 3  # so few variants of a reason, each recurring, are different causes, as exit codes are
_RUN_FOLDER = re.compile(r" \(see [^/]+\.runs/[\d-]+\)$")
_DETAIL = re.compile(r"\S*[/\\]\S+|[-+]?[\w.]*\d[\w.+-]*")  # a path; a number, or any word with a digit


class _Tally(NamedTuple):
    labels: list[str]
    failed: Indices
    runs: Indices


def failures(findings: Findings) -> Chart:
    history, space = findings.history, findings.space
    ids = history.ids(Status.DONE, Status.FAILED)
    failed = history.status[ids] == Status.FAILED
    if not failed.any():
        raise NotReady("no run has failed")
    tallies, rates, overdispersion = {}, {}, {}
    for (name, parameter), settings in zip(space.parameters.items(), history.points[ids].T, strict=True):
        labels, bins = _bins(parameter, settings)
        counts, lost = (np.bincount(some, minlength=len(labels)) for some in (bins, bins[failed]))
        tallies[name], rates[name] = _Tally(labels, lost, counts), lost / np.maximum(counts, 1)
        # Pearson's statistic, in standard deviations above what chance would give.
        statistic = counts @ (rates[name] - failed.mean()) ** 2 / (failed.var() or 1)
        degrees_of_freedom = int(np.count_nonzero(counts)) - 1
        overdispersion[name] = (statistic - degrees_of_freedom) / np.sqrt(2 * max(degrees_of_freedom, 1))
    names = sorted(overdispersion, key=lambda name: -overdispersion[name])[:_MOST_CONTROLS]
    text = f"{failed.sum():,} of {counted(len(ids), 'run')} gave no result ({100 * failed.mean():.3g}%)."
    if overdispersion[first := names[0]] > _CLEAR and failed.sum() >= _FEWEST_FAILED:
        text += f" They are most common where {first} is {tallies[first].labels[int(np.argmax(rates[first]))]}."
        text += " The other plots may show only chance." * any(overdispersion[name] <= _CLEAR for name in names)
    else:
        text += " No control clearly accounts for them: the differences below may be chance."
    top, panels, notes = max(rates[name].max() for name in names), [], []

    def draw(name: str, title: str, kept: Indices, slots: Slots, axes: Axes) -> None:
        tally, axis = tallies[name], axes.xaxis if slots.sideways else axes.yaxis
        bars = (axes.barh if slots.sideways else axes.bar)(range(len(kept)), rates[name][kept], color=ORANGE)
        axes.bar_label(bars, [f"{tally.failed[at]}/{tally.runs[at]}" for at in kept], fontsize=8, padding=2)
        (axes.set_xlim if slots.sideways else axes.set_ylim)(0, min(1.25 * top, 1.18))
        number_axis(axis, percent=True)
        slots.label(axes, title, "runs that failed")

    for name, title in zip(names, told_apart(names, LONGEST_LABEL), strict=True):
        labels, kept = tallies[name].labels, np.sort(np.argsort(-rates[name], kind="stable")[:MOST_OPTIONS])
        slots = Slots([labels[at] for at in kept])
        panels.append(slots.panel(f"The share of runs that failed, by {name}", partial(draw, name, title, kept, slots)))
        if len(kept) < len(labels):
            notes.append(f"Of the {len(labels):,} options tried for {name}, these {len(kept)} failed most often.")
    return Chart(text, panels, _reasons(findings.snapshot.reasons), notes)


def _bins(parameter: Parameter, settings: Vector) -> tuple[list[str], Indices]:
    levels, bins = np.unique(settings, return_inverse=True)
    if isinstance(parameter, Choice) or len(levels) <= _BINS:
        return [exact(parameter, parameter._decode(level)) for level in levels.tolist()], bins
    edges = _rounded((np.geomspace if parameter.log else np.linspace)(levels[0], levels[-1], _BINS + 1))[1:-1]
    whole = isinstance(parameter, Int)
    edges = np.unique(np.ceil(edges) if whole else edges)
    between = [" to ".join(dict.fromkeys([f"{low:.15g}", f"{high - whole:.15g}"])) for low, high in pairwise(edges)]
    labels = [f"below {edges[0]:.15g}", *between, f"{edges[-1]:.15g} or more"]
    return labels, np.searchsorted(edges, settings, side="right")


def _rounded(edges: Vector) -> Vector:
    """To the fewest digits that move no edge by over an eighth of a bin."""
    for digits in range(2, 17):
        short = np.array([f"{edge:.{digits}g}" for edge in edges], float)
        if np.all(np.abs(short - edges) <= np.gradient(edges) / 8):
            return short
    return edges


def _reasons(reasons: Mapping[int, str]) -> Table:
    """The commonest, each with its count and first few trials. Those that differ only in their details are one."""
    kinds: defaultdict[str, defaultdict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for id, reason in reasons.items():
        text = shortened(_RUN_FOLDER.sub("", reason), _LONGEST_REASON)
        kinds[_DETAIL.sub("#", text)][text].append(id)
    groups: list[tuple[Cell, list[int]]] = []
    for variants in kinds.values():
        if len(variants) == 1 or (len(variants) <= _MOST_CODES and min(map(len, variants.values())) > 1):
            groups += variants.items()
        else:
            alike = Noted(max(variants, key=lambda text: len(variants[text])), "and the like, with other details")
            groups.append((alike, [id for ids in variants.values() for id in ids]))
    groups.sort(key=lambda group: -len(group[1]))
    if len(rest := groups[_MOST_REASONS:]) > 1:
        groups[_MOST_REASONS:] = [(f"{len(rest):,} rarer reasons", [id for _, ids in rest for id in ids])]
    rows = [
        (reason, f"{len(ids):,}", ", ".join(map(str, sorted(ids)[:_TRIALS_NAMED])) + ", …" * (len(ids) > _TRIALS_NAMED))
        for reason, ids in groups
    ]
    return Table(("Reason", "Runs", "Trials"), rows)
