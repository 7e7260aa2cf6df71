"""The peers, each at its own defaults. Each returns the control that it recommends.

As in the league they see rewards only. For a tail they run each control `replicates` times and are told the
sample's CVaR; with one replicate, that optimises the mean instead.
"""

import logging
from collections.abc import Callable, Iterator

import neighbours  # noqa: F401
import numpy as np
import optuna
import torch
from astrodf import astrodf
from ax.api.client import Client
from ax.api.configs import RangeParameterConfig
from ax.utils.common.logger import set_ax_logger_levels
from catalogue import MixedProblem
from peers import _observe, _recommend, hetgpy_ei
from pybads import BADS

set_ax_logger_levels(logging.ERROR)


def optuna_gp(problem: MixedProblem, repeat: int, seeds: Iterator[int], replicates: int) -> np.ndarray:
    """Optuna's own best trial is its luckiest draw, so the league's Gaussian process picks among the trials."""
    torch.manual_seed(repeat)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.GPSampler(seed=repeat))
    controls, scores = [], []
    for _ in range(problem.budget // replicates):
        trial = study.ask()
        for index, name in enumerate(problem.names):
            if index in problem.integers:
                trial.suggest_int(name, *problem.integers[index])
            else:
                trial.suggest_float(name, 0, 1)
        controls.append(problem.control(trial.params))
        scores.append(_observe(problem, controls[-1], seeds, replicates))
        study.tell(trial, scores[-1])
    return _recommend(controls, scores)


def ax_client(problem: MixedProblem, repeat: int, seeds: Iterator[int], replicates: int) -> np.ndarray:
    """Results carry no standard error, which tells Ax to infer the noise."""
    torch.manual_seed(repeat)
    client = Client(random_seed=repeat)
    client.configure_experiment(
        [
            RangeParameterConfig(name, problem.integers[index], "int")
            if index in problem.integers
            else RangeParameterConfig(name, (0.0, 1.0), "float")
            for index, name in enumerate(problem.names)
        ]
    )
    client.configure_optimization(objective="reward")
    for _ in range(problem.budget // replicates):
        ((index, params),) = client.get_next_trials(max_trials=1).items()
        client.complete_trial(index, {"reward": _observe(problem, problem.control(params), seeds, replicates)})
    return problem.control(client.get_best_parameterization()[0])


def pybads(problem: MixedProblem, repeat: int, seeds: Iterator[int], replicates: int) -> np.ndarray:
    """It has no integers, so the simulator rounds.

    By default it spends its last ten runs on estimating the value of a control that it has already chosen. Only the
    choice is scored, so it gets those runs for its search.
    """
    options = {
        "uncertainty_handling": True,
        "max_fun_evals": problem.budget // replicates,
        "noise_final_samples": 0,
        "random_seed": repeat,
        "display": "off",
        "show_tips": False,
    }

    def cost(control: np.ndarray) -> float:
        return -_observe(problem, control, seeds, replicates)

    low, high = np.zeros(problem.dim), np.ones(problem.dim)
    return np.ravel(BADS(cost, None, low, high, low, high, options=options).optimize()["x"])


RIVALS: dict[str, Callable[[MixedProblem, int, Iterator[int], int], np.ndarray]] = {
    "optuna": optuna_gp,
    "pybads": pybads,
    "ax": ax_client,
    "hetgpy": hetgpy_ei,
    "astrodf": astrodf,
}
