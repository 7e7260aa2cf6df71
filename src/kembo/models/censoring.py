"""Values for censored runs, so that the scales and the shape can be learned from them too."""

from dataclasses import replace

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from kembo.gp import priors
from kembo.gp.bounds import with_bounds
from kembo.gp.process import Learner
from kembo.models.extremes import standardised
from kembo.models.runs import Runs

_STEPS = 3


def completed(runs: Runs, learner: Learner) -> Runs:
    """Each hidden value is drawn from what the other runs and its bound allow. This is stochastic EM."""
    if not (which := runs.sides != 0).any():
        return runs
    bounds, centre, spread = standardised(runs.bounds, otherwise=abs(float(runs.bounds[0])) or 1.0)
    sides, values = runs.sides[which], bounds.copy()
    levels = np.log((runs.times[which] * 0.6180339887 + 0.5) % 1 * 0.98 + 0.01)  # evenly spread, and the same each time
    values[which] -= sides * levels / 2
    for step in range(_STEPS):
        learned = learner.fit(f"censored {step}", runs.design, values, priors.LOCATION)
        fit, noise = with_bounds(learned, runs.sides, bounds).regression, learned.regression.noise[which]
        means, deviations = fit.fitted[which], np.sqrt(noise)
        values[which] = means - sides * deviations * ndtri_exp(
            levels + log_ndtr(sides * (means - bounds[which]) / deviations)
        )
    found = np.where(which, centre + spread * values, runs.values)
    return replace(runs, values=np.abs(found) if runs.bounds.min() > 0 else found)
