"""The scores under limits and for fronts, against simulation."""

import numpy as np
import pytest
from scipy.stats import norm

from kembo.models.belief import Belief
from kembo.policies.adaptive import gain, limited
from kembo.policies.adaptive.outlook import Beliefs
from kembo.policies.fronts import shortlist, undominated


@pytest.mark.parametrize("seed", range(3))
def test_a_runs_worth_is_that_of_the_best_rival_after_conditioning_on_it(seed):
    rng, noise, anchors = np.random.default_rng(seed), 2.0, 3
    roots, means = 0.3 * rng.normal(size=(2, 5, 5)), 0.5 * rng.normal(size=(2, 5))
    covariances = roots @ roots.transpose(0, 2, 1)
    goal, margin = (
        Belief(mean, each.diagonal(), each[:anchors], np.full(5, noise))
        for mean, each in zip(means, covariances, strict=True)
    )
    expected = []
    for run in range(5):
        total = covariances[:, run, run, None] + noise / limited._REPEATS
        surprises, cross = np.sqrt(total) * rng.normal(size=(20_000, 2, 1)), covariances[:, run]
        after, left = means + cross / total * surprises, covariances[1].diagonal() - cross[1] ** 2 / total[1]
        worth = np.maximum(after[:, 0] + 1.5, 0) * norm.cdf(after[:, 1] / np.sqrt(left))
        expected.append(worth[:, [*range(anchors), run]].max(axis=1).mean())
    assert limited.expected_worth(Beliefs([goal], [margin]), -1.5) == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("width", [2, 3, 4])
def test_the_gain_of_a_front_is_the_expected_volume_added(width):
    rng = np.random.default_rng(width)
    front, means = rng.dirichlet(np.ones(width), 5), rng.uniform(0.2, 0.6, (width, 1))
    beliefs = [Belief(mean, np.array([0.04]), np.zeros((1, 1)), np.zeros(1)) for mean in means]
    probes = rng.uniform(0, 1.3, (200_000, width))
    beyond = ~np.all(front[:, None] >= probes, axis=2).any(axis=0)
    expected = 1.3**width * np.mean(beyond * norm.sf(probes, means.T, 0.2).prod(axis=1))
    assert np.exp(gain.log_front_gain(beliefs, front, np.zeros(width), 1.0)) == pytest.approx([expected], rel=0.05)


@pytest.mark.parametrize("seed", range(10))
def test_a_front_holds_exactly_the_rows_that_none_beats_and_its_shortlist_keeps_the_ends(seed):
    rewards = np.unique(np.random.default_rng(seed).integers(12, size=(80, 2 + seed % 3)), axis=0).astype(float)
    matched = np.all(rewards[:, None] >= rewards, axis=2).sum(axis=0)
    assert sorted(undominated(rewards)) == np.flatnonzero(matched == 1).tolist()
    kept = shortlist(rewards, 5)
    assert len(kept) == min(5, np.sum(matched == 1)) and np.all(matched[kept] == 1)
    assert np.array_equal(rewards[kept].max(axis=0), rewards.max(axis=0))
