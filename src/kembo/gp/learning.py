"""The posterior of a kernel's hyperparameters: its mode, and draws from it.

`logs` holds the logarithms of the lengthscales, and then of the variances that the prior has, in its order. The seeds'
two are their odds against a run's own noise.
"""

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from kembo._arrays import Matrix, Vector
from kembo.gp.design import Design, setting_keys
from kembo.gp.kernel import LearnedKernel, matern, trend_features, trend_shapes
from kembo.gp.priors import SEED_ODDS, InputPrior, KernelPrior
from kembo.gp.regression import JITTER, LEAST_NOISE

_LENGTHSCALES, _VARIANCES, _NOISES = (0.01, 100.0), (1e-7, 1e4), (1e-7, 10.0)  # the range of each hyperparameter
_ODDS = (1e-4, 1e8)
_LEAST_APART = 1e-5  # noise that no seed explains, or the gain from shrinking it would shrink the shared noise too
_MOST_STEPS, _LEAST_PROGRESS, _TOLERANCE = 40, 1e-4, 0.3  # the last in nats for each unit of a logarithm
_DIFFERENCE = 1e-3  # the step in a logarithm that gives the curvature
_OVERDISPERSION = 1.3  # the chain's reference is this much wider than Laplace's, which is too narrow on plateaus


def _inverse(factor: Matrix) -> Matrix:
    inverse = lapack.dpotri(factor, lower=True)[0]
    inverse = inverse + inverse.T
    inverse.flat[:: len(inverse) + 1] /= 2
    return inverse


