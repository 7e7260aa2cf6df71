import json
import pickle
import sqlite3
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kembo
from kembo.inference import KELFI, ActiveKELFI

PRIOR = {"a": stats.norm(0, 2), "b": stats.uniform(-3, 6)}
OBSERVED = {"sum": 1.0, "gap": -0.5}
ACTIVE = ActiveKELFI(bandwidth=1, lengthscale=0.7, ridge=0.5, embedding_norm=1, delta=0.1, candidates=64)


def simulate(params, seed):
    noise = np.random.default_rng(seed).normal(0, 0.3, 2)
    return {"sum": params["a"] + params["b"] + noise[0], "gap": params["a"] - params["b"] + noise[1]}


def infer(simulator=simulate, prior=PRIOR, observed=OBSERVED, **options):
    return kembo.infer(simulator, prior, observed, **{"budget": 60, "seed": 0, **options})


def interrupted_after(count):
    calls = iter(range(count))

    def simulator(params, seed):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return simulate(params, seed)

    return simulator


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.table(), second.table(), check_exact=True)
    pd.testing.assert_frame_equal(first.sample(20, seed=1), second.sample(20, seed=1), check_exact=True)


@pytest.fixture(scope="module")
def posterior():
    return infer(budget=150)


@pytest.mark.parametrize("method", [None, KELFI(), ACTIVE])
def test_a_resumed_inference_equals_one_that_was_never_stopped(tmp_path, method):
    options = {"budget": 60, "method": method, "path": tmp_path / "runs.db"}
    for count in (10, 35):
        with pytest.raises(KeyboardInterrupt):
            infer(interrupted_after(count), **options)
    resumed = infer(interrupted_after(15), **options, seed=None)
    assert_same(resumed, infer(method=method))
    assert_same(resumed, infer(interrupted_after(0), **options))


def test_parallel_runs_give_the_serial_posterior():
    serial = infer()
    with ThreadPoolExecutor(4) as threads:
        assert_same(infer(executor=threads), serial)
    prior = {"a": stats.norm()}
    results = [infer(lambda p, seed: [p["a"] + seed / 2**31], prior, [0.5], budget=40, workers=n) for n in (1, 2)]
    assert_same(*results)


def test_a_larger_budget_keeps_the_runs_and_adds_to_them_near_the_posterior(tmp_path):
    before = infer(interrupted_after(60), path=tmp_path / "runs.db").table()
    after = infer(interrupted_after(30), path=tmp_path / "runs.db", budget=90).table()
    pd.testing.assert_frame_equal(after[:60], before)
    assert len(after) == 90 and after.a[60:].std() < 0.6


def test_looking_at_an_unfinished_file_changes_nothing_in_it(tmp_path):
    path = tmp_path / "runs.db"
    with pytest.raises(KeyboardInterrupt):
        infer(interrupted_after(35), path=path)
    before = path.read_bytes()
    assert str(infer(None, budget=0, path=path)).startswith("Posterior from 35 simulations")
    with pytest.warns(UserWarning, match="another observation"):
        infer(None, observed={"sum": 0.8, "gap": -0.4}, budget=0, path=path)
    assert path.read_bytes() == before


def test_looking_at_a_file_that_is_not_there_says_so(tmp_path):
    with pytest.raises(FileNotFoundError, match="no inference at .*typo.db"):
        infer(None, budget=0, path=tmp_path / "typo.db")


def test_runs_held_up_by_an_unfinished_one_are_not_dropped_in_silence(tmp_path, posterior):
    with pytest.raises(KeyboardInterrupt):
        infer(interrupted_after(20), path=tmp_path / "runs.db")
    with pytest.warns(UserWarning, match="10 simulations are not used"):
        infer(None, budget=0, path=tmp_path / "runs.db", simulations=posterior.table()[-10:])


