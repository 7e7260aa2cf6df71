import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import eigh

from kembo import bounds
from kembo.kernels import Linear, Matern, SquaredExponential

KERNEL, POINTS = Matern(0.3), np.linspace(0, 1, 7)


def test_information_gain_counts_repeats():
    played = np.random.default_rng(0).choice(POINTS, 60)
    expected = np.linalg.slogdet(np.eye(60) + KERNEL(played) / 0.1)[1] / 2
    assert bounds.information_gain(KERNEL, played, ridge=0.1) == pytest.approx(expected)
    assert bounds.information_gain(KERNEL, [], ridge=0.1) == 0


def test_a_kernel_sum_has_the_same_norm_from_its_weights_as_from_its_values():
    weights = np.random.default_rng(0).normal(size=7)
    norm = bounds.expansion_norm(KERNEL, POINTS, weights)
    assert bounds.function_norm(KERNEL, POINTS, KERNEL(POINTS) @ weights) == pytest.approx(norm)
    assert bounds.function_norm(KERNEL, POINTS, KERNEL(POINTS) * np.arange(7)) == pytest.approx(6)


def test_the_embedding_norm_is_the_most_that_a_function_s_norm_can_grow():
    chances = np.random.default_rng(0).dirichlet(np.ones(4), 7)
    gram = SquaredExponential(0.5)(np.arange(4))
    # f = K w has the means P K w, so this is the largest ratio of the two squared norms.
    ratio = eigh((chances @ gram).T @ np.linalg.solve(KERNEL(POINTS), chances @ gram), gram, eigvals_only=True)[-1]
    assert bounds.embedding_norm(KERNEL, POINTS, chances @ gram @ chances.T) == pytest.approx(ratio**0.5)


def test_the_gaussian_closed_form_matches_monte_carlo():
    rng, lengths = np.random.default_rng(0), np.array([0.7, 2.0])
    means, roots = rng.normal(size=(3, 2)), rng.normal(size=(3, 2, 2)) / 2
    first, second = means[:, None] + rng.normal(size=(2, 3, 50_000, 2)) @ roots
    sampled = np.exp(-0.5 * (((first[:, None] - second) / lengths) ** 2).sum(axis=-1)).mean(axis=-1)
    found = bounds.gaussian_embedding_gram(SquaredExponential(lengths), means, roots.mT @ roots)
    assert found == pytest.approx(sampled, abs=0.006)


def test_the_mmd_radius_follows_theorem_one():
    known = {"information_gain": 3, "ridge": 0.25, "embedding_norm": 4, "delta": np.exp(-5)}
    assert bounds.mmd_radius([1, 2], **known) == pytest.approx([10, 20])
    assert bounds.mmd_radius(1, **known, tight=True) == pytest.approx(2 + 11**0.5)


@pytest.mark.parametrize("points", [[0, 0.5, 0.5], np.linspace(0, 1, 100)])
def test_a_singular_kernel_matrix_is_refused_rather_than_jittered(points):
    with pytest.raises(ValueError, match="singular"):
        bounds.function_norm(SquaredExponential(1), points, np.ones(len(points)))


def test_a_linear_function_s_norm_is_that_of_its_coefficients():
    points, kernel = np.random.default_rng(0).normal(size=(9, 2)), Linear([2, 3], offset=0.25)
    assert bounds.function_norm(kernel, points, 1 + points @ [1.5, -2]) == pytest.approx(7)  # √(1/0.25 + 3² + 6²)
    for values, used in ((points[:, 0] ** 2, kernel), (1 + points[:, 0], Linear(1))):
        with pytest.raises(ValueError, match="values must be linear"):
            bounds.function_norm(used, points, values)


def test_under_linear_kernels_the_embedding_norm_is_the_largest_singular_value():
    rng = np.random.default_rng(0)
    controls, mapping = rng.normal(size=(9, 3)), rng.normal(size=(3, 2))
    found = bounds.embedding_norm(Linear(1), controls, Linear(1)(controls @ mapping))
    assert found == pytest.approx(np.linalg.norm(mapping, 2))


CONSTANTS = {"ridge": 0.2, "value_norm": 1.5, "value_noise": 0.3, "delta": 0.1}


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**32), st.integers(0, 30), st.integers(1, 3), st.booleans())
def test_the_interval_of_f_is_that_of_a_regression_on_features(seed, runs, axes, linear):
    """On a finite set of states, any kernel is an inner product of explicit features."""
    rng = np.random.default_rng(seed)
    pool, rows, values = rng.normal(size=(8, axes)), rng.integers(6, size=runs), rng.normal(size=runs)
    kernel = Linear(0.7, offset=0.3) if linear else KERNEL
    scales, directions = np.linalg.eigh(kernel(pool))
    features = directions * np.sqrt(scales.clip(0))
    precision = features[rows].T @ features[rows] + 0.2 * np.eye(8)
    estimate = features @ np.linalg.solve(precision, features[rows].T @ values)
    radius = 1.5 * 0.2**0.5 + 0.3 * (np.linalg.slogdet(precision / 0.2)[1] + 2 * np.log(10)) ** 0.5
    width = radius * np.diag(features @ np.linalg.solve(precision, features.T)) ** 0.5
    found = bounds.function_interval(kernel, pool[rows].tolist(), values, at=pool, **CONSTANTS)
    expected = [estimate, estimate - width, estimate + width]
    np.testing.assert_allclose([found.estimate, found.lower, found.upper], expected, atol=1e-9)


def test_the_interval_of_f_holds_in_every_round_when_states_depend_on_the_results_and_a_third_of_it_does_not():
    truth = KERNEL(POINTS, [0.3])[:, 0] / 10
    worst = []
    for rng in map(np.random.default_rng, range(20)):
        rows, values, ratios = [], [], np.zeros(7)
        for _ in range(15):
            rows.append(ratios.argmin())
            values.append(rng.normal(truth[rows[-1]], 0.3))
            found = bounds.function_interval(KERNEL, POINTS[rows], values, at=POINTS, **CONSTANTS | {"value_norm": 0.1})
            ratios = np.maximum(ratios, np.abs(found.estimate - truth) / (found.upper - found.estimate))
        worst.append(ratios.max())
    assert np.mean(np.array(worst) > 1) <= 0.1 and np.mean(np.array(worst) > 1 / 3) > 0.5


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"values": [1]}, "a value for each of the 2 states"),
        ({"values": [1, np.nan]}, "values must be finite"),
        ({"at": [0, 1]}, "at must have one point a row and 2 columns"),
        ({"delta": 90}, "delta"),
        ({"ridge": 0}, "ridge"),
        ({"value_norm": -1}, "value_norm"),
        ({"state_kernel": "matern"}, "state_kernel must be a kernel"),
    ],
)
def test_bad_arguments_for_the_interval_of_f_are_named(changes, cause):
    sound = {"state_kernel": KERNEL, "states": [[0, 0], [1, 1]], "values": [1, 2], "at": [[0, 1]], **CONSTANTS}
    with pytest.raises((TypeError, ValueError), match=cause):
        bounds.function_interval(**sound | changes)


def test_a_kernel_that_dwarfs_the_ridge_is_refused():
    with pytest.raises(ValueError, match="state_kernel reaches 1e.18, .* lengthscale"):
        bounds.function_interval(Linear(1), 1e9 * POINTS, POINTS, at=[1e9], **CONSTANTS)
