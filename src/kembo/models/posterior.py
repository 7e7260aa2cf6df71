"""Everything that the runs leave in doubt about an output, as draws of its distribution. Answers come from here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.linalg import lapack
from scipy.special import ndtri

from kembo._arrays import Matrix, Vector
from kembo.models.belief import Belief, Query
from kembo.models.extremes import outliers
from kembo.models.functional import Functional
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.learning import OWN_PRIOR, KernelPrior
from kembo.models.output import Output
from kembo.models.runs import Runs
from kembo.models.schedule import MOST_FOR_DECISIONS
from kembo.models.views import Views

# Broader than the search's, above all about the noise, which a few runs can hardly tell from the signal.
_PRIOR = KernelPrior(
    lengthscale=(0.3, 0.7),
    matern_variance=(0.6, 1.5),
    linear=(0.08, 1.5),
    curved=(0.03, 2),
    noise=(0.4, 1.7),
    shared=(0.1, 2),
)
_LISTED_PRIOR = replace(_PRIOR, own=OWN_PRIOR)
_MOST_FOR_KERNELS = 256
_DRAWS, _LEFT_OUT_DRAWS = 384, 24
# The fewer the runs, the more the hyperparameters matter, and the cheaper a member is.
_MEMBERS = ((12, 48), (120, 16), (300, 12), (3000, 8))  # up to this many runs, this many members; past the last, one
_MOST_LATENTS = 7  # three parts, the location, two scales and a tilt
# Where a tail is long, missing its few runs misleads the location and the tilt together, though they are
# uncorrelated on average. This is about the correlation of an exponential variable with its distance from the mean.
_TILT_CORRELATION = 0.7
_CHUNK = 2048  # weighted samples held at once
_RESOLVED_LEVEL = 0.98  # the draws cannot show a wider interval, so that is stretched from this one


class OutputPosterior:
    """Each member is the whole model, under its own draw of the hyperparameters.

    A draw uses the same random numbers at every control, so an answer does not depend on what else is asked.
    A `joint` draw is instead one whole function, for questions about several controls at once.

    `listed` settings are rows of a table. Its columns seldom describe them fully, so each has an effect of its own.
    """

    def __init__(self, runs: Runs, *, listed: bool = False) -> None:
        self._prior = _LISTED_PRIOR if listed else _PRIOR
        self._hyperparameters = Hyperparameters(most_runs=_MOST_FOR_KERNELS)
        if len(runs) > MOST_FOR_DECISIONS:
            Output(self._hyperparameters, runs.thinned(MOST_FOR_DECISIONS), self._prior, self._screen)
        self.likeliest = Output(self._hyperparameters, runs, self._prior, self._screen)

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
        members = [Output(view, runs, self._prior, self._screen) for view in self._hyperparameters.draws(count)]
        # The first model to need a kernel learns it, so that must not be left to the order of the questions.
        first_of_each_form = {each.body.skewed: each for each in [*members[::-1], self.likeliest] if each.body}
        for each in sorted(first_of_each_form.values(), key=lambda each: each is not self.likeliest):
            each.latents(runs.controls[:1])
        return members

    def rewards(self, views: Views, functionals: Sequence[Functional], *, joint: bool = False) -> Matrix:
        """Equally likely values of the functionals, indexed by (functional, draw, control)."""
        if not views.size:
            return np.empty((len(functionals), _DRAWS, 0))
        members = self._samples(views, mean_only=all(each.is_mean for each in functionals), joint=joint)
        return np.block(
            [[np.array([each.reward(*sample) for each in functionals]) for sample in member] for member in members]
        )

    def quantiles(self, view: Views, levels: Vector) -> Vector:
        """Those of a new run's result at one control, doubt about its distribution included."""
        samples = [sample for member in self._samples(view, mean_only=False) for sample in member]
        atoms, weights = (np.concatenate([part.ravel() for part in parts]) for parts in zip(*samples, strict=True))
        return np.quantile(atoms, levels, weights=weights, method="inverted_cdf")

    def left_out(self, level: float) -> Matrix:
        """Three rows: each run's result as the other runs predict it, and an interval for that single run."""
        output, found = self.likeliest, []
        views, scores = Views.of(output.runs.controls), _scores(_LEFT_OUT_DRAWS)
        for sample in _chunks(output, views, [output.left_out()], scores, 0, mean_only=False):
            atoms, weights = (np.concatenate(part, axis=1) for part in sample)
            ends = np.quantile(atoms, [0.5 - level / 2, 0.5 + level / 2], 1, weights=weights, method="inverted_cdf")
            found.append([np.median(np.vecdot(*sample), axis=0), *ends])
        return np.hstack(found)

    def _samples(
        self, views: Views, *, mean_only: bool, joint: bool = False
    ) -> Iterator[Iterator[tuple[Matrix, Matrix]]]:
        query = Query(anchors=views.size if joint else 1)
        shares = np.split(_scores(_DRAWS, query.anchors), len(self._members), axis=1)
        for seed, (member, scores) in enumerate(zip(self._members, shares, strict=True)):
            latents = [member.latents(inputs, query, mean_only=mean_only) for inputs in views.inputs]
            if joint:
                averages = map(views.average, zip(*latents, strict=True))
                scores = np.array([row @ _root(each).T for row, each in zip(scores, averages, strict=False)])
            yield _chunks(member, views, latents, scores, seed, mean_only=mean_only)


