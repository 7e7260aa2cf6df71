"""Problems with limits on random outputs, a quantile to minimise, or two objectives. Smaller is always better.

With one objective, the loss is 0 at the best control that meets the limits, and 1 at a typical one that meets
them, at a worse one, or at any that truly breaks one. With two, it is the share of the true front's hypervolume
that is missed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from problems import random_function, replicate
from scipy import stats
from scipy.stats import qmc

SHORTLIST = 10  # a front is scored on at most this many settings, evenly spaced along it


@dataclass(frozen=True)
class Measure:
    output: str
    kind: str = "mean"  # or "cvar" of the highest share `at`, "quantile" at that level, or the chance of "above" it
    at: float = 0.0

    def of(self, draws: np.ndarray) -> np.ndarray:
        """The measure of each row of equally likely draws."""
        if self.kind == "cvar":
            mass = draws.shape[-1] * self.at
            return -np.sort(-draws) @ np.clip(mass - np.arange(draws.shape[-1]), 0, 1) / mass
        if self.kind == "quantile":
            return np.quantile(draws, self.at, axis=-1)
        return np.mean(draws > self.at if self.kind == "above" else draws, axis=-1)


@dataclass(frozen=True)
class Decision:
    dim: int
    budget: int  # single draws
    objectives: tuple[Measure, ...]
    limits: tuple[tuple[Measure, float], ...]  # each measure must be at most its number
    simulate: Callable[[np.ndarray, int], dict[str, float]]  # one of the outputs is called "cost"
    many: Callable[[np.ndarray], dict[str, np.ndarray]]  # rows of controls -> rows of draws, for scoring only
    known: tuple[float, float] | None = None  # the best and the typical objective, where a search is too slow

    def truth(self, controls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The objectives at each control, and whether it meets every limit."""
        values, allowed = [], []
        for start in range(0, len(controls), 256):
            draws = self.many(controls[start : start + 256])
            values.append(np.column_stack([each.of(draws[each.output]) for each in self.objectives]))
            met = [each.of(draws[each.output]) <= most for each, most in self.limits]
            allowed.append(np.all([np.ones(len(values[-1]), bool), *met], axis=0))
        return np.vstack(values), np.concatenate(allowed)

    def loss(self, controls: np.ndarray) -> tuple[float, bool]:
        """The loss of a recommendation (one row) or of a front, and whether the limits hold there."""
        if len(self.objectives) > 1:
            kept = np.unique(np.linspace(0, len(controls) - 1, SHORTLIST).round().astype(int))
            return self._front_loss(controls[kept]), True
        values, allowed = self.truth(controls[:1])
        best, typical = self.known or self._best_and_typical()
        return (float(np.clip((values[0, 0] - best) / (typical - best), 0, 1)), True) if allowed[0] else (1.0, False)

    def _best_and_typical(self) -> tuple[float, float]:
        controls, rng = qmc.Sobol(self.dim, seed=0).random(1024), np.random.default_rng(0)
        values, allowed = self.truth(controls)
        typical, scores = float(np.median(values[allowed])), np.where(allowed, values[:, 0], np.inf)
        for radius in np.geomspace(0.15, 0.005, 12):
            starts = controls[np.argsort(scores)[rng.integers(6, size=64)]]
            near = np.clip(starts + radius * rng.normal(size=starts.shape), 0, 1)
            values, allowed = self.truth(near)
            controls, scores = np.vstack([controls, near]), np.r_[scores, np.where(allowed, values[:, 0], np.inf)]
        return float(scores.min()), typical

    def _front_loss(self, controls: np.ndarray) -> float:
        grid = np.clip(1.1 * qmc.Sobol(self.dim, seed=0).random(2048) - 0.05, 0, 1)
        values = self.truth(grid)[0]
        front = values[undominated(values)]
        corner = front.max(axis=0) + 0.25 * np.ptp(values, axis=0)
        return max(1 - hypervolume(self.truth(controls)[0], corner) / hypervolume(front, corner), 0.0)


