import math
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import kembo
from kembo import Censored
from kembo.policies.goal import results
from kembo.study.study import snapshot, tell_table
from kembo.tables import write_sheet

BOUNDS = [Censored(at_least=18), Censored(at_most=-1 / 3), Censored(at_least=-2, at_most=5e-7)]


def normal(*key):
    return np.random.default_rng(key).normal()


def told(study):
    for bound in BOUNDS:
        study.tell(study.ask(), bound, state={"pH": 7})
        study.add({"x": 0.5}, kembo.Outcome(3.0, state={"pH": bound}))
    return study


def version(path):
    with closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


@pytest.mark.parametrize("bounds", [{}, {"at_least": math.nan}, {"at_most": "1"}, {"at_least": 2, "at_most": 1}])
def test_bounds_that_bound_nothing_are_refused(bounds):
    with pytest.raises((TypeError, ValueError), match="at_"):
        Censored(**bounds)


def test_bounds_reopen_as_bounds_and_only_they_raise_the_format(path):
    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", path=path)
    study.add({"x": 0}, 18.0)
    assert version(path) == 1
    study.add({"x": 0}, BOUNDS[0], state=[1, BOUNDS[1]])
    table = kembo.Study.open(path).table()
    assert (version(path), table.value.tolist(), table.x1[1]) == (2, [18, BOUNDS[0]], BOUNDS[1])
    study.tell(1, BOUNDS[0], state=[1, BOUNDS[1]])
    with pytest.raises(ValueError, match="already told as >18"):
        study.tell(1, 18)
    study.retract(1)
    study.tell(1, 19)
    assert study.table().value.tolist() == [18, 19]


def test_a_simulator_that_starts_to_censor_has_changed(make_study):
    study = make_study()
    study.optimize(lambda params, seed: 18.0, budget=2, progress=False)
    with pytest.raises(ValueError, match="which gave 18, gave >18"):
        study.optimize(lambda params, seed: kembo.Censored(at_least=18), budget=3, progress=False)


def test_a_model_is_given_each_bound_and_its_side(make_study):
    study = make_study()
    wide, narrow = Censored(at_least=8, at_most=1000), Censored(at_least=2, at_most=3)
    for each in (1, 9, Censored(at_least=4), Censored(at_most=5), wide, narrow):
        study.add({"x": 0}, each, state={"a": each, "b": 1})
    with snapshot(study) as now:
        for of in (None, "a"):
            found = results(now.history, of)
            assert (found.values.tolist(), found.sides.tolist()) == ([1, 9, 4, 5, 8, 2.5], [0, 0, 1, -1, 1, 0])
        assert results(now.history, lambda state: state["a"] > 3).missing.tolist() == [2, 3, 4, 5]
        assert np.isnan(now.history.states).sum(axis=0).tolist() == [4, 0]


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_bounds_survive_a_sheet_and_are_known_again(make_study, tmp_path, suffix):
    study, copy, path = told(make_study()), make_study(seed=1), tmp_path / f"all.{suffix}"
    with snapshot(study) as now:
        write_sheet(path, now.sheet(range(6), value="value"))
    assert tell_table(study, path, value="value", state=(), repeats=None, correct=False) == {"known": 6}
    assert [copy.add_table(path, value="value", state=["pH"]) for _ in range(2)] == [6, 0]
    assert copy.table()[["value", "pH"]].equals(study.table()[["value", "pH"]])
    assert study.add_table(study.table(), value="value", state=["pH"]) == 0


@pytest.mark.parametrize("column", ["value", "pH"])
def test_a_number_that_becomes_a_bound_is_a_correction(make_study, tmp_path, column):
    study, path = make_study(), tmp_path / "lab.csv"
    table = pd.DataFrame({"x": [0.1, 0.2, 0.3], "value": ["1.2345", "2.3456", "18"], "pH": ["6.1", "7.2", "18"]})
    table.to_csv(path, index=False)
    study.add_table(path, value="value", state=["pH"])
    table.loc[2, column] = ">18"
    table.to_csv(path, index=False)
    with pytest.raises(ValueError, match="trial 2"):
        study.add_table(path, value="value", state=["pH"])
    tell_table(study, path, value="value", state=["pH"], repeats=None, correct=True)
    assert study.table().query("status == 'done'")[column].tolist()[2:] == [BOUNDS[0]]


def test_runs_that_stop_at_the_same_bound_are_not_taken_for_each_other(make_study, tmp_path):
    study = make_study()
    for day in "ab":
        (tmp_path / f"{day}.csv").write_text("x,value\n" + "0.1,>18.3719\n0.2,>18.3719\n" * 3)
    assert study.add_table(tmp_path / "a.csv", value="value", repeats="independent") == 6
    with pytest.raises(ValueError, match="could hold new runs or recorded ones"):
        study.add_table(tmp_path / "b.csv", value="value", repeats="independent")


