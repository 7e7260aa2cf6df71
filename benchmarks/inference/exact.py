"""Compare the default method with exact posteriors, at observations that are simulated afresh. Use this for tuning.

    python benchmarks/inference/exact.py [--tasks counts sir] [--budget 1000] [--observations 3]

The score is the accuracy of the best possible classifier: 1/2 plus half the total variation distance. A C2ST can only
fall short of it.
"""

import argparse
import time

import numpy as np
from awkward import AWKWARD
from tasks import SBIBM

import kembo
from kembo.inference import sampling
from kembo.inference.priors import Prior

TASKS = AWKWARD | SBIBM


def observe(task, prior, rng):
    while True:
        try:
            return task.draw(prior.values(rng.standard_normal((1, len(prior.names))))[0], rng)
        except kembo.Failed:
            continue


def measure(task, budget, seed):
    """The score, and the CPU seconds of the inference."""
    prior, rng = Prior(task.prior), np.random.default_rng([seed, 1])
    observed = observe(task, prior, rng)

    def log_likelihood(scores):
        return task.log_likelihood(prior.values(scores), observed)

    draws = sampling.temper(log_likelihood, sampling.whole_prior(len(prior.names)), 3000, rng)
    evidence = sampling.log_evidence(log_likelihood, sampling.envelope(draws.scores, rng), 20_000, rng)
    values, start = prior.values(draws.scores), time.process_time()
    posterior = kembo.infer(task.simulate, task.prior, observed, budget=budget, seed=seed, progress=False)
    seconds = time.process_time() - start
    exact = prior.log_density(values) + draws.log_likelihoods - evidence
    ratios = np.exp(np.minimum(posterior.log_density(dict(zip(prior.names, values.T, strict=True))) - exact, 0))
    return 1 - ratios.mean() / 2, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS), default=list(AWKWARD))
    parser.add_argument("--budget", type=int, default=1000)
    parser.add_argument("--observations", type=int, default=3)
    options = parser.parse_args()
    for name in options.tasks:
        scores, seconds = np.array([measure(TASKS[name], options.budget, i) for i in range(options.observations)]).T
        print(f"{name:24} mean {scores.mean():.3f}, worst {scores.max():.3f}; {seconds.mean():.1f} CPU s", flush=True)


if __name__ == "__main__":
    main()
