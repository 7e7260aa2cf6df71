from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import ndtr
from scipy.stats import multivariate_normal

from kembo.gp import priors, regression
from kembo.gp.bounds import Classifier, with_bounds
from kembo.gp.design import Design
from kembo.gp.kernel import LearnedKernel
from kembo.gp.learning import KernelPosterior
from kembo.gp.process import Belief, Learner
from kembo.gp.regression import regress

KERNEL = LearnedKernel(np.array([0.3, 0.8]), 0.7, 0.2, 0.1, noise=0.25, centre=1.0, spread=2.0, shared=1.5, own=0.1)
LUCKY = replace(KERNEL, seed_level=0.5, seed_shape=0.3)
RNG = np.random.default_rng(0)
POINTS, TARGETS, NOISE, QUERIES = RNG.random((30, 2)), RNG.normal(size=30), RNG.uniform(0.1, 1, 30), RNG.random((6, 2))
FORMS = pytest.mark.parametrize("exact_up_to", [1000, 0], ids=["exact", "features"])
# Four settings on each of three seeds, three others on each of two, and runs on seeds of their own, some repeated.
SETTINGS = np.r_[np.tile([0, 1, 2, 3], 3), np.tile([0, 4, 5], 2), 6:14, 6, 6, 7, 0]
SEEDS = np.r_[np.repeat([50, 51, 52], 4), np.repeat([53, 54], 3), 0:12]
INPUTS = POINTS[SETTINGS]


def correlation(a, b, kernel):
    r = np.sqrt(5) * cdist(a / kernel.lengthscales, b / kernel.lengthscales)
    return (1 + r + r**2 / 3) * np.exp(-r)


def gram(a, b, kernel=KERNEL):
    local = kernel.matern_variance * correlation(a, b, kernel) + kernel.own * (cdist(a, b) == 0)
    return kernel.spread**2 * (local + kernel.trends(a) @ kernel.trends(b).T)


def noise_gram(shape, kernel, seeds=SEEDS):
    shared = (seeds[:, None] == seeds) * (kernel.seed_level + kernel.seed_shape * correlation(INPUTS, INPUTS, kernel))
    np.fill_diagonal(shared, 1)
    return kernel.noise * kernel.spread**2 * shared * np.sqrt(np.outer(shape, shape))


def dense(inputs, targets, noise, queries):
    weights = np.linalg.solve(gram(inputs, inputs) + noise, gram(inputs, queries))
    return 1 + weights.T @ (targets - 1), gram(queries, queries) - gram(queries, inputs) @ weights


@FORMS
@pytest.mark.parametrize("chunk", [4096, 8])
def test_collapsed_replicates_predict_as_a_dense_solve_of_every_run_does(exact_up_to, chunk, monkeypatch):
    monkeypatch.setattr(regression, "_CHUNK", chunk)
    monkeypatch.setattr(regression, "_MOST_KEPT", chunk)
    fit = regress(KERNEL, Design.of(INPUTS), -TARGETS, NOISE, exact_up_to=exact_up_to).retarget(TARGETS)
    mean, covariance = dense(INPUTS, TARGETS, np.diag(NOISE), QUERIES)
    assert len(fit.design.inputs) == 14
    assert np.allclose(np.vstack(fit.predict(QUERIES, 2)), [mean, covariance.diagonal(), *covariance[:2]])
    assert np.allclose(fit.fitted, dense(INPUTS, TARGETS, np.diag(NOISE), INPUTS)[0])
    for run in (0, 25):
        others = np.arange(30) != run
        mean, variance = dense(INPUTS[others], TARGETS[others], np.diag(NOISE[others]), INPUTS[[run]])
        assert (fit.leave_one_out[run], fit.leave_one_out_variance[run]) == pytest.approx((mean[0], variance[0, 0]))


@FORMS
def test_blocks_of_shared_seeds_predict_as_a_dense_solve_of_every_run_does(exact_up_to):
    fit = regress(LUCKY, Design.of(INPUTS, SEEDS), TARGETS, NOISE[SETTINGS], exact_up_to=exact_up_to)
    mean, covariance = dense(INPUTS, TARGETS, noise_gram(NOISE[SETTINGS], LUCKY), QUERIES)
    assert len(fit.design.inputs) == 4 + 3 + 9
    assert np.allclose(np.vstack(fit.predict(QUERIES, 1)), [mean, covariance.diagonal(), covariance[0]])
    assert np.allclose(fit.fitted, dense(INPUTS, TARGETS, noise_gram(NOISE[SETTINGS], LUCKY), INPUTS)[0])


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 5)), min_size=1, max_size=20, unique=True))
def test_a_block_holds_every_one_of_its_settings_on_every_one_of_its_seeds(pairs):
    chosen, seeds = np.transpose(pairs)
    design = Design.of(POINTS[chosen], seeds)
    assert np.array_equal(design.inputs[design.row], POINTS[chosen]) and np.all(np.diff(design.block) >= 0)
    for block in np.unique(design.block):
        runs = design.block[design.row] == block
        assert runs.sum() == np.sum(design.block == block) * len(set(seeds[runs]))
        assert not set(seeds[runs]) & set(seeds[~runs])


