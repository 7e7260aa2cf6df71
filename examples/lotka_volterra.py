"""Recover the four rates of a stochastic predator-prey model from nine statistics of one time series.

Run it with `python examples/lotka_volterra.py`. The setting is that of Papamakarios and Murray (2016).
"""

import math

import numpy as np
from scipy import stats

import kembo

TRUTH = {"log_predator_birth": math.log(0.01), "log_predator_death": math.log(0.5)}
TRUTH |= {"log_prey_birth": math.log(1.0), "log_prey_death": math.log(0.01)}
PRIOR = {name: stats.uniform(-5, 7) for name in TRUTH}  # from -5 to 2
OBSERVED = {
    "predator_mean": 95.2252,
    "prey_mean": 51.9669,
    "predator_log_variance": 8.67365,
    "prey_log_variance": 8.0515,
    "predator_lag_1": 0.980002,
    "predator_lag_2": 0.934988,
    "prey_lag_1": 0.977287,
    "prey_lag_2": 0.926922,
    "correlation": 0.0229362,
}
READINGS, INTERVAL, MOST_EVENTS = 151, 0.2, 10_000


def populations(params, seed):
    """Predators and prey at each reading, by Gillespie's algorithm."""
    predator_birth, predator_death, prey_birth, prey_death = (math.exp(params[name]) for name in TRUTH)
    rng = np.random.default_rng(seed)
    predators, prey, clock, due, readings = 50, 100, 0.0, 0.0, []
    for _ in range(MOST_EVENTS // 500):
        for wait, pick in zip(rng.exponential(size=500).tolist(), rng.random(500).tolist(), strict=True):
            first = predator_birth * predators * prey
            second = first + predator_death * predators
            third = second + prey_birth * prey
            total = third + prey_death * predators * prey
            clock += wait / total if total else math.inf
            while due <= clock:
                readings.append((predators, prey))
                if len(readings) == READINGS:
                    return np.array(readings, dtype=float).T
                due += INTERVAL
            pick *= total
            if pick < first:
                predators += 1
            elif pick < second:
                predators -= 1
            elif pick < third:
                prey += 1
            else:
                prey -= 1
    raise kembo.Failed("too many events")


def simulate(params, seed):
    series = populations(params, seed)
    means, variances = series.mean(axis=1), series.var(axis=1, ddof=1)
    scaled = (series - means[:, None]) / np.sqrt(variances)[:, None]
    lags = [each[lag:] @ each[:-lag] / (READINGS - 1) for each in scaled for lag in (1, 2)]
    values = [*means, *np.log(variances + 1), *lags, scaled[0] @ scaled[1] / (READINGS - 1)]
    return dict(zip(OBSERVED, values, strict=True))


def main():
    posterior = kembo.infer(simulate, PRIOR, OBSERVED, budget=1000, seed=0)
    summary, check = posterior.summary().assign(truth=TRUTH), posterior.check(simulate, seed=0)
    print(summary.round(3), check.round(3), sep="\n\n")
    return summary, check


if __name__ == "__main__":
    main()
