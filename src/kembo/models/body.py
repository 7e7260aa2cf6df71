"""The continuous component of an output, in standard units: result = location(u) + scale(u) * residual.

If the errors look symmetric, the location is the mean and there is one scale. If they are skewed, the location is a
robust centre with a scale for each side, so that windfalls cannot pass for risk.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.gp import priors
from kembo.gp.bounds import with_bounds
from kembo.gp.process import Learner, Process
from kembo.gp.regression import Regression
from kembo.gp.scale import Scale
from kembo.models.location import Location
from kembo.models.runs import Runs
from kembo.models.settings import Settings
from kembo.models.shape import Shape
from kembo.models.state import Blend, ThroughState
from kembo.models.structure import Structure


class Body:
    """The scales and the shape are fitted when first needed, since the mean may need neither.

    `fields` are values of the location and then of the `spreads`, each indexed by (draw, setting).
    """

    def __init__(self, learner: Learner, runs: Runs, structure: Structure, settings: Settings) -> None:
        self._learner, self._targets, self._structure, self._settings = learner, runs.values, structure, settings
        self.direct = direct = structure.location(learner, runs, runs.values, settings)
        if runs.sides.any():
            direct.process = with_bounds(direct.process, runs.sides, runs.bounds)
        self.location: Location | Blend = direct
        # The state and least squares estimate the mean itself, so only the rest needs the scales to reach it.
        self._off_centre = float(structure.skewed)
        if use := structure.state:
            self.location = Blend(direct, ThroughState(learner, runs, runs.values, use, settings), use.weight)
            self._off_centre *= 1 - use.weight

    def spreads(self, *, mean_only: bool) -> list[Process]:
        """The log scales and then the tilts, or as many as the mean depends on."""
        if self._structure.exact or (mean_only and not self._off_centre):
            return []
        return [process for process, _ in self._scales] + ([] if mean_only else self._shape.tilts)

    def mean(self, fields: list[Matrix]) -> Matrix:
        if not self._off_centre:
            return fields[0]
        below, above = self._sides(fields)
        return fields[0] + self._off_centre * (above - below)

    def deviations(self, fields: list[Matrix], *, drawn: bool) -> tuple[Matrix, Matrix]:
        """Atoms about the mean, and their weights."""
        if self._structure.exact:
            return np.zeros(1), np.ones(1)
        atoms, weights, low, high = self._shape.sample(fields[1 + len(self._scales) :], drawn * len(fields[0]))
        below, above = self._sides(fields)
        found = atoms * np.where(atoms < 0, (below / low)[..., None], (above / high)[..., None])
        found -= (above - below)[..., None]
        return found, weights

    def _sides(self, fields: list[Matrix]) -> tuple[Matrix, Matrix]:
        """The expected shortfall below the location, and the expected excess above it."""
        (below, above), scales = self._side_sizes, self._scales
        return below * scales[0][1].of(fields[1]), above * scales[-1][1].of(fields[len(scales)])

    @cached_property
    def _errors(self) -> Vector:
        """The state says nothing of a robust centre."""
        return (self.direct if self._structure.skewed else self.location).left_out.errors(self._targets)

    @cached_property
    def _scales(self) -> list[tuple[Process, Scale]]:
        """One for both sides, or the lower side's and then the upper's."""
        errors, settings = self._errors, self._settings
        if not self._structure.skewed:
            share = settings.prior_runs / (len(errors) + settings.prior_runs)
            sizes = (1 - share) * np.abs(errors) + share * np.sqrt(2 / np.pi * self.location.left_out.noise)
            return [self._scale("scale", sizes, priors.SPREAD, settings.even_power)]
        return [
            self._scale(f"scale{side}", np.maximum(side * errors, 0), priors.SIDE, settings.variance_power)
            for side in (-1, 1)
        ]

    def _scale(self, name: str, sizes: Vector, prior: priors.KernelPrior, power: float) -> tuple[Process, Scale]:
        # An error that is mostly the location's own says little of the noise.
        learned, left_out = list[Process](), self.direct.left_out
        telling = np.maximum(left_out.noise / (left_out.noise + left_out.variance), 0.1)

        def fit(targets: Vector, variances: Vector) -> Regression:
            learned.append(self._learner.fit(name, self.direct.level.design, targets, prior, variances / telling))
            return learned[0].regression

        scale = Scale(sizes, fit, power=power)
        return replace(learned[0], regression=scale.logs), scale

    @cached_property
    def _side_sizes(self) -> tuple[float, float]:
        if len(self._scales) == 1:
            return 0.5, 0.5
        below, above = (
            float(np.mean(np.maximum(side * self._errors, 0) / scale.of(process.regression.leave_one_out)))
            for side, (process, scale) in zip((-1, 1), self._scales, strict=True)
        )
        return below, above

    @cached_property
    def _shape(self) -> Shape:
        below, above = self._scales[0][1].fitted, self._scales[-1][1].fitted
        residuals = self._errors / np.where(self._errors < 0, below, above)
        residuals -= 0 if self._structure.skewed else residuals.mean()
        return Shape(self._learner, self.direct.level.design, residuals, self._settings)
