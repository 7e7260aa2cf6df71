import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from kembo import Candidates, Int, LinearConstraint, Real, Study
from kembo.space import Space


def total(names, value):
    return LinearConstraint(dict.fromkeys(names, 1), at_least=value, at_most=value)


def blend(count, part=None, whole=100):
    names = [f"x{number}" for number in range(count)]
    return Space(dict.fromkeys(names, part or Real(0, whole)), [total(names, whole)])


def draws(space):
    rng = np.random.default_rng(0)
    return np.vstack([space.sample(rng, 256) for _ in range(8)])


@pytest.mark.parametrize("parts", [3, 6, 20])
def test_blends_follow_the_flat_dirichlet_distribution(parts):
    points = draws(blend(parts, whole=1))
    assert points.sum(axis=1) == pytest.approx(1, abs=1e-12) and points.min() > 0
    assert stats.kstest(points, stats.beta(1, parts - 1).cdf).statistic.max() < 0.05
    assert np.mean(points[:, 0] * points[:, 1]) == pytest.approx(1 / parts / (parts + 1), rel=0.15)


@pytest.mark.parametrize(
    "controls, weights, lower, upper",
    [
        ([Real(10, 60), Real(0, 2), Real(5, 80), Real(0, 30)], [1, 1, 1, 1], 99.5, 100.5),
        ([Real(0, 1), Real(-5, 5), Int(0, 9), Real(0, 1e4)], [7, -1, 1.3, 1e-3], None, 5),
        ([Real(0, 60, step=5), Real(0, 60, step=0.5), Int(0, 60, step=2), Int(0, 60)], [1, 1, 1, 1], 100, 100),
        ([Real(1e-3, 1, log=True), Real(0, 1), Real(1e-4, 1, log=True)], [1, 1, 1], 0.99, 1),
        ([Int(1, 1000, log=True), Int(1, 1000, log=True), Real(0.1, 500, log=True)], [1, 2, 1], 50, 300),
        ([Int(0, 8)] * 6, [3.1, 5.7, 7.3, 1.9, 2.2, 9.1], 99.05, 100.05),
    ],
)
def test_draws_match_rejection_sampling(controls, weights, lower, upper):
    controls = dict(zip("abcdef", controls, strict=False))
    limit = LinearConstraint(dict(zip(controls, weights, strict=True)), at_least=lower, at_most=upper)
    free = Space(controls).sample(np.random.default_rng(1), 300_000)
    kept = free[(free @ weights >= (lower or -np.inf)) & (free @ weights <= upper)]
    assert stats.ks_2samp(draws(Space(controls, [limit])), kept, method="asymp").statistic.max() < 0.06


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.integers(0, 10**6))
def test_whatever_is_drawn_moved_or_plotted_obeys_the_constraints(seed):
    rng = np.random.default_rng(seed)
    kinds = [Real(0, 1), Real(-50, 200), Real(1e-3, 10, log=True), Int(0, 40), Real(0, 5, step=0.25), Real(2, 2)]
    controls = {"a": Real(0, 10)} | {name: kinds[rng.integers(len(kinds))] for name in "bcde"}
    weights, slack = rng.choice([-2, 0.5, 1, 1, 3], size=(2, 5)), rng.choice([0, 0.01, 30], size=2)
    totals = weights @ Space(controls).sample(rng, 1)[0]
    limits = [
        LinearConstraint(dict(zip(controls, row, strict=True)), at_least=least, at_most=least + more)
        for row, least, more in zip(weights, totals, slack, strict=True)
    ]
    space = Space(controls, limits)
    drawn = space.sample(rng, 32)
    moved = space.perturb(drawn, 0.3 * rng.normal(size=drawn.shape), rng)
    points = np.vstack([drawn, moved, space.path(drawn[0], "a", 7)])
    assert Space(controls).contains(points).all() and space.contains(points).all()
    assert np.all((points @ weights.T >= totals - 1e-9) & (points @ weights.T <= totals + slack + 1e-9))


