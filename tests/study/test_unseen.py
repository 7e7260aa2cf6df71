import numpy as np
import pytest

import kembo
from kembo.space import Space
from kembo.study.unseen import unseen_gain


def gain(space, feasible=1.0):
    """Where every setting's lead is standard normal."""
    rng = np.random.default_rng(0)
    return unseen_gain(space, space.sample(rng, 64), rng.normal(size=(4000, 64)), np.full(64, feasible), 0.9)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_the_gain_is_that_of_simulated_smooth_functions(width):
    axis = np.linspace(0, 1, 16)
    values, vectors = np.linalg.eigh(np.exp(-((axis - axis[:, None]) ** 2) / (2 * 0.25**2 * width)))
    draws = np.random.default_rng(0).normal(size=(1000, *[16] * width))
    for _ in range(width):
        draws = np.tensordot(draws, vectors * np.sqrt(np.maximum(values, 0)), axes=(1, 1))
    expected = np.quantile(draws.reshape(1000, -1).max(axis=1), 0.9)
    assert gain(Space({f"x{i}": kembo.Real(0, 1) for i in range(width)})) == pytest.approx(expected, abs=0.15)


def test_options_count_as_independent_places_unless_they_break_a_limit():
    space = Space({"option": kembo.Choice(range(10))})
    assert gain(space) == pytest.approx(
        np.quantile(np.random.default_rng(0).normal(size=(9999, 10)).max(1), 0.9), abs=0.08
    )
    assert gain(space, feasible=0.0) == 0