@FORMS
def test_paths_have_the_posteriors_mean_and_covariance(exact_up_to):
    fit = regress(LUCKY, Design.of(INPUTS, SEEDS), TARGETS, NOISE[SETTINGS] / 30, exact_up_to=exact_up_to)
    places, rng = np.vstack([QUERIES, INPUTS[:2]]), np.random.default_rng(0)
    draws = np.vstack([fit.paths(200, rng)(places) for _ in range(60)])
    mean, variance, covariance = fit.predict(places, len(places))
    assert np.allclose(draws.mean(axis=0), mean)
    assert np.abs((np.cov(draws.T) - covariance) / np.sqrt(np.outer(variance, variance))).max() < 0.08


@FORMS
def test_local_doubt_moves_the_mean_as_a_change_in_the_kernels_variance_would(exact_up_to):
    def fit(log_factor):
        kernel = replace(KERNEL, spread=KERNEL.spread * np.exp(log_factor / 2), noise=KERNEL.noise / np.exp(log_factor))
        return regress(kernel, Design.of(POINTS), TARGETS, NOISE, exact_up_to=exact_up_to)

    plain, doubted = (fit(0).paths(4000, np.random.default_rng(0), each)(QUERIES) for each in (0, 1.5))
    slope = np.abs(fit(1e-4).mean(QUERIES) - fit(-1e-4).mean(QUERIES)) / 2e-4
    assert (doubted - plain).std(axis=0) == pytest.approx(1.5 * slope, rel=0.05)


def test_pending_runs_shrink_the_variance_as_real_ones_would():
    belief = Belief(*regress(KERNEL, Design.of(POINTS), TARGETS, NOISE).predict(QUERIES, 3), np.arange(1, 7) / 10)
    after = dense(np.vstack([POINTS, QUERIES[1:3]]), np.zeros(32), np.diag(np.r_[NOISE, 0.2, 0.3]), QUERIES)[1]
    found = belief.after(slice(1, 3))
    assert np.allclose([found.variance, found.covariance[0]], [after.diagonal(), after[0]], atol=1e-4)


@pytest.mark.parametrize("seeds", [np.arange(30), SEEDS], ids=["own seeds", "shared seeds"])
def test_the_evidence_is_the_density_of_every_run_and_its_gradient_matches_differences(seeds):
    prior, shape = priors.KernelPrior(shared=(1.5, 1), own=(0.4, 1), fixed_units=(0, 1)), NOISE[SETTINGS]
    posterior = KernelPosterior(Design.of(INPUTS, seeds), TARGETS, shape, prior, 30)

    def misfit(logs):
        kernel, flat = posterior.kernel(logs), posterior._precision
        density = multivariate_normal(cov=gram(INPUTS, INPUTS, kernel) + noise_gram(shape, kernel, seeds)).logpdf(
            TARGETS
        )
        return posterior.cost(logs)[0] + density - (logs - posterior.median) @ flat @ (logs - posterior.median) / 2

    logs = posterior.median + np.random.default_rng(1).normal(size=len(posterior.median))
    assert misfit(logs) == pytest.approx(misfit(posterior.median), rel=1e-3, abs=0.05)
    differences = approx_fprime(logs, lambda each: posterior.cost(each, gradient=False)[0])
    assert posterior.cost(logs)[1] == pytest.approx(differences, abs=1e-3)


