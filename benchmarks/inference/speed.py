"""The CPU seconds of an inference, less its simulator's, as the runs and the statistics grow tenfold.

python benchmarks/inference/speed.py
"""

import sys
import time
import warnings

import numpy as np
from scipy import stats

import kembo

PRIOR = {"amplitude": stats.uniform(0, 5), "frequency": stats.uniform(0.5, 9.5), "damping": stats.uniform(0, 1)}
CASES = [(1000, 10), (1000, 100), (1000, 1000), (1000, 10_000), (10_000, 10), (10_000, 100)]  # runs, statistics
MOST_SECONDS, MOST_GROWTH = 30, 12


def seconds(budget, readings):
    times, simulating = np.linspace(0, 10, readings) if readings > 10 else np.linspace(0, 2, readings), 0.0

    def simulate(params, seed):
        nonlocal simulating
        start = time.process_time()
        curve = params["amplitude"] * np.exp(-params["damping"] * times) * np.cos(params["frequency"] * times)
        noisy = np.random.default_rng(seed).normal(curve, 0.05 * np.sqrt(readings))
        simulating += time.process_time() - start
        return noisy

    observed, start = simulate({"amplitude": 2, "frequency": 4.3, "damping": 0.15}, 0), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        kembo.infer(simulate, PRIOR, observed, budget=budget, seed=0, progress=False).summary()
    return time.process_time() - start - simulating


def main():
    taken = {}
    for runs, readings in CASES:
        taken[runs, readings] = seconds(runs, readings)
        print(f"{runs:6,} runs, {readings:6,} statistics: {taken[runs, readings]:5.1f} s", flush=True)
    growths = [
        taken[runs, readings] / taken[smaller]
        for runs, readings in CASES
        for smaller in ((runs // 10, readings), (runs, readings // 10))
        if smaller in taken
    ]
    print(f"Ten times as much took at most {max(growths):.1f} times as long.")
    return int(taken[1000, 100] > MOST_SECONDS or max(growths) > MOST_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
