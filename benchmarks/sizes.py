"""How the time and memory of keeping trials grow with the size of the input. No model is fitted.

python benchmarks/sizes.py
"""

import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import kembo
from kembo.study.study import snapshot, tell_table
from kembo.tables import write_sheet


def round_trip(folder, space, settings, state):
    """Tell the runs, reopen the file, write a sheet and tell that."""
    study = kembo.Study(space, direction="minimize", seed=0, path=folder / "study.db")
    for params in settings:
        study.tell(study.ask(params=params), 1.0, state=state)
    study = kembo.Study.open(folder / "study.db")
    study.table()
    with snapshot(study) as now:
        write_sheet(folder / "all.csv", now.sheet(range(len(settings)), value="value"))
    tally = tell_table(study, folder / "all.csv", value="value", state=(), repeats=None, correct=False)
    assert tally == {"known": len(settings)}


def state(folder, size):
    round_trip(folder, {"x": kembo.Real(0, 1)}, [{"x": 0.5}] * 10, np.random.default_rng(0).random(size))


def options(folder, size):
    names = [f"compound {number}" for number in range(size)]
    round_trip(folder, {"x": kembo.Choice(names)}, [{"x": name} for name in names[:10]], None)


def retyped_options(folder, size):
    """A row for every option, in other letter case, among options that are numbers."""
    names = [f"compound {number}" if number % 2 else number for number in range(size)]
    study = kembo.Study({"x": kembo.Choice(names)}, direction="minimize", seed=0)
    assert study.add_table({"x": [str(name).upper() for name in names], "y": [1.0] * size}, value="y") == size


def retractions(folder, size):
    study = kembo.Study({"x": kembo.Real(0, size)}, direction="minimize", seed=0)
    study.add_table({"x": list(range(size)), "y": [1.0] * size}, value="y")
    for id in reversed(range(size)):
        study.retract(id)


def measure(case, size):
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        start = time.process_time()
        case(Path(first), size)
        seconds = time.process_time() - start
        tracemalloc.start()
        case(Path(second), size)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return seconds, peak / 1e6


if __name__ == "__main__":
    for case, size in [(state, 1_000), (options, 500), (retyped_options, 500), (retractions, 5_000)]:
        measure(case, 10)  # loads what it imports
        (short, small), (long, large) = measure(case, size), measure(case, 10 * size)
        print(
            f"{case.__name__}, {size:,} and {10 * size:,}: {short:.2f} and {long:.2f} s of CPU ({long / short:.1f}x); "
            f"{small:.1f} and {large:.1f} MB ({large / small:.1f}x)"
        )
