"""In which scenario one more run at a setting would teach most.

A run in scenario s removes Cov(R, latent_s)^2 / (variance_s + noise_s) from the variance of an answer R, for each
latent. Those covariances come from joint draws, so they allow for the weights, for which scenarios make up a tail or
may be the worst, and for what one scenario says of another.
"""

from collections.abc import Sequence

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.models.conditions import Mixture
from kembo.models.functional import Functional
from kembo.models.output import OutputModel

_DRAWS = 256  # in opposite pairs
_LEAST_DOUBT = 0.02  # how much a limit counts beside a goal, once it is clearly met or clearly broken


def lessons(
    model: OutputModel, functionals: Sequence[Functional], mixture: Mixture, pending: Matrix, rng: np.random.Generator
) -> Vector:
    """For each scenario, the share of each answer's variance that a run would remove, added up.

    The mixture has one setting, and one condition in each scenario. Runs at the `pending` inputs count as made.
    """
    inputs, mean_only = np.vstack([pending, mixture.inputs[:, 0]]), all(each.is_mean for each in functionals)
    own, fields, readings = slice(len(pending), None), [], []
    for latent, at in model.latents(inputs, mean_only=mean_only):
        mean, variance, covariance, noise = latent.believe(at, len(at)).after(slice(len(pending)))
        sizes, axes = np.linalg.eigh(covariance[own, own])
        errors = rng.normal(size=(_DRAWS // 2, len(sizes))) * np.sqrt(np.maximum(sizes, 0)) @ axes.T
        errors = np.vstack([errors, -errors])
        fields.append(mean[own] + errors)
        readings.append(errors / np.sqrt(variance[own] + noise[own] + 1e-18))
    atoms, weights = model.sample(fields, mean_only=mean_only, drawn=False)
    pooled = atoms.reshape(_DRAWS, -1), (weights * mixture.weights).reshape(_DRAWS, -1)
    found = np.full(len(mixture.weights), 1e-12)
    for each in functionals:
        rewards = each.reward(atoms, weights).min(axis=1) if each.is_worst_case else each.reward(*pooled)
        holds = np.mean(rewards > 0)
        doubt = max(2 * np.sqrt(holds * (1 - holds)), _LEAST_DOUBT) if each.is_margin else 1.0
        scores = (rewards - rewards.mean()) / (rewards.std() + 1e-12)
        found += doubt * np.sum((scores @ np.array(readings) / _DRAWS) ** 2, axis=0)
    return found
