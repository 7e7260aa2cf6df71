"""Requests for finite features in place of a rule's kernels. They void its certificate."""

from dataclasses import KW_ONLY, dataclass

import numpy as np

from kembo._arrays import Matrix
from kembo._checks import whole_number
from kembo._maths_checks import interval
from kembo.embedding.features import FeatureMap, fourier_features, nystrom_features
from kembo.errors import InputError
from kembo.kernels import Kernel

POOL = 4096  # random points from which landmarks are picked, where the points cannot be listed


@dataclass(frozen=True)
class Fourier:
    """`count` random Fourier features for each kernel, drawn from the study's seed. `count` must be even.

    Example:
        >>> features = kembo.policies.Fourier(64)  # for a rule's features=
    """

    count: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", whole_number(self.count, "count", at_least=2))
        if self.count % 2:
            raise InputError(f"count must be even, since each frequency gives a sine and a cosine; got {self.count}")

    def _of_controls(self, kernel: Kernel, pool: Matrix, rng: np.random.Generator) -> FeatureMap:
        return fourier_features(kernel, self.count, pool.shape[1], rng)

    def _of_states(self, kernel: Kernel, axes: int, rng: np.random.Generator) -> FeatureMap:
        return fourier_features(kernel, self.count, axes, rng)


@dataclass(frozen=True)
class Nystrom:
    """Up to `count` Nyström landmarks for each kernel, spread over the space before the first run.

    The two CME rules also need `state_ranges`: a (low, high) pair for each state axis, named states being in
    sorted order. States far outside it are not learned from.

    Example:
        >>> features = kembo.policies.Nystrom(64, state_ranges=[(-0.5, 1.5)])  # for a rule's features=
    """

    count: int
    _: KW_ONLY
    state_ranges: tuple[tuple[float, float], ...] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "count", whole_number(self.count, "count", at_least=1))
        if self.state_ranges is not None:
            ranges = tuple(interval(pair, "each of state_ranges") for pair in self.state_ranges)
            object.__setattr__(self, "state_ranges", ranges)

    def _of_controls(self, kernel: Kernel, pool: Matrix, rng: np.random.Generator) -> FeatureMap:
        return nystrom_features(kernel, self.count, pool)

    def _of_states(self, kernel: Kernel, axes: int, rng: np.random.Generator) -> FeatureMap:
        ranges = self.state_ranges or ()
        if len(ranges) != axes:
            raise InputError(f"state_ranges holds {len(ranges)} pairs, but the state has {axes} axes")
        low, high = np.transpose(ranges)
        return nystrom_features(kernel, self.count, rng.uniform(low, high, (max(POOL, self.count), axes)))
