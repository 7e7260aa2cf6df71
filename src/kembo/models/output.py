"""One output's distribution at any setting, as a weighted sample.

A run falls in one of a few special parts, each with a chance that depends on the setting, or else in the continuous
component:

    a spike        one value that many runs give exactly, such as zero or "yes"
    far outliers   for those far below the rest, and for those far above
    otherwise      location(u) + scale(u) * residual, on a warped scale if one side is far longer

Each part's probit, the location, the log scales and the shape's tilts are the *latents*: Gaussian processes, taken to
be independent. Arrays of atoms and of weights are indexed by (draw, setting, atom).
"""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo.gp import priors
from kembo.gp.process import Belief, Learner
from kembo.models.body import Body
from kembo.models.censoring import completed
from kembo.models.chance import Chance
from kembo.models.extremes import standardised
from kembo.models.precision import spread_factors
from kembo.models.runs import Runs
from kembo.models.settings import Settings
from kembo.models.structure import Structure, choose_structure
from kembo.models.support import Support

_MOST_TO_CHOOSE = 320  # rows
_MOST_ATOMS = 8  # for one side's outliers
_UNKNOWN_CHANGE = 0.1  # if every result is the same, a different one is supposed to differ by this share of it


class Latent(Protocol):
    def believe(self, inputs: Matrix, anchors: int) -> Belief: ...

    def draws(self, inputs: Matrix) -> Matrix: ...


@dataclass(frozen=True)
class _Part:
    """`chance` is that of falling here, for a run that is in no earlier part."""

    chance: Chance
    among: Mask  # the runs that are in no earlier part
    atoms: Vector
    counts: Vector