def test_an_average_with_a_bound_in_it_is_a_bound(make_study):
    study, table = make_study(), {"x": [0.1, 0.1, 0.2], "value": [">1", "0.5", "0.7123"], "pH": ["<2", ">12", "7"]}
    assert [study.add_table(table, value="value", state=["pH"], repeats="average", new=False) for _ in "ab"] == [2, 0]
    assert study.table().value[0] == Censored(at_least=0.75) and math.isnan(study.table().pH[0])
    with pytest.raises(ValueError, match="no average"):
        make_study().add_table(table, value="pH", repeats="average")


def test_the_best_draw_is_never_a_bound(make_study):
    study = make_study(policy=None)
    for x in (0, 0.1, 0.2):
        study.add({"x": x}, Censored(at_most=0.3))
    best = study.recommend()
    assert math.isnan(best.best_draw) and "draw" not in str(best)
    for x in (0.5, 0.7, 0.9):
        study.add({"x": x}, x)
    best = study.recommend()
    assert (best.best_draw, best.best_draw_params) == (0.5, {"x": 0.5})
    assert "3 gave only a bound" in str(best) and "best exact draw: 0.5" in str(best)


def test_the_report_draws_bounds_hollow_and_says_so(make_study):
    study = make_study(policy=None)
    for x in np.linspace(0, 1, 8):
        study.add(
            {"x": x}, Censored(at_least=0.7) if x > 0.7 else x, state={"pH": Censored(at_most=2) if x == 0 else x}
        )
    for plot, count in (
        (kembo.report.plot_progress, 3),
        (kembo.report.plot_states, 4),
        (kembo.report.plot_held_out, 3),
    ):
        hollow = [each for each in plot(study).axes[0].collections if not len(each.get_facecolors())]
        assert sum(len(each.get_offsets()) for each in hollow) == count
    page = kembo.report.to_html(study)
    assert (
        "A hollow dot is a censored result" in page and "Only a bound on the value is known in 3 of the runs." in page
    )


def test_a_certified_rule_and_an_inference_refuse_a_bound(make_study):
    kernel = kembo.kernels.SquaredExponential(0.3)
    policy = kembo.policies.IGPUCB(control_kernel=kernel, control_ridge=1, delta=0.1, mean_norm=1, value_noise=0.1)
    study = make_study(policy=policy)
    study.add({"x": 0.5}, BOUNDS[0])
    for call in (study.ask, study.recommend):
        with pytest.raises(ValueError, match="trial 0 has a censored result"):
            call()
    with pytest.raises(kembo.KeepsFailing, match="must be a number, got Censored"):
        kembo.infer(lambda params, seed: {"y": BOUNDS[0]}, {"a": stats.norm()}, {"y": 1}, budget=40, progress=False)


def confirmed(slow, objective, *, limit=None):
    """The setting is cut off at 18 minutes. Its baseline takes 10."""

    def duration(params, seed):
        minutes = slow(seed) if params["x"] else 10 + normal(seed, 1)
        return Censored(at_least=18) if minutes > 18 else minutes

    limits = [kembo.OutcomeConstraint(objective, at_most=limit)]
    study = kembo.Study({"x": kembo.Int(0, 1)}, direction="minimize", objective=objective, constraints=limits, seed=0)
    return study.confirm(duration, budget=80, params={"x": 1}, against={"x": 0}, progress=False)


@pytest.mark.parametrize(
    ("objective", "limit", "verdicts"),
    [
        (kembo.Mean(), 12, ("undecided", "undecided")),
        (kembo.MeanVariance(aversion=0.01), 12, ("undecided", "undecided")),
        (kembo.Probability(above=30), 0.01, ("undecided", "undecided")),
        (kembo.Probability(above=18), 0.01, ("worse", "broken")),
        (kembo.Quantile(level=0.5), 12, ("better", "holds")),
    ],
    ids=str,
)
def test_no_verdict_rests_on_what_a_bound_hides(objective, limit, verdicts):
    found = confirmed(lambda seed: 60 if normal(seed, 2) > 0.8 else 4 + normal(seed), objective, limit=limit)
    assert (found.verdict, found.limits_verdict, found.failures) == (*verdicts, 0)
    assert "gave only a bound" in str(found)


@pytest.mark.parametrize("objective", [kembo.Mean(), kembo.CVaR(tail=0.5), kembo.Quantile(level=0.8)], ids=str)
def test_a_bound_can_show_a_setting_worse_and_a_limit_broken(objective):
    found = confirmed(lambda seed: 18 + 2 * normal(seed), objective, limit=12)
    assert (found.verdict, found.limits_verdict, found.upper) == ("worse", "broken", math.inf)


def test_bounds_on_the_good_side_leave_a_tail_and_a_limit_to_be_shown(make_study):
    def impurity(params, seed):
        return Censored(at_most=0.05) if (level := 0.06 + 0.03 * normal(seed)) < 0.05 else level

    limit = kembo.OutcomeConstraint(kembo.Mean(), at_most=0.1)
    study = make_study(objective=kembo.CVaR(tail=0.2), constraints=[limit])
    found = study.confirm(impurity, budget=100, params={"x": 0}, progress=False)
    assert 0.08 < found.lower < 0.102 < found.upper < 0.13
    assert (found.limits_verdict, found.constraints[0].lower) == ("holds", -math.inf)
