"""Every estimate and width, against the formulas evaluated with full matrices."""

from math import log, sqrt

import numpy as np
import pytest

import kembo
from kembo import policies
from kembo.kernels import Linear, Matern, SquaredExponential


def dense(name, policy, objective, queries, u, x, y, *, planned=None, phase=None):
    """The estimate and the width. `planned` lists the controls that σ should count, if not just u."""
    eta, delta, tight = policy.control_ridge, policy.delta, name.startswith("tight")
    c, name, eye = policy.control_kernel, name.removeprefix("tight "), np.eye(len(y))

    def weights(controls):
        v = np.linalg.solve(c(controls) + eta * np.eye(len(controls)), c(controls, queries))
        return v, np.sqrt((c(queries).diagonal() - (c(controls, queries) * v).sum(axis=0)) / eta)

    v, sigma = weights(u)
    sigma = sigma if planned is None else weights(planned)[1]
    gain = np.linalg.slogdet(eye + c(u) / eta)[1]

    def q(delta):
        return sqrt(gain + 2 * log(1 / delta))

    if name == "igp":
        if tight:
            return y @ v, (policy.mean_norm * sqrt(eta) + policy.value_noise * q(delta)) * sigma
        beta = policy.mean_norm + policy.value_noise * sqrt(2 * (gain / 2 + 1 + log(1 / delta)))
        return y @ v, beta * sqrt(eta) * sigma
    if isinstance(objective, kembo.Mean):
        b, B = policy.value_norm, policy.embedding_norm
        spread = 1 if isinstance(getattr(policy, "state_kernel", None), Linear) else 1 / sqrt(2)

        def beta_c(delta):
            return b * B * sqrt(eta) + b * spread * q(delta) if tight else b * (B * sqrt(eta) + 2 * q(delta))

        if name == "known":
            return y @ v, beta_c(delta) * sigma
        if name == "gp":
            noise = sqrt(policy.value_noise**2 + (b**2 / 2 if tight else 4 * b**2))
            return y @ v, (b * B * sqrt(eta) + noise * q(delta)) * sigma
        K, lam = policy.state_kernel(x), policy.state_ridge
        H, state_gain = K @ np.linalg.inv(K + lam * eye), np.linalg.slogdet(eye + K / lam)[1]
        beta_k = b * sqrt(lam) + policy.value_noise * sqrt(state_gain + 2 * log(2 / delta))
        if name == "cme":
            factor = min(1, sqrt(state_gain)) if tight else sqrt(state_gain)
            return y @ H @ v, (beta_c(delta / 2) + beta_k * factor) * sigma
        return y @ H @ v, beta_c(delta / 2) * sigma + beta_k * np.sqrt((v * (H @ v)).sum(axis=0))

    low, high = policy.value_range or (min(policy.values), max(policy.values))
    W, union = high - low, len(queries) * phase * (phase + 1) if phase else None
    if isinstance(objective, kembo.MeanVariance):
        z, rho = y - (low + high) / 2, objective.aversion
        mean = np.clip(z @ v, -W / 2, W / 2)
        p = sqrt(2 * log(4 * union / delta)) if phase else q(delta / 2)
        first, second = policy.mean_norm * sqrt(eta) + W / 2 * p, policy.square_norm * sqrt(eta) + W**2 / 8 * p
        estimate = (low + high) / 2 + mean - rho * np.clip(z**2 @ v - mean**2, 0, W**2 / 4)
        return estimate, ((1 + rho * W) * first + rho * second) * sigma
    levels = np.unique([low, *np.minimum(y, high), high])[:, None]
    estimate = (levels - np.maximum(levels - y, 0) @ v / objective.tail).max(axis=0)
    if policy.value_kernel:
        Y = np.array(policy.values)
        inverse = np.linalg.inv(policy.value_kernel(Y))
        U = max(sqrt(np.maximum(level - Y, 0) @ inverse @ np.maximum(level - Y, 0)) for level in Y)
        p = sqrt(2 * log(2 * union * len(Y) / delta)) if phase else q(delta / len(Y))
        return estimate, U * (policy.embedding_norm * sqrt(eta) + p) * sigma / objective.tail
    p = 1 + sqrt(2 * log(union / delta)) if phase else q(delta)
    return estimate, (policy.shortfall_norm * sqrt(eta) + W / 2 * p) * sigma / objective.tail


def assert_predicts(study, queries, estimate, width, **options):
    found = study.predict({"u": queries}, **options)
    np.testing.assert_allclose(found.estimate, estimate, rtol=0, atol=1e-8)
    np.testing.assert_allclose(found.upper - found.estimate, width, rtol=0, atol=1e-8)
    np.testing.assert_allclose(found.estimate - found.lower, width, rtol=0, atol=1e-8)
    return found


def assert_scores(study, estimate, width):
    """What selection compares is updated recursively, by another route than `predict`."""
    study.cancel(study.ask())
    engine = study._engine
    value, state_sigma = engine._model.estimator.on_grid()
    upper = engine._upper(value, np.sqrt(engine._model.smoother.variance), state_sigma, engine._controls.natural)
    np.testing.assert_allclose(value, estimate, rtol=0, atol=1e-8)
    np.testing.assert_allclose(upper, estimate + width, rtol=0, atol=1e-8)


