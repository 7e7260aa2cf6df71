"""A yardstick: a plain Matérn-5/2 Gaussian process with expected improvement. What a default adds must beat this."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import erfcx, ndtr
from scipy.stats import qmc

WARPS = (np.inf, 1, 0.1)  # log(cost - least + this * (median - least)); the most probable one is used


def matern(a, b):
    r = np.sqrt(5) * cdist(a, b)
    decay = np.exp(-r)
    return (1 + r + r * r / 3) * decay, 5 / 3 * (1 + r) * decay


def warp(costs, offset):
    """The warped costs, standardised, and the log of the map's Jacobian."""
    slopes = np.ones(len(costs))
    if np.isfinite(offset):
        shifted = costs - costs.min() + offset * (np.median(costs) - costs.min()) + 1e-300
        costs, slopes = np.log(shifted), 1 / shifted
    spread = costs.std() or 1.0
    return (costs - costs.mean()) / spread, np.log(slopes / spread).sum()


class Process:
    """`logs` holds the log lengthscales, signal variance and noise variance. Without it, they are fitted."""

    def __init__(self, controls, costs, offset=np.inf, logs=None):
        self.controls, self.offset, dim = controls, offset, controls.shape[1]
        self.targets, jacobian = warp(costs, offset)
        self.prior = np.r_[np.full(dim, np.log(0.3 * dim**0.5)), 0, -4], np.r_[np.ones(dim), 1.5, 3]
        if logs is None:
            bounds = [(-4, 4)] * dim + [(-5, 6), (-14, 1)]
            found = minimize(self.cost, self.prior[0], jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-4)
            logs, self.log_posterior = found.x, jacobian - found.fun
        self.logs = logs
        self.scaled = controls / np.exp(logs[:-2])
        self.factor = self._factor(matern(self.scaled, self.scaled)[0], logs)
        self.weights = cho_solve(self.factor, self.targets, check_finite=False)

    def _factor(self, correlation, logs):
        gram = np.exp(logs[-2]) * correlation + 1 + np.exp(logs[-1]) * np.eye(len(correlation))
        return cho_factor(gram, lower=True, check_finite=False)

    def cost(self, logs):
        scaled = self.controls / np.exp(logs[:-2])
        correlation, slope = matern(scaled, scaled)
        factor = self._factor(correlation, logs)
        inverse = cho_solve(factor, np.eye(len(scaled)), check_finite=False)
        weights = inverse @ self.targets
        by_gram = inverse - np.outer(weights, weights)
        steep = np.exp(logs[-2]) * by_gram * slope
        by_lengths = steep.sum(axis=1) @ scaled**2 - np.sum(scaled * (steep @ scaled), axis=0)
        by_variances = np.exp(logs[-2:]) * [np.vdot(by_gram, correlation), np.trace(by_gram)] / 2
        scores = (logs - self.prior[0]) / self.prior[1]
        cost = np.log(factor[0].diagonal()).sum() + (weights @ self.targets + scores @ scores) / 2
        return cost, np.r_[by_lengths, by_variances] + scores / self.prior[1]

    def predict(self, points):
        signal = np.exp(self.logs[-2])
        cross = signal * matern(self.scaled, points / np.exp(self.logs[:-2]))[0] + 1
        whitened = solve_triangular(self.factor[0], cross, lower=True, check_finite=False)
        return self.weights @ cross, np.sqrt(np.maximum(signal + 1 - np.sum(whitened**2, axis=0), 1e-14))

    def log_improvement(self, points, best):
        """Discounted where a run's noise would swamp what it can teach (Huang et al. 2006)."""
        mean, deviation = self.predict(points)
        z, noise = np.maximum((best - mean) / deviation, -1e3), np.exp(self.logs[-1])
        low, high = np.minimum(z, 0), np.maximum(z, 0)
        below = -(low**2) / 2 + np.log(1 / np.sqrt(2 * np.pi) + low / 2 * erfcx(-low / np.sqrt(2)))
        above = np.log(high * ndtr(high) + np.exp(-(high**2) / 2) / np.sqrt(2 * np.pi))
        useful = 1 - np.sqrt(noise / (noise + deviation**2))
        return np.log(deviation) + np.where(z < 0, below, above) + np.log(useful + 1e-300)


def maximise(score, incumbent, rng):
    dim = len(incumbent)
    points = np.vstack([rng.random((200, dim)), incumbent])
    scores = score(points)
    for radius in (0.2, 0.06, 0.02, 0.005):
        starts = np.vstack([points[np.argsort(-scores)[:3]], incumbent])[rng.integers(4, size=100)]
        moved = np.clip(starts + radius * rng.normal(size=starts.shape) * (rng.random(starts.shape) < 0.7), 0, 1)
        points, scores = np.vstack([points, moved]), np.r_[scores, score(moved)]
    return points[np.argmax(scores)]


def minimise(task, warps=(np.inf,)):
    rng, learned_at = np.random.default_rng(task.number), 0
    controls = np.vstack([np.full(task.dim, 0.5), qmc.Sobol(task.dim, seed=task.number).random(8)[:7]])
    costs = np.array([task.simulate(control, seed) for seed, control in enumerate(controls)])
    while True:
        if len(costs) >= 1.15 * learned_at or len(costs) == task.budget:
            process = max((Process(controls, costs, each) for each in warps), key=lambda each: each.log_posterior)
            learned_at = len(costs)
        else:
            process = Process(controls, costs, process.offset, process.logs)
        means = process.predict(controls)[0]
        incumbent = controls[np.argmin(means)]
        if len(costs) == task.budget:
            return incumbent, None
        point = maximise(lambda points, fit=process, at=means: fit.log_improvement(points, at.min()), incumbent, rng)
        controls, costs = np.vstack([controls, point]), np.r_[costs, task.simulate(point, len(costs))]