def test_an_option_has_a_main_effect_and_an_untried_one_takes_after_the_others():
    inputs = np.hstack([POINTS, np.eye(5)[np.arange(30) % 4] / 2**0.5])
    design = Design.of(inputs, layout=(("descriptors", 2), ("rest", 5)))
    posterior = KernelPosterior(design, TARGETS, np.ones(30), priors.LOCATION, 30)
    logs = posterior.median + np.random.default_rng(1).normal(size=len(posterior.median))
    differences = approx_fprime(logs, lambda each: posterior.cost(each, gradient=False)[0])
    assert posterior.cost(logs)[1] == pytest.approx(differences, abs=1e-2)
    kernel = posterior.kernel(logs)
    assert np.log(kernel.lengthscales[-1]) == pytest.approx(logs[2:6].mean())
    trends = kernel.trends(np.hstack([np.full((5, 2), 0.5), np.eye(5) / 2**0.5]))
    shared = trends[0] @ trends[1]
    effects = kernel.linear * priors.BLOCKS["rest"].slope ** 2 / 2 / kernel.lengthscales[2:] ** 2
    assert trends @ trends.T == pytest.approx(shared + np.diag(effects))


def test_draws_of_the_hyperparameters_match_importance_sampling_from_the_prior():
    prior, rng = priors.KernelPrior(lengthscale=(0.4, 0.6), lengthscale_scatter=0.8), np.random.default_rng(0)
    targets = np.sin(4 * POINTS[:8, 0]) + 0.3 * TARGETS[:8]
    posterior = KernelPosterior(Design.of(POINTS[:8, :1]), targets, np.ones(8), prior, 8)
    scores = rng.normal(size=(4000, 5))
    proposals = posterior.median + scores * [1, 1.5, 2, 2, 2.5]
    weights = np.exp(np.sum(scores**2, axis=1) / 2 - [posterior.cost(logs, gradient=False)[0] for logs in proposals])
    mean = np.average(proposals, axis=0, weights=weights)
    draws = np.array(posterior.draws(posterior.mode()[0], 1500, 3, rng))
    assert draws.mean(axis=0) == pytest.approx(mean, abs=0.3)
    assert draws.var(axis=0) == pytest.approx(np.average((proposals - mean) ** 2, axis=0, weights=weights), rel=0.3)


def assert_moments(belief, draws, weights):
    mean = np.average(draws, axis=0, weights=weights)
    assert np.abs((belief.mean - mean) / np.sqrt(belief.variance)).max() < 0.08
    assert belief.variance == pytest.approx(np.average((draws - mean) ** 2, axis=0, weights=weights), rel=0.08)


def test_a_classifier_has_the_mean_and_variance_that_importance_sampling_gives():
    events = POINTS[:12, 0] + 0.3 * TARGETS[:12] > 0.7
    known = priors.KernelPrior((0.4, 0.01), 0.01, (0.3, 0.01), (0.3, 0.01), (0.01, 0.01), None, fixed_units=(0, 1))
    classifier = Classifier(Learner(30), "event", Design.of(POINTS[:12]), events, known)
    prior = gram(POINTS[:12], POINTS[:12], classifier.process.regression.kernel)
    probits = classifier.base + np.random.default_rng(0).multivariate_normal(np.zeros(12), prior, 200_000)
    assert_moments(classifier.believe(POINTS[:12], 0), probits, ndtr(np.where(events, 1, -1) * probits).prod(axis=1))


def test_censored_runs_give_the_mean_and_variance_that_importance_sampling_gives():
    sides, design = np.r_[1, 1, -1, np.zeros(9)], Design.of(POINTS[:12])
    process = replace(
        Learner(30).fit("y", design, TARGETS[:12], priors.LOCATION), regression=regress(KERNEL, design, TARGETS[:12])
    )
    draws = np.random.default_rng(0).multivariate_normal(
        *dense(POINTS[3:12], TARGETS[3:12], np.eye(9), POINTS[:12]), 200_000
    )
    weights = ndtr(sides[:3] * (draws[:, :3] - TARGETS[:3])).prod(axis=1)
    assert_moments(with_bounds(process, sides, TARGETS[:12]).believe(POINTS[:12], 0), draws, weights)


def test_learning_finds_the_noise_and_the_input_that_matters():
    rng = np.random.default_rng(1)
    inputs = rng.random((120, 3))
    targets = np.sin(8 * inputs[:, 0]) + 0.1 * rng.normal(size=120)
    kernel = Learner(120).fit("y", Design.of(inputs), targets, priors.STATISTIC).regression.kernel
    assert kernel.spread * kernel.noise**0.5 == pytest.approx(0.1, rel=0.25)
    assert kernel.lengthscales[0] < kernel.lengthscales[1:].min() / 4


def test_own_effects_make_a_kernel_however_close_the_settings_lie():
    inputs = 0.5 + 2e-6 * np.arange(40)[:, None]
    kernel = LearnedKernel(np.ones(1), 1, 0.1, 0.1, own=1)
    assert np.linalg.eigvalsh(kernel.local_part(inputs, inputs)).min() > -1e-6
