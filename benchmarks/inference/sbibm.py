"""Score the default method on sbibm's observations 1 to 5, by the full classifier two-sample test (C2ST).

    python benchmarks/inference/sbibm.py [--tasks two_moons sir] [--wheel FILE] [--lean]

It needs scikit-learn. The observations and reference samples are read from the sbibm 1.1.0 wheel, which pip downloads
into benchmarks/cache/. Scores are cached there too, by a hash of the samples.
"""

import argparse
import bz2
import hashlib
import io
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import lean
import numpy as np
import sklearn
from sklearn.model_selection import KFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from tasks import SBIBM
from threadpoolctl import threadpool_limits

import kembo

CACHE = Path(__file__).parents[1] / "cache"
BUDGET, DRAWS, OBSERVATIONS = 1000, 10_000, range(1, 6)
# Lueckmann et al. (2021), at 1,000 simulations; each is a mean over ten observations.
PUBLISHED = {
    "two_moons": {"SMC-ABC": 0.92, "SNPE": 0.64, "SNLE": 0.66},
    "gaussian_mixture": {"SMC-ABC": 0.79, "SNPE": 0.67, "SNLE": 0.71},
    "gaussian_linear_uniform": {"SMC-ABC": 0.97, "SNPE": 0.63, "SNLE": 0.66},
    "sir": {"SMC-ABC": 0.92, "SNPE": 0.64, "SNLE": 0.75},
    "slcp": {"SMC-ABC": 0.98, "SNPE": 0.97, "SNLE": 0.92},
}
TARGETS = {"two_moons": 0.56, "gaussian_mixture": 0.58, "gaussian_linear_uniform": 0.56, "sir": 0.56, "slcp": 0.92}


def download():
    wheel = CACHE / "sbibm-1.1.0-py2.py3-none-any.whl"
    if not wheel.exists():
        command = ["pip", "download", "--no-deps", "--only-binary=:all:", "--dest", str(CACHE), "sbibm==1.1.0"]
        subprocess.run([sys.executable, "-m", *command], check=True)
    return wheel


def read(wheel, task, number, name):
    with zipfile.ZipFile(wheel) as archive:
        data = archive.read(f"sbibm/tasks/{task}/files/num_observation_{number}/{name}")
    return np.loadtxt(io.BytesIO(bz2.decompress(data) if name.endswith(".bz2") else data), delimiter=",", skiprows=1)


def c2st(reference, draws, kind):
    """The held-out accuracy of a classifier that tells the samples apart, with sbibm's settings. 0.5 is perfect."""
    both = np.vstack([reference, draws]).astype(np.float32)
    both = (both - both[: len(reference)].mean(axis=0)) / both[: len(reference)].std(axis=0, ddof=1)
    saved = CACHE / f"c2st-{hashlib.sha256(both.tobytes() + sklearn.__version__.encode()).hexdigest()[:24]}.txt"
    if not saved.exists():
        layers = (10 * both.shape[1],) * 2
        classifier = kind(layers, max_iter=10_000, random_state=1)
        labels = np.repeat([0, 1], [len(reference), len(draws)])
        scores = cross_val_score(classifier, both, labels, cv=KFold(5, shuffle=True, random_state=1))
        saved.write_text(repr(float(scores.mean())))
    return float(saved.read_text())


def measure(wheel, name, number, kind):
    """The C2ST, and the CPU seconds of the inference (with its simulations) and of drawing the sample."""
    task, observed = SBIBM[name], read(wheel, name, number, "observation.csv")
    start = time.process_time()
    posterior = kembo.infer(task.simulate, task.prior, observed, budget=BUDGET, seed=number, progress=False)
    inferred = time.process_time()
    draws = posterior.sample(DRAWS, seed=number).to_numpy()
    seconds = inferred - start, time.process_time() - inferred
    score = c2st(read(wheel, name, number, "reference_posterior_samples.csv.bz2"), draws, kind)
    print(f"{name} {number}: C2ST {score:.3f}; infer {seconds[0]:.1f} s, sample {seconds[1]:.1f} s", flush=True)
    return score, *seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", nargs="+", choices=list(SBIBM), default=list(SBIBM))
    parser.add_argument("--wheel", type=Path, help="the sbibm 1.1.0 wheel, if you have it already")
    parser.add_argument("--lean", action="store_true", help="the same classifier in a third of the time; see lean.py")
    options = parser.parse_args()
    CACHE.mkdir(exist_ok=True)
    wheel = options.wheel or download()
    with threadpool_limits(1):
        if options.lean:
            lean.verify()
        kind = lean.LeanClassifier if options.lean else MLPClassifier
        results = {
            name: np.array([measure(wheel, name, number, kind) for number in OBSERVATIONS]) for name in options.tasks
        }
    print(f"\n{'task':24}{'kembo':>7}{'target':>8}{'SNPE':>7}{'SNLE':>7}{'SMC-ABC':>9}{'infer s':>9}{'sample s':>10}")
    for name, rows in results.items():
        (score, inferring, sampling), peers = rows.mean(axis=0), PUBLISHED[name]
        print(
            f"{name:24}{score:7.3f}{TARGETS[name]:8.2f}{peers['SNPE']:7.2f}{peers['SNLE']:7.2f}{peers['SMC-ABC']:9.2f}"
            f"{inferring:9.1f}{sampling:10.1f}"
        )
    print("The peers' figures are as published, and average ten observations.")
    return int(any(rows[:, 0].mean() > TARGETS[name] for name, rows in results.items()))


if __name__ == "__main__":
    sys.exit(main())
