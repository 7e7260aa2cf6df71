import itertools
from dataclasses import dataclass

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.stats import norm

import kembo
from kembo.gp.process import Belief
from kembo.models.settings import Settings
from kembo.objectives import Objective
from kembo.policies.adaptive.acquisition import KnowledgeGradient
from kembo.policies.adaptive.surrogate import Beliefs

SEEDS = pytest.mark.parametrize("seed", range(3))


def noise(seed):
    return np.random.default_rng(seed).normal()


@SEEDS
def test_a_mixed_space_is_searched_in_every_kind_of_control(seed):
    space = {"r": kembo.Real(1e-3, 10, log=True), "n": kembo.Int(0, 200, step=5), "c": kembo.Choice([*"abcd"])}

    def cost(params):
        return np.log10(params["r"] / 0.1) ** 2 / 2 + ((params["n"] - 140) / 80) ** 2 + (params["c"] != "c")

    study = kembo.Study(space, direction="minimize", seed=seed)
    study.optimize(lambda params, seed: cost(params) + 0.1 * noise(seed), budget=45)
    assert cost(study.recommend().params) < 0.06


@pytest.mark.parametrize("side", [8, 40], ids=["scored whole", "searched"])
def test_a_noiseless_table_is_solved_without_repeating_a_row(side):
    rows, repeats = [{"a": a, "b": b} for a, b in itertools.product(range(side), repeat=2)], []
    for each in range(3):
        study = kembo.Study(kembo.Candidates(rows), direction="minimize", seed=each)
        study.optimize(lambda params, seed: (params["a"] - 5) ** 2 + (params["b"] - 2) ** 2, budget=30)
        assert study.recommend().params == {"a": 5, "b": 2}
        repeats.append(study.table().duplicated(["a", "b"]).sum())
    assert np.median(repeats) <= 1


@SEEDS
def test_a_search_that_has_settled_on_a_hill_still_finds_a_peak_that_no_run_has_touched(seed):
    def height(x):
        return -8 * (x - 0.2) ** 2 + 6 * np.exp(-(((x - 0.7) / 0.03) ** 2))

    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="maximize", seed=seed)
    for x in [*np.linspace(0, 0.6, 13), 0.8, 0.9, 1]:
        study.add({"x": x}, height(x))
    study.optimize(lambda params, seed: height(params["x"]) + 0.02 * noise(seed), budget=50)
    assert study.recommend().params["x"] == pytest.approx(0.7, abs=0.02)


@SEEDS
def test_a_batch_takes_account_of_its_own_pending_trials(seed):
    study = kembo.Study({"a": kembo.Real(0, 1), "b": kembo.Real(0, 1)}, direction="maximize", seed=seed)
    study.optimize(lambda params, seed: np.sin(5 * params["a"]) * params["b"] + 0.02 * noise(seed), budget=10)
    alone = []
    for _ in range(8):
        alone.append(study.ask())
        study.cancel(alone[-1])

    def spacing(trials):
        return np.quantile(pdist([list(trial.params.values()) for trial in trials]), 0.25)

    assert spacing(study.ask_batch(8)) > 2 * spacing(alone)


@SEEDS
def test_the_search_for_a_safe_tail_leaves_the_best_mean(seed):
    study = kembo.Study({"u": kembo.Real(0, 1)}, direction="maximize", objective=kembo.CVaR(tail=0.1), seed=seed)
    # The mean is best at 1; the tail, u - 1.755 (0.05 + u^2), at 0.285.
    study.optimize(lambda params, seed: params["u"] + (0.05 + params["u"] ** 2) * noise(seed), budget=80)
    assert study.recommend().params["u"] == pytest.approx(0.285, abs=0.15)


def test_the_gain_is_the_expected_improvement_of_the_updated_means():
    belief = Belief(np.array([0, -0.3, 0.2]), np.array([0.2, 0.5, 0.3]), np.array([[0.2, 0.1, 0.05]]), np.full(3, 1.0))
    shocks = norm.ppf((np.arange(10**5) + 0.5) / 10**5)
    for index in (1, 2):
        result = shocks / np.sqrt(belief.variance[index] + 1 / 5)
        own, leader = belief.mean[index] + belief.variance[index] * result, belief.covariance[0, index] * result
        assert np.exp(KnowledgeGradient(Settings(exploration=1), 1)(Beliefs([belief], []))[index]) == pytest.approx(
            np.maximum(own, leader).mean(), rel=1e-3
        )


def test_a_new_objective_needs_one_class_and_nothing_else():
    @dataclass(frozen=True, kw_only=True)
    class MissFromTarget(Objective):
        target: float

        def _of(self, values, weights, sign):
            return np.sum(weights * np.abs(values - self.target), axis=-1)

    def simulate(params, seed):
        return 4 * params["aim"] + 0.1 * 8 ** params["grip"] * noise(seed)

    space = {"aim": kembo.Real(0, 1), "grip": kembo.Real(0, 1)}
    held = 0
    for each in range(3):
        study = kembo.Study(space, direction="minimize", objective=MissFromTarget(target=1), seed=each)
        study.optimize(simulate, budget=60)
        best = study.recommend()
        miss = np.mean([abs(simulate(best.params, seed) - 1) for seed in range(1000)])
        held += best.lower < miss < best.upper
        assert miss < 0.25  # 0.08 at best, and 1.2 at a typical setting
    assert held >= 2


@pytest.mark.parametrize(
    "objective",
    [kembo.Quantile(level=0.9), kembo.Probability(above=1.1)],
    ids=str,
)
def test_a_quantile_or_a_chance_leads_the_search_away_from_the_best_mean(objective):
    found = []
    for each in range(3):
        study = kembo.Study({"u": kembo.Real(0, 1)}, direction="minimize", objective=objective, seed=each)
        study.optimize(lambda params, seed: params["u"] + (1.6 - 1.5 * params["u"]) ** 2 * noise(seed), budget=60)
        found.append(study.recommend().params["u"])
    assert np.median(found) > 0.7 and min(found) > 0.6


@SEEDS
def test_the_search_avoids_settings_that_lack_the_objectives_state(seed):
    def simulate(params, seed):
        return kembo.Outcome(0.0, state={"w": None if params["u"] > 0.7 else -params["u"] + 0.02 * noise(seed)})

    study = kembo.Study({"u": kembo.Real(0, 1)}, direction="minimize", objective=kembo.Mean(of="w"), seed=seed)
    with pytest.warns(UserWarning, match="gave no 'w'") as caught:
        study.optimize(simulate, budget=40)
    best = study.recommend()
    assert len(caught) == 1 and study.table()["w"][6:].isna().sum() <= 9
    assert 0.6 < best.params["u"] <= 0.7 and "lacked the state" in str(best)


@SEEDS
def test_noise_is_judged_on_the_objectives_own_output(seed):
    study = kembo.Study({"n": kembo.Int(0, 30)}, direction="minimize", objective=kembo.Mean(of="w"), seed=seed)
    study.optimize(
        lambda params, seed: kembo.Outcome(5.0, state={"w": abs(params["n"] - 10) + 0.5 * noise(seed)}), budget=31
    )
    assert study.table()["n"].duplicated().sum() > 8


def test_looking_at_a_study_changes_no_proposal():
    def settings(look):
        study = kembo.Study({"u": kembo.Real(0, 1)}, direction="minimize", seed=0)
        for budget in range(4, 18):
            study.optimize(lambda params, seed: params["u"] + noise(seed), budget=budget)
            if look:
                study.recommend(objective=kembo.CVaR(tail=0.3))
        return list(study.table()["u"])

    assert settings(look=True) == settings(look=False)