@pytest.mark.parametrize(
    ("method", "stored"),
    [(None, {"name": "default"}), (KELFI(bandwidth=(1, 2)), {"name": "KELFI", "bandwidth": [1, 2]})],
)
@pytest.mark.filterwarnings("error:.*was made with another")
def test_a_file_describes_its_inference_as_documented(tmp_path, method, stored):
    for _ in range(2):
        infer(budget=20, method=method, path=tmp_path / "runs.db")
    with closing(sqlite3.connect(tmp_path / "runs.db")) as connection:
        (body,) = connection.execute("SELECT body FROM descriptions ORDER BY position DESC").fetchone()
    description = json.loads(body)["description"]
    assert description.pop("simulators")["search"].keys() == {"code", "data", "python", "since"}
    assert description == {
        "prior": {"a": ["-4", "0", "4"], "b": ["-2.86349921", "0", "2.86349921"]},
        "observed": OBSERVED,
        "method": stored,
        "seed": 0,
        "plan": {"budget": 20, "imported": 0, "given": 0, "planned": 20},
    }


def test_a_file_is_reused_for_other_observed_data_with_a_warning(tmp_path):
    infer(interrupted_after(60), path=tmp_path / "runs.db")
    with pytest.warns(UserWarning, match="another observation.*0 more"):
        other = infer(interrupted_after(0), observed={"gap": 1.0, "sum": -2.0}, path=tmp_path / "runs.db")
    assert other.summary()["mean"].to_list() == pytest.approx([-0.5, -1.5], abs=0.25)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "its seed is 0"),
        ({"observed": {"sum": 1}}, "missing 'gap'"),
        ({"prior": {"a": PRIOR["a"]}}, "'b'"),
    ],
)
def test_the_file_of_another_inference_is_left_untouched(tmp_path, change, message):
    path = tmp_path / "runs.db"
    infer(path=path, budget=20)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        infer(path=path, **change)
    assert path.read_bytes() == before


def test_simulations_serve_other_observed_data_without_a_simulator():
    table = infer(budget=500).table()
    other = infer(None, observed={"sum": 0.0, "gap": 0.5}, budget=0, simulations=table).summary()
    assert other["mean"].to_list() == pytest.approx([0.25, -0.25], abs=0.1)
    assert other.sd.to_list() == pytest.approx([0.3 / 2**0.5] * 2, rel=0.25)


def test_a_table_file_is_read_as_people_save_it_and_counted_once(tmp_path, posterior):
    table = posterior.table()[["gap", "b", "sum", "a"]][:40].rename(columns={"sum": "Sum "})
    table.loc[3, "gap"] = np.nan
    (tmp_path / "runs.csv").write_text("Pilot runs\n\n" + table.to_csv(sep=";", decimal=",", index=False))
    options = {"budget": 30, "simulations": tmp_path / "runs.csv", "path": tmp_path / "runs.db"}
    first = infer(interrupted_after(30), **options)
    assert first.table().status.value_counts().to_dict() == {"done": 69, "failed": 1}
    assert first.table().a[:40].to_list() == table.a.to_list()
    assert_same(infer(interrupted_after(0), **options), first)


def test_a_row_with_an_infinite_reading_that_is_not_needed_is_counted_once(tmp_path, posterior):
    table = posterior.table()[:20].copy()
    table.loc[3, "gap"] = np.inf
    options = {"observed": {"sum": 1.0, "gap": np.nan}, "simulations": table, "path": tmp_path / "runs.db"}
    for _ in range(2):
        assert infer(None, budget=0, **options).table().status.to_list() == ["done"] * 20


def test_a_bad_cell_is_named_and_nothing_is_written(tmp_path):
    (tmp_path / "runs.csv").write_text("a,b,sum,gap\n1,2,3,4\n1,2,oops,4\n")
    with pytest.raises(ValueError, match="C3"):
        infer(simulations=tmp_path / "runs.csv", path=tmp_path / "runs.db")
    assert not (tmp_path / "runs.db").exists()


