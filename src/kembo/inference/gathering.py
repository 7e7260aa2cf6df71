"""Work out a posterior's findings."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from kembo._words import counted
from kembo.findings.posterior import Cause, Check, Draws, Plots, PosteriorFindings, Reading, Series, Verdict
from kembo.inference.diagnostics import Note
from kembo.inference.failures import is_accident
from kembo.inference.marginals import Marginal
from kembo.inference.observation import Observation

if TYPE_CHECKING:
    import pandas as pd

_MISFIT = 0.02  # an overall p-value at which a check is reported as failed
_MOST_NAMED = 3  # statistics that are off
_MOST_CAUSES = 5  # of each kind


def gather(
    marginals: Sequence[Marginal],
    observation: Observation,
    runs: "pd.DataFrame",
    notes: Sequence[Note],
    table: Any,
    level: float,
) -> PosteriorFindings:
    """`table` is a predictive check's, or None."""
    check, warnings = None if table is None else _check(table, observation), [each for each in notes if each.serious]
    return PosteriorFindings(
        counts={name: int((runs["status"] == name).sum()) for name in ("done", "failed", "pending")},
        observed=len(observation.statistics),
        level=level,
        parameters={each.name: each.described(level) for each in marginals},
        check=check,
        verdict=_verdict(check, in_doubt=bool(warnings)),
        failures=tuple(_causes(runs["reason"][runs["status"] == "failed"].tolist())),
        warnings=tuple(each.text for each in warnings),
        notes=tuple(each.text for each in notes if not each.serious),
        _plots=_plots(marginals, observation),
    )


def _check(table: Any, observation: Observation) -> Check:
    if "overall_p_value" not in getattr(table, "columns", ()) or list(table.index) != list(observation.statistics):
        raise ValueError("check must be the table that this posterior's `check` returned")
    rows = table[["observed", "lower", "median", "upper", "p_value"]]
    misses = (rows["observed"] - rows["median"]).abs() / (rows["upper"] - rows["lower"])
    outside = misses[(rows["observed"] < rows["lower"]) | (rows["observed"] > rows["upper"])]
    return Check(
        runs=int(table["runs"].iloc[0]),
        p_value=float(table["overall_p_value"].iloc[0]),
        level=table.attrs.get("level", 0.9),
        statistics={name: Reading(**row) for name, row in rows.to_dict("index").items()},
        outside=tuple(outside.sort_values(ascending=False, kind="stable").index),
    )


def _verdict(check: Check | None, *, in_doubt: bool) -> Verdict:
    question = "Does the simulator reproduce the data?"
    if check is None:
        return Verdict(question, "Not checked", "That takes new runs at the fitted parameters.", "plain")
    beside = f"{counted(check.runs, 'new run')} at the fitted parameters (p = {check.p_value:.2g})"
    if check.p_value <= _MISFIT:
        worst = f" Furthest off: {', '.join(check.outside[:_MOST_NAMED])}." if check.outside else ""
        text = f"The data stand out from {beside}, so the posterior may be narrow and wrong.{worst}"
        return Verdict(question, "No", text, "bad")
    if 1 / (check.runs + 1) > _MISFIT:
        return Verdict(question, "Too few runs to tell", f"There are only {beside}.", "unsure")
    text = f"The data do not stand out from {beside}. Other models may fit too."
    return Verdict(question, "No misfit found", text, "unsure" if in_doubt else "good")


def _causes(reasons: list[str]) -> Iterator[Cause]:
    """Accidents first. Reasons that differ only in their numbers are one, and the rare ones are counted together."""
    for evidence in (False, True):
        kinds: dict[str, Counter[str]] = {}
        for reason in reasons:
            if is_accident(reason) != evidence:
                kinds.setdefault(re.sub(r"-?\d[\d.e+-]*", "#", reason), Counter())[reason] += 1
        groups = sorted(kinds.values(), key=lambda group: -group.total())
        for group in groups[:_MOST_CAUSES]:
            text = textwrap.shorten(group.most_common(1)[0][0], 200)
            yield Cause(text + ", and the like" * (len(group) > 1), group.total(), evidence)
        if rest := groups[_MOST_CAUSES:]:
            yield Cause(counted(len(rest), "rarer reason"), sum(group.total() for group in rest), evidence)


def _plots(marginals: Sequence[Marginal], observation: Observation) -> Plots:
    from scipy.stats import rankdata

    draws = []
    for each in marginals:
        if not each.is_fixed:
            low, high = np.quantile(each.draws, [0.001, 0.999])
            draws.append(Draws(each.name, each.draws, each.prior, each.whole, each.log and 0 < 10 * low < high))
    ranks = rankdata([each.posterior for each in draws], axis=1)
    links = np.abs(np.corrcoef(ranks + np.random.default_rng(0).random(ranks.shape)))  # all draws may be equal
    pairs = sorted(combinations(range(len(draws)), 2), key=lambda pair: -links[pair])
    return Plots(draws, [(draws[first], draws[second]) for first, second in pairs], list(_series(observation)))


def _series(observation: Observation) -> Iterator[Series]:
    names, times = list(observation.statistics), None if observation.summarise else observation.times
    for name, places in observation.arrays.items():
        at = np.flatnonzero(~np.isnan(observation.layout.arrays[name]))
        axis, along, labels = "reading, from 0", at.astype(float), None
        if times and places.shape == times.moments.places.shape == np.unique(times.moments.places).shape:
            at = at[np.argsort(times.moments.places[at])]
            axis, along, labels = times.name, times.moments.places[at], [times.moments.labels[row] for row in at]
        yield Series(name or "data", [names[place] for place in places.ravel()[at]], axis, along, labels)
