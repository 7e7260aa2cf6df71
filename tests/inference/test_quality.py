"""What a fit says of itself."""

import numpy as np
import pytest
from scipy import stats

import kembo
from kembo.inference.diagnostics import overall_p_value

pytestmark = pytest.mark.filterwarnings("error")

QUIET = {"seed": 0, "progress": False}
TIMES = np.linspace(0, 1, 50)


def simulate(params, seed, noise=0.3):
    assert type(params["step"]) is int and params["unit"] == 0.5
    centre = [params["unit"] * params["step"], params["sand"], params["clay"]]
    return np.random.default_rng(seed).normal(centre, [noise, noise / 3, noise / 3])


@pytest.fixture(scope="module")
def posterior():
    prior = {"step": stats.poisson(4), "unit": 0.5, ("sand", "clay"): stats.dirichlet([1, 1, 1])}
    return kembo.infer(simulate, prior, [1.2, 0.6, 0.45], budget=300, **QUIET)


def test_discrete_constant_and_joint_priors_give_the_exact_posterior_and_evidence(posterior):
    steps, sand, clay = np.arange(20), *np.meshgrid(*[np.arange(0.0025, 1, 0.005)] * 2)
    masses = stats.poisson.pmf(steps, 4) * stats.norm.pdf(1.2, steps / 2, 0.3)
    shares = 2 * (sand + clay < 1) * stats.norm.pdf(0.6, sand, 0.1) * stats.norm.pdf(0.45, clay, 0.1) * 0.005**2
    draws = posterior.sample(2000, seed=0)
    assert np.bincount(draws.step, minlength=20) / 2000 == pytest.approx(masses / masses.sum(), abs=0.06)
    assert draws.sand.mean() == pytest.approx(np.sum(shares * sand) / shares.sum(), abs=0.02)
    assert (draws.sand + draws.clay).max() <= 1 and posterior.notes == ()
    assert posterior.log_evidence == pytest.approx(np.log(masses.sum() * shares.sum()), abs=0.3)


def test_predictive_runs_are_the_simulators_own_at_posterior_draws(posterior):
    runs = posterior.predict(simulate, 20, **QUIET)
    assert runs.sand.to_list() == posterior.sample(20, seed=0).sand.to_list()
    assert runs.x0.to_list() == [simulate(row, row["seed"])[0] for row in runs.to_dict("records")]


def test_calibration_passes_the_fitted_simulator_and_fails_a_noisier_one(posterior):
    right = posterior.calibrate(simulate, **QUIET)
    assert right.coverage.to_list() == pytest.approx([0.9] * 3, abs=0.06) and right.p_value.min() > 0.01
    wrong = posterior.calibrate(lambda params, seed: simulate(params, seed, 0.7), **QUIET)
    assert wrong.coverage.max() < 0.8 and wrong.p_value.min() < 0.001


def test_the_overall_p_value_is_uniform_under_the_model_and_finds_a_shallow_dip():
    rng = np.random.default_rng(0)
    chances = [overall_p_value(rows[0], rows[1:]) for rows in rng.exponential(size=(150, 40, 12)).cumsum(axis=2)]
    assert stats.kstest(chances, "uniform").statistic < 0.12
    rows = rng.normal(size=(200, 100))
    assert overall_p_value(rows[0] - 1.5 * (np.abs(np.arange(100) - 50) < 8), rows[1:]) < 0.02


def test_a_dip_that_the_summaries_miss_draws_a_warning():
    def line(params, seed):
        return np.random.default_rng(seed).normal(params["slope"] * TIMES)

    observed = line({"slope": 2}, 1) - 2.5 * (np.abs(TIMES - 0.3) < 0.08)
    with pytest.warns(UserWarning, match="does not reproduce"):
        kembo.infer(line, {"slope": stats.norm(0, 3)}, observed, budget=200, **QUIET)


def test_a_statistic_that_is_rare_at_every_parameter_draws_a_warning():
    def pair(params, seed):
        return np.random.default_rng(seed).normal([params["t"], 0])

    with pytest.warns(UserWarning, match="rarer than 99%"):
        kembo.infer(pair, {"t": stats.norm()}, [0, 3.4], budget=400, **QUIET)


def test_old_runs_that_miss_the_posterior_draw_a_warning():
    rng = np.random.default_rng(0)
    places = np.r_[rng.normal(0, 0.1, 150), np.linspace(-3, 3, 15)]
    runs = {"t": places, "x0": rng.normal(np.exp(places), 0.1)}
    with pytest.warns(UserWarning, match="do not cover it"):
        kembo.infer(None, {"t": stats.uniform(-3, 6)}, [8.0], budget=0, simulations=runs, **QUIET)


def test_a_curve_without_noise_is_fitted_as_by_least_squares_and_has_no_evidence():
    observed = np.random.default_rng(0).normal(3 * TIMES, 0.2)
    with pytest.warns(UserWarning, match="no noise.*add measurement error"):
        posterior = kembo.infer(
            lambda p, _: p["slope"] * TIMES, {"slope": stats.uniform(0, 9)}, observed, budget=150, **QUIET
        )
    (mean, sd), size = posterior.summary().loc["slope", ["mean", "sd"]], np.linalg.norm(TIMES)
    assert (mean, sd) == pytest.approx((observed @ TIMES / size**2, 0.2 / size), abs=0.025)
    with pytest.raises(ValueError, match="no density"):
        _ = posterior.log_evidence


def test_only_the_runs_lost_to_an_outage_are_run_again(tmp_path):
    calls = []

    def fragile(params, seed):
        calls.append(seed)
        if 5 < len(calls) <= 9:
            raise OSError("the disk is away")
        return [params["t"] + seed / 2**31 if seed % 7 else np.nan]

    problem, options = (fragile, {"t": stats.norm()}, [0.5]), {"budget": 30, "path": tmp_path / "runs.db", **QUIET}
    with pytest.warns(UserWarning, match="4 simulations failed by accident .OSError"):
        kembo.infer(*problem, **options)
    table = kembo.infer(*problem, rerun="OSError", **options).table()
    assert calls[30:] == calls[5:9] and set(table.reason) == {"", "x0 was nan"}


def test_a_threshold_within_the_posterior_is_kept_sharp_and_draws_a_warning():
    rng = np.random.default_rng(0)
    places = rng.random(500)
    runs = {"t": places, "x0": rng.normal(places > 0.6, 0.25)}
    with pytest.warns(UserWarning, match=r"jumps as 't' passes about 0\.(6|59)"):
        posterior = kembo.infer(None, {"t": stats.uniform()}, [0.58], budget=0, simulations=runs, **QUIET)
    below, above = posterior.log_density({"t": [0.59, 0.61]})
    assert above - below == pytest.approx((0.58**2 - 0.42**2) / 2 / 0.25**2, abs=0.6)
