"""Which scenario to run while there is no model."""

import numpy as np
from scipy.spatial.distance import cdist

from kembo._arrays import Matrix, Vector
from kembo.policies.problem import Problem, coverage

_MOST_AVOIDED = 1000


def least_met(problem: Problem, given: Vector, taken: Matrix, rng: np.random.Generator) -> Vector:
    """1 for the scenario furthest from the conditions `taken`, or else furthest behind its share; 0 for others."""
    context = problem.context
    rows, weights = context.options(given)
    shares = coverage(weights, problem.questions)
    places = [
        np.hstack(context.unit(np.where(context.is_set, each, np.nan))) for each in (rows, taken[-_MOST_AVOIDED:])
    ]
    gaps = cdist(*places)
    unmet, runs = gaps.min(axis=1, initial=1.0) * (shares > 0), np.sum(gaps == 0, axis=1)
    return 1.0 * (np.arange(len(rows)) == np.lexsort([rng.random(len(rows)), shares / (runs + 0.5), unmet])[-1])
