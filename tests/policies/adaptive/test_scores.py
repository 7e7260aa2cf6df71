"""The scores under limits and for fronts, against simulation."""

import numpy as np
import pytest
from scipy.stats import norm

from kembo.gp.process import Belief
from kembo.models.settings import Settings
from kembo.policies.adaptive.acquisition import Feasibility, HypervolumeGain
from kembo.policies.adaptive.surrogate import Beliefs
from kembo.policies.fronts import shortlist, undominated


def test_the_chance_of_proving_a_limit_is_that_of_simulated_runs():
    rng, (mean, variance, noise, runs) = np.random.default_rng(0), (0.2, 0.25, 2.0, 10)
    averages = rng.normal(rng.normal(mean, variance**0.5, 200_000), (noise / runs) ** 0.5)
    precision = 1 / variance + runs / noise
    proven = norm.cdf((mean / variance + averages * runs / noise) / precision**0.5) >= 0.9
    margin, goal = (Belief(*np.array([[each], [variance], [0], [noise]])) for each in (mean, 0.5))
    assert np.exp(Feasibility(np.zeros(1), runs)(Beliefs([goal], [margin]))) == pytest.approx([proven.mean()], rel=0.02)


@pytest.mark.parametrize("width", [2, 3, 4])
def test_the_gain_of_a_front_is_the_expected_volume_added(width):
    rng = np.random.default_rng(width)
    front, means = rng.dirichlet(np.ones(width), 5), rng.uniform(0.2, 0.6, (width, 1))
    beliefs = [Belief(mean, np.array([0.04]), np.zeros((1, 1)), np.zeros(1)) for mean in means]
    probes = rng.uniform(0, 1.3, (200_000, width))
    beyond = ~np.all(front[:, None] >= probes, axis=2).any(axis=0)
    expected = 1.3**width * np.mean(beyond * norm.sf(probes, means.T, 0.2).prod(axis=1))
    assert np.exp(
        HypervolumeGain(Settings(exploration=1), 1, front, np.zeros(width))(Beliefs(beliefs, []))
    ) == pytest.approx([expected], rel=0.05)


@pytest.mark.parametrize("seed", range(10))
def test_a_front_holds_exactly_the_rows_that_none_beats_and_its_shortlist_keeps_the_ends(seed):
    rewards = np.unique(np.random.default_rng(seed).integers(12, size=(80, 2 + seed % 3)), axis=0).astype(float)
    matched = np.all(rewards[:, None] >= rewards, axis=2).sum(axis=0)
    assert sorted(undominated(rewards)) == np.flatnonzero(matched == 1).tolist()
    kept = shortlist(rewards, 5)
    assert len(kept) == min(5, np.sum(matched == 1)) and np.all(matched[kept] == 1)
    assert np.array_equal(rewards[kept].max(axis=0), rewards.max(axis=0))
