"""One output's distribution at any control, as a weighted sample.

A run falls in one of a few special parts, each with a chance that depends on the controls, or else in the body:

    a spike        one value that many runs give exactly, such as zero or "yes"
    far outliers   location(u) + offset, for those far below the rest and for those far above
    the body       location(u) + scale(u) * residual, on a warped scale if one side is far longer

The location, the log scales, the shape's tilt and each part's log odds are the *latents*: Gaussian processes, taken
to be independent. Arrays of atoms and of weights are indexed by (draw, control, atom).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo.models.belief import ALONE, Belief, Query
from kembo.models.body import Body
from kembo.models.chance import CHANCE_PRIOR, STEEP_PRIOR, Chance
from kembo.models.extremes import left_out, spike, standardised
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.learning import KernelPrior
from kembo.models.location import LeftOut
from kembo.models.runs import Runs
from kembo.models.support import Support
from kembo.models.warp import Warp, best_warp

_MOST_ATOMS = 8  # for one side's outliers
_UNKNOWN_CHANGE = 0.1  # if every result is the same, a different one is supposed to differ by this share of it


@dataclass(frozen=True)
class _Part:
    """`chance` is that of falling here, for a run that is in no earlier part."""

    chance: Chance
    among: Mask  # the runs that are in no earlier part
    atoms: Vector
    counts: Vector
    about_location: bool = False  # the atoms are offsets, in standard units


class Output:
    """`screen(controls, values)` gives +1 for each far outlier above, -1 for each below, and 0 for the other runs."""

    def __init__(
        self,
        hyperparameters: Hyperparameters,
        runs: Runs,
        prior: KernelPrior,
        screen: Callable[[Matrix, Vector], Vector],
        *,
        guarded: bool = False,
    ) -> None:
        self._hyperparameters, values = hyperparameters, runs.values
        self.runs, self.sides = runs, np.zeros(len(runs))
        self.body: Body | None = None
        self.parts: list[_Part] = []
        self._warp: Warp | None = None
        distinct, counts = np.unique(values, return_counts=True)
        self.ordinary: Mask = values == distinct[0]
        self.centre, self.spread = float(distinct[0]), float(np.ptp(distinct)) or 1.0
        if len(distinct) <= 2 and (counts.min() > 1 or set(distinct.tolist()) <= {0, 1}):
            self._add_part("other", runs.controls, ~self.ordinary, _alternatives(distinct), STEEP_PRIOR)
            return
        tied = spike(runs.controls, values)
        loose = values != tied
        self._support = Support.of(values, tied)
        self.sides[loose] = screen(runs.controls[loose], values[loose])
        self.ordinary = loose & (self.sides == 0)
        kept = runs[self.ordinary]
        self._warp = hyperparameters.once("warp", lambda: best_warp(hyperparameters, kept.controls, kept.values, prior))
        standard, self.centre, self.spread = standardised(self._warped(kept.values), otherwise=self.spread)
        self.body = body = Body(hyperparameters, kept.controls, standard, kept.states, prior, guarded=guarded)
        if self.ordinary.all():
            return
        levels = left_out(body.direct.regression, runs.controls, self.ordinary)[0]
        offsets = self.standard(values) - levels
        levels[self.ordinary] = body.with_level.at_runs
        inputs = body.with_level(runs.controls, levels)
        if tied is not None:
            self._add_part("spike", inputs, ~loose, np.array([tied]), CHANCE_PRIOR)
        for side, name in ((-1, "low"), (1, "high")):
            if (far := self.sides == side).any():
                chance = Chance(hyperparameters, name, inputs[loose], far[loose], STEEP_PRIOR)
                groups = np.array_split(np.sort(offsets[far]), min(far.sum(), _MOST_ATOMS))
                atoms, counts = np.array([(group.mean(), len(group)) for group in groups]).T
                self.parts.append(_Part(chance, loose, atoms, counts, about_location=True))
                loose = loose & ~far

    def standard(self, values: Vector) -> Vector:
        """In the body's units."""
        return (self._warped(values) - self.centre) / self.spread

    def _warped(self, values: Vector) -> Vector:
        return self._warp(values) if self._warp else values

    def _natural(self, standard: Matrix) -> Matrix:
        warped = self.centre + self.spread * standard
        return self._warp.undo(warped) if self._warp else warped

    def _add_part(self, name: str, inputs: Matrix, events: Mask, atoms: Vector, prior: KernelPrior) -> None:
        chance = Chance(self._hyperparameters, name, inputs, events, prior)
        self.parts.append(_Part(chance, np.ones(len(events), dtype=bool), atoms, np.ones(len(atoms))))

    def latents(self, controls: Matrix, query: Query = ALONE, *, mean_only: bool = False) -> list[Belief]:
        """Each part's log odds, then the location, the log scales and the tilt, or as many as the mean depends on."""
        if self.body is None:
            return [part.chance.believe(controls, query) for part in self.parts]
        location, inputs = self.body.location(controls, query)
        chances = [part.chance.believe(inputs, query) for part in self.parts]
        return [*chances, location, *self.body.spread(controls, inputs, query, mean_only=mean_only and not self._warp)]

    def has_tilt(self, *, mean_only: bool) -> bool:
        """Whether the last latent is the tilt. Under a warp, the mean depends on the whole shape."""
        return bool((self._warp or not mean_only) and self.body and self.body.shape.tilts)

    @property
    def is_continuous(self) -> bool:
        """Whether no single value has a chance of its own."""
        return self.body is not None and not self._support.whole and all(part.about_location for part in self.parts)

    def noise(self, controls: Matrix) -> Vector:
        """The variance of an ordinary run, as a share of the variance between all of them."""
        return self.body.location(controls, ALONE)[0].noise if self.body else np.ones(len(controls))

    def drift(self, times: Vector) -> tuple[float, float]:
        """The slope of the ordinary results against time that the controls do not explain, and its standard error."""
        assert self.body is not None
        times = times[self.ordinary] - times[self.ordinary].mean()
        slopes = self._warp.slope(self.runs.values[self.ordinary]) if self._warp else 1.0
        return self.body.effect(times * slopes / self.spread)

    def left_out(self) -> list[Belief]:
        """The latents at each run, as the other runs give them."""
        latents = self.latents(self.runs.controls)
        fits = [(LeftOut.of(fit) if (fit := part.chance.regression) else None, part.among) for part in self.parts]
        if self.body:
            others = (*self.body.left_out_scales, *map(LeftOut.of, self.body.shape.tilts))
            fits += [(each, self.ordinary) for each in (self.body.left_out, *others)]
        for latent, (alone, used) in zip(latents, fits, strict=True):
            if alone:
                latent.mean[used], latent.variance[used] = alone.mean, alone.variance
        return latents

    def sample(
        self,
        latents: Sequence[Belief],
        scores: Matrix,
        rng: np.random.Generator | None = None,
        *,
        mean_only: bool = False,
    ) -> tuple[Matrix, Matrix]:
        """The atoms and weights with the latents at standard normal `scores`, indexed by (latent, draw, control).

        With `rng`, the pooled shapes are drawn too. With `mean_only`, the body is one atom at its mean.
        """
        count, draws = len(self.parts), scores.shape[1]
        fields = self.body.fields(latents[count:], scores[count:]) if self.body else []
        pieces, left = [], np.ones((draws, len(latents[0].mean), 1))
        for part, latent, row in zip(self.parts, latents, scores, strict=False):
            chance = part.chance.at(latent, row)[..., None]
            shares = part.counts if rng is None else rng.gamma(part.counts, size=(draws, 1, len(part.counts)))
            pieces.append((self._atoms_of(part, fields), left * chance * shares / shares.sum(axis=-1, keepdims=True)))
            left = left * (1 - chance)
        atoms, weights = self._body(fields, rng, mean_only)
        pieces.append((atoms, left * weights))
        atoms, weights = zip(*(np.broadcast_arrays(*piece) for piece in pieces), strict=True)
        return np.concatenate(atoms, axis=-1), np.concatenate(weights, axis=-1)

    def _atoms_of(self, part: _Part, fields: list[Matrix]) -> Matrix:
        if not part.about_location:
            return part.atoms
        return self._support.nearest(self._natural(fields[0][..., None] + part.atoms))

    def _body(self, fields: list[Matrix], rng: np.random.Generator | None, mean_only: bool) -> tuple[Matrix, Matrix]:
        if self.body is None:
            return np.array([self.centre]), np.ones(1)
        centres = self.body.mean(fields)[..., None]
        if mean_only and not self._warp:
            return self._support.clip(self._natural(centres)), np.ones(1)
        deviations, weights = self.body.deviations(fields, rng)
        if self._warp:
            atoms = self._natural(centres + deviations)
            means = np.vecdot(atoms, weights)[..., None]
            return self._support.confine(self._support.clip(means), atoms - means, weights)
        return self._support.confine(self._support.clip(self._natural(centres)), self.spread * deviations, weights)


def _alternatives(distinct: Vector) -> Vector:
    """What a run gives when it does not give the first of at most two values."""
    if len(distinct) == 2:
        return distinct[1:]
    return 1 - distinct if distinct[0] in (0, 1) else distinct[0] * (1 + np.array([-1, 1]) * _UNKNOWN_CHANGE)
