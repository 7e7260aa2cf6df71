import numpy as np
import pytest

from kembo.inference.centred.jumps import find_jumps


@pytest.mark.parametrize("seed", range(5))
def test_among_many_statistics_only_a_real_jump_is_found(seed):
    rng = np.random.default_rng(seed)
    inputs = rng.random((500, 3))
    statistics = rng.normal(inputs @ rng.normal(size=(3, 1000)) / 3)
    assert find_jumps(inputs, statistics) == []
    statistics[:, 7] += 4 * (inputs[:, 1] > 0.3)
    assert find_jumps(inputs, statistics) == [(1, pytest.approx(0.3, abs=0.01))]
