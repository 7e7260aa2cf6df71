"""How the default policy holds up away from the league's conditions. Instances 100 and up are for practice.

python benchmarks/league/stress.py [CASE ...] [--repeats 20] [--first 0] [--workers 2]
"""

import itertools
from dataclasses import replace
from functools import cache

import numpy as np
from playing import control, final_regret, mean_and_error, options, play, results
from problems import PROBLEMS, _two_fields, closed_form, random_function, stateless

import kembo

STATES = {
    "none": lambda state, rng: None,
    "irrelevant": lambda state, rng: rng.normal(size=2),
    "constant": lambda state, rng: np.ones(2),
    "duplicated": lambda state, rng: np.tile(state, 3),
    "wide": lambda state, rng: np.r_[state, rng.normal(size=50 - len(state))],
    "missing": lambda state, rng: None if rng.random() < 0.25 else state,
}


@cache
def problem(name, repeat):
    return PROBLEMS[name](repeat)


def twenty_controls(repeat):
    """A noisy bowl with its own centre, in which the controls matter ever less."""
    rng = np.random.default_rng(repeat)
    centre, weights = rng.uniform(0.1, 0.9, 20), rng.permutation(0.8 ** np.arange(20))

    def values(u):
        return -10 * (u - centre) ** 2 @ weights

    def simulate(u, seed):
        return None, float(values(u) + 0.3 * np.random.default_rng(seed).normal())

    return final_regret(closed_form(20, 120, None, simulate, values), repeat)


def mean_variance(repeat):
    level, spread = _two_fields(repeat, 3)

    def deviation(u):
        return np.exp(-0.7 + 0.3 * level(u) + 0.4 * spread(u))

    truth = closed_form(3, 150, None, None, lambda u: level(u) - deviation(u) ** 2)
    space, objective = {name: kembo.Real(0, 1) for name in "abc"}, kembo.MeanVariance(aversion=1)
    study = kembo.Study(space, direction="maximize", objective=objective, seed=repeat)
    study.optimize(
        lambda params, seed: np.random.default_rng(seed).normal(level(control(params)), deviation(control(params))),
        budget=truth.budget,
        progress=False,
    )
    return truth.regret(control(study.recommend().params))


def mixed(repeat):
    """Two integers, a stepped real and a choice of four that shifts the landscape and its level."""
    rng = np.random.default_rng(repeat)
    field, places = random_function(rng, 4, 0.5), dict(zip("wxyz", rng.random(4), strict=True))

    def value(n, m, r, c):
        return field(np.array([n / 10, m / 4, r, places[c]]))

    space = {
        "n": kembo.Int(0, 10),
        "m": kembo.Int(0, 4),
        "r": kembo.Real(0, 1, step=0.05),
        "c": kembo.Choice([*places]),
    }
    study = kembo.Study(space, direction="maximize", seed=repeat)
    study.optimize(lambda p, seed: value(**p) + 0.5 * np.random.default_rng(seed).normal(), budget=80, progress=False)
    values = [value(*row) for row in itertools.product(range(11), range(5), np.linspace(0, 1, 21), places)]
    return (max(values) - value(**study.recommend().params)) / (max(values) - np.median(values))


def failing(repeat):
    """`stateless`, with runs failing in a fifth of the space. Gives the regret and the share of failed runs."""
    whole = problem("stateless", repeat)
    field = random_function(np.random.default_rng(repeat), 4, 0.5)
    allowed = closed_form(4, 80, None, None, lambda u: field(u * [0.8, 1, 1, 1]))
    broken = replace(whole, simulate=lambda u, seed: (None, np.nan) if u[0] > 0.8 else whole.simulate(u, seed))
    *_, study = play(broken, repeat)
    best = study.recommend()
    return allowed.regret(control(best.params) / [0.8, 1, 1, 1]), best.failures / 80


def three_controls(repeat, state=None):
    """A plain noisy mean. `state` is a function of the controls, and says nothing of the result."""
    whole = stateless(repeat, dim=3, budget=60)
    told = replace(whole, simulate=lambda u, seed: (state(u), whole.simulate(u, seed)[1]))
    return final_regret(told if state else whole, repeat)


def smooth_state(repeat):
    fields = [random_function(np.random.default_rng([repeat, index]), 3, 0.7) for index in (1, 2)]
    return three_controls(repeat, lambda u: np.array([field(u) for field in fields]))


JOBS = {job.__name__: job for job in (three_controls, smooth_state, twenty_controls, mean_variance, mixed, failing)}


def stress(case, repeat):
    name, _, option = case.partition(":")
    if not option:
        return JOBS[name](repeat)
    change = {"batch": 8} if option == "batch" else {"change_state": STATES[option]}
    return final_regret(problem(name, repeat), repeat, **change)


CASES = [
    *(f"latent:{change}" for change in STATES),
    "activity_network:none",
    *(f"{name}:batch" for name in ("latent", "stateless", "long_tail")),
    *JOBS,
]

if __name__ == "__main__":
    parser = options(__doc__, CASES, 20)
    args = parser.parse_args()
    for case in args.names:
        rows = np.array(results(stress, case, range(args.first, args.first + args.repeats), args.workers))
        print(f"{case:24}", *map(mean_and_error, rows.reshape(len(rows), -1).T), sep="   ", flush=True)