def undominated(values: np.ndarray) -> np.ndarray:
    """The rows of a two-column front, in order of the first column."""
    order = np.lexsort(values.T[::-1])
    second = values[order, 1]
    return order[second < np.r_[np.inf, np.minimum.accumulate(second)[:-1]]]


def hypervolume(values: np.ndarray, corner: np.ndarray) -> float:
    front = np.minimum(values[undominated(values)], corner)
    return float(np.diff(np.r_[front[:, 0], corner[0]]) @ (corner[1] - front[:, 1]))


def from_law(outputs, width, draws=1024):
    """`simulate` and `many` for outputs(controls, uniforms), which maps (n, dim) and (width, k) to (n, k) arrays."""
    fixed = qmc.Sobol(width, seed=1).random(draws).T

    def simulate(u, seed):
        drawn = outputs(u[None], np.random.default_rng(seed).uniform(size=(width, 1)))
        return {name: float(value[0, 0]) for name, value in drawn.items()}

    return simulate, partial(outputs, uniforms=fixed)


def fields(instance, dim, count, lengthscale=0.5):
    rng = np.random.default_rng(instance)
    functions = [random_function(rng, dim, lengthscale) for _ in range(count)]
    return [lambda u, f=f: f(u)[:, None] for f in functions]


def share_allowed(measure, many, dim, share):
    """The limit that this share of the controls meets."""
    return measure, float(np.quantile(measure.of(many(qmc.Sobol(dim, seed=2).random(256))[measure.output]), share))


def two_limits(instance, dim=4, budget=60):
    """Three noisy outputs. Both limits pull against the cost."""
    cost, first, second = fields(instance, dim, 3)

    def outputs(u, uniforms):
        z = 0.25 * stats.norm.ppf(uniforms)
        return {"cost": cost(u) + z[0], "a": first(u) - 0.5 * cost(u) + z[1], "b": second(u) - 0.5 * cost(u) + z[2]}

    simulate, many = from_law(outputs, 3, draws=128)
    limits = tuple(share_allowed(Measure(name), many, dim, 0.5) for name in "ab")
    return Decision(dim, budget, (Measure("cost"),), limits, simulate, many)


def _cheap_is_risky(instance, dim):
    level, spread = fields(instance, dim, 2)

    def outputs(u, uniforms):
        return {"cost": level(u) + np.exp(-0.7 - 0.7 * level(u) + 0.4 * spread(u)) * (-np.log(uniforms[0]) - 1)}

    return from_law(outputs, 1)


def tail_limit(instance, dim=3, budget=200):
    """The lowest mean cost whose worst 10% stays under a cap."""
    simulate, many = _cheap_is_risky(instance, dim)
    limit = share_allowed(Measure("cost", "cvar", 0.1), many, dim, 0.3)
    return Decision(dim, budget, (Measure("cost"),), (limit,), simulate, many)


def changing_skew(instance, dim=2, level=0.95, budget=200):
    """A high quantile. The spread is even, but the long tail points up in some places and down in others."""
    centre, lean = fields(instance, dim, 2)

    def outputs(u, uniforms):
        up = uniforms[0] < 1 / (1 + np.exp(-4 * lean(u)))
        return {"cost": 0.35 * centre(u) + np.where(up, 1, -1) * (-np.log(uniforms[1]) - 1)}

    return Decision(dim, budget, (Measure("cost", "quantile", level),), (), *from_law(outputs, 2))


def two_means(instance, dim=3, budget=60):
    cost, other = fields(instance, dim, 2)

    def outputs(u, uniforms):
        z = 0.4 * stats.norm.ppf(uniforms)
        return {"cost": cost(u) + z[0], "waste": other(u) - 0.5 * cost(u) + z[1]}

    return Decision(dim, budget, (Measure("cost"), Measure("waste")), (), *from_law(outputs, 2, draws=128))


