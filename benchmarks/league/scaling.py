"""kembo's own CPU time and memory as a study grows. Each part runs in a process of its own.

./dev bench scaling limits     a first `ask` and `recommend` under three limits, at 200 and 20,000 runs
./dev bench scaling thousands  3,000 runs of 13 controls, with a study file
./dev bench scaling million    a million runs of a trivial simulator, with a study file
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

import kembo

LIMITS = [
    kembo.OutcomeConstraint(kembo.Mean(of="heat"), at_most=0.9),
    kembo.OutcomeConstraint(kembo.CVaR(tail=0.1, of="waste", direction="minimize"), at_most=1.2),
    kembo.OutcomeConstraint(kembo.Probability(of="wait", above=1.5), at_most=0.1),
]


def cube(width):
    return {f"u{index}": kembo.Real(0.0, 1.0) for index in range(width)}


def seconds(call, *arguments, **options):
    start = time.process_time()
    call(*arguments, **options)
    return time.process_time() - start


def limited(count):
    rng = np.random.default_rng(0)
    u, errors = rng.random((count, 6)), rng.normal(size=(4, count))
    table = pd.DataFrame(u, columns=list(cube(6))).assign(
        cost=np.sum((u - 0.6) ** 2, axis=1) + 0.1 * errors[0],
        heat=u[:, 0] + u[:, 1] ** 2 + 0.1 * errors[1],
        waste=u[:, 2] + (0.1 + 0.3 * u[:, 3]) * errors[2],
        wait=np.exp(u[:, 4] - u[:, 5] + 0.4 * errors[3]),
    )
    study = kembo.Study(cube(6), direction="minimize", constraints=LIMITS, seed=0)
    study.add_table(table, value="cost", state=["heat", "waste", "wait"])
    return study


def limits():
    limited(30).ask()  # which loads the libraries
    for count in (200, 20_000):
        study = limited(count)
        print(f"{count} runs: ask {seconds(study.ask):.2f} s, recommend {seconds(study.recommend):.2f} s", flush=True)


def bowl(params, seed):
    """Half of its noise goes with the seed."""
    cost = sum((each - 0.3) ** 2 for each in params.values())
    return cost + (seed * 0.618034 % 1 + hash((seed, cost)) % 1009 / 1009 - 1) / 2


def searched(width, budget):
    with tempfile.TemporaryDirectory() as folder:
        study = kembo.Study(cube(width), direction="minimize", seed=0, path=Path(folder, "study.db"))
        start = time.perf_counter()
        search = seconds(study.optimize, bowl, budget=budget, progress=False)
        answer, elapsed = seconds(study.recommend), time.perf_counter() - start
        megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        print(
            f"{budget} runs of {width} controls: {search:.1f} s of CPU, or {1000 * search / budget:.2f} ms a run; "
            f"recommend {answer:.1f} s; {elapsed:.0f} s in all, and {megabytes:.0f} MB\n{study.recommend()}"
        )


PARTS = {"limits": (limits,), "thousands": (searched, 13, 3000), "million": (searched, 3, 10**6)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    for name in parser.parse_args().parts:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            fresh.submit(*PARTS[name]).result()
