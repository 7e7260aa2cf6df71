"""Under linear kernels the rules are linear bandits, which can be checked with no kernel matrix at all."""

import re
from math import log, sqrt

import numpy as np
import pytest

import kembo
from kembo import bounds, policies
from kembo.kernels import Linear

KERNEL = Linear([2.0, 4.0], offset=0.25)
SPACES = {
    "small grid": {"a": kembo.Real(-1, 1, step=0.5), "b": kembo.Real(-2, 2, step=1)},
    "large grid": {"a": kembo.Real(-1, 1, step=0.05), "b": kembo.Real(-2, 2, step=0.1)},
    "continuous": {"a": kembo.Real(-1, 1), "b": kembo.Real(-2, 2)},
}
QUERIES = np.array([[0, 0], [1, -2], [-1, 2], [0.3, 0.7]])
ROWS = [{"a": a, "b": b} for a, b in QUERIES.tolist()]


def features(controls):
    return np.column_stack([np.full(len(controls), 0.5), controls / [2, 4]])


def simulate(params, seed):
    """The mean value is 0.5 + 0.2 a - 0.15 b, and the state's features lie within the unit ball."""
    rng = np.random.default_rng(seed)
    x = 0.4 * params["a"] - 0.3 * params["b"] + rng.uniform(-0.4, 0.4)
    return kembo.Outcome(0.5 + 0.5 * x + rng.normal(0, 0.05), state={"x": x})


def played(policy, space, rounds, **options):
    study = kembo.Study(space, direction="maximize", policy=policy, seed=0, **options)
    for _ in range(rounds):
        trial = study.ask()
        study.tell(trial, simulate(trial.params, trial.seed))
    return study


def plain(kernel=KERNEL, **changes):
    settings = {"control_ridge": 0.1, "delta": 0.1, "mean_norm": 1.3, "value_noise": 0.21}
    return policies.IGPUCB(control_kernel=kernel, **settings | changes)


def through_state(**changes):
    settings = {"control_kernel": KERNEL, "state_kernel": Linear(2, offset=0.5), "control_ridge": 0.1, "delta": 0.1}
    settings |= {"state_ridge": 0.5, "value_norm": 1.3, "embedding_norm": 1.5, "value_noise": 0.05}
    return policies.ImprovedCMEUCB(**settings | changes)


@pytest.mark.parametrize("approximation", [None, policies.Nystrom(3)], ids=str)
@pytest.mark.parametrize("space", SPACES)
def test_the_interval_is_that_of_ridge_regression_and_the_best_corner_is_found(space, approximation):
    study = played(plain(features=approximation), SPACES[space], 40)
    runs, at = study.table(), features(QUERIES)
    design = features(runs[["a", "b"]].to_numpy())
    precision = design.T @ design + 0.1 * np.eye(3)
    radius = 1.3 * sqrt(0.1) + 0.21 * sqrt(np.linalg.slogdet(precision / 0.1)[1] + 2 * log(10))
    found = study.predict(ROWS)
    assert found.estimate == pytest.approx(at @ np.linalg.solve(precision, design.T @ runs.value.to_numpy()))
    assert found.upper - found.estimate == pytest.approx(radius * np.diag(at @ np.linalg.solve(precision, at.T)) ** 0.5)
    assert study.recommend().params == pytest.approx({"a": 1, "b": -2}, abs=0.1)


@pytest.mark.parametrize("approximation", [None, policies.Nystrom(3, state_ranges=[(-1, 1)])], ids=str)
@pytest.mark.parametrize(("tight", "spread"), [(False, 2), (True, 1)])
def test_the_estimate_through_the_state_is_two_ridge_regressions(tight, spread, approximation):
    study = played(through_state(tight=tight, features=approximation), SPACES["small grid"], 60)
    runs, at = study.table(), features(QUERIES)
    controls, states = features(runs[["a", "b"]].to_numpy()), np.c_[np.full(60, sqrt(0.5)), runs.x / 2]
    first, second = controls.T @ controls + 0.1 * np.eye(3), states.T @ states + 0.5 * np.eye(2)
    embedded = at @ np.linalg.solve(first, controls.T @ states)
    beta_c = 1.5 * sqrt(0.1) + spread * sqrt(np.linalg.slogdet(first / 0.1)[1] + 2 * log(20))
    beta_k = 1.3 * sqrt(0.5) + 0.05 * sqrt(np.linalg.slogdet(second / 0.5)[1] + 2 * log(20))
    sigma, s = (np.diag(each @ np.linalg.solve(of, each.T)) ** 0.5 for each, of in ((at, first), (embedded, second)))
    found = study.predict(ROWS)
    assert found.estimate == pytest.approx(embedded @ np.linalg.solve(second, states.T @ runs.value.to_numpy()))
    assert found.upper - found.estimate == pytest.approx(1.3 * beta_c * sigma + beta_k * s)
    assert found.kind == ("uncertified" if approximation else "certified")


