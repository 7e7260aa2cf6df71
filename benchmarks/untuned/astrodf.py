"""SimOpt's ASTRO-DF, a trust-region solver with adaptive sampling, on any of the bench's problems."""

from collections.abc import Iterator
from itertools import count
from types import SimpleNamespace

import neighbours  # noqa: F401
import numpy as np
from catalogue import MixedProblem
from mrg32k3a.mrg32k3a import MRG32k3a
from peers import _observe
from simopt.base import Objective, RepResult, Solution
from simopt.solvers.astrodf import ASTRODF


class _SimOptView:
    """As much of SimOpt's `Problem` as the solver uses."""

    minmax, gradient_available, model = (1,), False, SimpleNamespace(n_rngs=0)

    def __init__(self, problem: MixedProblem, first_seed: int, replicates: int) -> None:
        self._problem, self._first_seed, self._replicates = problem, first_seed, replicates
        self.dim, self.lower_bounds, self.upper_bounds = problem.dim, (0.0,) * problem.dim, (1.0,) * problem.dim
        self.factors = {"budget": problem.budget // replicates, "initial_solution": (0.5,) * problem.dim}

    def vector_to_factor_dict(self, vector: tuple[float, ...]) -> dict[str, float]:
        return dict(zip(self._problem.names, vector, strict=True))

    def get_random_solution(self, rng: MRG32k3a) -> tuple[float, ...]:
        return tuple(rng.random() for _ in range(self.dim))

    def simulate(self, solution: Solution, num_macroreps: int = 1) -> None:
        """Every control meets the same seeds in the same order: common random numbers are the solver's default."""
        for _ in range(num_macroreps):
            seeds = count(self._first_seed + solution.n_reps * self._replicates)
            reward = _observe(self._problem, np.array(solution.x), seeds, self._replicates)
            solution.add_replicate_result(RepResult([Objective(reward)]))


def astrodf(problem: MixedProblem, repeat: int, seeds: Iterator[int], replicates: int) -> np.ndarray:
    """It starts at the centre of the box, and has no integers, so the simulator rounds."""
    solver, view = ASTRODF(), _SimOptView(problem, next(seeds), replicates)
    solver.attach_rngs([MRG32k3a(s_ss_sss_index=[repeat + 3, stream, 0]) for stream in range(3)])
    incumbents = [view.factors["initial_solution"], *solver.run(view)["solution"]]
    return np.array(incumbents[-1])
