"""Run the Lotka-Volterra example with ten seeds, and compare each posterior with the true log rates.

python benchmarks/inference/predator_prey.py
"""

import runpy
import sys
import time
from pathlib import Path

import numpy as np

import kembo


def main():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "lotka_volterra.py"))
    spreads, misses = [], []
    for seed in range(10):
        start = time.process_time()
        posterior = kembo.infer(example["simulate"], example["PRIOR"], example["OBSERVED"], budget=1000, seed=seed)
        seconds, summary = time.process_time() - start, posterior.summary()
        spreads.append(summary.sd.to_numpy())
        misses.append((summary["mean"].to_numpy() - list(example["TRUTH"].values())) / spreads[-1])
        print(f"seed {seed}: sds {spreads[-1].round(2)}, errors in sds {misses[-1].round(1)}, {seconds:.1f} CPU s")
    widest, furthest = np.max(spreads), np.abs(misses).max()
    print(f"largest sd {widest:.3f} (target: 0.2); largest error {furthest:.2f} sds (target: 3)")
    return int(widest > 0.2 or furthest > 3)


if __name__ == "__main__":
    sys.exit(main())