class OutputModel:
    def __init__(self, runs: Runs, structure: Structure, learner: Learner, settings: Settings) -> None:
        """The runs' censored values must have been `completed`."""
        self.runs, self.structure, self.settings, self._learner = runs, structure, settings, learner
        support, values, runs = structure.support, runs.values, runs.in_eras(structure.eras)
        loose = np.ones(len(runs), dtype=bool)
        self.ordinary, self.parts, self.body = support.ordinary(values), list[_Part](), None
        self._factors: Matrix | float = 1.0  # of the drawn deviations
        self.centre, self.spread = float(values.min()), float(np.ptp(values)) or 1.0
        if support.levels:
            self._add_part(
                "other", runs, loose, values != self.centre, _alternatives(support.levels), priors.STEEP_CHANCE
            )
            return
        kept = runs[self.ordinary]
        targets, self.centre, self.spread = standardised(structure.warp(kept.values), otherwise=self.spread)
        self.body = Body(learner, replace(kept, values=targets, bounds=self.standard(kept.bounds)), structure, settings)
        if support.spike is not None:
            self._add_part("spike", runs, loose, values == support.spike, np.array([support.spike]), priors.CHANCE)
        loose = values != support.spike
        for name, far in (("low", values < support.chart[0]), ("high", values > support.chart[1])):
            if (far := far & loose).any():
                self._add_part(name, runs, loose, far, values[far], priors.STEEP_CHANCE)
                loose = loose & ~far

    @classmethod
    def learn(cls, runs: Runs, settings: Settings, most_rows: int) -> Self:
        """A model of some of the runs, for its structure and for its kernels, which come from at most `most_rows`."""
        runs = completed(runs.thinned(_MOST_TO_CHOOSE), learner := Learner(most_rows))
        return cls(runs, choose_structure(runs, learner, settings), learner, settings)

    def updated(self, runs: Runs) -> "OutputModel":
        """The same structure and kernels on more runs, unless they need other parts."""
        if len(runs) == len(self.runs):
            return self
        whole = completed(runs, learner := self._learner.copy())
        support, exact = Support.of(whole), self.structure.exact and whole.repeats_agree
        is_changed = (support.kind, exact) != (self.structure.support.kind, self.structure.exact)
        if is_changed and runs.thinned(_MOST_TO_CHOOSE) is runs:
            return self.learn(runs, self.settings, learner.most_rows)
        return OutputModel(whole, replace(self.structure, support=support, exact=exact), learner, self.settings)

    def _add_part(
        self, name: str, runs: Runs, among: Mask, events: Mask, results: Vector, prior: priors.KernelPrior
    ) -> None:
        design = runs[among].design
        design = design.at(self.body.direct.level(design.inputs)) if self.body else design
        chance = Chance(
            self._learner, name, design, events[among], prior, self.settings, may_be_determined=name in ("low", "high")
        )
        groups = np.array_split(np.sort(results), min(len(results), _MOST_ATOMS))
        atoms, counts = np.transpose([(group.mean(), len(group)) for group in groups])
        self.parts.append(_Part(chance, among, atoms, counts))

    @property
    def luck(self) -> float:
        """The share of the noise that runs on one seed have in common, where their settings are close."""
        process = (
            self.body.direct.process
            if self.body
            else (classifier := self.parts[0].chance.classifier) and classifier.process
        )
        return process.regression.kernel.seed_level + process.regression.kernel.seed_shape if process else 0.0

    @cached_property
    def perhaps_more_precise(self) -> Self:
        """For draws alone: the same model, with doubt about how small the spread is."""
        other = copy.copy(self)
        if self.body and not self.structure.exact:
            other._factors = spread_factors(self.body.direct.process.regression)
        return other

    @property
    def is_overruled(self) -> bool:
        """Whether the results have changed, and only where a confirmation began."""
        return bool(self.structure.eras) and set(self.structure.eras) <= set(self.runs.checks)

    def standard(self, values: Vector) -> Vector:
        """In the units of the continuous component."""
        return (self.structure.warp(values) - self.centre) / self.spread

    def latents(self, inputs: Matrix, *, mean_only: bool) -> list[tuple[Latent, Matrix]]:
        """Each with its own inputs: the parts' probits, the location and the spreads, or as many as the mean needs."""
        if self.structure.eras:
            inputs = np.column_stack([inputs, np.ones(len(inputs))])
        if self.body is None:
            return [(part.chance, inputs) for part in self.parts]
        spreads = self.body.spreads(mean_only=mean_only and not self.structure.warp)
        levelled = self.body.direct.level(inputs) if spreads or self.parts else inputs
        found: list[tuple[Latent, Matrix]] = [(part.chance, levelled) for part in self.parts]
        return [*found, (self.body.location, inputs), *((each, levelled) for each in spreads)]

    def left_out(self) -> list[Matrix]:
        """Each latent's mean and variance at each run, as the other runs give them."""
        fits = [(part.chance.left_out, part.among) for part in self.parts]
        if self.body:
            fits.append((np.array(self.body.location.left_out[:2]), self.ordinary))
            fits += [(each.left_out, self.ordinary) for each in self.body.spreads(mean_only=False)]
        found = [np.empty((2, len(self.runs))) for _ in fits]
        for at, (own, (alone, used)) in enumerate(zip(found, fits, strict=True)):
            own[:, used] = alone
            if not used.all():
                latent, inputs = self.latents(self.runs.inputs[~used], mean_only=False)[at]
                own[:, ~used] = latent.believe(inputs, 0)[:2]
        return found

    def sample(self, fields: list[Matrix], *, mean_only: bool, drawn: bool = True) -> tuple[Matrix, Matrix]:
        """The atoms and weights at these values of the latents, each indexed by (draw, setting).

        If `drawn`, the pooled shapes are in doubt too. With `mean_only`, the continuous component is one atom.
        """
        pieces, left = [], np.ones((*fields[0].shape, 1))
        atoms, weights = self._continuous(fields[len(self.parts) :], mean_only, drawn)
        for part, field in zip(self.parts, fields, strict=False):
            chance, shares = part.chance.of(field)[..., None], part.counts
            if drawn:
                shares = np.random.default_rng(0).gamma(shares, size=(len(field), 1, len(shares)))
            pieces.append((part.atoms, left * chance * shares / shares.sum(axis=-1, keepdims=True)))
            left = left * (1 - chance)
        if not pieces:
            atoms, weights = np.broadcast_arrays(atoms, left * weights)
            return atoms, weights
        whole = (np.broadcast_arrays(*piece) for piece in [*pieces, (atoms, left * weights)])
        atoms, weights = (np.concatenate(each, axis=-1) for each in zip(*whole, strict=True))
        return atoms, weights

    def _continuous(self, fields: list[Matrix], mean_only: bool, drawn: bool) -> tuple[Matrix, Matrix]:
        if self.body is None:
            return np.array([self.centre]), np.ones(1)
        means, warp = self.centre + self.spread * self.body.mean(fields)[..., None], self.structure.warp
        if warp or not mean_only:
            deviations, weights = self.body.deviations(fields, drawn=drawn)
            atoms = warp.undo(means + self.spread * self._factors * deviations)
            means = np.vecdot(atoms, weights)[..., None]
            if not mean_only:
                return self.structure.support.confine(means, atoms, weights)
        # A search must still see which way is down where its estimate has reached a bound.
        return self.structure.support.clip(means) if drawn else means, np.ones(1)


def _alternatives(levels: tuple[float, ...]) -> Vector:
    """What a run gives when it does not give the first of at most two values."""
    if len(levels) == 2:
        return np.array(levels[1:])
    return np.array([1 - levels[0]]) if levels[0] in (0, 1) else levels[0] * (1 + np.array([-1, 1]) * _UNKNOWN_CHANGE)
