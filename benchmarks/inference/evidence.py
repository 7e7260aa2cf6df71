"""The error of `log_evidence` for models whose evidence is known, at 1,000 simulations.

./dev bench evidence [--seeds 3]
"""

import argparse
import sys

import numpy as np
from scipy import integrate, stats

import kembo

TOLERANCE = 0.3
DESIGN = np.column_stack([np.ones(6), np.linspace(-1, 1, 6), np.linspace(-1, 1, 6) ** 2])
READINGS, COUNTS, WAITS = [-0.9, -0.2, 0.4, 0.3, 1.6, 2.4], [4, 7, 5], [0.8, 2.9, 1.4, 0.3]


def integral(prior, likelihood):
    return np.log(integrate.quad(lambda t: prior.pdf(t) * likelihood(t), *prior.ppf([1e-9, 1 - 1e-9]), limit=200)[0])


# The prior, a draw given the parameters and a generator, the observed data, and the exact log evidence.
MODELS = {
    "regression": (
        dict.fromkeys("abc", stats.norm(0, 2)),
        lambda t, rng: rng.normal(DESIGN @ t, 0.5),
        READINGS,
        stats.multivariate_normal(np.zeros(6), 4 * DESIGN @ DESIGN.T + 0.25 * np.eye(6)).logpdf(READINGS),
    ),
    "beta_binomial": (
        {"chance": stats.beta(2, 3)},
        lambda t, rng: [rng.binomial(40, t[0])],
        [27],
        stats.betabinom.logpmf(27, 40, 2, 3),
    ),
    "gamma_poisson": (
        {"rate": stats.gamma(2, scale=3)},
        lambda t, rng: rng.poisson(t[0], 3),
        COUNTS,
        integral(stats.gamma(2, scale=3), lambda rate: stats.poisson.pmf(COUNTS, rate).prod()),
    ),
    "waiting_times": (
        {"mean": stats.lognorm(1)},
        lambda t, rng: rng.exponential(t[0], 4),
        WAITS,
        integral(stats.lognorm(1), lambda mean: stats.expon.pdf(WAITS, scale=mean).prod()),
    ),
    "two_modes": (
        {"root": stats.norm(0.5, 1.5)},
        lambda t, rng: [rng.normal(t[0] ** 2, 0.3)],
        [2.0],
        integral(stats.norm(0.5, 1.5), lambda root: stats.norm.pdf(2, root**2, 0.3)),
    ),
}


def error(prior, draw, observed, exact, seed):
    def simulate(params, seed):
        return draw(np.array(list(params.values())), np.random.default_rng(seed))

    return kembo.infer(simulate, prior, observed, budget=1000, seed=seed, progress=False).log_evidence - exact


def main(seeds):
    worst = 0
    for name, model in MODELS.items():
        errors = [error(*model, seed) for seed in range(seeds)]
        worst = max(worst, *map(abs, errors))
        print(f"{name:14} exact {model[-1]:7.2f}; errors", *(f"{each:+.2f}" for each in errors), flush=True)
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3, help="how many")
    sys.exit(main(parser.parse_args().seeds))
