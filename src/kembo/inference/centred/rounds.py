"""Simulate in rounds, each where the runs so far say that the posterior may be.

A round draws from prior x likelihood^(1/2), which is wider than the posterior and so forgives a poor early fit. The
next fit uses only the runs in the region around those draws: a small region needs only a simple model. The
likelihood is a regression, so it does not matter how the runs were placed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo._warn import warn
from kembo.errors import NotReady
from kembo.inference.centred.likelihood import CentredLikelihood, fewest_runs
from kembo.inference.centred.region import Ellipsoids
from kembo.inference.diagnostics import ADVICE
from kembo.inference.method import Method, Search
from kembo.inference.mixture import Mixture
from kembo.inference.posterior import Posterior
from kembo.inference.priors import Prior
from kembo.inference.problem import Problem, Simulations
from kembo.inference.rows import succeeded
from kembo.inference.sampling import envelope, temper, whole_prior

if TYPE_CHECKING:
    import pandas as pd

_MOST_PARAMETERS = 30
_ROUNDS = 5
_MOST_FITTED = 5000  # runs in one fit
_MOST_ZOOMS = 4


@dataclass(frozen=True)
class Rounds(Method):
    _name = "default"

    def _start(self, problem: Problem) -> Search:
        width, total = len(problem.prior.names), problem.given + problem.planned
        if width > _MOST_PARAMETERS:
            raise ValueError(f"the prior has {width} parameters, and at most {_MOST_PARAMETERS} are supported")
        if total < fewest_runs(width):
            raise ValueError(
                f"{width} parameters need at least {fewest_runs(width)} simulations, got {total}; raise the budget"
            )
        return _Search(problem)


@dataclass(frozen=True)
class _Focus:
    """What one round hands to the next."""

    scores: Matrix  # draws from prior x likelihood^(1/2)
    region: Ellipsoids


class _Fit:
    """The log likelihood as a function of scores, from the runs in the focus."""

    def __init__(
        self,
        problem: Problem,
        scores: Matrix,
        statistics: Matrix,
        focus: _Focus | None,
        rng: np.random.Generator,
        *,
        careful: bool,
    ) -> None:
        self.prior: Prior = problem.prior
        inputs, width = self.prior.inputs(scores), scores.shape[1]
        self.start: Mixture = whole_prior(width)
        self.region, rows = None, np.arange(len(inputs))
        if focus:
            self.region = focus.region.holding(inputs[succeeded(statistics)], _enough(width))
            rows, start = self.region.rows(inputs), envelope(focus.scores, rng)
            self.start = replace(start, shapes=1.3 * start.shapes, freedom=5.0)
        self.size, rows = len(rows), rng.permutation(rows)[:_MOST_FITTED]
        self.likelihood = CentredLikelihood(inputs[rows], statistics[rows], problem.target, rng, careful=careful)

    def __call__(self, scores: Matrix) -> Vector:
        inputs = self.prior.inputs(scores)
        return self.likelihood(inputs) - (self.region.penalty(inputs) if self.region else 0)


def _enough(width: int) -> int:
    """A region is not shrunk to fewer successful runs than this."""
    return 40 + 15 * width


class _Search:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._width = problem, len(problem.prior.names)
        rounds = int(np.clip(problem.planned // (10 * self._width + 10), 1, _ROUNDS))
        self._edges = [problem.given + problem.planned * index // rounds for index in range(rounds + 1)]
        self._rounds: list[tuple[_Focus | None, Matrix]] = []  # each one's focus and values

    def propose(self, id: int, runs: Callable[[], Simulations]) -> Vector:
        index = int(np.searchsorted(self._edges[:-1], id, side="right")) - 1
        if index >= len(self._rounds):
            self._plan(index, runs())
        values = self._rounds[index][1]
        return values[(id - self._edges[index]) % len(values)]

    def posterior(self, runs: Simulations, table: "pd.DataFrame") -> Posterior:
        problem, last = self._problem, len(self._edges) - 2
        scores, statistics = runs.usable(problem.prior)
        focus = None
        if problem.planned and runs.settled >= self._edges[last]:
            self._plan(last, runs)
            focus = self._rounds[last][0]
        if focus is None:
            focus = self._refocus(scores, statistics, None, 0, problem.rng(_ROUNDS), zooms=_MOST_ZOOMS)
        fit = _Fit(problem, scores, statistics, focus, problem.rng(_ROUNDS + 1), careful=True)
        posterior = Posterior(problem, fit, fit.start, table)
        if (done := int(succeeded(statistics).sum())) < fewest_runs(self._width):
            warn(f"only {done} simulations succeeded, too few to use their statistics; raise the budget")
        elif fit.likelihood.is_outlandish(problem.prior.inputs(posterior._particles.scores)):
            warn(f"taken together, the observed data lie beyond anything simulated, so {ADVICE}")
        return posterior

    def _plan(self, last: int, runs: Simulations) -> None:
        """Plan the rounds up to this one. After a restart, that retraces the earlier ones."""
        if runs.settled < self._edges[last]:
            raise NotReady("the last round's simulations must finish first")
        prior = self._problem.prior
        for index in range(len(self._rounds), last + 1):
            start, end = self._edges[index : index + 2]
            scores, statistics = runs.usable(prior, start)
            focus, rng = self._rounds[-1][0] if index else None, self._problem.rng(index)
            if index or len(scores) >= min(end - start, _enough(self._width)):
                focus = self._refocus(scores, statistics, focus, end - start, rng, zooms=1 if index else _MOST_ZOOMS)
            batch = focus.scores[: end - start] if focus else prior.design(end - start, rng)
            self._rounds.append((focus, prior.values(batch)))

    def _refocus(
        self, scores: Matrix, statistics: Matrix, focus: _Focus | None, count: int, rng: np.random.Generator, zooms: int
    ) -> _Focus | None:
        """Fit and narrow the focus, again and again while that still leaves out many runs."""
        prior, done = self._problem.prior, succeeded(statistics)
        if done.sum() < 3:
            return focus
        for _ in range(zooms):
            fit = _Fit(self._problem, scores, statistics, focus, rng, careful=False)
            draws = temper(fit, fit.start, max(count, 600, 60 * self._width), rng, power=0.5).scores
            focus = _Focus(draws, Ellipsoids.around(prior.inputs(draws), rng))
            inputs = prior.inputs(scores)
            if len(focus.region.holding(inputs[done], _enough(self._width)).rows(inputs)) > 0.7 * fit.size:
                break
        return focus
