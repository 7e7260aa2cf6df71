"""A question about an output, and the quick belief about it that a search can afford."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.models.belief import ALONE, Belief, Query
from kembo.models.extremes import sides_off_the_chart, standardised
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.learning import KernelPrior
from kembo.models.output import Output
from kembo.models.runs import Runs
from kembo.models.views import Views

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
_KERNEL_DOUBT = 1.25  # about how much wider a belief is in the answers, which also doubt the hyperparameters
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


def _probe(
    output: Output, functional: Functional, views: Views, query: Query
) -> tuple[list[Belief], Vector, Matrix, Matrix]:
    """The latents; the reward with all at their means; and its changes as each in turn goes a node up, and down."""
    mean_only = functional.is_mean
    latents = [output.latents(inputs, query, mean_only=mean_only) for inputs in views.inputs]
    nodes = _NODE * np.eye(len(latents[0]))
    scores = np.hstack([np.zeros((len(nodes), 1)), nodes, -nodes])[..., None]
    rewards = functional.reward(*views.mix([output.sample(each, scores, mean_only=mean_only) for each in latents]))
    up, down = np.split(rewards[1:] - rewards[0], 2)
    return [views.average(each) for each in zip(*latents, strict=True)], rewards[0], up, down


def _combined(mean: Vector, latents: Sequence[Belief], slopes: Matrix) -> Belief:
    """`slopes` are for a standard deviation of each latent."""
    zeros = np.zeros(len(mean))
    parts = (
        each.mapped(zeros, row / np.sqrt(each.variance + 1e-18)) for each, row in zip(latents, slopes, strict=True)
    )
    return sum(parts, Belief(mean, zeros, zeros[None], zeros))


class Linearised:
    """The delta method, with each latent's slope taken across its own uncertainty. Rewards are standardised."""

    def __init__(self, output: Output, functional: Functional) -> None:
        self.output, self._functional = output, functional
        rewards = functional.of_single(output.runs.values[output.ordinary | (output.body is None)])
        _, self._centre, self._spread = standardised(rewards, otherwise=output.spread)

    def believe(self, views: Views, query: Query = ALONE) -> Belief:
        """Doubt about risk counts against a control, or a search would chase each spot that has had no bad luck."""
        latents, middle, up, down = _probe(self.output, self._functional, views, query)
        middle, up, down = (middle - self._centre) / self._spread, up / self._spread, down / self._spread
        guards = _GUARD * (np.arange(len(latents)) != len(self.output.parts))[:, None]  # none for the location
        risks, curvatures = guards * np.abs(up - down) / (2 * _NODE), _NODE_WEIGHT * (up + down)
        mean = middle + curvatures.sum(axis=0) - np.sqrt(np.sum(risks**2, axis=0))
        # Only the favourable side of a doubt makes a run worth making. It is measured from the guarded estimate,
        # or a place that the guard has marked down would never look worth a second try.
        slopes = np.sign(up - down) * np.maximum(np.maximum(up, down) + risks - curvatures, 0) / (_NODE + guards)
        return _combined(mean, latents, slopes)


class Margin:
    """The same for a functional that must not be negative. Both sides of a doubt count, and nothing is guarded."""

    def __init__(self, output: Output, functional: Functional) -> None:
        self.output, self._functional = output, functional

    def believe(self, views: Views, query: Query = ALONE) -> Belief:
        latents, middle, up, down = _probe(self.output, self._functional, views, query)
        slopes = _KERNEL_DOUBT * (up - down) / (2 * _NODE)
        return _combined(middle + _NODE_WEIGHT * (up + down).sum(axis=0), latents, slopes)


def for_search(hyperparameters: Hyperparameters, runs: Runs, *, mean_only: bool) -> Output:
    """The model, with every kernel that the search needs already learned.

    Only outliers that are off the chart are set apart. A side's scale turns a search from lesser ones sooner.
    """
    output = Output(
        hyperparameters, runs, _PRIOR, lambda controls, values: sides_off_the_chart(values), guarded=not mean_only
    )
    output.latents(runs.controls[:1], mean_only=mean_only)
    return output