def test_small_moves_stay_off_the_faces_and_keep_absent_parts_absent():
    space, rng = blend(6), np.random.default_rng(0)
    start = np.tile([20.0, 20, 20, 20, 20, 0], (64, 1))
    moved = space.perturb(
        start, 0.03 * rng.normal(size=start.shape) * (rng.random(start.shape) < 0.5) * (start > 0), rng
    )
    assert len(moved) == 64 and (moved[:, :5] > 0).all() and (moved[:, 5] == 0).all()
    assert 1 < np.std(moved[:, :5]) < 3


@pytest.mark.parametrize("part", [Real(0, 100), Int(0, 100)])
@pytest.mark.parametrize("best", [[100, 0, 0, 0, 0], [0, 70, 0, 30, 0]])
def test_moves_reach_a_vertex_or_an_edge_exactly(part, best):
    space, rng = blend(5, part), np.random.default_rng(0)
    points = space.sample(rng, 1)
    for radius in np.geomspace(0.3, 0.03, 12):
        starts = np.tile(points[0], (64, 1))
        moves = radius * rng.normal(size=starts.shape) * (rng.random(starts.shape) < 0.6)
        points = np.vstack([points[:1], space.perturb(starts, moves, rng)])
        points = points[np.argsort(np.abs(points - best).sum(axis=1))]
    assert points[0] == pytest.approx(best, abs=1) and np.array_equal(points[0] == 0, np.equal(best, 0))


@pytest.mark.parametrize(
    "row, whole, inside",
    [
        ([33.33, 33.33, 33.33], 100, True),
        ([33, 33, 33], 100, True),
        ([49, 48, 2], 100, True),
        ([16.7] * 6, 100, True),
        ([0.33, 0.33, 0.33], 1, True),
        ([0.333333333] * 3, 1, True),
        ([33.31, 33.33, 33.33], 100, False),
        ([60, 30, 5], 100, False),
        ([60, 30, 8], 100, False),
        ([0.6, 0.2, 0.1], 1, False),
        ([60, 38, 0, 0, 0, 0], 100, False),
        ([10] * 9 + [6], 100, False),
    ],
)
def test_a_written_blend_may_miss_its_total_by_its_rounding_and_no_more(row, whole, inside):
    assert blend(len(row), whole=whole).contains(np.array([row], dtype=float))[0] == inside


@pytest.mark.parametrize("part", [Int(0, 100), Real(0, 100, step=0.5)])
def test_a_setting_on_a_step_is_exact(part):
    assert blend(3, part).contains(np.array([[33.0, 33, 33], [33, 33, 34]])).tolist() == [False, True]


def test_a_limit_forgives_only_fine_rounding():
    space = Space(dict.fromkeys("abc", Real(0, 100)), [LinearConstraint(dict.fromkeys("abc", 1), at_most=80)])
    rows = np.array([[26.67, 26.67, 26.67], [27, 27, 27], [40.5, 40, 0], [26.68, 26.67, 26.67]])
    assert space.contains(rows).tolist() == [True, False, False, False]


def test_a_rounded_blend_can_be_recommended_and_held_but_is_never_made_up():
    space, third = blend(3), dict.fromkeys(["x0", "x1", "x2"], 33.33)
    study = Study(space.definition, constraints=space.constraints, direction="maximize", seed=0)
    for value in (1.0, 1.1):
        study.add(third, value)
        study.add({"x0": 100, "x1": 0, "x2": 0}, value - 1)
    assert study.recommend().params == third
    assert space.holding(third).grid.tolist() == [[33.33] * 3]
    assert space.near(space.encode(third)[None], np.random.default_rng(0)) == pytest.approx(100 / 3, abs=1e-11)


def test_a_rounded_blend_among_candidates_is_on_offer_unless_it_passes_a_limit():
    rows = [[33.33, 33.33, 33.33], [50, 25, 25], [40, 40, 17], [33.34, 33.33, 33.33]]
    table, whole = Candidates([dict(zip("abc", row, strict=True)) for row in rows]), total("abc", 100)
    assert Space(table, [whole]).grid.tolist() == [rows[0], rows[1], rows[3]]
    assert Space(table, [whole, LinearConstraint({"a": 1, "b": 1}, at_most=66.665)]).grid.tolist() == [rows[0]]
