"""Everything that the runs leave in doubt about an output, as draws of its distribution. Answers come from here."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from kembo._arrays import Matrix, Vector
from kembo.models.belief import Belief
from kembo.models.extremes import outliers
from kembo.models.functional import Functional
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.learning import KernelPrior
from kembo.models.output import Output
from kembo.models.runs import Runs
from kembo.models.schedule import MOST_FOR_DECISIONS

# Broader than the search's, above all about the noise, which a few runs can hardly tell from the signal.
_PRIOR = KernelPrior(
    lengthscale=(0.3, 0.7),
    matern_variance=(0.6, 1.5),
    linear=(0.08, 1.5),
    curved=(0.03, 2),
    noise=(0.4, 1.7),
    shared=(0.1, 2),
)
_MOST_FOR_KERNELS = 256
_DRAWS, _LEFT_OUT_DRAWS = 384, 24
# The fewer the runs, the more the hyperparameters matter, and the cheaper a member is.
_MEMBERS = ((12, 48), (120, 16), (300, 10), (3000, 8))  # up to this many runs, this many members; past the last, one
_MOST_LATENTS = 7  # three parts, the location, two scales and a tilt
# Where a tail is long, missing its few runs misleads the location and the tilt together, though they are
# uncorrelated on average. This is about the correlation of an exponential variable with its distance from the mean.
_TILT_CORRELATION = 0.7
_CHUNK = 2048  # weighted samples held at once


class OutputPosterior:
    """Each member is the whole model, under its own draw of the hyperparameters.

    A draw uses the same random numbers at every control, so an answer does not depend on what else is asked.
    """

    def __init__(self, runs: Runs) -> None:
        self._hyperparameters = Hyperparameters(most_runs=_MOST_FOR_KERNELS)
        if len(runs) > MOST_FOR_DECISIONS:
            Output(self._hyperparameters, runs.thinned(MOST_FOR_DECISIONS), _PRIOR, self._screen)
        self.likeliest = Output(self._hyperparameters, runs, _PRIOR, self._screen)

    def _screen(self, controls: Matrix, values: Vector) -> Vector:
        return self._hyperparameters.once(
            f"outliers of {len(values)}", lambda: outliers(self._hyperparameters, controls, values, _PRIOR)
        )

    @cached_property
    def _members(self) -> list[Output]:
        runs = self.likeliest.runs
        count = next((count for most, count in _MEMBERS if len(runs) <= most), 0)
        if not count:
            return [self.likeliest]
        members = [Output(view, runs, _PRIOR, self._screen) for view in self._hyperparameters.draws(count)]
        # The first model to need a kernel learns it, so that must not be left to the order of the questions.
        first_of_each_form = {each.body.skewed: each for each in [*members[::-1], self.likeliest] if each.body}
        for each in sorted(first_of_each_form.values(), key=lambda each: each is not self.likeliest):
            each.latents(runs.controls[:1])
        return members

    def rewards(self, controls: Matrix, functional: Functional) -> Matrix:
        """Equally likely values of the functional, indexed by (draw, control)."""
        if not len(controls):
            return np.empty((1, 0))
        members = self._samples(controls, mean_only=functional.is_mean)
        return np.block([[functional.reward(*sample) for sample in member] for member in members])

    def quantiles(self, control: Vector, levels: Vector) -> Vector:
        """Those of a new run's result at one control, doubt about its distribution included."""
        samples = [sample for member in self._samples(control[None], mean_only=False) for sample in member]
        atoms, weights = (np.concatenate([part.ravel() for part in parts]) for parts in zip(*samples, strict=True))
        return np.quantile(atoms, levels, weights=weights, method="inverted_cdf")

    def left_out(self, level: float) -> Matrix:
        """Three rows: each run's result as the other runs predict it, and an interval for that single run."""
        output, found = self.likeliest, []
        for sample in _chunks(output, output.left_out(), _scores(_LEFT_OUT_DRAWS), 0, mean_only=False):
            atoms, weights = (np.concatenate(part, axis=1) for part in sample)
            ends = np.quantile(atoms, [0.5 - level / 2, 0.5 + level / 2], 1, weights=weights, method="inverted_cdf")
            found.append([np.median(np.vecdot(*sample), axis=0), *ends])
        return np.hstack(found)

    def _samples(self, controls: Matrix, *, mean_only: bool) -> Iterator[Iterator[tuple[Matrix, Matrix]]]:
        count = len(self._members)
        shares = np.split(_scores(_DRAWS - _DRAWS % (2 * count)), count, axis=1)
        for seed, (member, scores) in enumerate(zip(self._members, shares, strict=True)):
            yield _chunks(member, member.latents(controls, mean_only=mean_only), scores, seed, mean_only=mean_only)


def _scores(count: int) -> Matrix:
    """A Latin hypercube of standard normal scores in opposite pairs, indexed by (latent, draw, 1)."""
    rng, shape = np.random.default_rng(0), (_MOST_LATENTS, count // 2)
    strata = rng.permuted(np.broadcast_to(np.arange(count // 2), shape), axis=1)
    scores = ndtri((strata + 0.5) / count) * rng.choice([-1, 1], shape)
    return np.stack([scores, -scores], axis=-1).reshape(_MOST_LATENTS, count, 1)


def _chunks(
    output: Output, latents: list[Belief], scores: Matrix, seed: int, *, mean_only: bool
) -> Iterator[tuple[Matrix, Matrix]]:
    """The draws' atoms and weights, for a few controls at a time."""
    size, scores = _CHUNK // scores.shape[1], scores[: len(latents)].copy()
    if not mean_only and output.body and output.body.shape.tilts:
        scores[-1] = _TILT_CORRELATION * scores[len(output.parts)] + np.sqrt(1 - _TILT_CORRELATION**2) * scores[-1]
    for start in range(0, len(latents[0].mean), size):
        some = [latent.rows(slice(start, start + size)) for latent in latents]
        yield output.sample(some, scores, np.random.default_rng(seed), mean_only=mean_only)
