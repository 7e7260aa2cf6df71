import json

import numpy as np
import pytest

from kembo import Candidates, Choice, Int, LinearConstraint, Real
from kembo.space import Space

BLEND = LinearConstraint(dict.fromkeys("abc", 1), at_least=100, at_most=100)
LAB = {**dict.fromkeys("abc", Real(0, 100)), "t": Int(20, 80, step=5), "s": Choice(["x", "y", "z"])}
ROWS = Candidates({"t": [20, 20, 40, 40, 60], "s": ["x", "y", "x", "y", "z"]})


def offered(space):
    """Points from every way in which a space gives them."""
    rng = np.random.default_rng(0)
    points = space.sample(rng, 40)
    found = [points, space.near(points, rng), *(space.path(points[0], name, 5) for name in space.names)]
    if not isinstance(space.definition, Candidates):
        found.append(space.perturb(points, rng.normal(size=points.shape), rng))
    found = np.vstack(found if space.grid is None else [*found, space.grid])
    assert space.contains(found).all()
    return [space.decode(point) for point in found]


def reopened(space):
    return Space(
        space.definition, space.constraints, **json.loads(json.dumps({"retired": space.retired, "spans": space.spans}))
    )


@pytest.mark.parametrize(
    "fixed", [{"s": "y"}, {"a": 70.5, "t": 35}, {"a": 10, "b": 90}, {"a": 20, "b": 30, "c": 50, "t": 20, "s": "z"}]
)
def test_a_held_space_offers_only_the_held_values_and_keeps_its_encoding(fixed):
    space = Space(LAB, [BLEND])
    held, free = space.holding(fixed), space.sample(np.random.default_rng(1), 30)
    for params in offered(held) + [space.decode(point) for point in held.near(free, np.random.default_rng(2))]:
        assert params | fixed == params
        assert params["a"] + params["b"] + params["c"] == pytest.approx(100, abs=1e-10)
    assert held.contains(free).tolist() == [params | fixed == params for params in map(space.decode, free)]
    assert np.array_equal(held.unit(free), space.unit(free))
    assert np.array_equal(held.quantiles(free), space.quantiles(free))
    assert space.contains(free).all() and space.holding({}) is space


def test_holding_leaves_the_matching_part_of_a_grid_or_a_table():
    assert Space({"r": Real(0, 1), "n": Int(1, 3)}).holding({"r": 0.25}).grid.tolist() == [[0.25, n] for n in (1, 2, 3)]
    assert {tuple(params.values()) for params in offered(Space(ROWS).holding({"t": 40}))} == {(40, "x"), (40, "y")}


@pytest.mark.parametrize(
    "space, fixed, message",
    [
        (Space(LAB), {"q": 1}, "'q' is not a control"),
        (Space(LAB), {"t": 5500}, "t cannot be held there: 5500 is above its highest setting, 80"),
        (Space(LAB), {"t": 21}, "the nearest is 20"),
        (Space(LAB), {"s": "w"}, "s must be one of"),
        (Space(LAB, retired={"s": ["w"]}), {"s": "w"}, "no longer one of its options"),
        (Space(LAB, [BLEND]), {"a": 70, "b": 60}, "with a = 70, b = 60, no setting obeys"),
        (Space(LAB, [BLEND]), {"a": 60, "b": 30, "c": 5}, r"a \+ b \+ c is 95, and must be 100"),
        (Space(ROWS), {"t": 60, "s": "x"}, "no candidate has t = 60, s = 'x'"),
    ],
)
def test_what_cannot_be_held_is_named(space, fixed, message):
    with pytest.raises(ValueError, match=message):
        space.holding(fixed)


@pytest.mark.parametrize(
    "definition", [{"t": Int(20, 60), "s": Choice(["y", "x"])}, Candidates({"t": [20, 60, 60], "s": ["y", "x", "y"]})]
)
def test_a_retired_option_is_encoded_but_never_offered(definition):
    space = Space(definition).after(Space(ROWS, retired={"s": ["w"]}))
    assert (space.retired, space.spans, space.definition) == ({"s": ["z", "w"]}, {}, definition)
    points = np.array([space.encode({"t": 60, "s": option}) for option in "xyzw"])
    assert [space.decode(point)["s"] for point in points] == [*"xyzw"]
    assert space.contains(points).tolist() == [True, True, False, False]
    unit = space.unit(points)
    assert np.linalg.norm(unit[:, None] - unit, axis=2) == pytest.approx(1 - np.eye(4))
    assert {params["s"] for params in offered(space)} == {"x", "y"}
    assert space.contains(space.near(points, np.random.default_rng(0))).all()
    assert Space(definition).after(reopened(space)).retired == space.retired
    assert Space(ROWS).after(space).retired == {"s": ["w"]}


