"""Find each simulator's best and typical value, and store them in references.json.

    python benchmarks/untuned/references.py [PROBLEM ...]     with no names, those not yet stored

Stored regrets depend on these values: after changing one, delete that problem's scores and record them again.
"""

import argparse
from collections.abc import Callable
from functools import cache
from itertools import product

import neighbours  # noqa: F401
import numpy as np
from problems import sample_objective
from scipy.stats import qmc
from simulators import SIMULATORS, Simulator
from split import HALF_OF
from stored import REFERENCES, read, write

Value = Callable[[np.ndarray], float]
ROUGH_SHARE = 8  # the wide search uses one seed in this many
NEAR_REGRET = 0.1  # the error of scoring is measured at about this regret, where good methods end


def value_on(simulator: Simulator, draws: int) -> Value:
    """The objective on the first seeds. Every control meets the same ones, so differences are precise."""

    @cache
    def at(*setting: float) -> float:
        return sample_objective([simulator.run(list(setting), seed)[1] for seed in range(draws)], simulator.tail)

    return lambda control: at(*simulator.setting(control))


def compass_search(simulator: Simulator, value: Value, start: np.ndarray, steps: list[float]) -> np.ndarray:
    """Move along one control at a time while that gains, at each size of step in turn."""
    least = np.zeros(len(start))
    for index, (low, high) in simulator.integers.items():
        least[index] = 1 / (high - low)
    best = start
    for step in steps:
        before = None
        while before is not best:
            before = best
            for move, sign in product(np.diag(np.maximum(step, least)), (1, -1)):
                if value(option := np.clip(best + sign * move, 0, 1)) > value(best):
                    best = option
    return best


def gap_error(simulator: Simulator, best: np.ndarray, other: np.ndarray) -> float:
    """The bootstrap standard error, over the seeds, of the difference between two controls' values."""
    first, second = (simulator.rewards(control, simulator.draws) for control in (best, other))
    picks = np.random.default_rng(0).integers(simulator.draws, size=(200, simulator.draws))
    tail = simulator.tail
    return float(np.std([sample_objective(first[pick], tail) - sample_objective(second[pick], tail) for pick in picks]))


def reference(simulator: Simulator) -> dict[str, object]:
    rough, exact = value_on(simulator, simulator.draws // ROUGH_SHARE), value_on(simulator, simulator.draws)
    grid = sorted(qmc.Sobol(len(simulator.box), seed=0).random(128), key=rough, reverse=True)
    ends = [compass_search(simulator, rough, start, [1 / 4, 1 / 8, 1 / 16]) for start in grid[:3]]
    best = compass_search(simulator, exact, max(ends, key=exact), [1 / 16, 1 / 32, 1 / 64, 1 / 128])
    middle = len(grid) // 2
    typical = float(np.median([exact(control) for control in grid[middle - 2 : middle + 2]]))
    scale = exact(best) - typical
    near = min(grid, key=lambda control: abs(rough(best) - rough(control) - NEAR_REGRET * scale))
    return {
        "best": exact(best),
        "typical": typical,
        "best_setting": simulator.setting(best),
        "noise": round(float(simulator.rewards(best, simulator.draws).std()) / scale, 3),
        "regret_error": round(gap_error(simulator, best, near) / scale, 4),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="PROBLEM", help=", ".join(SIMULATORS))
    missing = [name for name in HALF_OF if name in SIMULATORS and name not in read(REFERENCES)]
    for name in parser.parse_args().names or missing:
        found = reference(SIMULATORS[name])
        write(REFERENCES, read(REFERENCES) | {name: found})
        print(name, found, flush=True)
