import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from kembo.inference import sampling
from kembo.inference.mixture import Mixture, fit_mixture
from kembo.inference.priors import Prior


@given(st.integers(0, 10**6), st.integers(1, 4), st.floats(2, 100))
@settings(max_examples=20, deadline=None, derandomize=True)
def test_a_mixtures_density_and_gradient_agree_with_scipy(seed, width, freedom):
    rng = np.random.default_rng(seed)
    roots, points = rng.normal(size=(2, width, width + 2)), rng.normal(size=(5, width))
    mixture = Mixture(np.array([0.3, 0.7]), rng.normal(size=(2, width)), roots @ roots.mT, freedom)

    def exact(points):
        parts = zip(mixture.weights, mixture.centres, mixture.shapes, strict=True)
        return np.log(sum(w * stats.multivariate_t(centre, shape, freedom).pdf(points) for w, centre, shape in parts))

    slopes = [(exact(points - step) - exact(points + step)) / 2e-6 for step in 1e-6 * np.eye(width)]
    assert mixture.log_density(points) == pytest.approx(exact(points))
    assert mixture.gradient(points) == pytest.approx(-np.transpose(slopes), abs=1e-5)


def test_a_fitted_mixture_finds_a_narrow_peak_inside_a_wide_one():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(4000, 2)) * rng.choice([1, 0.1], (4000, 1))
    exact = np.logaddexp(*(stats.norm.logpdf(points[1000:], 0, sd).sum(axis=1) for sd in (1, 0.1))) - np.log(2)
    assert np.mean(exact - fit_mixture(points[:1000], rng).log_density(points[1000:])) < 0.02


def test_the_sampler_weighs_narrow_distant_modes_and_finds_the_evidence():
    centres, rng = np.array([[-1.5, 0.0, 1.0], [1.0, 0.5, 0.0]]), np.random.default_rng(0)

    def log_likelihood(scores):
        return np.logaddexp(*(stats.norm.logpdf(scores, centre, 0.02).sum(axis=1) for centre in centres))

    particles = sampling.temper(log_likelihood, sampling.whole_prior(3), 1000, rng)
    proposal = sampling.envelope(particles.scores, rng)
    scores = sampling.replenished(particles, log_likelihood, proposal, 5000, rng).scores
    masses = stats.norm.pdf(centres, 0, np.hypot(1, 0.02)).prod(axis=1)
    assert np.mean(scores[:, 0] < 0) == pytest.approx(masses[0] / masses.sum(), abs=0.025)
    assert scores[scores[:, 0] > 0].std(axis=0) == pytest.approx([0.02] * 3, rel=0.05)
    assert sampling.log_evidence(log_likelihood, proposal, 5000, rng) == pytest.approx(np.log(masses.sum()), abs=0.03)


@pytest.mark.parametrize(
    "marginal", [stats.uniform(-2, 5), stats.loguniform(1e-9, 1e3), stats.cauchy(), stats.gamma(0.5), stats.beta(2, 5)]
)
@given(st.lists(st.floats(-5, 5), min_size=1, max_size=5))
@settings(max_examples=10, deadline=None, derandomize=True)
def test_scores_are_the_normal_quantiles_of_values(marginal, scores):
    prior = Prior({"t": marginal})
    values = prior.values(np.array(scores)[:, None])
    assert marginal.cdf(values[:, 0]) == pytest.approx(stats.norm.cdf(scores), rel=1e-6)
    assert prior.scores(values)[:, 0] == pytest.approx(scores, abs=1e-6)
