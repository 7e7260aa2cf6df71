"""A question about an output, and the quick belief about it that a search can afford: the delta method."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, softmax

from kembo._arrays import Matrix
from kembo.gp.process import Belief
from kembo.models.conditions import Mixture
from kembo.models.output import OutputModel

_NODE, _NODE_WEIGHT = np.sqrt(3), 1 / 6  # of three-point Gauss-Hermite quadrature


@dataclass(frozen=True)
class Functional:
    """`reward(atoms, weights)` sums up weighted samples along their last axis, and larger is better.

    If it `is_mean`, it depends on the mean alone, so the scale and the shape need not be fitted.
    """

    reward: Callable[[Matrix, Matrix], Matrix]
    is_mean: bool = False
    is_margin: bool = False  # which must be positive, where a goal's reward should be large
    is_worst_case: bool = False  # it is taken in each scenario, and the least counts
    is_peaked: bool = False  # results can be both too high and too low for it


def over_scenarios(functionals: Sequence[Functional], mixture: Mixture) -> Iterator[tuple[list[int], list[Mixture]]]:
    """The indices of the functionals of each kind, and the mixtures of which they want the worst."""
    kinds = [(each.is_worst_case, each.is_peaked) for each in functionals]
    for kind in dict.fromkeys(kinds):
        yield [row for row, each in enumerate(kinds) if each == kind], mixture.scenarios if kind[0] else [mixture]


def beliefs(model: OutputModel, functionals: Sequence[Functional], mixture: Mixture, anchors: int) -> list[Belief]:
    found: dict[int, Belief] = {}
    for rows, parts in over_scenarios(functionals, mixture):
        cases = [_beliefs(model, [functionals[row] for row in rows], part, anchors) for part in parts]
        found |= {row: _least(own, functionals[row]) for row, *own in zip(rows, *cases, strict=True)}
    return [found[row] for row in range(len(functionals))]


def _least(cases: Sequence[Belief], functional: Functional) -> Belief:
    """A goal has the least mean, and the errors of the cases that may be worst. A margin is its most doubtful case."""
    if len(cases) == 1:
        return cases[0]
    means, variances = (np.array(part) for part in list(zip(*cases, strict=True))[:2])
    if functional.is_margin:
        shares = np.eye(len(cases))[np.argmin(means / np.sqrt(variances + 1e-18), axis=0)].T
        mean = np.sum(shares * means, axis=0)
    else:
        mean, variance = (np.take_along_axis(each, means.argmin(axis=0)[None], 0)[0] for each in (means, variances))
        shares = softmax(log_ndtr((mean - means) / np.sqrt(variance + variances + 1e-18)), axis=0)
    first, *rest = (each.times(np.sqrt(share)) for each, share in zip(cases, shares, strict=True))
    return sum(rest, first)._replace(mean=mean)


def _beliefs(model: OutputModel, functionals: Sequence[Functional], mixture: Mixture, anchors: int) -> list[Belief]:
    """Each latent's slope is taken across its own uncertainty. Its error is taken to be alike under all conditions."""
    mean_only = all(each.is_mean for each in functionals)
    under = [
        [latent.believe(own, anchors) for latent, own in model.latents(inputs, mean_only=mean_only)]
        for inputs in mixture.inputs
    ]
    nodes = _NODE * np.eye(len(under[0]))
    scores = np.hstack([np.zeros((len(nodes), 1)), nodes, -nodes])[..., None]
    fields = (
        [each.mean + np.sqrt(each.variance) * row for each, row in zip(own, scores, strict=True)] for own in under
    )
    sample = mixture.mix([model.sample(each, mean_only=mean_only, drawn=False) for each in fields])
    latents = under[0]
    if len(under) > 1:
        latents = [
            Belief(*(np.tensordot(mixture.shares, part, 1) for part in zip(*each, strict=True)))
            for each in zip(*under, strict=True)
        ]
    found = []
    for functional in functionals:
        rewards = functional.reward(*sample)
        up, down = np.split(rewards[1:] - rewards[0], 2)
        curvatures, slopes = _NODE_WEIGHT * (up + down), (up - down) / (2 * _NODE)
        mean = rewards[0] + curvatures.sum(axis=0)
        if not functional.is_margin:  # only the favourable side of a doubt makes a run worth making
            slopes = np.sign(slopes) * np.maximum(np.maximum(up, down) - curvatures, 0) / _NODE
        elif functional.is_peaked:  # at the peak there is no slope, yet all the doubt is about being there
            slopes = np.copysign(np.hypot(slopes, np.sqrt(2) * curvatures), slopes)
        first, *rest = (
            each.times(row / np.sqrt(each.variance + 1e-18)) for each, row in zip(latents, slopes, strict=True)
        )
        found.append(sum(rest, first)._replace(mean=mean))
    return found
