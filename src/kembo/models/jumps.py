"""Rare results that lie well apart from the location, as crashes do: a second mode of the errors."""

import numpy as np

from kembo._arrays import Vector
from kembo.gp import priors
from kembo.gp.process import Learner
from kembo.models.extremes import standardised
from kembo.models.runs import Runs

_SUSPECT, _FAR, _APART = 3.0, 4.5, 7.0  # robust standard deviations


def offsets(learner: Learner, runs: Runs) -> tuple[Vector, Vector]:
    """Each run's distance from what the ordinary others predict: in its own units, and in robust deviations.

    Outliers mask each other, so all suspects are set aside, and then judged by a fit to the other runs.
    """
    (targets, _, spread), trusted = standardised(runs.values), np.ones(len(runs), dtype=bool)
    for step in range(3):
        fit = learner.fit(
            f"location screened {step}", runs[trusted].design, targets[trusted], priors.LOCATION
        ).regression
        means, variances = np.empty((2, len(runs)))
        means[trusted], variances[trusted] = fit.leave_one_out, fit.leave_one_out_variance
        means[~trusted], variances[~trusted], _ = fit.predict(runs.inputs[~trusted])
        scores = (targets - means - np.median(targets - means)) / np.sqrt(fit.noise[0] + variances)
        scores /= np.median(np.abs(scores)) / 0.6745 + 1e-12
        trusted = np.abs(scores) < _SUSPECT
    return spread * (targets - means), scores


def usual_jump(learner: Learner, runs: Runs, scores: Vector) -> float:
    """Their size if three or more are alike, and otherwise 0: the end of a long tail is no second mode.

    The `scores` of a plain fit save most searches for them. One seed's bad luck is one event, in however many runs.
    """
    side, by_seed = np.sign(np.sum(scores**3)), np.zeros(max(runs.design.seed.max() + 1, 3))
    np.maximum.at(by_seed, runs.design.seed, side * scores)
    third, _, first = np.sort(by_seed)[-3:]
    if third < max(2.2, 0.7 * first) or np.mean(side * scores**3) < 1:
        return 0.0
    sizes, scores = (side * each for each in offsets(learner, runs))
    if len(np.unique(runs.seeds[far := scores > _FAR])) < 3:
        return 0.0
    low, middle, high = np.quantile(sizes[far], [0.25, 0.5, 0.75])
    return float(side * middle) if high - low < 0.4 * middle and np.median(scores[far]) > _APART else 0.0