def test_a_long_run_with_many_repeats_matches_the_dense_formulas(problem, ucb_rule):
    study, policy = problem.study(ucb_rule)
    runs = problem.play(study, policy, 500)
    queries = np.linspace(-0.3, 1.2, 31)
    found = assert_predicts(study, queries, *dense(ucb_rule, policy, study.objective, queries, *runs))
    assert (found.kind, found.level) == ("certified", 0.8)
    assert_scores(study, *dense(ucb_rule, policy, study.objective, problem.controls, *runs))


@pytest.mark.parametrize("name", ["cme", "tight cme", "tight improved", "known", "gp", "cvar", "finite", "mv"])
def test_linear_kernels_match_them_too(problem, name):
    kernel = Linear(1.5, offset=0.5)
    of_states = {"state_kernel": kernel} if name.endswith(("cme", "improved")) else {}
    study, policy = problem.study(name, control_kernel=kernel, **of_states)
    expected = dense(name, policy, study.objective, problem.controls, *problem.play(study, policy, 60))
    assert assert_predicts(study, problem.controls, *expected).kind == "certified"
    assert_scores(study, *expected)


@pytest.mark.filterwarnings("ignore:trial .* lies outside")
@pytest.mark.parametrize("name", ["improved", "cvar", "mv"])
def test_continuous_outcomes_a_small_ridge_and_runs_off_the_grid_match_too(problem, name):
    grid, rng = np.linspace(0, 1, 101), np.random.default_rng(0)
    study, policy = problem.study(name, space={"u": kembo.Real(0, 1, step=0.01)}, control_ridge=0.01)
    u, x, y = rng.random((3, 1200))
    for id in range(1200):
        trial = study.ask(params={"u": u[id]}) if id % 50 == 7 else study.ask()
        u[id] = trial.params["u"]
        study.tell(trial, y[id], state=[x[id]])
    expected = dense(name, policy, study.objective, grid, u, x, y)
    assert_predicts(study, grid, *expected)
    assert_scores(study, *expected)


def test_each_round_plays_the_highest_upper_bound(problem, ucb_rule):
    study, policy = problem.study(ucb_rule, width_scale=0.1)
    runs = problem.play(study, policy, 30)
    for t in range(1, 30):
        estimate, width = dense(ucb_rule, policy, study.objective, problem.controls, *runs[:, :t])
        upper = estimate + 0.1 * width
        assert upper[problem.controls == runs[0, t]] >= upper.max() - 1e-9


@pytest.mark.parametrize("name", ["improved", "cvar"])
def test_results_after_a_pending_trial_shrink_sigma_for_selection_only(problem, name):
    study, policy = problem.study(name, width_scale=0.2)
    runs = problem.play(study, policy, 12)
    planned = list(runs[0])
    for id in range(10):
        estimate, width = dense(name, policy, study.objective, problem.controls, *runs, planned=planned)
        upper, trial = estimate + 0.2 * width, study.ask()
        assert upper[problem.controls == trial.params["u"]] >= upper.max() - 1e-9
        planned.append(trial.params["u"])
        if id % 2:
            study.tell(trial, 1.0, state={"x": 1.0})
    estimate, width = dense(name, policy, study.objective, problem.controls, *runs)
    assert_predicts(study, problem.controls, estimate, 0.2 * width)
    assert "5 results wait for trial 12" in str(study.recommend())


@pytest.mark.parametrize("name", ["improved", "cvar"])
def test_a_continuous_space_is_searched_to_near_the_highest_upper_bound(problem, name):
    study, policy = problem.study(name, space={"u": kembo.Real(0, 1)}, width_scale=0.1)
    runs = problem.play(study, policy, 25)
    for t in (5, 15, 24):
        queries = np.append(np.linspace(0, 1, 1001), runs[0, t])
        estimate, width = dense(name, policy, study.objective, queries, *runs[:, :t])
        upper = estimate + 0.1 * width
        assert upper[-1] >= upper.max() - 2e-3 * np.ptp(upper)


@pytest.mark.parametrize("kernel", [Matern(0.15), Linear(1.5, offset=0.5)], ids=repr)
def test_phased_intervals_use_the_last_finished_phase_alone(problem, phased_rule, kernel):
    study, policy = problem.study(phased_rule, first_phase=5, control_kernel=kernel)
    runs = problem.play(study, policy, 5 * 63 + 20)
    last = runs[:, 5 * 31 : 5 * 63]
    assert_predicts(
        study, problem.controls, *dense(phased_rule, policy, study.objective, problem.controls, *last, phase=6)
    )


def test_a_phase_plays_the_largest_sigma_starting_from_nothing(problem):
    study, policy = problem.study("phased cvar", first_phase=10)
    u = problem.play(study, policy, 30)[0]
    for t in range(11, 30):
        embedding = kembo.ConditionalMeanEmbedding(policy.control_kernel, ridge=policy.control_ridge)
        embedding.update(u[10:t], u[10:t])
        assert embedding.sigma(u[t]) >= embedding.sigma(problem.controls).max() - 1e-9


