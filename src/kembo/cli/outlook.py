"""What the model expects of given settings: every objective and every limit."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from kembo._arrays import Vector
from kembo.objectives import Objective
from kembo.policies.base import Decides
from kembo.policies.problem import Given
from kembo.space import Space
from kembo.study.feasibility import Feasibility
from kembo.study.recommendation import ConstraintEstimate, Estimate
from kembo.study.snapshot import Snapshot

LEVEL = 0.9  # of every interval that the command line gives
_ROWS_AT_ONCE = 1_000  # each has hundreds of draws for each limit


class Outlook(NamedTuple):
    """`faults` says why the setting is not one of the space's, if it is not."""

    params: dict[str, Any]
    context: dict[str, Any]
    estimates: tuple[Estimate, ...]
    constraints: tuple[ConstraintEstimate, ...]
    feasible_probability: float
    faults: tuple[str, ...]


def outlooks(
    now: Snapshot, cases: Sequence[tuple[dict[str, Any], Mapping[str, Any]]], objectives: Sequence[Objective]
) -> Iterator[Outlook]:
    """One for each pair of a setting and its known conditions."""
    space, limits, remaining = now.space, now.problem.limits, iter(cases)
    while some := list(islice(remaining, _ROWS_AT_ONCE)):
        points = np.array([space.encode(params) for params, _ in some])
        here = now.given(Given(space, np.array([now.problem.context.encode(context) for _, context in some])))
        found = [here.predict(points, objective, LEVEL) for objective in objectives]
        draws = np.empty((0, 1, len(points)))
        if limits and isinstance(engine := here.explainer, Decides):
            draws = engine.draws(points, [limit.goal for limit in limits])
        feasibility, inside = Feasibility(limits, draws), space.contains(points)
        for row, (params, context) in enumerate(some):
            estimates = tuple(
                Estimate(objective, float(own.estimate[row]), float(own.lower[row]), float(own.upper[row]), own.level)
                for objective, own in zip(objectives, found, strict=True)
            )
            yield Outlook(
                params,
                dict(context),
                estimates,
                feasibility.estimates(row, LEVEL),
                float(feasibility.probability[row]),
                () if inside[row] else faults_of(space, points[row]),
            )


def faults_of(space: Space, point: Vector) -> tuple[str, ...]:
    return tuple(f"{names[0]}: {fault}" if len(names) == 1 else fault for names, fault in space.faults(point))
