"""Regressions that are no more complex than the runs demand.

A likelihood multiplies a location and a scale for every statistic, so each needless wiggle adds error to it, and
each needless kernel adds time. Most of them are flat or straight, which a score test shows without learning a kernel.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.inference.centred.trends import excess, probes
from kembo.inference.rows import in_pieces
from kembo.models.kernel import LearnedKernel
from kembo.models.learning import DEFAULT_PRIOR, KernelPrior, learn_kernel, standard
from kembo.models.regression import Regression, regress

_NO_ROUGHNESS = 1e-12
_ROWS = 256  # predicted at once: more would leave the processor's cache


def _straight(inputs: Matrix, targets: Vector, shape: Vector) -> tuple[LearnedKernel, float]:
    """A linear kernel in the inputs that clearly matter, and how strongly its errors suggest a curve."""
    (count, width), roots = inputs.shape, 1 / np.sqrt(shape)
    centre, spread = float(np.average(targets, weights=1 / shape)), standard(targets)[1]
    design = np.column_stack([inputs - 0.5, np.ones(count)]) * roots[:, None]
    solver = np.linalg.pinv(design)
    scaled = (targets - centre) / spread * roots
    slopes = solver @ scaled
    errors = scaled - design @ slopes
    noise = max(errors @ errors / max(count - width - 1, 1), 1e-7)
    clarity = slopes[:-1] ** 2 / (noise * (solver[:-1] ** 2).sum(axis=1) + 1e-300)
    # Once the inputs matter together, a doubtful slope is shrunk and not dropped: many small ones can add up.
    matter = clarity.max() > 2 * np.log(width) + 5 or clarity.sum() > width + 4 * np.sqrt(2 * width)
    variances = slopes[:-1] ** 2 * np.maximum(1 - 2 / (clarity + 1e-300), 0) * matter
    kernel = LearnedKernel(1 / np.sqrt(variances + 1e-12), _NO_ROUGHNESS, float(matter), 0, noise, centre, spread)
    curves = probes(inputs) * roots[:, None]
    return kernel, excess(curves - design @ (solver @ curves), errors)


class FrugalHyperparameters:
    """Keeps, for each name, the simplest kernel and the fewest landmarks that predict held-out runs as well."""

    def __init__(self, *, careful: bool) -> None:
        self.learned: dict[str, LearnedKernel] = {}
        self._careful = careful
        self._runs = 200 if careful else 110
        self._choices: tuple[int, ...] = (40, 100, 200) if careful else (40,)
        self._chosen: dict[str, int] = {}
        self._first_names: dict[bytes, str] = {}

    def fit(
        self,
        name: str,
        inputs: Matrix,
        targets: Vector,
        *,
        noise_shape: Vector | None = None,
        prior: KernelPrior = DEFAULT_PRIOR,
    ) -> Regression:
        # The same targets under new weights keep their kernel: learning another would take as long again.
        name = self._first_names.setdefault(targets.tobytes(), name)
        shape = np.ones(len(targets)) if noise_shape is None else noise_shape

        def fitted(kernel: LearnedKernel, landmarks: int) -> Regression:
            return regress(kernel, inputs, targets, noise_shape=shape, exact_up_to=0, landmarks=landmarks)

        def loss(regression: Regression) -> float:
            return len(targets) / 2 * np.log(np.mean((targets - regression.leave_one_out) ** 2 / shape) + 1e-300)

        if name in self.learned:
            return fitted(self.learned[name], self._chosen[name])
        straight, bends = _straight(inputs, targets, shape)
        best, self._chosen[name] = fitted(straight, 1), 1
        # A missed bend in a location is the costliest error, so there a careful fit follows fainter hints.
        if bends > (-0.6 if self._careful and prior is DEFAULT_PRIOR else 0.4):
            prior = replace(prior, lengthscale_scatter=1.3)
            kernel = learn_kernel(inputs, targets, noise_shape=shape, prior=prior, most_runs=self._runs)
            for landmarks in (1, *self._choices):
                rival = fitted(replace(kernel, matern_variance=_NO_ROUGHNESS) if landmarks == 1 else kernel, landmarks)
                if loss(rival) < loss(best) - 2:
                    best, self._chosen[name] = rival, landmarks
                elif landmarks > 1:
                    break
        self.learned[name] = best.kernel
        return best


def is_flat(regression: Regression) -> bool:
    return regression.kernel.linear == 0


def rough_fit(inputs: Matrix, targets: Vector) -> Vector:
    """Held-out predictions under a kernel that is guessed, not learned."""
    lengthscales = np.full(inputs.shape[1], 0.4 * np.sqrt(inputs.shape[1]))
    kernel = LearnedKernel(lengthscales, 0.6, 0.3, 0.1, 0.2, *standard(targets))
    return regress(kernel, inputs, targets, exact_up_to=0, landmarks=30).leave_one_out


def mean_function(regression: Regression) -> Callable[[Matrix], Vector]:
    """`regression.mean`, but quicker."""
    if regression.kernel.curved:
        return partial(in_pieces, regression.mean, _ROWS)
    width = regression.inputs.shape[1]
    corners = regression.mean(np.vstack([np.zeros(width), np.eye(width)]))
    return partial(_plane, corners[0], corners[1:] - corners[0])


def _plane(level: float, slopes: Vector, inputs: Matrix) -> Vector:
    return level + inputs @ slopes
