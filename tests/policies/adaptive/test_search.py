import itertools

import numpy as np
import pytest
from scipy.spatial.distance import pdist

import kembo


def noise(seed):
    return np.random.default_rng(seed).normal()


def test_a_mixed_space_is_searched_in_every_kind_of_control():
    space = {"r": kembo.Real(1e-3, 10, log=True), "n": kembo.Int(0, 200, step=5), "c": kembo.Choice([*"abcd"])}

    def cost(params):
        return np.log10(params["r"] / 0.1) ** 2 / 2 + ((params["n"] - 140) / 80) ** 2 + (params["c"] != "c")

    study = kembo.Study(space, direction="minimize", seed=0)
    study.optimize(lambda params, seed: cost(params) + 0.1 * noise(seed), budget=45)
    assert cost(study.recommend().params) < 0.06


@pytest.mark.parametrize("side", [8, 40], ids=["scored whole", "searched"])
def test_a_noiseless_table_is_solved_without_repeating_a_row(side):
    rows = [{"a": a, "b": b} for a, b in itertools.product(range(side), repeat=2)]
    study = kembo.Study(kembo.Candidates(rows), direction="minimize", seed=0)
    study.optimize(lambda params, seed: (params["a"] - 5) ** 2 + (params["b"] - 2) ** 2, budget=30)
    assert study.recommend().params == {"a": 5, "b": 2}
    assert study.table().duplicated(["a", "b"]).sum() <= 1


def test_a_batch_takes_account_of_its_own_pending_trials():
    study = kembo.Study({"a": kembo.Real(0, 1), "b": kembo.Real(0, 1)}, direction="maximize", seed=0)
    study.optimize(lambda params, seed: np.sin(5 * params["a"]) * params["b"] + 0.02 * noise(seed), budget=10)
    alone = []
    for _ in range(8):
        alone.append(study.ask())
        study.cancel(alone[-1])

    def spacing(trials):
        return np.quantile(pdist([list(trial.params.values()) for trial in trials]), 0.25)

    assert spacing(study.ask_batch(8)) > 2 * spacing(alone)


def test_the_search_for_a_safe_tail_leaves_the_best_mean():
    found, tail = [], kembo.CVaR(tail=0.1)
    for seed in range(5):
        study = kembo.Study({"u": kembo.Real(0, 1)}, direction="maximize", objective=tail, seed=seed)
        # The mean is best at 1; the tail, u - 1.755 (0.05 + u^2), at 0.285.
        study.optimize(lambda params, seed: params["u"] + (0.05 + params["u"] ** 2) * noise(seed), budget=80)
        found.append(study.recommend().params["u"])
    assert np.median(found) == pytest.approx(0.285, abs=0.15)


def test_looking_at_a_study_changes_no_proposal():
    def settings(look):
        study = kembo.Study({"u": kembo.Real(0, 1)}, direction="minimize", seed=0)
        for budget in range(4, 18):
            study.optimize(lambda params, seed: params["u"] + noise(seed), budget=budget)
            if look:
                study.recommend(objective=kembo.CVaR(tail=0.3))
        return list(study.table()["u"])

    assert settings(look=True) == settings(look=False)