def interval(draws: Matrix, level: float) -> Matrix:
    """Three rows: the median of each column of draws, and the ends of a central interval."""
    shown = min(level, _RESOLVED_LEVEL)
    found = np.quantile(draws, [0.5, 0.5 - shown / 2, 0.5 + shown / 2], axis=0)
    found[1:] = found[0] + ndtri(0.5 + level / 2) / ndtri(0.5 + shown / 2) * (found[1:] - found[0])
    return found


def _scores(count: int, width: int = 1) -> Matrix:
    """A Latin hypercube of standard normal scores in opposite pairs, indexed by (latent, draw, `width`)."""
    rng, shape = np.random.default_rng(0), (_MOST_LATENTS, count // 2, width)
    halves = np.broadcast_to(ndtri((np.arange(count // 2)[:, None] + 0.5) / count), shape)
    scores = rng.permuted(halves, axis=1) * rng.choice([-1, 1], shape)
    return np.stack([scores, -scores], axis=2).reshape(_MOST_LATENTS, count, width)


def _root(belief: Belief) -> Matrix:
    """A square root of the correlation between the controls. Pivoting copes with those that are all but the same."""
    deviations = np.sqrt(belief.variance) + 1e-150
    correlation = np.clip(belief.covariance / deviations / deviations[:, None], -1, 1)
    np.fill_diagonal(correlation, 1)
    factor, pivots, rank, _ = lapack.dpstrf(correlation, lower=True, tol=1e-6)
    root = (np.tril(factor) * (np.arange(len(factor)) < rank))[np.argsort(pivots)]
    return root / np.linalg.norm(root, axis=1, keepdims=True)


def _chunks(
    output: Output, views: Views, latents: list[list[Belief]], scores: Matrix, seed: int, *, mean_only: bool
) -> Iterator[tuple[Matrix, Matrix]]:
    """The draws' atoms and weights, for a few controls at a time. `latents` has a list for each condition."""
    size, scores = max(_CHUNK // scores.shape[1] // len(latents), 1), scores[: len(latents[0])].copy()
    if output.has_tilt(mean_only=mean_only):
        scores[-1] = _TILT_CORRELATION * scores[len(output.parts)] + np.sqrt(1 - _TILT_CORRELATION**2) * scores[-1]
    for start in range(0, views.size, size):
        rows = slice(start, start + size)
        own, some = (
            scores[..., rows] if scores.shape[-1] > 1 else scores,
            ([x.rows(rows) for x in each] for each in latents),
        )
        yield views.mix([output.sample(each, own, np.random.default_rng(seed), mean_only=mean_only) for each in some])
