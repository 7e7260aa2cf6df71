"""Regressions that are no more complex than the runs demand.

A likelihood multiplies a location and a scale for every statistic, so each needless wiggle adds error to it, and
each needless kernel adds time. Most of them are flat or straight, which a score test shows without learning a kernel.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.gp.design import Design
from kembo.gp.kernel import LearnedKernel
from kembo.gp.learning import KernelPosterior
from kembo.gp.priors import STATISTIC, KernelPrior
from kembo.gp.regression import Regression, regress
from kembo.inference.rows import in_pieces
from kembo.inference.trends import excess, probes, products

_NO_ROUGHNESS = 1e-12
_QUICK_RUNS, _CAREFUL_RUNS = 110, 200  # from which a kernel is learned
_LANDMARKS = (1, 40, 100, 200)  # with one, only the kernel's trends are used
# Excesses that call for a kernel. A missed bend in a location is the costliest error, so there a hint will do.
_FAINT_BEND, _CLEAR_BEND = -0.6, 0.4
_LENGTHSCALE_SCATTER = 1.3  # wide, since a statistic often ignores most parameters
_WORTHWHILE = 2  # nats of held-out likelihood
_TUNING_COST = 3  # nats by which held-out errors flatter a kernel that was learned from the same runs, on a hint
_RUNS_EACH = 15  # for each product
_ROWS = 256  # predicted at once: more would leave the processor's cache


def _straight(inputs: Matrix, targets: Vector, shape: Vector) -> tuple[LearnedKernel, float]:
    """A linear kernel in the inputs that clearly matter, and how strongly its errors suggest a curve."""
    (count, width), roots = inputs.shape, 1 / np.sqrt(shape)
    centre, spread = float(np.average(targets, weights=1 / shape)), STATISTIC.units(targets)[1]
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
    return kernel, float(excess(curves - design @ (solver @ curves), errors))


@dataclass(frozen=True)
class _WithProducts(LearnedKernel):
    """Some products of two inputs are trends too. Unlike a Matérn bump, they hold where the runs thin out."""

    pairs: tuple[tuple[int, int, float], ...] = ()  # the two inputs, and the prior sd of the coefficient

    def trends(self, inputs: Matrix) -> Matrix:
        extra = (size * (inputs[:, first] - 0.5) * (inputs[:, second] - 0.5) for first, second, size in self.pairs)
        return np.column_stack([super().trends(inputs), *extra])


def _product_cost(width: int) -> float:
    """In nats. Every run has a say in which products are chosen, so held-out errors flatter them by about this."""
    return np.log(width * (width + 1) / 2) + _WORTHWHILE


def _quadratic(inputs: Matrix, targets: Vector, shape: Vector) -> tuple[_WithProducts, float] | None:
    """A linear kernel with the products that clearly matter, if there are any; and how far it leaves a curve."""
    (count, width), roots = inputs.shape, 1 / np.sqrt(shape)[:, None]
    lines, terms = np.column_stack([inputs - 0.5, np.ones(count)]) * roots, products(inputs - 0.5) * roots
    basis, least = np.linalg.qr(lines)[0], 2 * _product_cost(width)
    chosen: list[int] = []
    errors, left = (each - basis @ (basis.T @ each) for each in (targets * roots[:, 0], terms))
    while len(chosen) < min(terms.shape[1], count // _RUNS_EACH):  # forward selection
        sizes = np.sum(left**2, axis=0) + 1e-9 * np.sum(terms**2, axis=0) + 1e-300
        gains = (errors @ left) ** 2 / sizes
        if count * gains[best := int(gains.argmax())] <= least * (errors @ errors) + 1e-20 * (targets @ targets):
            break
        chosen.append(best)
        unit = left[:, best] / np.sqrt(sizes[best])
        errors, left = errors - unit * (unit @ errors), left - np.outer(unit, unit @ left)
    if not chosen:
        return None
    slopes = np.linalg.lstsq(np.hstack([lines, terms[:, chosen]]), targets * roots[:, 0])[0][width + 1 :]
    kernel, bends = _straight(inputs, targets - products(inputs - 0.5)[:, chosen] @ slopes, shape)
    firsts, seconds = (each[chosen].tolist() for each in np.triu_indices(width))
    pairs = tuple(zip(firsts, seconds, (np.abs(slopes) / kernel.spread).tolist(), strict=True))
    return _WithProducts(**vars(replace(kernel, linear=1.0)), pairs=pairs), bends


class SimplestKernels:
    """Keeps, for each name, the simplest kernel and the fewest landmarks that predict held-out runs as well."""

    def __init__(self, *, careful: bool) -> None:
        self._most_runs = _CAREFUL_RUNS if careful else _QUICK_RUNS
        self._careful = careful
        self._chosen: dict[str, tuple[LearnedKernel, int]] = {}

    def fit(
        self,
        name: str,
        inputs: Matrix,
        targets: Vector,
        prior: KernelPrior,
        *,
        noise_shape: Vector | None = None,
    ) -> Regression:
        design, shape = Design.apart(inputs), np.ones(len(targets)) if noise_shape is None else noise_shape

        def fitted(kernel: LearnedKernel, landmarks: int) -> Regression:
            return regress(kernel, design, targets, shape, exact_up_to=0, landmarks=landmarks)

        def loss(regression: Regression) -> float:
            misfit = np.mean((targets - regression.leave_one_out) ** 2 / shape) + 1e-300
            chosen = len(regression.kernel.pairs) if isinstance(regression.kernel, _WithProducts) else 0
            tuned = min(self._most_runs / len(targets), 1) if regression.kernel.curved and hint < 0 else 0
            return len(targets) / 2 * np.log(misfit) + chosen * _product_cost(inputs.shape[1]) + tuned * _TUNING_COST

        if name in self._chosen:
            return fitted(*self._chosen[name])
        straight, bends = _straight(inputs, targets, shape)
        best, size = fitted(straight, 1), 1
        hint = _FAINT_BEND if self._careful and prior is STATISTIC else _CLEAR_BEND
        found = _quadratic(inputs, targets, shape) if bends > hint else None
        if found and loss(rival := fitted(found[0], 1)) < loss(best) - _WORTHWHILE:
            best, bends = rival, bends if self._careful else found[1]
        if bends > hint:
            prior = replace(prior, lengthscale_scatter=_LENGTHSCALE_SCATTER)
            posterior = KernelPosterior(design, targets, shape, prior, self._most_runs)
            kernel = posterior.kernel(posterior.mode()[0])
            for landmarks in _LANDMARKS if self._careful else _LANDMARKS[:2]:
                rival = fitted(replace(kernel, matern_variance=_NO_ROUGHNESS) if landmarks == 1 else kernel, landmarks)
                if loss(rival) < loss(best) - _WORTHWHILE:
                    best, size = rival, landmarks
                elif landmarks > 1:
                    break
        self._chosen[name] = best.kernel, size
        return best


def is_flat(regression: Regression) -> bool:
    return regression.kernel.linear == 0


def rough_fit(inputs: Matrix, targets: Vector) -> Vector:
    """Held-out predictions under a kernel that is guessed, not learned."""
    lengthscales = np.full(inputs.shape[1], 0.4 * np.sqrt(inputs.shape[1]))
    kernel = LearnedKernel(lengthscales, 0.6, 0.3, 0.1, 0.2, *STATISTIC.units(targets))
    return regress(kernel, Design.apart(inputs), targets, exact_up_to=0, landmarks=30).leave_one_out


def mean_function(regression: Regression) -> Callable[[Matrix], Vector]:
    """`regression.mean`, but quicker."""
    if regression.kernel.curved or isinstance(regression.kernel, _WithProducts):
        return partial(in_pieces, regression.mean, _ROWS)
    width = regression.design.inputs.shape[1]
    corners = regression.mean(np.vstack([np.zeros(width), np.eye(width)]))
    return partial(_plane, corners[0], corners[1:] - corners[0])


def _plane(level: float, slopes: Vector, inputs: Matrix) -> Vector:
    return level + inputs @ slopes
