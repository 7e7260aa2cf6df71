"""What the model expects of given settings under given conditions: every objective and every limit."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kembo._arrays import Matrix
from kembo.findings.facts import LEVEL, LIKELY, Forecast
from kembo.policies.goal import results
from kembo.policies.problem import Given
from kembo.study.feasibility import Feasibility
from kembo.study.recommendation import Estimate
from kembo.study.snapshot import Snapshot

_ROWS_AT_ONCE = 1_000  # each has hundreds of draws for each limit


def forecasts(now: Snapshot, cases: Sequence[tuple[Mapping[str, Any], Mapping[str, Any]]]) -> Iterator[Forecast]:
    """One for each pair of a setting and its known conditions."""
    space, problem = now.space, now.problem
    runs = Counter(map(tuple, now.history.points[results(now.history, now.goal.objective.of).ids].tolist()))
    for start in range(0, len(cases), _ROWS_AT_ONCE):
        some = cases[start : start + _ROWS_AT_ONCE]
        points = np.array([space.encode(params) for params, _ in some])
        here = now.given(Given(space, np.array([problem.context.encode(context) for _, context in some])))
        found = [(goal.objective, here.predict(points, goal.objective, LEVEL)) for goal in problem.goals]
        guarded, plain = feasibilities(here, points)
        for row, (params, context) in enumerate(some):
            yield Forecast(
                params=dict(params),
                context=dict(context),
                estimates=tuple(
                    Estimate(objective, own.estimate.item(row), own.lower.item(row), own.upper.item(row), own.level)
                    for objective, own in found
                ),
                constraints=guarded.estimates(row, LEVEL),
                feasible_probability=guarded.probability.item(row),
                runs_here=runs[tuple(points[row].tolist())],
                broken=tuple(each.constraint for each in plain.estimates(row, LEVEL) if each.probability < LIKELY),
                outside=space.why_outside(points[row]),
            )


def completed(now: Snapshot, conditions: Mapping[str, Any]) -> dict[str, Any]:
    """If these single out a scenario, as its label does, they gain the rest of its own."""
    context = now.problem.context
    options, _ = context.options(context.encode(conditions))
    return (context.decode(options[0]) if len(options) == 1 else {}) | dict(conditions)


def feasibilities(now: Snapshot, points: Matrix) -> tuple[Feasibility, Feasibility]:
    """Supposing the worst of failed and censored runs, as a claim that limits hold must; and leaving them aside."""
    limits = now.problem.limits if len(points) else ()
    guarded, has_gaps = now.feasibility(points, limits), now.history.censored or now.counts["failed"]
    return guarded, now.feasibility(points, limits, guarded=False) if has_gaps else guarded
