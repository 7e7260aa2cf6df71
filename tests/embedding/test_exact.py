import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kembo import ConditionalMeanEmbedding, bounds
from kembo.kernels import Linear, Matern, SquaredExponential


def test_the_worked_example():
    embedding = ConditionalMeanEmbedding(SquaredExponential(0.5), ridge=0.1)
    embedding.update([0, 0.5, 0.5], [1, 2, 0.5])
    assert embedding.weights(0.75)[0] == pytest.approx([-0.246946, 0.491561, 0.491561], abs=1e-6)
    assert embedding.sigma(0.75) == pytest.approx([1.457979], abs=1e-6)
    assert embedding.expect(float, 0.75) == pytest.approx([0.981955], abs=1e-6)
    assert 2 * embedding.information_gain == pytest.approx(5.058944, abs=1e-6)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 2**31), st.integers(1, 40), st.integers(1, 3), st.sampled_from([1e-3, 0.1, 5.0]))
def test_updates_in_any_batches_match_a_dense_solve(seed, distinct, axes, ridge):
    rng, kernel = np.random.default_rng(seed), Matern(0.4)
    controls, outcomes = rng.choice(rng.random((distinct, axes)), 150), rng.normal(size=(150, 2))
    embedding, queries = ConditionalMeanEmbedding(kernel, ridge=ridge), rng.random((5, axes))
    for part in np.split(np.arange(150), np.sort(rng.integers(150, size=4))):
        embedding.update(controls[part], outcomes[part])
    cross = kernel(controls, queries)
    weights = np.linalg.solve(kernel(controls) + ridge * np.eye(150), cross).T
    assert embedding.weights(queries) == pytest.approx(weights, abs=1e-8)
    assert embedding.expect(np.sin, queries) == pytest.approx(weights @ np.sin(outcomes), abs=1e-8)
    assert embedding.sigma(queries) == pytest.approx(np.sqrt((1 - (weights * cross.T).sum(1)) / ridge), abs=1e-8)
    assert embedding.information_gain == pytest.approx(bounds.information_gain(kernel, controls, ridge=ridge))


def test_ten_thousand_runs_at_one_control_lose_no_accuracy():
    embedding = ConditionalMeanEmbedding(Matern(1), ridge=0.01)
    embedding.update(np.zeros(10_000), np.ones(10_000))
    assert embedding.sigma(0) == pytest.approx([10_000.01**-0.5], rel=1e-8)
    assert embedding.expect(float, 0) == pytest.approx([10_000 / 10_000.01], abs=1e-10)


def test_the_mmd_radius_covers_under_adaptive_sampling_and_a_tenth_of_it_does_not():
    controls, atoms, kernel = np.linspace(0, 1, 6), np.arange(4), Matern(0.2)
    chances, gram = np.random.default_rng(0).dirichlet(np.ones(4), 6), SquaredExponential(0.7)(atoms)
    norm, worst = bounds.embedding_norm(kernel, controls, chances @ gram @ chances.T), np.zeros(20)
    for seed in range(20):
        rng, embedding, played = np.random.default_rng(seed), ConditionalMeanEmbedding(kernel, ridge=0.1), 0
        for _ in range(40):
            embedding.update(controls[played], rng.choice(atoms, p=chances[played]))
            error = chances - embedding.expect(lambda atom: atom == atoms, controls)
            radius = embedding.mmd_radius(controls, embedding_norm=norm, delta=0.2, tight=True)
            share = np.sqrt((error @ gram * error).sum(axis=1)) / radius
            played, worst[seed] = share.argmax(), max(worst[seed], share.max())
    assert np.mean(worst > 1) <= 0.2 < np.mean(worst > 0.1)


def test_with_no_runs_it_is_the_prior():
    embedding = ConditionalMeanEmbedding(Matern(1), ridge=0.25)
    assert embedding.weights([0, 1]).shape == (2, 0)
    assert (embedding.sigma(0)[0], embedding.expect(float, 0)[0], embedding.information_gain) == (2, 0, 0)


@pytest.mark.parametrize(
    ("controls", "outcomes", "message"),
    [
        ([[0, 1], [1, 1]], [1], "an outcome for each"),
        ([[0, 1], [1, np.nan]], [1, 2], "row 1"),
        ([[0, 1], [1, 1]], [1, np.inf], "outcomes must be finite"),
        ([0, 1], [1], "2 columns"),
        ([[0, 1]], [[1, 2]], "earlier outcomes"),
    ],
)
def test_a_bad_update_names_the_cause_and_adds_nothing(controls, outcomes, message):
    embedding = ConditionalMeanEmbedding(Matern(1), ridge=1)
    embedding.update([[0, 0]], [1])
    with pytest.raises(ValueError, match=message):
        embedding.update(controls, outcomes)
    assert embedding.weights([[0, 0]]) == pytest.approx(np.array([[0.5]]))


def test_a_control_too_large_for_a_linear_kernel_adds_no_run():
    embedding = ConditionalMeanEmbedding(Linear(1), ridge=1)
    with pytest.raises(ValueError, match="control_kernel reaches .* lengthscale"):
        embedding.update([1, 1e9], [0, 0])
    embedding.update([2], [5])
    assert embedding.expect(float, [3]) == pytest.approx([3 * 2 * 5 / (2 * 2 + 1)])
