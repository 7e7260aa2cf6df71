"""The default method against posteriors that are known in closed form, or by quadrature."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

import kembo

pytestmark = pytest.mark.filterwarnings("error")

NORMAL = {"t": stats.norm(0, 2)}


def draws(draw, observed, prior=NORMAL, budget=400):
    def simulator(params, seed):
        return draw(*params.values(), np.random.default_rng(seed))

    return kembo.infer(simulator, prior, observed, budget=budget, seed=0).sample(3000, seed=0)


def gap(sample, prior, likelihood):
    """The largest difference between the sample's distribution function and the exact posterior's."""
    grid = prior.ppf((np.arange(20_000) + 0.5) / 20_000)
    totals = np.cumsum(likelihood(grid))
    return stats.kstest(sample, lambda values: np.interp(values, grid, totals / totals[-1])).statistic


def test_a_conjugate_gaussian_case_gives_the_exact_posterior():
    design, noise = np.array([[1, 0.5], [0, 1], [1, -1]]), np.array([[1, 0.6, 0], [0.6, 1, 0.3], [0, 0.3, 0.5]])
    observed, prior = np.array([1.0, -0.5, 2.0]), {"a": stats.norm(1, 2), "b": stats.norm(0, 1)}
    covariance = np.linalg.inv(np.diag([1 / 4, 1]) + design.T @ np.linalg.solve(noise, design))
    mean = covariance @ ([1 / 4, 0] + design.T @ np.linalg.solve(noise, observed))
    factor = np.linalg.cholesky(noise)
    sample = draws(lambda a, b, rng: design @ [a, b] + factor @ rng.normal(size=3), observed, prior, budget=2000)
    whitened = np.linalg.solve(np.linalg.cholesky(covariance), (sample.to_numpy() - mean).T)
    assert whitened.mean(axis=1) == pytest.approx([0, 0], abs=0.1)
    assert np.cov(whitened) == pytest.approx(np.eye(2), abs=0.12)


def test_multiplicative_noise_under_a_log_prior():
    prior = stats.loguniform(1e-3, 1e3)
    sample = draws(lambda t, rng: [rng.gamma(4, t)], [0.5], {"t": prior}).t
    assert gap(sample, prior, lambda t: stats.gamma.pdf(0.5, 4, scale=t)) < 0.1


def test_a_posterior_piled_against_a_bound():
    prior = stats.beta(1, 2)
    sample = draws(lambda t, rng: [rng.normal(t, 0.1)], [-0.05], {"t": prior}).t
    assert sample.min() > 0 and gap(sample, prior, lambda t: stats.norm.pdf(-0.05, t, 0.1)) < 0.08


def test_both_modes_are_found_with_their_weights():
    prior = stats.norm(0.5, 1.5)
    sample = draws(lambda t, rng: [rng.normal(t**2, 0.3)], [2.0], {"t": prior}).t
    assert gap(sample, prior, lambda t: stats.norm.pdf(2, t**2, 0.3)) < 0.08


def test_a_parameter_that_sets_only_a_correlation_is_learned():
    def draw(t, rng):
        first, second = rng.normal(size=(2, 3))
        return np.r_[first, np.tanh(t) * first + second / np.cosh(t)]

    observed, prior = np.array([1, -1.5, 0.5, 0.8, -1.2, 0.9]), stats.uniform(-2.5, 5)
    sample = draws(draw, observed, {"t": prior}).t
    pairs = observed.reshape(2, 3, 1)
    assert gap(sample, prior, lambda t: stats.norm.pdf(pairs[1], np.tanh(t) * pairs[0], 1 / np.cosh(t)).prod(0)) < 0.15


@pytest.mark.parametrize("step", [1, 0.02])
def test_counts_and_shares_give_the_beta_posterior(step):
    sample = draws(lambda t, rng: [step * rng.binomial(50, t)], [step * 7], {"t": stats.uniform()}).t
    assert stats.kstest(sample, stats.beta(8, 44).cdf).statistic < 0.1


def test_constant_duplicated_and_wildly_scaled_statistics_change_nothing():
    def plain(t, rng):
        return rng.normal(t, [0.5, 1])

    def wild(x):
        return [7, 1e-12 * x[0], 1e9 + x[1], 1e12 * x[0], np.exp(x[1]), x[0] - 3 * x[1], 0]

    sample = draws(lambda t, rng: wild(plain(t, rng)), wild([1, 2])).t
    assert gap(sample, NORMAL["t"], lambda t: stats.norm.pdf(1, t, 0.5) * stats.norm.pdf(2, t, 1)) < 0.08


def test_statistics_that_never_vary_leave_the_prior():
    assert stats.kstest(draws(lambda t, rng: [1, 2], [1, 2], budget=60).t, NORMAL["t"].cdf).statistic < 0.04


def test_a_simulator_without_noise_is_pinned_down():
    with pytest.warns(UserWarning, match="no noise"):
        sample = draws(lambda t, rng: [t**3 + t, np.sin(t)], [2, np.sin(1)], budget=150).t
    assert sample.to_list() == pytest.approx([1] * 3000, abs=0.03)


def test_failures_enter_through_the_success_rate():
    def draw(t, rng):
        return [rng.normal(t, 1) if rng.random() < expit(2 * t) else np.nan]

    sample = draws(draw, [0.0], budget=600).t
    assert gap(sample, NORMAL["t"], lambda t: stats.norm.pdf(0, t, 1) * expit(2 * t)) < 0.08
    assert gap(sample, NORMAL["t"], lambda t: stats.norm.pdf(0, t, 1)) > 0.15


def test_an_occasional_huge_penalty_does_not_swamp_the_rest():
    sample = draws(lambda t, rng: [rng.normal(t, 0.5) if rng.random() < 0.85 else 1e300], [1.0]).t
    assert gap(sample, NORMAL["t"], lambda t: stats.norm.pdf(1, t, 0.5)) < 0.08


@pytest.mark.parametrize("observed", [0.0, 0.7])
def test_a_statistic_with_a_point_mass(observed):
    sample = draws(lambda t, rng: [max(rng.normal(t, 0.5), 0)], [observed]).t
    exact = (lambda t: stats.norm.pdf(observed, t, 0.5)) if observed else (lambda t: stats.norm.cdf(0, t, 0.5))
    assert gap(sample, NORMAL["t"], exact) < 0.1


def test_a_yes_or_no_statistic():
    sample = draws(lambda t, rng: {"above": rng.normal(t, 1) > 0}, {"above": True}).t
    assert gap(sample, NORMAL["t"], stats.norm.cdf) < 0.08


def test_useless_statistics_are_ignored():
    observed = np.r_[1, np.random.default_rng(0).permutation(np.linspace(-2, 2, 60))]
    sample = draws(lambda t, rng: np.r_[rng.normal(t, 0.3), rng.normal(size=60)], observed).t
    assert gap(sample, NORMAL["t"], lambda t: stats.norm.pdf(1, t, 0.3)) < 0.08


def test_many_weak_statistics_are_pooled():
    slopes = np.linspace(-1, 1, 40)
    observed = np.random.default_rng(5).normal(0.5 * slopes)
    sample = draws(lambda t, rng: rng.normal(t * slopes), observed, budget=600).t
    assert gap(sample, NORMAL["t"], lambda t: stats.norm.pdf(observed, t[:, None] * slopes).prod(axis=1)) < 0.2