def test_simulations_outside_the_prior_are_left_out_with_a_warning(posterior):
    with pytest.warns(UserWarning, match="outside the prior's support"):
        narrower = infer(None, {**PRIOR, "b": stats.uniform(0.5, 2)}, budget=0, simulations=posterior.table())
    assert narrower.sample(200, seed=0).b.min() > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prior": {"a": stats.poisson(3)}, "method": KELFI()}, "'a', which is discrete"),
        ({"prior": {"a": stats.poisson(-1)}}, "invalid arguments"),
        ({"prior": {"a": 1.0}}, "nothing to infer"),
        ({"prior": {"a": "fast", "b": stats.norm()}}, "must be a number, or"),
        ({"prior": {("a", "b"): stats.norm()}}, "must have 2 variables"),
        ({"prior": {("a", "b"): stats.dirichlet([1] * 4)}}, "has 4 shares"),
        ({"prior": {("a", "b"): stats.multinomial(3, [0.5, 0.5])}}, "rvs and logpdf"),
        ({"prior": {("a", "b"): stats.multivariate_normal([0, 0], np.ones((2, 2)), True)}}, "no density"),
        ({"prior": {("a", "b"): stats.dirichlet([1, 1]), "a": stats.norm()}}, "'a' has two priors"),
        ({"prior": {"a": stats.norm}}, "not frozen"),
        ({"prior": {"a": stats.norm([0, 1], 1)}}, "array arguments"),
        ({"prior": {"a": stats.uniform(1, 0)}}, "no width"),
        ({"prior": {"a": stats.multivariate_normal([0, 0])}}, "one variable"),
        ({"prior": {"a": kembo.Real(0, 1)}}, "SciPy distribution"),
        ({"prior": stats.norm()}, "must map"),
        ({"prior": {"seed": stats.norm()}}, "a parameter cannot be called 'seed'"),
        ({"prior": {1: stats.norm()}}, "a parameter's name must be text"),
        ({"prior": {"a": stats.Normal(mu=1, sigma=2)}}, r"newer random variables.*norm\(mu, sigma\)"),
        ({"prior": {"a": stats.exp(stats.Uniform(a=0, b=1))}}, "newer random variables"),
        ({"prior": {"a": stats.vonmises(1)}}, "use vonmises_line"),
        ({"observed": "data.csv"}, "must map names to numbers.*'data.csv'"),
        ({"observed": {"sum": np.inf, "gap": 0}}, "'sum' is inf"),
        ({"observed": {"sum": np.nan}}, "at least one statistic that is not missing"),
        ({"observed": {"sum": [1, "2"]}}, "each entry of 'sum' in observed must be a number"),
        ({"observed": {"sum": [[1, 2], [3]]}}, "rows of different lengths"),
        ({"observed": {"sum": [1], "sum[0]": 2}}, "also that of an array's entry"),
        ({"observed": np.zeros((2000, 2000))}, "the limit is 1,000,000"),
        ({"observed": np.zeros(6000), "budget": 9000}, "limit of 50,000,000 numbers in all"),
        ({"summarise": "mean"}, "summarise must be a function"),
        ({"summarise": lambda data: None}, r"summarise\(observed\) must map"),
        ({"rerun": 3}, "rerun must be"),
        ({"observed": []}, "at least one"),
        ({"budget": 5}, "at least 13 simulations"),
        ({"budget": 6000, "method": KELFI()}, "2 to 5000"),
        ({"method": KELFI(bandwidth=[1, 2, 3])}, "one for each of sum, gap"),
        ({"method": "abc"}, "method must be"),
        ({"simulator": None}, "must be callable"),
        ({"executor": 4}, "executor must be"),
        ({"workers": 0}, "workers must be at least 1"),
    ],
)
def test_bad_arguments_are_refused_before_anything_is_run_or_written(tmp_path, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        infer(**{"simulator": interrupted_after(0), **options}, path=tmp_path / "runs.db")
    assert not list(tmp_path.iterdir())


def test_a_simulator_with_other_statistics_is_stopped_early_with_the_cause():
    with pytest.raises(kembo.KeepsFailing, match="first 10 runs.*missing 'gap'"):
        infer(lambda params, seed: {"sum": 0})


@pytest.mark.parametrize("result", [None, kembo.Outcome(1.0, state=OBSERVED)])
def test_a_simulator_that_returns_no_statistics_is_told_what_to_return(result):
    with pytest.raises(kembo.KeepsFailing, match="first 10 runs.*must map names to numbers"):
        infer(lambda params, seed: result)


def test_a_simulator_that_never_succeeds_gives_no_posterior():
    with pytest.raises(kembo.KeepsFailing, match="gap was nan"):
        infer(lambda params, seed: {"sum": 0, "gap": np.nan})


def test_a_prior_that_mostly_fails_on_purpose_is_still_searched():
    def fragile(params, seed):
        if abs(params["b"] - 0.75) > 0.25:
            raise kembo.Failed("unstable")
        return simulate(params, seed)

    summary = infer(fragile, budget=250).summary()
    assert summary.lower["b"] > 0.4 and summary.upper["b"] < 1.1
    assert summary["mean"]["a"] == pytest.approx(0.25, abs=0.15)


def test_an_unreachable_statistic_draws_a_warning_that_names_it():
    with pytest.warns(UserWarning, match="beyond anything simulated") as caught:
        infer(lambda params, seed: {**simulate(params, seed), "share": seed / 2**31}, observed={**OBSERVED, "share": 3})
    assert "share is 3" in str(caught[0].message)


def test_statistics_that_are_reachable_one_by_one_but_not_together_draw_a_warning():
    def twice(params, seed):
        return params["a"] + np.random.default_rng(seed).normal(0, 0.1, 2)

    with pytest.warns(UserWarning, match="taken together"):
        infer(twice, {"a": PRIOR["a"]}, [-1, 1], budget=100)
    with warnings.catch_warnings(action="error"):
        infer(twice, {"a": PRIOR["a"]}, [0.9, 1.1], budget=100)


def test_the_density_integrates_to_one_and_has_the_moments_of_the_draws(posterior):
    a, b = np.meshgrid(np.linspace(-1.5, 2, 71), np.linspace(-1, 2.5, 71))
    mass = np.exp(posterior.log_density({"a": a.ravel(), "b": b.ravel()})) * 0.05**2
    draws = posterior.sample(4000, seed=0)
    assert mass.sum() == pytest.approx(1, abs=0.02)
    assert mass @ b.ravel() / mass.sum() == pytest.approx(draws.b.mean(), abs=0.02)
    assert draws.duplicated().mean() < 0.02
    assert posterior.log_density({"b": 4, "a": 0}) == [-np.inf]


def test_the_density_takes_a_slice_or_a_row_of_the_table(posterior):
    rows = [{"a": a, "b": 0.7} for a in (0.1, 0.3)]
    assert posterior.log_density({"a": np.array([0.1, 0.3]), "b": 0.7}).tolist() == posterior.log_density(rows).tolist()
    table = posterior.table()
    assert posterior.log_density(table.iloc[-1]) == pytest.approx(posterior.log_density(table)[-1:])
    with pytest.raises(ValueError, match="unknown 'c'"):
        posterior.log_density({"a": 0, "b": 0, "c": 0})


def test_a_truth_without_names_is_refused(posterior):
    with pytest.raises(TypeError, match="truth must map"):
        posterior.plot(truth=[0.25, 0.75])


def test_the_maximum_likelihood_solves_the_noiseless_equations(posterior):
    assert posterior.maximum_likelihood() == pytest.approx({"a": 0.25, "b": 0.75}, abs=0.08)


def test_the_predictive_check_flags_only_the_statistic_that_is_off(posterior):
    def biased(params, seed):
        result = simulate(params, seed)
        return {**result, "gap": result["gap"] + 3}

    check = posterior.check(biased, seed=0)
    assert check.p_value["sum"] > 0.3 and check.p_value["gap"] < 0.02
    assert check.upper["sum"] - check.lower["sum"] == pytest.approx(2 * 1.645 * 0.3 * 2**0.5, rel=0.25)


def test_the_arviz_groups_hold_one_chain_of_the_same_draws(posterior):
    groups = posterior.for_arviz(50, seed=2)
    assert groups["posterior"]["b"].tolist() == [posterior.sample(50, seed=2).b.to_list()]
    assert groups["observed_data"] == {"sum": [1.0], "gap": [-0.5]}


def test_the_pair_plot_keeps_names_as_text():
    prior = {"$\\oops$": stats.loguniform(0.01, 100), "b": stats.norm()}
    figure = infer(lambda p, seed: [p["b"] + seed / 2**31], prior, [0.5], budget=20).plot(truth={"b": 0})
    assert figure._repr_png_().startswith(b"\x89PNG")  # as a notebook shows it
    assert [(axes.get_xlabel(), axes.get_xscale()) for axes in figure.axes[1:]] == [
        ("$\\oops$", "log"),
        ("b", "linear"),
    ]


def test_a_posterior_survives_pickling(posterior):
    assert_same(pickle.loads(pickle.dumps(posterior)), posterior)
