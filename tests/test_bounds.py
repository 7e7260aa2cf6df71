import numpy as np
import pytest
from scipy.linalg import eigh

from kembo import bounds
from kembo.kernels import Matern, SquaredExponential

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
    given = {"information_gain": 3, "ridge": 0.25, "embedding_norm": 4, "delta": np.exp(-5)}
    assert bounds.mmd_radius([1, 2], **given) == pytest.approx([10, 20])
    assert bounds.mmd_radius(1, **given, tight=True) == pytest.approx(2 + 11**0.5)


@pytest.mark.parametrize("points", [[0, 0.5, 0.5], np.linspace(0, 1, 100)])
def test_a_singular_kernel_matrix_is_refused_rather_than_jittered(points):
    with pytest.raises(ValueError, match="singular"):
        bounds.function_norm(SquaredExponential(1), points, np.ones(len(points)))
