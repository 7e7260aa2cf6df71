"""Settings under several conditions, whose distributions are to be mixed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kembo._arrays import Indices, Matrix, Vector


class Mixture(NamedTuple):
    """A model's inputs, indexed by (condition, setting, coordinate). Each scenario in turn has the same conditions."""

    inputs: Matrix
    counts: Vector  # how many runs each of those stands for
    weights: Matrix  # indexed by (scenario, setting); they are told, so there is no doubt about them

    @classmethod
    def of(cls, inputs: Matrix) -> "Mixture":
        return cls(inputs[None], np.ones(1), np.ones((1, len(inputs))))

    @property
    def shares(self) -> Vector:
        return np.outer(self.weights.mean(axis=1), self.counts / self.counts.sum()).ravel()

    @property
    def scenarios(self) -> list["Mixture"]:
        parts = np.split(self.inputs, len(self.weights))
        return [Mixture(inputs, self.counts, np.ones((1, inputs.shape[1]))) for inputs in parts]

    def some(self, settings: slice) -> "Mixture":
        return Mixture(self.inputs[:, settings], self.counts, self.weights[:, settings])

    def mix(
        self, samples: Sequence[tuple[Matrix, Matrix]], rng: np.random.Generator | None = None
    ) -> tuple[Matrix, Matrix]:
        """One weighted sample from each condition's. With `rng`, each draw doubts how common the conditions are."""
        if len(samples) == 1:
            return samples[0]
        within = self.counts / self.counts.sum()
        within = within if rng is None else rng.dirichlet(self.counts, len(samples[0][0])).T[..., None, None]
        shares = [weight[:, None] * share for weight in self.weights for share in within]
        weights = [share * part for share, (_, part) in zip(shares, samples, strict=True)]
        return np.concatenate([atoms for atoms, _ in samples], axis=-1), np.concatenate(weights, axis=-1)


def strata(effects: Matrix, most: int) -> tuple[Indices, Vector]:
    """The most typical row of each of some groups of alike rows, and the groups' sizes.

    The group that is most spread out is halved, again and again. Its size counts only by its square root, so rare
    conditions with large effects, which decide a tail, get groups of their own.
    """
    groups, spreads = [np.arange(len(effects))], [np.inf]
    while len(groups) < most and spreads[widest := int(np.argmax(spreads))] > 1e-12:
        rows, _ = groups.pop(widest), spreads.pop(widest)
        column = effects[rows, np.argmax(effects[rows].var(axis=0))]
        for half in (rows[column <= column.mean()], rows[column > column.mean()]):
            if len(half):
                groups.append(half)
                spreads.append(effects[half].var(axis=0).sum() * np.sqrt(len(half)))
    typical = [rows[np.argmin(np.sum((effects[rows] - effects[rows].mean(axis=0)) ** 2, axis=1))] for rows in groups]
    return np.array(typical), np.array([len(rows) for rows in groups], dtype=float)
