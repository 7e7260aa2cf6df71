"""Each kind of prior against SciPy's own draws and densities."""

import numpy as np
import pytest
from scipy import stats

from kembo.inference.priors import Prior

SHAPE = [[2, -0.9], [-0.9, 1]]


class Triangle:
    """Uniform where 0 < b < a < 1."""

    def rvs(self, size, random_state):
        return -np.sort(-random_state.random((size, 2)))

    def logpdf(self, rows):
        a, b = np.transpose(rows)
        return np.where((b > 0) & (b < a) & (a < 1), np.log(2), -np.inf)


JOINTS = [stats.multivariate_normal([1, 2], SHAPE), stats.multivariate_t([1, 2], SHAPE, df=3), Triangle()]


@pytest.mark.parametrize("joint", [*JOINTS, stats.dirichlet([0.7, 2, 3])], ids=["normal", "t", "own", "shares"])
def test_a_joint_prior_has_its_distributions_draws_and_density(joint):
    prior, rng = Prior({"fixed": 2, ("a", "b"): joint}), np.random.default_rng(0)
    scores = prior.design(2000, rng)
    values, theirs = prior.values(scores), joint.rvs(size=4000, random_state=rng)[:, :2]
    for direction in ([1, 0], [0, 1], [1, 1], [1, -1]):
        assert stats.ks_2samp(values[:, 1:] @ direction, theirs @ direction).statistic < 0.04
    assert prior.scores(values) == pytest.approx(scores, abs=1e-5)
    rows = values[:9, 1:]
    assert prior.log_density(values[:9]) == pytest.approx([float(joint.logpdf(row)) for row in rows])


def test_a_tilt_turns_normal_scores_into_the_users_own_distribution():
    prior, scores = Prior({("a", "b"): Triangle()}), np.random.default_rng(0).standard_normal((20_000, 2))
    weights = np.exp(prior.log_tilt(scores))
    assert weights.mean() == pytest.approx(1, abs=0.03)
    assert weights @ prior.values(scores) / weights.sum() == pytest.approx([2 / 3, 1 / 3], abs=0.01)


@pytest.mark.parametrize(
    "distribution",
    [stats.poisson(3.5), stats.randint(-2, 5), stats.geom(0.01), stats.rv_discrete(values=([0.5, 7], [0.2, 0.8]))],
    ids=["poisson", "randint", "geom", "listed"],
)
def test_a_discrete_prior_gives_each_value_its_probability(distribution):
    prior, shares = Prior({"k": distribution}), (np.arange(999)[:, None] + 0.5) / 999.1
    values = prior.values(stats.norm.ppf(shares))
    assert values.tolist() == distribution.ppf(shares).tolist()
    assert prior.values(prior.scores(values)).tolist() == values.tolist()
    assert prior.log_density(values) == pytest.approx(distribution.logpmf(values[:, 0]))
    assert not prior.allows(values + 0.25).any()
