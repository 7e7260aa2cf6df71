"""Everything that the runs leave in doubt about an output, as draws of its distribution. Answers come from here.

A draw is one whole function of the setting, so an answer does not depend on what else is asked.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from scipy.special import ndtri

from kembo._arrays import Matrix, Vector
from kembo.gp.process import DRAWS
from kembo.models.conditions import Mixture
from kembo.models.functional import Functional, over_scenarios
from kembo.models.output import OutputModel

_CHUNK = 4096  # weighted samples held at once
_LEFT_OUT_DRAWS = 24
_HOPEFUL = (0.2, 0.8)  # quantiles: settings are ranked, and limits judged, on the draws below the first
_RESOLVED_LEVEL = 0.98  # the draws cannot show a wider interval, so that is stretched from this one


def _samples(model: OutputModel, mixture: Mixture, mean_only: bool) -> Iterator[tuple[slice, tuple[Matrix, Matrix]]]:
    """The draws' atoms and weights, for a few settings at a time."""
    conditions, count, width = mixture.inputs.shape
    latents = model.latents(mixture.inputs.reshape(-1, width), mean_only=mean_only)
    fields = np.array([latent.draws(own).reshape(DRAWS, conditions, count) for latent, own in latents])
    size = max(_CHUNK * (1 + 15 * (len(fields) == 1)) // DRAWS // conditions, 1)
    for rows in (slice(start, start + size) for start in range(0, count, size)):
        under = [model.sample(list(fields[:, :, at, rows]), mean_only=mean_only) for at in range(conditions)]
        atoms, weights = mixture.some(rows).mix(under, np.random.default_rng(1))
        if doubt := model.runs.doubt:
            levels, scales = np.random.default_rng(4).normal(size=(2, DRAWS, 1, 1))
            moved = doubt.pivot + doubt.level * levels + np.exp(doubt.scale * scales) * (atoms - doubt.pivot)
            atoms = np.clip(
                moved, np.minimum(atoms, model.structure.support.low), np.maximum(atoms, model.structure.support.high)
            )
        yield rows, (atoms, weights)


def rewards(
    model: OutputModel, functionals: Sequence[Functional], mixture: Mixture, failing: Matrix | None = None
) -> Matrix:
    """Equally likely values of the functionals, indexed by (functional, draw, setting).

    Given draws of the chance of `failing`, they also suppose the worst of what was not seen: see `_at_worst`.
    """
    found = np.empty((len(functionals), DRAWS, mixture.inputs.shape[1]))
    for rows, parts in over_scenarios(functionals, mixture):
        some = [functionals[row] for row in rows]
        found[rows] = _least(_rewards(model, some, part, failing) for part in parts)
        if some[0].is_peaked:
            hopes = _least(_rewards(model.perhaps_more_precise, some, part, failing) for part in parts)
            found[rows] = _allowing(found[rows], np.sort(hopes, axis=1))
    return found


def _least(cases: Iterable[Matrix]) -> Matrix:
    """Draws of the least of several rewards.

    Scenarios often differ less than a kernel can believe, and the least of many errors is then too low. So the better
    draws move towards what they would be if all the scenarios erred together (Fréchet's upper bound).
    """
    least, together = next(cases := iter(cases)), None
    for each in cases:
        together = np.minimum(np.sort(least, axis=1) if together is None else together, np.sort(each, axis=1))
        least = np.minimum(least, each)
    return least if together is None else _allowing(least, together)


def _allowing(draws: Matrix, hopes: Matrix) -> Matrix:
    """The draws in their own order, with the better ones moved to these sorted `hopes`. The worse keep their values."""
    found, shares = np.empty_like(draws), np.interp(np.arange(DRAWS) / DRAWS, _HOPEFUL, [0, 1])[:, None]
    np.put_along_axis(found, np.argsort(draws, axis=1), (1 - shares) * np.sort(draws, axis=1) + shares * hopes, axis=1)
    return found


def _rewards(model: OutputModel, functionals: Sequence[Functional], mixture: Mixture, failing: Matrix | None) -> Matrix:
    mean_only = all(each.is_mean for each in functionals) and (failing is None or not model.runs.sides.any())
    found = np.empty((len(functionals), DRAWS, mixture.inputs.shape[1]))
    for rows, sample in _samples(model, mixture, mean_only) if found.size else ():
        cases = (
            [sample]
            if failing is None
            else [_at_worst(model, *sample, failing[:, rows, None], side) for side in (-1, 1)]
        )
        found[..., rows] = np.min([[each.reward(*case) for each in functionals] for case in cases], axis=0)
    return found


def _at_worst(model: OutputModel, atoms: Matrix, weights: Matrix, failing: Matrix, side: int) -> tuple[Matrix, Matrix]:
    """Failed runs, and censored ones beyond all that were measured, lie further out on this side than any result.

    Nothing says how far. A draw puts them over k ranges of the results further with chance 1 / (1 + k).
    """
    runs, support = model.runs, model.structure.support
    seen, hidden = side * runs.bounds, runs.sides == side
    chances = (np.random.default_rng(2).permutation(DRAWS)[:, None, None] + 0.5) / DRAWS
    further = (np.ptp(seen) or abs(seen[0]) or 1.0) * (1 / chances - 1)
    if hidden.any():
        atoms = atoms + side * further * (side * atoms > max(seen[hidden].min(), seen[~hidden].max(initial=-np.inf)))
    worst = np.clip(
        side * (seen.max() + further), min(support.low, runs.bounds.min()), max(support.high, runs.bounds.max())
    )
    return np.concatenate([atoms, worst + 0 * failing], axis=-1), np.concatenate(
        [weights * (1 - failing), failing], axis=-1
    )


def quantiles(model: OutputModel, mixture: Mixture, levels: Vector) -> Vector:
    """Those of a new run's result at one setting, doubt about its distribution included."""
    ((_, (atoms, weights)),) = _samples(model, mixture, False)
    return np.quantile(atoms.ravel(), levels, weights=weights.ravel(), method="inverted_cdf").astype(float)


def left_out(model: OutputModel, level: float) -> Matrix:
    """Three rows: each run's result as the other runs predict it, and an interval for that single run."""
    rng, found, latents = np.random.default_rng(0), [], model.left_out()
    scores = [rng.permutation(ndtri((np.arange(_LEFT_OUT_DRAWS) + 0.5) / _LEFT_OUT_DRAWS))[:, None] for _ in latents]
    for rows in np.array_split(np.arange(len(model.runs)), len(model.runs) * _LEFT_OUT_DRAWS // _CHUNK + 1):
        fields = [
            mean[rows] + np.sqrt(variance[rows]) * row for (mean, variance), row in zip(latents, scores, strict=True)
        ]
        sample = model.sample(fields, mean_only=False)
        atoms, weights = (np.concatenate(part, axis=1) for part in sample)
        ends = np.quantile(atoms, [0.5 - level / 2, 0.5 + level / 2], 1, weights=weights, method="inverted_cdf")
        found.append([np.median(np.vecdot(*sample), axis=0), *ends])
    return np.hstack(found)


def interval(draws: Matrix, level: float) -> Matrix:
    """Three rows: the median of each column of draws, and the ends of a central interval."""
    shown = min(level, _RESOLVED_LEVEL)
    found = np.quantile(draws, [0.5, 0.5 - shown / 2, 0.5 + shown / 2], axis=0)
    found[1:] = found[0] + ndtri(0.5 + level / 2) / ndtri(0.5 + shown / 2) * (found[1:] - found[0])
    return found
