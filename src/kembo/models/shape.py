"""The residuals' distribution, and how it changes with the controls.

It is held as one atom for each of a fixed set of cells, which are narrowest in the tails. At a control u,

    weight_k(u) = mass_k * (1 + tilt(u) * skew(atom_k)),    tilt(u) = sum_i v_i(u) skew(r_i)

where v holds the conditional mean embedding's weights, and `skew` is a bounded cubic with unit variance. This is the
embedding of the residuals under the kernel skew(r) skew(r'), about their pooled distribution.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from kembo._arrays import Matrix, Vector
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.learning import KernelPrior

# The median amplitude is small, so the shape is pooled until the runs object. The lengthscale is short, since a
# shape often switches between two regimes, and a smooth kernel would be too sure of the places in between.
_PRIOR = KernelPrior(
    lengthscale=(0.22, 0.4),
    lengthscale_scatter=0.5,
    matern_variance=(0.06, 1.5),
    linear=(0.04, 1.5),
    curved=(0.002, 1.0),
    noise=(1.0, 0.1),
    fixed_units=(0, 1),
)
_EDGES = np.r_[0, ndtr(np.linspace(-3.4, 3.4, 35)), 1]
_MASSES = np.diff(_EDGES)
_NORMAL_RUNS = 6  # the weight of a normal law in the quantiles, which a few residuals cannot give
_FEATURE_RANGE = 3.0  # mean absolute deviations, past which a residual is simply "in the tail"
_FEWEST_TO_TILT = 30
_LEAST_TILT = 1e-3  # of a cell's mass, so that neither side is ever empty
_MARGIN = 0.01  # of a cell, which keeps a drawn atom finite in the outermost ones


class Shape:
    def __init__(self, hyperparameters: Hyperparameters, inputs: Matrix, residuals: Vector) -> None:
        residuals = residuals / (np.abs(residuals).mean() or 1.0)
        self._ordered = ordered = np.sort(residuals)
        ends = int(np.sqrt(len(ordered) - 1))
        self._excesses = (
            (ordered[ends] - ordered[:ends]).sum() / max(ends, 1),
            (ordered[len(ordered) - ends :] - ordered[-ends - 1]).sum() / max(ends, 1),
        )
        self._atoms = self._quantiles(_EDGES[:-1] + _MASSES / 2)
        # Gram-Schmidt under the pooled weights, so that a tilt moves neither the location nor the scale.
        triangle = np.linalg.qr(self._powers(self._atoms) * np.sqrt(_MASSES)[:, None], mode="r")
        self._basis = np.linalg.pinv(triangle, rcond=1e-6)[:, -1]
        skews, self.tilts = self._skew(residuals), []  # one tilt, or none
        if len(residuals) >= _FEWEST_TO_TILT:
            self.tilts = [hyperparameters.fit("tilt", inputs, skews - skews.mean(), _PRIOR)]

    def _skew(self, residuals: Matrix) -> Matrix:
        return self._powers(residuals) @ self._basis

    @staticmethod
    def _powers(residuals: Matrix) -> Matrix:
        bounded = np.clip(residuals, -_FEATURE_RANGE, _FEATURE_RANGE)
        return np.stack([np.ones_like(bounded), bounded, np.abs(bounded), bounded**3], axis=-1)

    def _quantiles(self, levels: Matrix) -> Matrix:
        """Straight between the residuals, and exponential beyond them: a new run is the worst with chance 1/(n + 1)."""
        count = len(self._ordered)
        seen = np.interp(levels * (count + 1), np.arange(1, count + 1), self._ordered)
        below, above = (-np.log(np.minimum((count + 1) * side, 1)) for side in (levels, 1 - levels))
        seen += self._excesses[1] * above - self._excesses[0] * below
        return (count * seen + _NORMAL_RUNS * np.sqrt(np.pi / 2) * ndtri(levels)) / (count + _NORMAL_RUNS)

    def sample(self, tilts: list[Matrix], draws: int, rng: np.random.Generator | None) -> tuple[Matrix, Matrix]:
        """Atoms and their weights, indexed by (draw, control, cell). The parts below and above zero average 1 in size.

        With `rng`, each draw is from the Bayesian bootstrap (Rubin 1981) of the smoothed residuals.
        """
        atoms, weights = self._atoms, _MASSES
        if rng is not None:
            places = rng.uniform(_MARGIN, 1 - _MARGIN, (draws, 1, len(_MASSES)))
            atoms = self._quantiles(_EDGES[:-1] + _MASSES * places)
            weights = rng.gamma((len(self._ordered) + _NORMAL_RUNS) * _MASSES, size=atoms.shape) + 1e-12
        for tilt in tilts:
            weights = weights * np.maximum(1 + tilt[..., None] * self._skew(atoms), _LEAST_TILT)
        weights = weights / weights.sum(axis=-1, keepdims=True)
        below, above = (np.vecdot(weights, np.maximum(side * atoms, 0))[..., None] + 1e-300 for side in (-1, 1))
        return atoms / np.where(atoms < 0, below, above), weights
