"""Controls under several conditions, whose distributions are to be mixed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.models.belief import Belief


class Views(NamedTuple):
    """A model's inputs, indexed by (condition, control, coordinate), and the share of runs under each condition."""

    inputs: Matrix
    shares: Vector

    @classmethod
    def of(cls, controls: Matrix) -> "Views":
        return cls(controls[None], np.ones(1))

    @property
    def size(self) -> int:
        """The number of controls."""
        return int(self.inputs.shape[1])

    def rows(self, which: slice) -> "Views":
        return Views(self.inputs[:, which], self.shares)

    def mix(self, samples: Sequence[tuple[Matrix, Matrix]]) -> tuple[Matrix, Matrix]:
        """One weighted sample from each condition's."""
        if len(samples) == 1:
            return samples[0]
        weights = [share * part for share, (_, part) in zip(self.shares, samples, strict=True)]
        return np.concatenate([atoms for atoms, _ in samples], axis=-1), np.concatenate(weights, axis=-1)

    def average(self, beliefs: Sequence[Belief]) -> Belief:
        """As if a latent's errors were the same under every condition, which errs towards doubt."""
        if len(beliefs) == 1:
            return beliefs[0]
        return Belief(*(np.tensordot(self.shares, np.array(parts), 1) for parts in zip(*beliefs, strict=True)))
