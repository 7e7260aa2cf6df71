"""What a setting is expected to give in each scenario."""

from dataclasses import replace

import numpy as np

from kembo._arrays import Vector
from kembo.errors import InputError
from kembo.policies.base import Decides, Engine
from kembo.policies.goal import results
from kembo.policies.problem import Given, Problem
from kembo.runs.ledger import Ledger
from kembo.study.deciding import Decider
from kembo.study.feasibility import Feasibility
from kembo.study.recommendation import Estimate, ScenarioEstimate


def by_scenario(
    ledger: Ledger, engine: Engine, given: Given, problem: Problem, point: Vector, level: float
) -> list[ScenarioEstimate]:
    """For the scenarios that agree with what is given."""
    context, history = ledger.context, ledger.history
    if not (context.scenarios and isinstance(engine, Decides)):
        raise InputError("this study has no scenarios; give it some with Study(scenarios=), or see predict(context=)")
    rows, weights = context.options(given.context[0])
    each, points = given._replace(context=rows), np.tile(point, (len(rows), 1))
    found = [
        (goal.objective._each, Decider(ledger, engine, each).predict(points, goal, level)) for goal in problem.goals
    ]
    limits = [
        limit._replace(constraint=replace(limit.constraint, objective=limit.goal.objective._each))
        for limit in problem.limits
    ]
    draws = engine.under(each).draws(points, [limit.goal for limit in limits], guarded=True) if limits else None
    feasibility = Feasibility(limits, np.empty((0, 1, len(rows))) if draws is None else draws)
    met = history.contexts[results(history, problem.goals[0].objective.of).ids][:, context.is_set]
    return [
        ScenarioEstimate(
            scenario=context.decode(np.where(context.is_set, row, np.nan)),
            weight=float(weights[at]),
            estimates=tuple(
                Estimate(objective, own.estimate.item(at), own.lower.item(at), own.upper.item(at), level)
                for objective, own in found
            ),
            constraints=feasibility.estimates(at, level),
            runs=int(np.all(met == row[context.is_set], axis=1).sum()),
        )
        for at, row in enumerate(rows)
    ]
