from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import expit
from scipy.stats import multivariate_normal

from kembo.models import regression
from kembo.models.belief import ALONE
from kembo.models.chance import Chance
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.kernel import LearnedKernel
from kembo.models.learning import DEFAULT_PRIOR, KernelPosterior, KernelPrior, most_probable
from kembo.models.location import MeanLocation, with_local_doubt
from kembo.models.regression import regress

KERNEL = LearnedKernel(np.array([0.3, 0.8]), 0.7, 0.2, 0.1, noise=0.05, centre=1.0, spread=2.0, shared=1.5)
RNG = np.random.default_rng(0)
INPUTS, TARGETS, NOISE, QUERIES = RNG.random((30, 2)), RNG.normal(size=30), RNG.uniform(0.1, 1, 30), RNG.random((6, 2))
FORMS = pytest.mark.parametrize("exact_up_to", [1000, 0], ids=["exact", "features"])


def gram(a, b, kernel=KERNEL):
    r = np.sqrt(5) * cdist(a / kernel.lengthscales, b / kernel.lengthscales)
    return kernel.spread**2 * (
        kernel.matern_variance * (1 + r + r**2 / 3) * np.exp(-r) + kernel.trends(a) @ kernel.trends(b).T
    )


def dense(inputs, targets, noise, queries):
    weights = np.linalg.solve(gram(inputs, inputs) + np.diag(noise), gram(inputs, queries))
    return 1 + weights.T @ (targets - 1), gram(queries, queries) - gram(queries, inputs) @ weights


@FORMS
@pytest.mark.parametrize("chunk", [4096, 7])
def test_predictions_and_held_out_predictions_match_dense_solves(exact_up_to, chunk, monkeypatch):
    monkeypatch.setattr(regression, "_CHUNK", chunk)
    fit = regress(KERNEL, INPUTS, -TARGETS, noise_variances=NOISE, exact_up_to=exact_up_to).retarget(TARGETS)
    mean, covariance = dense(INPUTS, TARGETS, NOISE, QUERIES)
    assert np.allclose(fit.predict(QUERIES), [mean, covariance.diagonal()]) and np.allclose(fit.mean(QUERIES), mean)
    assert np.allclose(fit.fitted, dense(INPUTS, TARGETS, NOISE, INPUTS)[0])
    mean, covariance = dense(INPUTS[1:], TARGETS[1:], NOISE[1:], INPUTS[:1])
    assert (fit.leave_one_out[0], fit.leave_one_out_variance[0]) == pytest.approx((mean[0], covariance[0, 0]))


@FORMS
def test_pending_runs_shrink_the_variance_as_real_ones_would(exact_up_to):
    fit = regress(KERNEL, INPUTS, TARGETS, noise_variances=NOISE, exact_up_to=exact_up_to)
    mean, variance, (with_first,) = fit.compare(QUERIES, np.array([0.2, 0.3]))
    after = dense(np.vstack([INPUTS, QUERIES[1:3]]), np.zeros(32), np.r_[NOISE, 0.2, 0.3], QUERIES)[1]
    assert np.allclose([variance, with_first], [after.diagonal(), after[0]], atol=1e-4)
    assert np.allclose(mean, fit.mean(QUERIES))


def test_the_evidence_is_the_gaussian_density_and_its_gradient_matches_differences():
    inputs, prior = np.vstack([INPUTS[:24], INPUTS[:6]]), KernelPrior(shared=(1.5, 1), own=(0.4, 1), fixed_units=(0, 1))
    evidence, own = KernelPosterior(inputs, TARGETS, NOISE, prior, 30), 0.4 * (cdist(inputs, inputs) == 0)
    logs = evidence.median
    kernel = LearnedKernel(np.exp(logs[:2]), *np.exp(logs[2:6]), centre=0, spread=1, shared=1.5)
    density = multivariate_normal(cov=gram(inputs, inputs, kernel) + own + np.diag(kernel.noise * NOISE)).logpdf(
        TARGETS
    )
    assert evidence.cost_and_gradient(logs)[0] == pytest.approx(-density - 15 * np.log(2 * np.pi))
    gradient = evidence.cost_and_gradient(logs + 0.3)[1]
    assert gradient == pytest.approx(approx_fprime(logs + 0.3, evidence.cost), abs=1e-3)


