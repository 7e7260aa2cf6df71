"""A question about an output, and the quick belief about it that a search can afford."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.models.belief import Belief
from kembo.models.extremes import sides_off_the_chart, standardised
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.learning import KernelPrior
from kembo.models.output import Output
from kembo.models.runs import Runs

# A short lengthscale and weak trends: a search that starts out smooth writes off regions that it has barely seen.
_PRIOR = KernelPrior(
    lengthscale=(0.2, 0.7),
    matern_variance=(1, 1),
    linear=(0.06, 1.5),
    curved=(0.03, 2),
    noise=(0.05, 1.1),
    shared=(0.1, 2),
)
_NODE, _NODE_WEIGHT = np.sqrt(3), 1 / 6  # of three-point Gauss-Hermite quadrature
_GUARD = 0.7  # standard deviations of risk that count against a control
_PROBE = np.array([-3.1, 0.7, 5.9]), np.array([0.2, 0.5, 0.3])


class Functional:
    """`reward(atoms, weights)` sums up weighted samples along their last axis, and larger is better."""

    def __init__(self, reward: Callable[[Matrix, Matrix], Matrix]) -> None:
        self.reward = reward

    @cached_property
    def is_mean(self) -> bool:
        """Whether it is the mean or minus the mean, for which the scale and the shape need not be fitted."""
        atoms, weights = _PROBE
        return bool(np.isclose(abs(self.reward(atoms, weights)), atoms @ weights, rtol=1e-12))

    def of_single(self, values: Vector) -> Vector:
        """The reward of a setting that always gave this value."""
        return self.reward(values[:, None], np.ones((len(values), 1)))


class Linearised:
    """The delta method, with each latent's slope taken across its own uncertainty. Rewards are standardised."""

    def __init__(self, output: Output, functional: Functional) -> None:
        self.output, self._functional = output, functional
        rewards = functional.of_single(output.runs.values[output.ordinary | (output.body is None)])
        _, self._centre, self._spread = standardised(rewards, otherwise=output.spread)

    def believe(self, controls: Matrix, pending: int = 0) -> Belief:
        """Doubt about risk counts against a control, or a search would chase each spot that has had no bad luck."""
        output, mean_only = self.output, self._functional.is_mean
        latents = output.latents(controls, pending, mean_only=mean_only)
        nodes = _NODE * np.eye(len(latents))
        scores = np.hstack([np.zeros((len(latents), 1)), nodes, -nodes])[..., None]
        rewards = self._functional.reward(*output.sample(latents, scores, mean_only=mean_only))
        middle, changes = (rewards[0] - self._centre) / self._spread, (rewards[1:] - rewards[0]) / self._spread
        up, down = np.split(changes, 2)
        guards = _GUARD * (np.arange(len(latents)) != len(output.parts))[:, None]  # none for the location
        risks, curvatures = guards * np.abs(up - down) / (2 * _NODE), _NODE_WEIGHT * (up + down)
        mean = middle + curvatures.sum(axis=0) - np.sqrt(np.sum(risks**2, axis=0))
        # Only the favourable side of a doubt makes a run worth making. It is measured from the guarded estimate,
        # or a place that the guard has marked down would never look worth a second try.
        slopes = np.sign(up - down) * np.maximum(np.maximum(up, down) + risks - curvatures, 0) / (_NODE + guards)
        belief = Belief(mean, *np.zeros((3, len(mean))))
        for latent, slope in zip(latents, slopes, strict=True):
            belief += latent.mapped(np.zeros(len(mean)), slope / np.sqrt(latent.variance + 1e-18))
        return belief


def for_search(hyperparameters: Hyperparameters, runs: Runs, functional: Functional) -> Linearised:
    """The model, with every kernel that this functional needs already learned.

    Only outliers that are off the chart are set apart. A side's scale turns a search from lesser ones sooner.
    """
    output = Output(
        hyperparameters,
        runs,
        _PRIOR,
        lambda controls, values: sides_off_the_chart(values),
        guarded=not functional.is_mean,
    )
    output.latents(runs.controls[:1], mean_only=functional.is_mean)
    return Linearised(output, functional)
