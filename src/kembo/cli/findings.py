"""All that `kembo show` has to say of a study, before it is put as text or as JSON."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kembo.cli.outlook import LEVEL, Outlook, outlooks
from kembo.cli.settings import Held
from kembo.cli.study_file import StudyFile
from kembo.errors import NotReady
from kembo.objectives import Mean, Objective
from kembo.runs.history import Status
from kembo.study.confirmation import Confirmation
from kembo.study.recommendation import ConstraintEstimate, Estimate, Recommendation, TradeOff
from kembo.study.snapshot import Snapshot

_MOST_STATES = 12  # each costs a model of its own


class Baseline(NamedTuple):
    """`gain` is the recommendation's, on the first objective. It and its chance are None until this has a result."""

    outlook: Outlook
    runs_here: int
    gain: Estimate | None
    probability_better: float | None


@dataclass
class Findings:
    """`recommendation` is for the first objective. `means` are those of the outputs there, the value's first."""

    held: Held
    confirmation: Confirmation | None
    recommendation: Recommendation | None = None
    not_ready: str | None = None
    means: list[Estimate] = field(default_factory=list)
    states_left_out: int = 0
    baseline: Baseline | None = None
    front: list[TradeOff] | None = None


def find(file: StudyFile, now: Snapshot, held: Held, measures: Sequence[Objective] = ()) -> Findings:
    """The front is that of `measures`, or else of the study's objectives if there are several."""
    here, found = now.under(fixed=held.fixed, context=held.context), Findings(held, now.confirmation(LEVEL))
    try:
        best = here.recommend(file.objectives[0], LEVEL)
        if measures or len(file.objectives) > 1:
            found.front = here.front(measures or None, LEVEL)
    except NotReady as error:
        return Findings(held, found.confirmation, not_ready=str(error))
    found.recommendation = best
    if best.remaining_gain is None:  # a certified rule answers for its own objective alone
        return found
    measured = now.history.state_names
    states = list(dict.fromkeys([*(name for name in file.columns.state if name in measured), *measured]))
    found.states_left_out = max(0, len(states) - _MOST_STATES)
    for of in (None, *states[:_MOST_STATES]):
        with suppress(NotReady):
            found.means.append(_mean_at(here, best, of))
    if (point := now.problem.baseline) is not None:
        params = now.space.decode(point)
        (outlook,) = outlooks(now, [(params, held.context)], file.objectives)
        odds = here.compare(best.params, params, best.objective, LEVEL).probability_better if best.gain else None
        runs = int(np.all(now.history.points[now.history.ids(Status.DONE)] == point, axis=1).sum())
        found.baseline = Baseline(outlook, runs, best.gain, odds)
    return found


def _mean_at(here: Snapshot, best: Recommendation, of: str | None) -> Estimate:
    known: list[tuple[Objective, Recommendation | ConstraintEstimate]] = [(best.objective, best)]
    for objective, own in known + [(each.constraint.objective, each) for each in best.constraints]:
        if isinstance(objective, Mean) and objective.of == of:
            return Estimate(Mean(of=of), own.estimate, own.lower, own.upper, own.level)
    mean = here.predict(here.space.encode(best.params)[None], Mean(of=of), LEVEL)
    return Estimate(Mean(of=of), mean.estimate.item(), mean.lower.item(), mean.upper.item(), mean.level)
