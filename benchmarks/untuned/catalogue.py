"""The bench's problems, in the league's form: controls lie in the unit cube, and rewards are maximised."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import functions
import neighbours  # noqa: F401
import numpy as np
from functions import Function, Surface
from problems import Draw, Problem, sample_objective
from scipy.optimize import minimize
from scipy.stats import norm, qmc
from simulators import SIMULATORS
from stored import REFERENCES, read

LARGEST_SHIFT = 0.25  # of the box's width
OFF_CENTRE = (0.1, 0.45)  # the optimum's distance from the middle of every control: neither central nor on an edge
MILD, HEAVY = 0.05, 0.3  # the noise's standard deviation, as a share of best minus typical
DISTURBANCE = 0.06  # the standard deviation of a disturbed input, as a share of the box's width


@dataclass(frozen=True)
class MixedProblem(Problem):
    """A problem some of whose controls may be integers, evenly spaced along their side of the cube."""

    integers: dict[int, tuple[int, int]] = field(default_factory=dict)  # a control's index -> its bounds

    @property
    def names(self) -> list[str]:
        return [f"u{index}" for index in range(self.dim)]

    def control(self, params: dict[str, float]) -> np.ndarray:
        """The point of the cube for an optimiser's parameters, of which the integers are in their own units."""
        point = np.array([params[name] for name in self.names], dtype=float)
        for index, (low, high) in self.integers.items():
            point[index] = (point[index] - low) / (high - low)
        return point


def simulated(name: str, repeat: int) -> MixedProblem:
    """One of SimOpt's models. Its repeats differ only in their noise."""
    simulator, known = SIMULATORS[name], read(REFERENCES).get(name)
    if known is None:
        raise LookupError(f"{name} has no best and typical value yet; run references.py")
    return MixedProblem(
        len(simulator.box),
        simulator.budget,
        simulator.tail,
        simulator.simulate,
        simulator.value,
        known["best"],
        known["typical"],
        simulator.integers,
    )


def shifted(function: Function, repeat: int) -> tuple[Surface, np.ndarray]:
    """The reward on the cube and its maximiser, after this repeat's shift and reflection of each control."""
    rng = np.random.default_rng([repeat, len(function.box)])
    low, high = np.array(function.box, dtype=float).T
    usual = (function.minimiser - low) / (high - low)
    offsets = np.zeros(len(usual))
    for index, place in enumerate(usual):
        while not OFF_CENTRE[0] <= abs(offsets[index]) <= OFF_CENTRE[1]:
            offsets[index] = place - 0.5 + rng.uniform(-LARGEST_SHIFT, LARGEST_SHIFT)
    signs = rng.choice([-1, 1], len(usual))
    optimum = 0.5 + signs * offsets
    return lambda points: -function.cost(function.minimiser + signs * (points - optimum) * (high - low)), optimum


def noisy(function: Function, repeat: int, *, noise: float, budget: int) -> MixedProblem:
    """The mean of a function under even Gaussian noise, with no state."""
    reward, optimum = shifted(function, repeat)

    def value(control: np.ndarray) -> float:
        return float(reward(control[None])[0])

    best, typical = value(optimum), float(np.median(reward(qmc.Sobol(len(optimum), seed=0).random(2**12))))

    def simulate(control: np.ndarray, seed: int) -> Draw:
        return None, value(control) + noise * (best - typical) * np.random.default_rng(seed).normal()

    return MixedProblem(len(optimum), budget, None, simulate, value, best, typical)


def disturbed(function: Function, repeat: int, *, tail: float, budget: int) -> MixedProblem:
    """The lower tail of a function whose input misses the control by Gaussian noise. That input is the state."""
    reward, optimum = shifted(function, repeat)
    dim = len(optimum)
    misses = DISTURBANCE * norm.ppf(qmc.Sobol(dim, seed=1).random(2**12))

    def value(control: np.ndarray) -> float:
        return sample_objective(reward(control + misses), tail)

    def simulate(control: np.ndarray, seed: int) -> Draw:
        state = control + DISTURBANCE * np.random.default_rng(seed).normal(size=dim)
        return state, float(reward(state[None])[0])

    grid = qmc.Sobol(dim, seed=0).random(256)
    values = np.array([value(control) for control in grid])
    starts = [optimum, *grid[np.argsort(-values)[:4]]]
    best = max(-minimize(lambda control: -value(control), start, bounds=[(0, 1)] * dim).fun for start in starts)
    return MixedProblem(dim, budget, tail, simulate, value, float(best), float(np.median(values)))


# Each entry makes the problem for one repeat.
PROBLEMS: dict[str, Callable[[int], MixedProblem]] = {
    **{name: partial(simulated, name) for name in SIMULATORS},
    "camel_tail": partial(disturbed, functions.CAMEL, tail=0.1, budget=80),
    "styblinski_tail": partial(disturbed, functions.STYBLINSKI_TANG, tail=0.1, budget=80),
    "branin": partial(noisy, functions.BRANIN, noise=HEAVY, budget=40),
    "hartmann3": partial(noisy, functions.HARTMANN3, noise=HEAVY, budget=50),
    "hartmann6": partial(noisy, functions.HARTMANN6, noise=MILD, budget=60),
    "rosenbrock": partial(noisy, functions.ROSENBROCK, noise=MILD, budget=50),
    "ackley": partial(noisy, functions.ACKLEY, noise=MILD, budget=60),
    "michalewicz": partial(noisy, functions.MICHALEWICZ, noise=MILD, budget=60),
    "levy": partial(noisy, functions.LEVY, noise=MILD, budget=60),
    "griewank": partial(noisy, functions.GRIEWANK, noise=MILD, budget=60),
}


@cache
def tail_of(name: str) -> float | None:
    return PROBLEMS[name](0).tail