@pytest.mark.parametrize(
    ("name", "other"), [("cvar", kembo.CVaR(tail=0.2)), ("mv", kembo.MeanVariance(aversion=3))], ids=str
)
def test_another_tail_or_aversion_needs_no_new_runs(problem, name, other):
    study, policy = problem.study(name)
    runs = problem.play(study, policy, 60)
    expected = dense(name, policy, other, problem.controls, *runs)
    assert assert_predicts(study, problem.controls, *expected, objective=other).kind == "certified"


@pytest.mark.parametrize("name", ["improved", "cvar", "mv"])
def test_nystrom_with_every_point_as_a_landmark_is_exact(problem, name):
    features = policies.Nystrom(40, state_ranges=[(-0.1, 1.1)])
    study, policy = problem.study(name, features=features)
    u, (x, y) = np.zeros(200), np.random.default_rng(0).integers(0, 257, (2, 200)) / 256
    for id in range(200):
        trial = study.ask()
        u[id] = trial.params["u"]
        study.tell(trial, y[id], state=[x[id]])
    expected = dense(name, policy, study.objective, problem.controls, u, x, y)
    assert assert_predicts(study, problem.controls, *expected).kind == "uncertified"
    assert_scores(study, *expected)


def test_fourier_features_approach_the_exact_rule(problem):
    study, policy = problem.study("improved")
    runs = problem.play(study, policy, 40)
    exact, errors = study.predict(problem.rows), []
    for count in (4, 400):
        rough, _ = problem.study("improved", features=policies.Fourier(count))
        for u, x, y in runs.T:
            rough.add({"u": u}, y, state={"x": x})
        errors.append(np.abs(rough.predict(problem.rows).upper / exact.upper - 1).max())
    assert errors[1] < 0.05 < errors[0]


def test_the_worked_example_of_the_estimate_through_the_state():
    def predict(value_norm, value_noise):
        policy = policies.ImprovedCMEUCB(
            control_kernel=SquaredExponential(0.5),
            state_kernel=SquaredExponential(0.3),
            control_ridge=0.1,
            state_ridge=0.2,
            value_norm=value_norm,
            embedding_norm=0,
            value_noise=value_noise,
            delta=0.2,
        )
        study = kembo.Study({"u": kembo.Real(0, 1)}, direction="maximize", policy=policy)
        for u, x, y in [(0, 0.1, 1), (0.5, 0.4, 2), (0.5, 0.7, 0.5)]:
            study.add({"u": u}, y, state=[x])
        found = study.predict([{"u": 0.75}])
        return found.estimate[0], found.upper[0] - found.estimate[0]

    sigma, s, control_gain, state_gain = 1.457979, 0.666283, 5.058944, 4.747846
    assert predict(0, 1) == pytest.approx((0.834557, sqrt(state_gain + 2 * log(10)) * s), rel=1e-6)
    assert predict(1, 0)[1] == pytest.approx(2 * sqrt(control_gain + 2 * log(10)) * sigma + sqrt(0.2) * s, rel=1e-6)


@pytest.mark.parametrize(
    ("weights", "values", "tail", "expected"),
    [([0.6, -0.5, 0.9], [0, 1, 3], 0.5, 1.4), ([0.1, 0.1], [1, 2], 0.5, 3), ([0.25] * 4, [1, 2, 3, 4], 0.375, 4 / 3)],
    ids=["not concave", "less weight than the tail", "a split atom"],
)
def test_the_worked_examples_of_cvar(weights, values, tail, expected):
    from kembo.embedding.smoother import ExactSmoother
    from kembo.policies.certified.estimators import LowerTail

    smoother = ExactSmoother(Matern(1), 1, np.zeros((0, 1)))
    estimator = LowerTail(smoother, tail=tail, low=0.0, high=4.0)
    for control, value in enumerate(values):
        estimator.add(smoother.add(np.array([float(control)])), value, np.zeros(0))
    assert estimator.at(np.array([weights])).value == pytest.approx([expected])


def test_tight_widths_use_a_known_norm_and_range(problem):
    study, policy = problem.study("tight known", mean_norm=1.5, function_range=(0, 1))
    runs = problem.play(study, policy, 20)
    same = policies.IGPUCB(
        control_kernel=policy.control_kernel, control_ridge=0.1, delta=0.2, mean_norm=1.5, value_noise=0.5
    )
    assert_predicts(study, problem.controls, *dense("tight igp", same, kembo.Mean(), problem.controls, *runs))


def test_kernels_see_logarithms_and_one_hot_choices(problem):
    kernel = Matern([2.0, 1.0, 3.0])
    space = {"rate": kembo.Real(1e-3, 10, log=True), "kind": kembo.Choice(["a", "b"])}
    study, _ = problem.study("igp", space=space, control_kernel=kernel)
    study.add({"rate": 0.01, "kind": "a"}, 1.0)
    expected = kernel([[log(0.01), 1, 0]], [[log(0.1), 0, 1]])[0] / (1 + 1.01)
    assert study.predict([{"rate": 0.1, "kind": "b"}]).estimate == pytest.approx(expected)
