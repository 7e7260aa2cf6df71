"""The residuals' distribution, and how it changes with the setting.

It is held as one atom for each of a fixed set of cells, which are narrowest in the tails. At a setting u,

    weight_k(u) = mass_k * (1 + sum_j tilt_j(u) * feature_j(atom_k)),    tilt_j(u) = sum_i v_i(u) feature_j(r_i)

where v holds the weights of the conditional mean embedding (Chowdhury, Oliveira and Ramos 2020, eq. 9), and the
features are bounded polynomials, orthonormal under the pooled distribution. This is the embedding of the residuals
under the kernel sum_j feature_j(r) feature_j(r'). A Gaussian process has the same mean, and also says how sure it is.
"""

from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from kembo._arrays import Matrix, Vector
from kembo.gp import priors
from kembo.gp.design import Design
from kembo.gp.process import DRAWS, Learner
from kembo.models.settings import Settings

_EDGES = np.r_[0, ndtr(np.linspace(-3.4, 3.4, 35)), 1]
_MASSES = np.diff(_EDGES)
_FEATURE_RANGE = 3.0  # mean absolute deviations, past which a residual is simply "in the tail"
_LEAST_TILT = 1e-3  # of a cell's mass, so that neither side is ever empty
_MARGIN = 0.01  # of a cell, which keeps a drawn atom finite in the outermost ones


class Shape:
    def __init__(self, learner: Learner, design: Design, residuals: Vector, settings: Settings) -> None:
        residuals = residuals / (np.abs(residuals).mean() or 1.0)
        self._ordered, self._normal_runs = np.sort(residuals), settings.normal_runs
        self._independent = design.seed.max() + 1 + self._normal_runs  # runs on one seed may repeat one draw
        ordered, ends = self._ordered, int(np.sqrt(len(residuals) - 1))
        self._excesses = (
            (ordered[ends] - ordered[:ends]).sum() / max(ends, 1),
            (ordered[len(ordered) - ends :] - ordered[-ends - 1]).sum() / max(ends, 1),
        )
        # Gram-Schmidt under the pooled weights, so that a tilt moves neither the location nor the scale.
        powers = self._powers(self._quantiles(_EDGES[:-1] + _MASSES / 2))
        triangle = np.linalg.qr(powers * np.sqrt(_MASSES)[:, None], mode="r")
        count = int(len(residuals) >= settings.fewest_to_tilt)
        self._basis = np.linalg.pinv(triangle, rcond=1e-6)[:, 3 : 3 + count]
        self._likeliest = self._cells(np.array(0.5), _MASSES)
        features = (self._powers(residuals) @ self._basis).T
        self.tilts = [
            learner.fit(f"tilt{at}", design, each - each.mean(), priors.SHAPE) for at, each in enumerate(features)
        ]

    @staticmethod
    def _powers(residuals: Matrix) -> Matrix:
        bounded = np.clip(residuals, -_FEATURE_RANGE, _FEATURE_RANGE)
        return np.stack([np.ones_like(bounded), bounded, np.abs(bounded), bounded * bounded**2], axis=-1)

    def _quantiles(self, levels: Matrix) -> Matrix:
        """Straight between the residuals, and exponential beyond them: a new run is the worst with chance 1/(n + 1)."""
        count = len(self._ordered)
        seen = np.interp(levels * (count + 1), np.arange(1, count + 1), self._ordered)
        below, above = (-np.log(np.minimum((count + 1) * side, 1)) for side in (levels, 1 - levels))
        seen += self._excesses[1] * above - self._excesses[0] * below
        return (count * seen + self._normal_runs * np.sqrt(np.pi / 2) * ndtri(levels)) / (count + self._normal_runs)

    def _cells(self, places: Matrix, weights: Matrix) -> tuple[Matrix, Matrix, Matrix]:
        """The atoms at these places within their cells, their weights, and their features."""
        atoms = self._quantiles(_EDGES[:-1] + _MASSES * places)
        return atoms, weights, np.moveaxis(self._powers(atoms) @ self._basis, -1, 0)

    @cached_property
    def _drawn(self) -> tuple[Matrix, Matrix, Matrix]:
        """The Bayesian bootstrap (Rubin 1981) of the smoothed residuals."""
        rng, size = np.random.default_rng(0), (DRAWS, 1, len(_MASSES))
        return self._cells(
            rng.uniform(_MARGIN, 1 - _MARGIN, size), rng.gamma(self._independent * _MASSES, size=size) + 1e-12
        )

    def sample(self, tilts: list[Matrix], draws: int) -> tuple[Matrix, Matrix, Matrix, Matrix]:
        """Atoms, and weights indexed by (draw, setting, cell); and the expected sizes below zero and above.

        With no `draws`, the pooled shape is taken as known.
        """
        atoms, weights, features = (each[..., :draws, :, :] for each in self._drawn) if draws else self._likeliest
        if tilts:
            weights = weights * np.maximum(
                1 + sum(tilt[..., None] * each for tilt, each in zip(tilts, features, strict=True)), _LEAST_TILT
            )
        weights = weights / weights.sum(axis=-1, keepdims=True)
        below, above = (np.vecdot(weights, np.maximum(side * atoms, 0)) + 1e-300 for side in (-1, 1))
        return atoms, weights, below, above
