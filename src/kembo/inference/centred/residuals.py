"""How the statistics' residuals vary together."""

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.inference.centred.frugal import FrugalHyperparameters, mean_function
from kembo.inference.centred.statistic import bounded, fit_scale
from kembo.inference.centred.summaries import normal_scores
from kembo.inference.centred.trends import excess, lines_and_probes
from kembo.inference.mixture import Mixture, fit_mixture


def _groups(residuals: Matrix) -> list[Indices]:
    """Split the statistics into groups whose residuals seem independent of each other."""
    from scipy.sparse.csgraph import connected_components

    count, width = residuals.shape
    ranks = normal_scores(residuals)
    links = np.abs(np.corrcoef(np.hstack([ranks, np.abs(ranks)]).T)).reshape(2, width, 2, width)
    chance = np.sqrt(2 * np.log(4 * width**2)) + 0.3
    size, labels = connected_components(np.tanh(chance / np.sqrt(count)) < links.max(axis=(0, 2)))
    # Correlations too weak to show one by one still add up.
    across = links[0, :, 0][np.triu(labels[:, None] != labels)]
    if count * across @ across > len(across) + 5 * np.sqrt(2 * len(across)):
        return [np.arange(width)]
    return [np.flatnonzero(labels == label) for label in range(size)]


def densities(residuals: Matrix, rng: np.random.Generator, *, careful: bool) -> list[tuple[Indices, Mixture]]:
    """A density for each independent group of columns."""
    steps, blend = (40, 8.0) if careful else (15, 0.0)
    return [
        (group, fit_mixture(residuals[:, group], rng, cost=1.5 if len(group) > 1 else 2.5, steps=steps, blend=blend))
        for group in _groups(residuals)
    ]


def twisted_pairs(inputs: Matrix, residuals: Matrix) -> list[list[int]]:
    """Disjoint pairs of columns whose correlation clearly changes with the inputs."""
    curves = lines_and_probes(inputs)
    soft, strengths = np.tanh(normal_scores(residuals)), {}
    for first, second in zip(*np.triu_indices(residuals.shape[1], 1), strict=True):
        products = soft[:, first] * soft[:, second]
        strengths[int(first), int(second)] = excess(curves, products - products.mean())
    pairs: list[list[int]] = []
    for pair in sorted(strengths, key=strengths.__getitem__, reverse=True):
        if strengths[pair] > 2 and not any(set(pair) & set(other) for other in pairs):
            pairs.append(list(pair))
    return pairs


class Twist:
    """Removes a pair's changing correlation, which shows in the scales of their sum and their difference."""

    def __init__(self, kernels: FrugalHyperparameters, inputs: Matrix, residuals: Matrix, pair: list[int]) -> None:
        self.pair = pair
        self._turn = np.array([[1, 1], [1, -1]]) / np.abs(residuals[:, pair]).mean(axis=0)[:, None]
        turned, fits = residuals[:, pair] @ self._turn, []
        for side, errors in enumerate(turned.T):
            rough = fit_scale(kernels, f"{pair} {side} start", inputs, errors, np.zeros(len(inputs)))
            fits.append(fit_scale(kernels, f"{pair} {side}", inputs, errors, bounded(rough.leave_one_out)))
        self._log_scales = [mean_function(fit) for fit in fits]
        self.residuals = turned * np.exp(-bounded(np.column_stack([fit.leave_one_out for fit in fits])))

    def at(self, inputs: Matrix, residuals: Matrix) -> tuple[Matrix, Vector]:
        """The pair's new residuals, and the sum of their log scales."""
        logs = bounded(np.column_stack([log_scale(inputs) for log_scale in self._log_scales]))
        return residuals[:, self.pair] @ self._turn * np.exp(-logs), logs.sum(axis=1)
