"""Peaks, parameters that the data leave alone, failures, and one fit after another."""

import pickle

import numpy as np
import pytest
from scipy import stats

import kembo
from kembo.inference.marginals import Marginal

QUIET = {"seed": 0, "progress": False}


def noisy(params, seed):
    return np.random.default_rng(seed).normal([params["t"]], 0.5)


def shares(draws, prior, **kind):
    found = Marginal("t", draws, prior, **{"whole": False, "log": False} | kind).described(0.9)
    return [peak.share for peak in found.peaks]


@pytest.mark.parametrize("shape", [stats.norm(), stats.uniform(), stats.cauchy(), stats.expon(), stats.poisson(2)])
def test_chance_makes_no_second_peak(shape):
    samples = shape.rvs((20, 4000), random_state=0).astype(float)
    assert all(shares(draws, samples[0]) == [1] for draws in samples)


def test_peaks_of_very_different_widths_and_of_whole_numbers_get_their_shares():
    rng = np.random.default_rng(0)
    draws = np.r_[rng.normal(0, 0.001, 400), rng.normal(10, 1, 2600), rng.normal(100, 10, 1000)]
    assert shares(draws, rng.uniform(-10, 200, 4000)) == pytest.approx([0.1, 0.65, 0.25], abs=0.01)
    days = np.repeat([3.0, 4.0, 6.0], [800, 2000, 1200])
    assert shares(days, rng.integers(1, 20, 4000).astype(float), whole=True) == [0.7, 0.3]


def test_an_angle_at_both_ends_of_its_range_has_two_peaks_and_an_idle_parameter_a_note():
    def compass(params, seed):
        angle = np.radians(params["angle"])
        return np.random.default_rng(seed).normal([np.cos(angle), np.sin(angle)], 0.2)

    prior = {"angle": stats.uniform(0, 360), "idle": stats.loguniform(1, 100), "size": 3}
    posterior = kembo.infer(compass, prior, [1, -0.1], budget=300, **QUIET)
    found = posterior.findings()
    low, high = found.parameters["angle"].peaks
    assert low.upper < 40 and high.lower > 320 and low.share == pytest.approx(stats.norm.cdf(-0.5), abs=0.12)
    assert posterior.summary().peaks.to_list() == [2, 1, 1]
    assert f"angle, a peak of {high.share:.0%}" in str(posterior)
    assert [each.informed for each in found.parameters.values()] == [True, False, False]
    assert "little or nothing about 'idle' on its own" in found.notes[-1]


class Unstable(Exception):
    pass


def breaking(error):
    def simulate(params, seed):
        if 0.2 < params["t"] < 0.7:
            raise error
        return noisy(params, seed)

    return simulate


@pytest.mark.parametrize("error", [KeyError("typo"), Unstable("oh")], ids=repr)
def test_a_bug_in_one_region_does_not_move_the_posterior_even_through_a_table(error):
    problem = {"t": stats.norm()}, [0.5]
    with pytest.warns(UserWarning, match=rf"by accident \(.*{type(error).__name__}.*% of the posterior"):
        first = kembo.infer(breaking(error), *problem, budget=150, **QUIET)
        second = kembo.infer(None, *problem, budget=0, simulations=first.table(), **QUIET)
    for posterior in (first, second):
        assert posterior.sample(2000, seed=0).t.between(0.2, 0.7).mean() == pytest.approx(0.42, abs=0.08)


@pytest.mark.filterwarnings("error")
def test_a_failure_on_purpose_is_evidence_and_the_answer_says_how_much():
    simulate = breaking(kembo.Failed("OverflowError: too fast"))
    posterior = kembo.infer(simulate, {"t": stats.norm()}, [0.5], budget=200, **QUIET)
    assert posterior.sample(2000, seed=0).t.between(0.25, 0.65).mean() < 0.03
    assert "on purpose" in posterior.notes[0]
    assert int(posterior.notes[0].partition("about ")[2][:2]) == pytest.approx(18, abs=2)  # percent of the prior


@pytest.mark.filterwarnings("ignore")
def test_every_failure_is_accounted_for():
    def fragile(params, seed):
        if seed % 2:
            raise (kembo.Failed if seed % 3 else OSError)(f"{'abcdefghijklm'[seed % 13]} at {seed}")
        return noisy(params, seed)

    posterior = kembo.infer(fragile, {"t": stats.norm()}, [0.5], budget=80, **QUIET)
    causes, seeds = posterior.findings().failures, posterior.table().seed
    assert sum(each.runs for each in causes if each.evidence) == (seeds % 6).isin([1, 5]).sum()
    assert sum(each.runs for each in causes if not each.evidence) == (seeds % 6 == 3).sum()


def test_a_model_that_cannot_fit_is_not_said_to_err_on_the_wide_side():
    def level(params, seed):
        return np.random.default_rng(seed).normal(params["t"], 0.1, 60)

    with pytest.warns(UserWarning, match="narrow and wrong"):
        posterior = kembo.infer(level, {"t": stats.norm()}, np.linspace(-2, 2, 60), budget=100, **QUIET)
    assert not any("wide" in note.replace("widen the prior", "") for note in posterior.notes)


def test_two_fits_in_turn_give_the_posterior_and_the_evidence_of_both_readings():
    def square(params, seed):
        assert type(params["n"]) is int and params["unit"] == 2
        return np.random.default_rng(seed).normal([params["t"] ** 2, params["n"]], 0.4)

    def line(params, seed):
        return np.random.default_rng(seed).normal([params["t"], params["n"], params["new"]], [2, 0.6, 0.5])

    first = kembo.infer(square, {"unit": 2, "t": stats.norm(), "n": stats.randint(0, 5)}, [2, 1.4], budget=400, **QUIET)
    prior = {"new": stats.norm(), ("t", "n", "unit"): first}
    second = pickle.loads(pickle.dumps(kembo.infer(line, prior, [1, 2, 0], budget=300, **QUIET)))
    t, n = np.meshgrid(np.linspace(-3, 3, 601), np.arange(5))
    before = stats.norm.pdf(t) * stats.norm.pdf(2, t**2, 0.4) * stats.norm.pdf(1.4, n, 0.4)
    after = before / before.sum() * stats.norm.pdf(1, t, 2) * stats.norm.pdf(2, n, 0.6)
    draws = second.sample(2000, seed=0)
    assert (draws.t > 0).mean() == pytest.approx(after[t > 0].sum() / after.sum(), abs=0.1)
    assert (draws.n == 2).mean() == pytest.approx(after[2].sum() / after.sum(), abs=0.12)
    assert second.log_evidence == pytest.approx(np.log(after.sum() * stats.norm.pdf(0, 0, 1.25**0.5)), abs=0.3)
    with pytest.raises(ValueError, match="under all of those names"):
        kembo.infer(line, {"t": first}, [1, 2, 0], budget=50)


def test_the_odds_of_a_count_in_the_far_tail_are_not_understated():
    """Whether a change came a day later turns on the chance of a high count at a low rate."""
    rng = np.random.default_rng(1)
    rates = np.r_[rng.uniform(1.5, 3.5, 100), rng.uniform(3.5, 12, 500)]
    runs, prior = {"rate": rates, "x0": rng.poisson(rates)}, {"rate": stats.uniform(1.5, 10.5)}
    posterior = kembo.infer(None, prior, [9], budget=0, simulations=runs, **QUIET)
    low, high = posterior.log_density({"rate": [3.5, 9]})
    assert low - high == pytest.approx(stats.poisson.logpmf(9, 3.5) - stats.poisson.logpmf(9, 9), abs=0.6)