class KernelPosterior:
    """Given up to `most_rows` rows from all over the design, since a step costs their number cubed.

    The likelihood is that of the rows' means, times that of the runs' scatter about them.
    """

    def __init__(
        self, design: Design, targets: Vector, noise_shape: Vector, prior: KernelPrior, most_rows: int
    ) -> None:
        self.prior = prior
        self._units = centre, spread = prior.units(targets)
        kept, weights = design.some_rows(most_rows), 1 / (noise_shape + LEAST_NOISE)
        targets = (targets - centre) / spread
        totals = design.totals(weights)
        means = design.totals(weights * targets) / totals
        self._targets, self._deviations, self._blocks = means[kept], totals[kept] ** -0.5, design.block[kept]
        self._shares_seeds, self._repeats = design.shares_seeds, np.bincount(design.row)[kept] - 1
        scores = (targets - means[design.row]) * np.sqrt(weights)
        if self._shares_seeds:
            from scipy.sparse import csr_array

            table = csr_array((scores, (design.row, design.seed)))[kept]
            self._scatter = (table @ table.T).toarray()
        else:
            self._scatter = design.totals(scores**2)[kept]

        # The runs say nothing of an input that they never varied, such as an option that none has tried.
        self._varied = np.ptp(design.inputs[kept], axis=0) > 0
        self._varied[0] |= not self._varied.any()
        self._inputs = design.inputs[np.ix_(kept, self._varied)]
        keys = setting_keys(self._inputs)
        self._shapes, self._same = trend_shapes(self._inputs), np.nonzero(keys[:, None] == keys)

        self._all, self._width = prior.of_inputs(design.layout, len(self._varied)), self._inputs.shape[1]
        self._own = own = InputPrior(*(each[self._varied] for each in self._all))
        width, beliefs = self._width, prior.variances | (SEED_ODDS if self._shares_seeds else {})
        self._names, (medians, deviations) = list(beliefs), np.transpose(list(beliefs.values()))
        self.median = np.r_[own.median, np.log(medians)]  # the prior's
        covariance = np.diag(np.r_[own.apart, deviations] ** 2)
        covariance[:width, :width] += prior.lengthscale[1] ** 2 + (own.block[:, None] == own.block) * own.together**2
        self._root, self._precision = np.linalg.cholesky(covariance), np.linalg.inv(covariance)
        self._bounds = np.log(
            [_LENGTHSCALES] * width
            + [_NOISES if name == "noise" else _ODDS if name in SEED_ODDS else _VARIANCES for name in beliefs]
        )

    def kernel(self, logs: Vector) -> LearnedKernel:
        """An option that no run has tried takes after the others of its choice."""
        found, every, own = self._on_varied(logs), self._all, self._own
        totals, counts = (
            np.bincount(own.block, each, len(every.block)) for each in (np.log(found.lengthscales) - own.median, None)
        )
        lengthscales = np.exp(every.median + (totals / np.maximum(counts, 1))[every.block])
        lengthscales[self._varied] = found.lengthscales
        return replace(found, lengthscales=lengthscales, marks=every.marks, slopes=every.slopes)

    def _on_varied(self, logs: Vector) -> LearnedKernel:
        """Past the end of its range, a hyperparameter acts as it does at that end."""
        values = np.exp(np.clip(logs, *self._bounds.T))
        if self._shares_seeds:
            values[-2:] /= 1 + values[-2:].sum()
        variances = dict(zip(self._names, values[self._width :].tolist(), strict=True))
        (centre, spread), level, (*_, marks, slopes) = self._units, self.prior.level, self._own
        return LearnedKernel(
            values[: self._width], centre=centre, spread=spread, level=level, marks=marks, slopes=slopes, **variances
        )

    def mode(self, near: LearnedKernel | None = None) -> tuple[Vector, float]:
        """And the cost there. The search starts at the prior's median, or `near` the kernel of a similar problem."""
        from scipy.optimize import minimize

        start = self.median
        if near is not None:
            lengthscales = np.r_[near.lengthscales, np.zeros(len(self._varied))][np.flatnonzero(self._varied)]
            variances = np.array([getattr(near, name) for name in self._names])
            variances[-2:] /= 1 - self._shares_seeds * (near.seed_level + near.seed_shape)
            start = np.where((known := np.r_[lengthscales, variances]) > 0, np.log(known + 1e-300), start)
        options = {"maxiter": _MOST_STEPS, "ftol": _LEAST_PROGRESS, "gtol": _TOLERANCE}
        start = np.clip(start, *self._bounds.T)
        found = minimize(self.cost, start, jac=True, method="L-BFGS-B", bounds=self._bounds, options=options)
        return found.x, float(found.fun)

    def draws(self, mode: Vector, count: int, moves: int, rng: np.random.Generator) -> list[Vector]:
        """Elliptical slice sampling (Murray, Adams and MacKay 2010) about the Laplace approximation.

        It makes `moves` moves for each draw. The approximation only sets their size; the target is exact.
        """
        slope = self.cost(mode)[1]
        curvature = np.array([self.cost(mode + _DIFFERENCE * step)[1] - slope for step in self._root.T]) @ self._root
        sizes, axes = np.linalg.eigh((curvature + curvature.T) / (2 * _DIFFERENCE))
        directions = _OVERDISPERSION * self._root @ axes / np.sqrt(np.maximum(sizes, 1))

        def misfit(scores: Vector) -> float:
            return self.cost(mode + directions @ scores, gradient=False)[0] - float(scores @ scores) / 2

        scores, found = np.zeros(len(mode)), []
        current = misfit(scores)
        for _ in range(count * moves):
            other, ceiling = rng.normal(size=len(mode)), current + rng.exponential()
            angle = rng.uniform(0, 2 * np.pi)
            low, high = angle - 2 * np.pi, angle
            while (current := misfit(moved := scores * math.cos(angle) + other * math.sin(angle))) > ceiling:
                low, high = (angle, high) if angle < 0 else (low, angle)
                angle = rng.uniform(low, high)
            scores = moved
            found.append(mode + directions @ scores)
        return found[moves - 1 :: moves]

    def cost(self, logs: Vector, *, gradient: bool = True) -> tuple[float, Vector]:
        """Minus the log posterior, and its gradient."""
        kernel, diagonal = self._on_varied(logs), slice(None, None, len(self._targets) + 1)
        scaled, (weighed, common) = kernel.scaled(self._inputs), kernel.weighed(self._shapes)
        trends, (correlation, slope) = trend_features(kernel.level, weighed, common), matern(scaled, scaled)
        gram = kernel.matern_variance * correlation + trends @ trends.T
        gram[self._same] += kernel.own
        by_prior = self._precision @ (logs - self.median)
        cost, repeats = (logs - self.median) @ by_prior / 2, self._repeats
        if self._shares_seeds:
            noise = kernel.noise * kernel.noise_correlation(correlation, self._blocks)
            noise.flat[diagonal] += _LEAST_APART
            gram += noise * (sizes := np.outer(self._deviations, self._deviations))
            precision = _inverse(factor := lapack.dpotrf(noise.T, lower=True)[0])
            cost += repeats @ np.log(factor.diagonal()) + np.vdot(precision, self._scatter) / 2
        else:
            gram.flat[diagonal] += kernel.noise * self._deviations**2
            cost += (repeats.sum() * math.log(kernel.noise) + self._scatter.sum() / kernel.noise) / 2
        gram.flat[diagonal] += LEAST_NOISE + JITTER * gram.diagonal()
        factor, singular = lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
        if singular:
            return 1e10, by_prior
        solved = lapack.dpotrs(factor, self._targets, lower=True)[0]
        cost += np.log(factor.diagonal()).sum() + self._targets @ solved / 2
        if not gradient:
            return float(cost), by_prior

        # d(cost) = trace(by_gram @ d(gram)) / 2, and likewise for the others.
        by_gram = _inverse(factor) - np.outer(solved, solved)
        by_weighed = (weighed.reshape(-1, len(gram)) @ by_gram).reshape(weighed.shape)
        by_shapes = np.einsum("sip,sip->si", weighed, by_weighed)
        by_common = np.einsum("sip,sp->i", common, common.sum(axis=1) @ by_gram)
        by_correlation = kernel.matern_variance * by_gram
        by = {
            "matern_variance": np.vdot(by_correlation, correlation),
            "linear": by_shapes[0].sum(),
            "curved": by_shapes[1:].sum(),
            "shared": by_common.sum(),
            "own": kernel.own * by_gram[self._same].sum(),
        }
        if self._shares_seeds:
            by_noise = by_gram * sizes + repeats[:, None] * precision - precision @ self._scatter @ precision
            by_noise *= kernel.noise * (self._blocks[:, None] == self._blocks)
            by_correlation += kernel.seed_shape * by_noise
            by["noise"] = (np.vdot(by_noise, noise) - _LEAST_APART * by_noise.trace()) / kernel.noise
            by["seed_level"] = kernel.seed_level * (by_noise.sum() - by["noise"])
            by["seed_shape"] = kernel.seed_shape * (np.vdot(by_noise, correlation) - by["noise"])
        else:
            by_scatter = repeats.sum() - self._scatter.sum() / kernel.noise
            by["noise"] = kernel.noise * by_gram.diagonal() @ self._deviations**2 + by_scatter
        steep = by_correlation * slope
        by_lengths = 5 / 3 * (steep.sum(axis=1) @ scaled**2 - np.sum(scaled * (steep @ scaled), axis=0))
        by_logs = np.concatenate(
            [by_lengths - by_shapes.sum(axis=0) - by_common, [by[name] / 2 for name in self._names]]
        )
        return float(cost), by_logs + by_prior
