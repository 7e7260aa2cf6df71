"""A yardstick for long studies: rounds of growing size on shared seeds, and a Gaussian process of the latest rounds."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize
from textbook import matern

GROWTH, SETTINGS, ROUNDS, WIDEN = 0.06, 36, 8, 1.5


class Local:
    """Inputs are in units of the region's radius. Each round has its own level, and noise in step with its spread."""

    def __init__(self, rounds, centre, radius):
        self.inputs = (np.vstack([points for points, _ in rounds]) - centre) / radius
        group = np.concatenate([np.full(len(costs), index) for index, (_, costs) in enumerate(rounds)])
        spreads = np.array([costs.std() + 1e-12 for _, costs in rounds])
        unit = np.median(spreads[-3:])
        self.targets = np.concatenate([costs - costs.mean() for _, costs in rounds]) / unit
        self.noise = (spreads[group] / unit) ** 2
        self.levels = 100 * (group[:, None] == group) * self.noise
        dim = len(centre)
        self.prior = np.r_[np.full(dim, np.log(3 * dim**0.5)), 2, -1.5], np.r_[np.full(dim, 0.7), 2, 2]
        bounds = [(-1, 6)] * dim + [(-5, 12), (-9, 1)]
        self.logs = minimize(
            self.cost, self.prior[0], jac=True, method="L-BFGS-B", bounds=bounds, options={"maxiter": 12}
        ).x
        self.factor = self._factor(self.kernel(self.inputs, self.inputs), self.logs)
        self.weights = cho_solve(self.factor, self.targets)

    def kernel(self, a, b):
        return np.exp(self.logs[-2]) * matern(a / np.exp(self.logs[:-2]), b / np.exp(self.logs[:-2]))[0]

    def _factor(self, gram, logs):
        return cho_factor(
            gram + self.levels + np.diag(np.exp(logs[-1]) * self.noise + 1e-6), lower=True, check_finite=False
        )

    def cost(self, logs):
        scaled = self.inputs / np.exp(logs[:-2])
        correlation, slope = (np.exp(logs[-2]) * each for each in matern(scaled, scaled))
        factor = self._factor(correlation, logs)
        inverse = cho_solve(factor, np.eye(len(scaled)), check_finite=False)
        weights = inverse @ self.targets
        by_gram = inverse - np.outer(weights, weights)
        steep = by_gram * slope
        by_lengths = steep.sum(axis=1) @ scaled**2 - np.sum(scaled * (steep @ scaled), axis=0)
        by_variances = np.array([np.vdot(by_gram, correlation), np.exp(logs[-1]) * by_gram.diagonal() @ self.noise]) / 2
        scores = (logs - self.prior[0]) / self.prior[1]
        cost = np.log(factor[0].diagonal()).sum() + (weights @ self.targets + scores @ scores) / 2
        return cost, np.r_[by_lengths, by_variances] + scores / self.prior[1]

    def best(self, low, high):
        return minimize(
            lambda x: (self.kernel(x[None], self.inputs) @ self.weights)[0], 0 * low, bounds=np.c_[low, high]
        ).x

    def doubt(self, at, rng):
        """How far the best value of each control may lie from `at`, by parabolas through draws."""
        points = at + np.vstack([0 * at, np.eye(len(at)), -np.eye(len(at))])
        cross = self.kernel(points, self.inputs)
        covariance = self.kernel(points, points) - cross @ cho_solve(self.factor, cross.T)
        draws = rng.multivariate_normal(cross @ self.weights, covariance, 100, method="eigh", check_valid="ignore")
        middle, up, down = np.split(draws, [1, 1 + len(at)], axis=1)
        steps = np.clip((down - up) / 2 / np.maximum(up + down - 2 * middle, 1e-9), -1, 1)
        return steps.std(axis=0)


def reflect(points):
    return 1 - np.abs(1 - np.abs(points) % 2)


def tame(costs):
    """Compress the worst settings' costs, so that a wall does not set the scale."""
    middle = np.median(costs)
    unit = middle - costs.min() + 1e-12
    return np.where(costs > middle, middle + unit * np.arcsinh((costs - middle) / unit), costs)


def minimise(run, start, budget, seed, snap=lambda points: points, least=1e-6):
    """`run(point, seed)` is on the unit cube. `snap` rounds points to settings, and `least` is the smallest radius."""
    rng, centre, radius = np.random.default_rng(seed), np.array(start, dtype=float), np.full(len(start), 0.2)
    rounds, spent, seeds = [], 0, 10**6 * seed
    while (size := min(max(len(centre) + 6, int(GROWTH * spent)), budget - spent)) > 4:
        replicates = -(-size // SETTINGS)
        points = snap(reflect(centre + radius * rng.normal(size=(size // replicates, len(centre)))))
        costs = np.array([np.mean([run(point, seeds + each) for each in range(replicates)]) for point in points])
        rounds, spent, seeds = (
            [*rounds, (points, tame(costs))][-ROUNDS:],
            spent + len(points) * replicates,
            seeds + replicates,
        )
        model = Local(rounds, centre, radius)
        step = model.best(np.maximum(-centre / radius, -1.5), np.minimum((1 - centre) / radius, 1.5))
        wanted = np.hypot(WIDEN * model.doubt(step, rng), 0.8 * step)
        centre, radius = centre + radius * step, np.clip(radius * np.clip(wanted, 0.8, 1.2), least, 0.25)
    return snap(centre)
