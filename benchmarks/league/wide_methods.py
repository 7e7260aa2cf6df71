"""The methods of wide.py. Each minimises a task, and returns its recommendation and its 90% interval, if it has one."""

import itertools
from functools import partial

import local
import numpy as np
import textbook


def kembo_default(task):
    import kembo

    space = {f"u{index}": kembo.Real(0.0, 1.0) for index in range(task.dim)}
    study = kembo.Study(space, direction="minimize", seed=task.number)
    study.optimize(lambda p, seed: task.simulate([p[name] for name in space], seed), budget=task.budget, progress=False)
    best = study.recommend()
    return [best.params[name] for name in space], (best.lower, best.upper)


def centre(task):
    return np.full(task.dim, 0.5), None


def cma_es(task):
    """Its mean is the recommendation, as its authors advise for noise."""
    import cma

    options = {"bounds": [0, 1], "seed": 1 + task.number, "verbose": -9}
    search, seeds = cma.CMAEvolutionStrategy(np.full(task.dim, 0.5), 0.25, options), itertools.count()
    for _ in range(task.budget // search.popsize):
        controls = search.ask()
        search.tell(controls, [task.simulate(control, next(seeds)) for control in controls])
    return search.result.xfavorite, None


def pybads(task):
    """It is told whether there is noise, and spends every run on the search."""
    from pybads import BADS

    options = {"uncertainty_handling": task.noise > 0, "max_fun_evals": task.budget, "noise_final_samples": 0}
    options |= {"random_seed": task.number, "display": "off", "show_tips": False}
    low, high, seeds = np.zeros(task.dim), np.ones(task.dim), itertools.count()
    search = BADS(
        lambda u: task.simulate(np.ravel(u), next(seeds)), (low + high) / 2, low, high, low, high, options=options
    )
    return np.ravel(search.optimize()["x"]), None


def optuna_gp(task):
    """It recommends its best trial if there is no noise, and otherwise the one with the best posterior mean."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    sampler = optuna.samplers.GPSampler(seed=task.number, deterministic_objective=not task.noise)
    study, controls, costs = optuna.create_study(sampler=sampler), [], []
    for seed in range(task.budget):
        trial = study.ask()
        controls.append([trial.suggest_float(f"u{index}", 0, 1) for index in range(task.dim)])
        costs.append(task.simulate(controls[-1], seed))
        study.tell(trial, costs[-1])
    controls, costs = np.array(controls), np.array(costs)
    return controls[np.argmin(textbook.Process(controls, costs).predict(controls)[0] if task.noise else costs)], None


METHODS = {
    "kembo": kembo_default,
    "centre": centre,
    "cma": cma_es,
    "pybads": pybads,
    "optuna": optuna_gp,
    "textbook": textbook.minimise,
    "local": lambda task: (local.minimise(task.simulate, np.full(task.dim, 0.5), task.budget, task.number), None),
    "warped": partial(textbook.minimise, warps=textbook.WARPS),
}
