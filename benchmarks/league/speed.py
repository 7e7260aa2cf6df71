"""The cost of a suggestion on `latent`, refits included: beside Optuna's GPSampler, and for very large studies.

python benchmarks/league/speed.py optuna      wall time a suggestion at 100 and at 1,000 runs
python benchmarks/league/speed.py decisions   the same at 60 runs, with two limits and with two objectives
python benchmarks/league/speed.py large       opening a file of 10,000 and 100,000 runs, and one suggestion
python benchmarks/league/speed.py answers     `recommend` at 200 runs
python benchmarks/league/speed.py sizes       large batches, wide states and long lists of options
python benchmarks/league/speed.py threads     kembo alone; run it with and without OPENBLAS_NUM_THREADS=1
"""

import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import decide
import numpy as np
import pandas as pd
from decisions import DECISIONS
from playing import control
from problems import PROBLEMS, latent

import kembo

PROBLEM = latent(0)
SPACE = {f"u{i}": kembo.Real(0.0, 1.0) for i in range(PROBLEM.dim)}


def history(count):
    controls = np.random.default_rng(0).random((count, PROBLEM.dim))
    rows = [[*u, *np.hstack(PROBLEM.simulate(u, seed))] for seed, u in enumerate(controls)]
    return pd.DataFrame(rows, columns=[*SPACE, "x", "y", "reward"])


def filled(count, path=None):
    study = kembo.Study(SPACE, direction="maximize", seed=0, path=path)
    study.add_table(history(count), value="reward", state=["x", "y"])
    return study


def kembo_seconds(count):
    """The mean over a stretch centred on `count`. It spans a whole growth step, so it holds one refit."""
    first, asks = round(0.87 * count), round(0.26 * count)
    study = filled(first)
    study.cancel(study.ask())
    start = time.perf_counter()
    for _ in range(asks):
        trial = study.ask()
        (x, y), reward = PROBLEM.simulate(control(trial.params), trial.seed)
        study.tell(trial, reward, state={"x": x, "y": y})
    return (time.perf_counter() - start) / asks


def optuna_seconds(count, asks):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.GPSampler(seed=0))
    ranges = dict.fromkeys(SPACE, optuna.distributions.FloatDistribution(0, 1))
    for row in history(count - asks // 2).to_dict("records"):
        params = {name: row[name] for name in SPACE}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=ranges, value=row["reward"]))
    times = []
    for seed in range(asks + 1):
        start = time.perf_counter()
        trial = study.ask(ranges)
        study.tell(trial, PROBLEM.simulate(control(trial.params), 10**6 + seed)[1])
        times.append(time.perf_counter() - start)
    return np.mean(times[1:])  # the first imports PyTorch and fits from cold


def decision_seconds(name, repeat, first=52, last=68):
    """kembo's and Optuna's mean time for the same stretch of a study that kembo began."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    problem = DECISIONS[name](repeat)
    study, count = decide.study_of(problem, repeat), len(problem.objectives)
    ours = [seconds_of(decide.run, study, problem, seed) for seed in range(last)]
    ranges = {f"u{i}": optuna.distributions.FloatDistribution(0, 1) for i in range(problem.dim)}
    peer = optuna.create_study(directions=["minimize"] * count, sampler=optuna.samplers.GPSampler(seed=repeat))

    def run(seed):
        trial = peer.ask(ranges)
        outputs = problem.simulate(control(trial.params), seed)
        for index, (measure, most) in enumerate(problem.limits):
            trial.set_constraint(str(index), outputs[measure.output] - most)
        peer.tell(trial, [outputs[each.output] for each in problem.objectives])

    for params in study.table()[list(ranges)][: first - 1].to_dict("records"):
        peer.enqueue_trial(params)
    theirs = [seconds_of(run, seed) for seed in range(last)]
    return np.mean(ours[first:]), np.mean(theirs[first:])


def seconds_of(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def recommend_seconds(name, objective):
    problem = PROBLEMS[name](0)
    space = {f"u{i}": kembo.Real(0.0, 1.0) for i in range(problem.dim)}
    study = kembo.Study(space, direction="maximize", objective=objective)
    for seed, u in enumerate(np.random.default_rng(0).random((200, problem.dim))):
        state, reward = problem.simulate(u, seed)
        study.add(dict(zip(space, u, strict=True)), reward, state=state)
    return seconds_of(study.recommend)


def small_study(space, width):
    study, rng = kembo.Study(space, direction="maximize", seed=0), np.random.default_rng(0)
    for _ in range(25):
        study.tell(study.ask(), rng.normal(), state=rng.normal(size=width))
    study.recommend()


SIZES = {
    "ask_batch": (100, lambda size: seconds_of(filled(40).ask_batch, size)),
    "state": (1000, lambda size: seconds_of(small_study, SPACE, size)),
    "options": (500, lambda size: seconds_of(small_study, {"c": kembo.Choice(range(size))}, 0)),
}


def open_and_suggest(path):
    start = time.perf_counter()
    kembo.Study.open(path).ask()
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


if __name__ == "__main__":
    parts = sys.argv[1:] or ["optuna", "large"]
    for count, asks in ((100, 16), (1000, 3)) if "optuna" in parts else ():
        ours, theirs = kembo_seconds(count), optuna_seconds(count, asks)
        print(
            f"{count} runs: kembo {1000 * ours:.0f} ms, Optuna {1000 * theirs:.0f} ms, ratio {ours / theirs:.3f}",
            flush=True,
        )
    for name in ("two_limits", "two_means") if "decisions" in parts else ():
        ours, theirs = np.mean([decision_seconds(name, repeat) for repeat in range(3)], axis=0)
        print(f"{name}: kembo {1000 * ours:.0f} ms, Optuna {1000 * theirs:.0f} ms, ratio {ours / theirs:.3f}")
    for count in (100, 1000) if "threads" in parts else ():
        print(f"{count} runs: kembo {1000 * kembo_seconds(count):.0f} ms", flush=True)
    for name in ("stateless", "crash", "latent", "activity_network", "newsvendor") if "answers" in parts else ():
        mean, tail = (recommend_seconds(name, objective) for objective in (kembo.Mean(), kembo.CVaR(tail=0.1)))
        print(f"{name}: {mean:.2f} s for the mean, {tail:.2f} s for the worst 10%", flush=True)
    for name, (size, seconds) in SIZES.items() if "sizes" in parts else ():
        print(f"{name}: {seconds(size):.2f} s for {size}, {seconds(10 * size):.2f} s for {10 * size}", flush=True)
    for count in (10_000, 100_000) if "large" in parts else ():
        with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            filled(count, Path(folder, "study.db"))
            seconds, megabytes = fresh.submit(open_and_suggest, Path(folder, "study.db")).result()
        print(f"{count} runs: {seconds:.1f} s to open and suggest, {megabytes:.0f} MB", flush=True)
