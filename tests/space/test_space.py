import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kembo import Candidates, Choice, Int, LinearConstraint, Real
from kembo.space import Space


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.floats(1e-6, 1e3), st.floats(1.5, 1e4), st.booleans(), st.sampled_from([None, 2, 7, 1000]))
def test_sampled_and_moved_points_are_allowed_and_survive_decoding(low, factor, log, steps):
    step = steps and (low * factor - low) / steps
    space = Space(
        {"r": Real(low, low * factor, log=log, step=step), "n": Int(3, 40, step=4, log=log), "c": Choice([*"abc"])}
    )
    rng = np.random.default_rng(0)
    points = space.sample(rng, 30)
    points = np.vstack([points, space.perturb(points, rng.normal(size=points.shape), rng)])
    assert space.contains(points).all()
    for point in points:
        params = space.decode(point)
        assert low <= params["r"] <= low * factor and params["n"] in range(3, 41, 4)
        assert np.array_equal(space.encode(params), point)


def test_steps_are_the_decimals_that_a_person_would_write():
    assert Space({"r": Real(0, 0.75, step=0.1)}).grid.ravel().tolist() == [0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7]


def test_a_step_that_lands_on_zero_has_no_minus_sign():
    assert repr(Space({"r": Real(-0.9, 0.3, step=0.3)}).grid.ravel().tolist()) == "[-0.9, -0.6, -0.3, 0.0, 0.3]"


def test_a_log_control_is_uniform_in_its_logarithm():
    points = Space({"r": Real(1e-4, 1, log=True)}).sample(np.random.default_rng(0), 4000)
    assert np.histogram(np.log10(points), bins=4, range=(-4, 0))[0] == pytest.approx(1000, rel=0.1)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from([0, 5, 200]))
def test_any_region_that_holds_a_point_is_sampled_within_its_limits(seed, slack):
    rng = np.random.default_rng(seed)
    parameters = {name: Int(0, 300, step=int(rng.choice([1, 3, 7]))) for name in "abcd"}
    weights = rng.choice([-3, -1, 1, 2, 5], size=(2, 4))
    totals = weights @ Space(parameters).sample(rng, 1)[0]
    limits = [
        LinearConstraint(dict(zip("abcd", row, strict=True)), at_least=total, at_most=total + slack)
        for row, total in zip(weights, totals, strict=True)
    ]
    points = Space(parameters, limits).sample(rng, 20)
    assert len(points) and Space(parameters).contains(points).all()
    assert (points @ weights.T >= totals).all() and (points @ weights.T <= totals + slack).all()


def test_a_constrained_grid_is_what_enumeration_gives():
    space = Space({"a": Int(0, 5), "b": Int(0, 5)}, [LinearConstraint({"a": 2, "b": -1}, at_most=3, at_least=1)])
    expected = [[a, b] for a, b in itertools.product(range(6), repeat=2) if 1 <= 2 * a - b <= 3]
    assert space.grid.tolist() == expected


def test_candidates_keep_their_types_and_count_repeats_once():
    table = pd.DataFrame({"n": [1, 2, 2], "r": [0.5, 0.5, 0.5], "c": ["x", "y", "y"]})
    space = Space(Candidates(table))
    assert repr([space.decode(point) for point in space.grid]) == repr(table[:2].to_dict("records"))
    assert space.contains(np.array([space.encode({"n": 1, "r": 0.5, "c": "y"})])).tolist() == [False]


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda: Real(2, 1), "low must be below high"),
        (lambda: Real(0, 1, log=True), "low > 0"),
        (lambda: Int(0, 2.5), "whole number"),
        (lambda: Real(0, 1, step=2), "at most high - low"),
        (lambda: Choice([1, 1.0]), "no repeats"),
        (lambda: Candidates([{"a": 1.0}, {"a": np.nan}]), "row 1 .* 'a'"),
        (lambda: Space({"a": Real(0, 1)}, [LinearConstraint({"b": 1}, at_most=1)]), "names 'b'"),
        (lambda: Space({"a": Choice([1, "two"])}, [LinearConstraint({"a": 1}, at_most=1)]), "the choice 'a'"),
    ],
)
def test_a_bad_definition_names_its_fault(make, message):
    with pytest.raises(ValueError, match=message):
        make()
