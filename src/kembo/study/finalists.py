"""The settings among which a selection is worth making."""

import numpy as np
from scipy.special import ndtr

from kembo._arrays import Matrix
from kembo.policies.base import Decides
from kembo.policies.goal import results
from kembo.policies.problem import Problem
from kembo.runs.history import Status
from kembo.runs.ledger import Ledger
from kembo.study.deciding import Decider
from kembo.study.feasibility import Feasibility

_MOST, _PLAUSIBLE = 10, 0.01


def finalists(decider: Decider, ledger: Ledger, problem: Problem, level: float) -> Matrix:
    """The recommendation, the baseline, and the tried settings likeliest to meet the limits and beat the first.

    There is always a rival, if one has been tried. One that has failed could get no guarantee, and so is left out.
    """
    (goal,), space, history, engine = problem.goals, ledger.space, ledger.history, decider.engine
    best = space.encode(decider.recommend(problem, level).params)
    chosen = dict.fromkeys(tuple(each) for each in (best, problem.baseline) if each is not None)
    barred = {*chosen, *map(tuple, history.points[history.ids(Status.FAILED)])}
    tried = np.unique(history.points[results(history, goal.objective.of).ids], axis=0)
    tried = tried[space.contains(tried) & [tuple(each) not in barred for each in tried]]
    points = np.vstack([best, tried[decider.contenders(tried, problem)]])
    found = decider.assess(points, goal, 0.9)
    errors = np.maximum((found.upper - found.lower) / 3.3, np.finfo(float).tiny)  # 90% is 1.65 of them either way
    chances = ndtr((found.estimate - found.estimate[0]) / np.hypot(errors, errors[0]))
    if problem.limits and isinstance(engine, Decides):
        chances *= Feasibility(problem.limits, engine.draws(points, problem.questions[1:])).probability
    order = 1 + np.lexsort([-found.estimate[1:], -chances[1:]])
    count = np.clip(np.sum(chances[1:] >= _PLAUSIBLE), 1, _MOST - len(chosen))
    return np.vstack([*chosen, *points[order[:count]]])
