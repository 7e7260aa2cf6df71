"""Seeded studies on results that are not tidy. benchmarks/league/honesty.py measures the same on many more."""

import numpy as np
import pytest

import kembo

STUDIES = 36
# The number of runs, a run's cost given the height of a random landscape, and its mean.
CASES = {
    "few runs": (6, lambda height, rng: height + 0.5 * rng.normal(), lambda height: height),
    "normal": (25, lambda height, rng: height + rng.normal(), lambda height: height),
    "lognormal": (40, lambda height, rng: rng.lognormal(0.4 * height, 1.2), lambda height: np.exp(0.4 * height + 0.72)),
    "guided": (20, lambda height, rng: height + 0.3 * rng.normal(), lambda height: height),
    "rare defects": (50, lambda height, rng: rng.random() < 0.03 * 1.5**height, lambda height: 0.03 * 1.5**height),
}


def holds(case, seed):
    (runs, cost, mean), rng = CASES[case], np.random.default_rng(seed)
    frequencies, phases = 2 * rng.normal(size=(2, 50)), rng.uniform(0, 2 * np.pi, 50)

    def height(control):
        return np.cos(control @ frequencies + phases).sum() / 5

    study = kembo.Study({"a": kembo.Real(0, 1), "b": kembo.Real(0, 1)}, direction="minimize", seed=seed)
    for a, b in rng.random((runs, 2)):
        trial = study.ask(params=None if case == "guided" else {"a": a, "b": b})
        study.tell(trial, cost(height(np.array(list(trial.params.values()))), rng))
    best = study.recommend()
    return best.lower <= mean(height(np.array(list(best.params.values())))) <= best.upper


@pytest.mark.parametrize("case", CASES)
def test_intervals_at_the_recommendation_hold(case):
    # Intervals that held 90% of the time would fail this for one set of seeds in five hundred.
    assert sum(holds(case, seed) for seed in range(STUDIES)) >= 0.75 * STUDIES
