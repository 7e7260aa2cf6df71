"""A cache of a model's hyperparameters, by name: its kernels, and its choices between forms."""

import copy
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeVar

import numpy as np
from scipy.special import ndtri

from kembo._arrays import Matrix, Vector
from kembo.models.kernel import LearnedKernel
from kembo.models.learning import KernelPosterior, KernelPrior, most_probable
from kembo.models.regression import Regression, regress

_T = TypeVar("_T")
_TOLERANCE = 0.3  # nats for each unit of a logarithm: a finer mode changes no prediction
# For each draw, a chain makes the first over the number of runs moves, or at least one.
_CHAIN_WORK, _MOST_MOVES = 400, 4


@dataclass
class _Learned:
    posterior: KernelPosterior
    mode: Vector
    runs: int
    draws: list[Vector] = field(default_factory=list)


class Hyperparameters:
    """Learns each one the first time that a model asks for it, from at most `most_runs` runs, and then reuses it.

    It gives the most probable values. The views from `draws` give values drawn from the posterior instead.
    """

    def __init__(self, *, most_runs: int) -> None:
        self._most_runs, self._learning = most_runs, True
        self._kernels: dict[str, _Learned] = {}
        self._by_problem: dict[tuple[bytes, KernelPrior], _Learned] = {}
        self._decisions: dict[str, Any] = {}
        self._index, self._count = 0, 0  # which draw this view gives, of how many

    def frozen(self) -> Self:
        """A copy that learns no more kernels, and whose new decisions stay its own."""
        other = copy.copy(self)
        other._learning, other._decisions = False, dict(self._decisions)
        return other

    def draws(self, count: int) -> list[Self]:
        views = [copy.copy(self) for _ in range(count)]
        for index, view in enumerate(views):
            view._index, view._count = index, count
        return views

    def once(self, name: str, decide: Callable[[], _T]) -> _T:
        """What `decide` returned the first time."""
        if name not in self._decisions:
            self._decisions[name] = decide()
        return self._decisions[name]

    def estimate(self, name: str, belief: Callable[[], tuple[float, float]]) -> float:
        """A number of which `belief` gives the mean and the standard deviation. Draws of it are stratified."""
        mean, deviation = self.once(name, belief)
        if not self._count:
            return mean
        stratum = _generator(name).permutation(self._count)[self._index]
        return mean + deviation * float(ndtri((stratum + 0.5) / self._count))

    def fit(
        self,
        name: str,
        inputs: Matrix,
        targets: Vector,
        prior: KernelPrior,
        *,
        noise_shape: Vector | None = None,
        like: str = "",
    ) -> Regression:
        """A regression on the kernel of this name. A frozen cache that lacks it uses `like`, or the prior's median."""
        learned = self._kernels.get(name) or (None if self._learning else self._kernels.get(like))
        if learned is None:
            learned = self._learn(name, inputs, targets, noise_shape, prior)
        centre, spread = prior.units(targets)
        kernel = replace(self._kernel(name, learned), centre=centre, spread=spread)
        return regress(kernel, inputs, targets, noise_shape=noise_shape)

    def _learn(
        self, name: str, inputs: Matrix, targets: Vector, noise_shape: Vector | None, prior: KernelPrior
    ) -> _Learned:
        given, runs = (inputs, targets, noise_shape, prior, self._most_runs), min(len(targets), self._most_runs)
        if not self._learning:
            posterior = KernelPosterior(*given)
            return _Learned(posterior, posterior.median, runs)
        problem = b"".join(each.tobytes() for each in (inputs, targets, noise_shape) if each is not None), prior
        if problem not in self._by_problem:
            self._by_problem[problem] = _Learned(*most_probable(*given, _TOLERANCE), runs)
        return self._kernels.setdefault(name, self._by_problem[problem])

    def _kernel(self, name: str, learned: _Learned) -> LearnedKernel:
        if not self._count:
            return learned.posterior.kernel(learned.mode)
        if not learned.draws:
            moves = int(np.clip(_CHAIN_WORK // learned.runs, 1, _MOST_MOVES))
            learned.draws = learned.posterior.draws(learned.mode, self._count, moves, _generator(name))
        return learned.posterior.kernel(learned.draws[self._index])


def _generator(name: str) -> np.random.Generator:
    return np.random.default_rng(zlib.crc32(name.encode()))