def mean_and_tail(instance, dim=3, budget=200):
    objectives = Measure("cost"), Measure("cost", "cvar", 0.1)
    return Decision(dim, budget, objectives, (), *_cheap_is_risky(50 + instance, dim))


@cache
def facility():
    """SimOpt's facility sizing: the least capacity that runs short on at most one day in twenty."""
    from simopt.models.facilitysizing import FacilitySize

    covariance = [[2000, 1500, 500], [1500, 2000, 750], [500, 750, 2000]]
    demand = np.random.default_rng(0).multivariate_normal([100] * 3, covariance, 20_000)
    demand = demand[(demand >= 0).all(axis=1)]

    def simulate(u, seed):
        out = replicate(FacilitySize({"capacity": (100 + 200 * u).tolist()}), seed)
        return {"cost": float(np.sum(100 + 200 * u)), "short": float(out["stockout_flag"]), "cut": float(out["n_cut"])}

    def many(u):
        capacity = 100 + 200 * u
        return {"cost": capacity.sum(axis=1, keepdims=True), "short": (demand > capacity[:, None]).any(axis=2)}

    limits = ((Measure("short", "above", 0.5), 0.05),)
    return Decision(3, 300, (Measure("cost"),), limits, simulate, many, known=(577.7, 716.0))


@cache
def contamination():
    """SimOpt's food chain: the least prevention that keeps each of four stages clean four times in five."""
    from simopt.models.contam import Contamination

    rng, draws = np.random.default_rng(0), 10_000
    start, growth = rng.beta(1, 30, draws), rng.beta(1, 5.67, (4, draws))
    cleaning = rng.beta(1, 0.429, (4, draws))

    def simulate(u, seed):
        levels = replicate(Contamination({"prev_decision": (0.0, *(0.5 + u / 2).tolist())}), seed)["level"]
        return {"cost": float(np.sum(0.5 + u / 2)), **{f"stage{i}": float(levels[i + 1]) for i in range(4)}}

    def many(u):
        effort, level, drawn = (0.5 + u / 2).T[:, :, None], start, {}
        for i in range(4):
            level = growth[i] * (1 - effort[i]) * (1 - level) + (1 - cleaning[i] * effort[i]) * level
            drawn[f"stage{i}"] = level
        return {"cost": effort.sum(axis=0), **drawn}

    limits = tuple((Measure(f"stage{i}", "above", 0.1), 0.2) for i in range(4))
    return Decision(4, 200, (Measure("cost"),), limits, simulate, many, known=(2.9035, 3.376))


def by_replication(simulate, draws):
    def many(controls):
        runs = [[simulate(u, seed) for seed in range(draws)] for u in controls]
        return {name: np.array([[run[name] for run in row] for row in runs]) for name in runs[0][0]}

    return many


@cache
def service():
    """SimOpt's (s, S) inventory: the lowest cost of stock and orders with at most 15% of demand late on average."""
    from simopt.models.sscont import SSCont

    def simulate(u, seed):
        low, gap = 10 + 1490 * u
        out = replicate(SSCont({"s": low, "S": low + gap}), seed)
        return {"cost": out["avg_order_costs"] + out["avg_holding_costs"], "late": 1 - out["on_time_rate"]}

    many = by_replication(simulate, 600)
    return Decision(2, 50, (Measure("cost"),), ((Measure("late"), 0.15),), simulate, many, known=(546.0, 1040.0))


DECISIONS: dict[str, Callable[[int], Decision]] = {
    "facility": lambda _: facility(),
    "contamination": lambda _: contamination(),
    "service": lambda _: service(),
    "two_limits": two_limits,
    "tail_limit": tail_limit,
    "changing_skew": changing_skew,
    "two_means": two_means,
    "mean_and_tail": mean_and_tail,
}
