"""One repeat of one method on one problem."""

import time
from dataclasses import replace

import neighbours  # noqa: F401
import numpy as np
from catalogue import PROBLEMS, MixedProblem
from playing import seeds_of
from stored import Result

import kembo


def _result(problem: MixedProblem, control: np.ndarray, seconds: float) -> Result:
    return {
        "regret": round(problem.regret(control), 5),
        "control": [round(number, 5) for number in control.tolist()],
        "cpu_seconds": round(seconds, 1),
    }


def run_kembo(name: str, repeat: int) -> Result:
    """A study with default settings, which is told the state wherever there is one."""
    problem, seeds, start = PROBLEMS[name](repeat), seeds_of(repeat), time.process_time()
    space = {
        label: kembo.Int(*problem.integers[index]) if index in problem.integers else kembo.Real(0.0, 1.0)
        for index, label in enumerate(problem.names)
    }
    objective = kembo.CVaR(tail=problem.tail) if problem.tail else kembo.Mean()
    study = kembo.Study(space, objective=objective, direction="maximize", seed=repeat)
    for _ in range(problem.budget):
        trial = study.ask()
        state, reward = problem.simulate(problem.control(trial.params), next(seeds))
        study.tell(trial, reward, state=state)
    best = study.recommend()
    seconds, control = time.process_time() - start, problem.control(best.params)
    truth = problem.value(control)  # seconds of simulation, so the regret reuses it
    result = _result(replace(problem, value=lambda _: truth), control, seconds)
    return result | {"covered": bool(best.lower <= truth <= best.upper)}


def run_peer(peer: str, name: str, repeat: int, replicates: int) -> Result:
    from rivals import RIVALS  # needs PyTorch, which scoring kembo does not

    problem, start = PROBLEMS[name](repeat), time.process_time()
    control = RIVALS[peer](problem, repeat, seeds_of(repeat), replicates)
    return _result(problem, control, time.process_time() - start)
