import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import kembo
from kembo.models.settings import Settings
from kembo.models.warp import Warp


@given(st.floats(-5, 5), st.floats(0.1, 5), st.sampled_from([-1, 1]), st.floats(1, 100))
def test_a_warp_is_undone_exactly_and_knows_its_slope(knee, width, side, reach):
    warp = Warp(knee, side * width, reach)
    values = knee + side * width * reach * np.linspace(-2, 2, 41)
    np.testing.assert_allclose(warp.undo(warp(values)), values, atol=1e-8)
    np.testing.assert_allclose(warp.slope(values), (warp(values + 1e-6) - warp(values - 1e-6)) / 2e-6, rtol=1e-3)


def valley(u):
    return np.sin(7 * u[:, 0]) * np.cos(5 * u[:, 1]) + 300 * np.exp(-12 * u[:, 0])


def predicted(seed, sign, places):
    rng = np.random.default_rng(seed)
    study = kembo.Study({"a": kembo.Real(0, 1), "b": kembo.Real(0, 1)}, direction="minimize")
    controls = rng.random((50, 2))
    for (a, b), mean in zip(controls, valley(controls), strict=True):
        study.add({"a": a, "b": b}, sign * mean * (1 + 0.1 * rng.normal()))
    return study.predict({"a": places[:, 0], "b": places[:, 1]})


@pytest.mark.parametrize("sign", [-1, 1])
def test_a_wall_does_not_hide_the_valley_beside_it(sign, monkeypatch):
    places = [0.55, 0] + [0.45, 1] * np.random.default_rng(9).random((60, 2))

    def error():
        return np.mean([np.abs(sign * predicted(seed, sign, places).estimate - valley(places)) for seed in range(3)])

    warped = error()
    monkeypatch.setattr(kembo.policies.Adaptive, "_settings", Settings(warp_widths=()))
    assert warped < 0.6 * error()


def test_the_wall_itself_is_predicted_in_its_own_units():
    places = np.column_stack([np.linspace(0.05, 0.3, 20), np.full(20, 0.5)])
    found, truth = predicted(0, 1, places), valley(places)
    np.testing.assert_allclose(found.estimate, truth, rtol=0.25)
    assert np.mean((found.lower < truth) & (truth < found.upper)) >= 0.8