def test_draws_of_the_hyperparameters_match_importance_sampling_from_the_prior():
    prior, rng = KernelPrior(lengthscale=(0.4, 0.6), lengthscale_scatter=0.8), np.random.default_rng(0)
    posterior = KernelPosterior(INPUTS[:8, :1], np.sin(4 * INPUTS[:8, 0]) + 0.3 * TARGETS[:8], None, prior, 8)
    scores = rng.normal(size=(4000, 5))
    proposals = posterior.median + scores * [1, 1.5, 2, 2, 2.5]
    weights = np.exp(np.sum(scores**2, axis=1) / 2 - [posterior.cost(logs) for logs in proposals])
    mean = np.average(proposals, axis=0, weights=weights)
    draws = np.array(posterior.draws(posterior.mode(1e-3), 1500, 1, rng))
    assert draws.mean(axis=0) == pytest.approx(mean, abs=0.3)
    assert draws.var(axis=0) == pytest.approx(np.average((proposals - mean) ** 2, axis=0, weights=weights), rel=0.3)


def test_a_chance_has_the_mean_and_variance_that_importance_sampling_gives():
    events = INPUTS[:12, 0] + 0.3 * TARGETS[:12] > 0.7
    chance = Chance(Hyperparameters(most_runs=30), "event", INPUTS[:12], events)
    prior = gram(INPUTS[:12], INPUTS[:12], chance.regression.kernel)
    offsets = np.random.default_rng(0).multivariate_normal(np.zeros(12), prior, 100_000)
    base = np.log((events.sum() + 1) / ((~events).sum() + 1))
    weights = expit(np.where(events, 1, -1) * (base + offsets)).prod(axis=1)
    mean, belief = np.average(offsets, axis=0, weights=weights), chance.believe(INPUTS[:12], ALONE)
    assert np.abs((belief.mean - mean) / np.sqrt(belief.variance)).max() < 0.08
    assert belief.variance == pytest.approx(np.average((offsets - mean) ** 2, axis=0, weights=weights), rel=0.08)


def test_learning_finds_the_noise_and_the_input_that_matters():
    rng = np.random.default_rng(1)
    inputs = rng.random((120, 3))
    targets = np.sin(8 * inputs[:, 0]) + 0.1 * rng.normal(size=120)
    posterior, mode = most_probable(inputs, targets, None, DEFAULT_PRIOR, 120, tolerance=1e-5)
    kernel = posterior.kernel(mode)
    assert kernel.spread * kernel.noise**0.5 == pytest.approx(0.1, rel=0.25)
    assert kernel.lengthscales[0] < kernel.lengthscales[1:].min() / 4


def test_weighting_recovers_a_moving_location_and_scale():
    rng = np.random.default_rng(2)
    inputs, places = rng.random((400, 1)), np.array([[0.15], [0.85]])
    targets = 3 * inputs[:, 0] + (0.1 + inputs[:, 0]) * rng.normal(size=400)
    belief = MeanLocation(Hyperparameters(most_runs=256), "y", inputs, targets, DEFAULT_PRIOR).believe(places, ALONE)
    assert belief.mean == pytest.approx([0.45, 2.55], abs=0.2)
    assert np.sqrt(belief.noise) == pytest.approx([0.25, 0.95], rel=0.25)


@FORMS
def test_local_doubt_moves_the_mean_as_a_change_in_the_kernels_variance_would(exact_up_to):
    def mean(log_factor):
        kernel = replace(KERNEL, spread=KERNEL.spread * np.exp(log_factor / 2))
        return regress(kernel, INPUTS, TARGETS, noise_variances=NOISE).mean(QUERIES)

    fit = regress(KERNEL, INPUTS, TARGETS, noise_variances=NOISE, exact_up_to=exact_up_to)
    cache = Hyperparameters(most_runs=30)
    assert with_local_doubt(cache, "y", fit) is fit
    means = np.array([with_local_doubt(view, "y", fit).mean(QUERIES) for view in cache.draws(200)])
    assert means.mean(axis=0) == pytest.approx(mean(0))
    assert means.std(axis=0) == pytest.approx(1.5 * np.abs(mean(1e-4) - mean(-1e-4)) / 2e-4, rel=0.01)


def test_local_doubt_is_greatest_at_a_tip_that_the_fit_rounds_off():
    inputs, places = np.linspace(0, 1, 200)[:, None], np.array([[0.5], [0.15], [0.85]])
    targets = np.exp(-20 * np.abs(inputs[:, 0] - 0.5)) + 0.1 * np.random.default_rng(0).normal(size=200)
    views = Hyperparameters(most_runs=256).draws(16)
    means = [MeanLocation(view, "y", inputs, targets, DEFAULT_PRIOR).believe(places, ALONE).mean for view in views]
    at_tip, *elsewhere = np.std(means, axis=0)
    assert at_tip > 0.04 > 2 * max(elsewhere)


def test_own_effects_make_a_kernel_however_close_the_settings_lie():
    inputs = 0.5 + 2e-5 * np.arange(40)[:, None]
    kernel = LearnedKernel(np.ones(1), 1, 0.1, 0.1, 0.1, 0, 1, own=1)
    assert np.linalg.eigvalsh(kernel.local_part(inputs, inputs)).min() > -1e-6