def test_a_space_that_lost_nothing_is_returned_as_it_is():
    space = Space({"t": Int(10, 90), "a": Real(10, 90), "s": Choice([*"zyxw"]), "new": Real(1, 1)})
    assert space.after(Space(LAB)) is space and space.retired == space.spans == {}


@pytest.mark.parametrize("now", [Real(30, 30), Real(30, 30, step=2), Choice([30]), Choice([50, 30]), Real(30, 60)])
def test_a_range_that_was_pinned_listed_or_narrowed_is_modelled_as_before(now):
    earlier = Space({"t": Real(0, 100), "x": Real(0, 1)})
    space = Space({"t": now, "x": Real(0, 1)}).after(earlier)
    runs = earlier.sample(np.random.default_rng(0), 20)
    points = np.array([space.encode(earlier.decode(run)) for run in runs])
    assert space.unit(points) == pytest.approx(earlier.unit(runs))
    assert np.isfinite(space.quantiles(points)).all()
    assert [space.decode(point) for point in points] == [earlier.decode(run) for run in runs]
    for params in offered(space):
        assert (
            repr(params["t"]) in map(repr, now.options)
            if isinstance(now, Choice)
            else now.low <= params["t"] <= now.high
        )
    assert Space(space.definition).after(reopened(space)).spans == space.spans == {"t": (0, 100)}
    assert Space(earlier.definition).after(space).spans == {}


@pytest.mark.parametrize("log", [False, True])
def test_a_tiny_part_of_a_range_is_not_one_point_to_the_model(log):
    space = Space({"t": Real(30, 30.01, log=log)}).after(Space({"t": Real(1, 100, log=log)}))
    low, high = space.unit(np.array([[30], [30.01]]))[:, 0]
    assert 0 < low < high < 1 and high - low == pytest.approx(0.25)
    assert Space(space.definition).after(reopened(space)).spans == space.spans


@pytest.mark.parametrize("pinned", [Real(0, 0), Int(40, 40), Real(1e-3, 1e-3, log=True)])
def test_a_pinned_control_with_no_past_has_a_scale_and_takes_its_share_of_a_blend(pinned):
    space = Space(LAB | {"a": pinned}, [BLEND])
    for params in offered(space):
        assert params["a"] == pinned.low and params["b"] + params["c"] == pytest.approx(100 - pinned.low)
    points = np.array([space.encode({"a": a, "b": 50, "c": 50 - a, "t": 20, "s": "x"}) for a in (pinned.low, 7)])
    assert space.contains(points).tolist() == [True, False]
    assert np.isfinite(space.unit(points)).all() and space.unit(points)[0, 0] == pytest.approx(0.5)


def test_each_broken_limit_is_named():
    limit = LinearConstraint({"a": -1, "t": 2.5}, at_most=200)
    space = Space(LAB, [BLEND, limit], retired={"s": ["w"]})
    assert space.faults(space.encode({"a": 60, "b": 30, "c": -5, "t": 5500, "s": "w"})) == [
        (("c",), "-5 is below its lowest setting, 0"),
        (("t",), "5500 is above its highest setting, 80"),
        (("s",), "'w' is no longer one of its options, ['x', 'y', 'z']"),
        (("a", "b", "c"), "a + b + c is 85, and must be 100"),
        (("a", "t"), "-a + 2.5 * t is 13690, and must be at most 200"),
    ]
    assert space.faults(space.encode({"a": 60, "b": 30, "c": 10, "t": 55, "s": "x"})) == []
    assert Space(ROWS).faults(np.array([60.0, 0])) == [(("t", "s"), "no candidate has these settings")]


def test_a_path_through_a_blend_keeps_the_other_parts_in_proportion_within_their_bounds():
    space = Space(LAB | {"b": Real(10, 60)}, [BLEND])
    point = space.encode({"a": 40, "b": 45, "c": 15, "t": 30, "s": "y"})
    path = space.path(point, "a", 10)
    a = np.arange(0, 91, 10)
    b = np.clip(0.75 * (100 - a), 10, 60)
    assert path == pytest.approx(np.column_stack([a, b, 100 - a - b, np.tile(point[3:], (10, 1))]))
    assert space.path(point, "t", 41).tolist() == [[40, 45, 15, t, 1] for t in range(20, 81, 5)]


def test_a_path_moves_other_controls_only_once_a_limit_forces_them():
    space = Space(dict.fromkeys("ab", Real(0, 10)), [LinearConstraint({"a": 1, "b": 1}, at_most=8)])
    expected = [[a, min(3, 8 - a)] for a in range(9)]
    assert space.path(np.array([2.0, 3.0]), "a", 9) == pytest.approx(np.array(expected), abs=1e-8)


def test_a_path_through_candidates_takes_the_most_similar_real_rows():
    space = Space(ROWS)
    path = space.path(space.encode({"t": 20, "s": "y"}), "t", 41)
    assert [tuple(space.decode(point).values()) for point in path] == [(20, "y"), (40, "y"), (60, "z")]