def test_with_the_true_norm_intervals_cover_and_much_narrower_ones_do_not():
    truth = 0.5 + QUERIES @ [0.2, -0.15]
    norm = bounds.function_norm(KERNEL, QUERIES, truth)
    for scale, covers in ((1, True), (0.01, False)):
        found = played(plain(mean_norm=norm, width_scale=scale), SPACES["small grid"], 60).predict(ROWS)
        assert ((found.lower <= truth) & (truth <= found.upper)).all() == covers


@pytest.mark.parametrize("approximation", [None, policies.Nystrom(3)], ids=str)
def test_without_an_offset_the_origin_is_known_to_be_zero(approximation):
    study = kembo.Study(SPACES["small grid"], direction="maximize", policy=plain(Linear(3), features=approximation))
    for row in ROWS[:3]:
        study.add(row, 1.0)
    found = study.predict(ROWS)
    assert (found.lower[0], found.upper[0]) == (0, 0) and (found.lower < found.upper)[1:].all()


def test_a_study_reopens_with_its_kernels(tmp_path):
    study = played(through_state(), SPACES["small grid"], 5, path=tmp_path / "study.db")
    assert np.array_equal(kembo.Study.open(tmp_path / "study.db").predict(ROWS).upper, study.predict(ROWS).upper)


@pytest.mark.parametrize(
    ("space", "furthest"),
    [
        ({"a": kembo.Int(-3, 2), "b": kembo.Int(0, 4)}, 25),
        ({"a": kembo.Real(-3, 2), "b": kembo.Real(0, 4)}, 25),
        ({"a": kembo.Real(0.01, 2, log=True), "b": kembo.Choice(["x", "y"])}, log(100) ** 2 + 1),
        (kembo.Candidates({"a": [3, 0], "b": [0, 4]}), 16),
    ],
)
def test_a_control_kernel_above_one_is_refused_with_the_lengthscale_that_would_do(space, furthest):
    def start(lengthscale):
        return kembo.Study(space, direction="maximize", policy=plain(Linear(lengthscale, offset=0.5)))

    with pytest.raises(ValueError, match="control_kernel of at most 1") as refusal:
        start(1)
    factor = float(re.search(r"lengthscale by ([\d.]+)", str(refusal.value))[1])
    assert factor == pytest.approx(sqrt(2 * furthest), abs=0.001)
    assert start(factor).ask().id == 0


def test_a_state_at_which_the_kernel_exceeds_one_voids_the_certificate():
    study, rng = played(through_state(), SPACES["small grid"], 3), np.random.default_rng(0)
    assert study.recommend().kind == "certified"
    for x in rng.choice(rng.random(20), 70):
        study.tell(study.ask(), x, state={"x": 1e5 * x})
    best = study.recommend()
    assert best.kind == "uncertified" and "state_kernel is above 1" in str(best) and np.isfinite(best.upper)


@pytest.mark.filterwarnings("ignore:the policy of")
def test_a_state_too_large_to_compute_with_is_named_and_a_longer_lengthscale_recovers(tmp_path):
    study = played(through_state(), SPACES["small grid"], 3, path=tmp_path / "study.db")
    study.tell(study.ask(), 1.0, state={"x": 1e9})
    with pytest.raises(ValueError, match="state_kernel reaches .* lengthscale"):
        study.ask()
    resumed = played(through_state(state_kernel=Linear(1e9)), SPACES["small grid"], 1, path=tmp_path / "study.db")
    assert (resumed.recommend().runs, resumed.recommend().kind) == (5, "certified")


def test_what_a_linear_kernel_cannot_do_is_refused_by_name(problem):
    with pytest.raises(ValueError, match="control_kernel is Linear; use Nystrom"):
        plain(features=policies.Fourier(8))
    with pytest.raises(ValueError, match="state_kernel is Linear; use Nystrom"):
        problem.rule("cme", state_kernel=Linear(1), features=policies.Fourier(8))
    for name in ("finite", "phased finite"):
        with pytest.raises(ValueError, match="value_kernel cannot be Linear"):
            problem.study(name, value_kernel=Linear(1))
