"""Ordinary inputs that have broken other optimisers. Those that involve tables are in tests/tables."""

import math

import numpy as np
import pytest

import kembo
from kembo import Choice, CVaR, Int, LinearConstraint, Mean, MeanVariance, Real, Study

LINE = {"u": Real(0, 1)}
OBJECTIVES = pytest.mark.parametrize("objective", [Mean(), CVaR(tail=0.2), MeanVariance(aversion=1)], ids=str)


def line(**options):
    return Study(LINE, **{"direction": "minimize", "seed": 0, **options})


def bowl(params, seed):
    return (params["u"] - 0.3) ** 2 + 0.01 * np.random.default_rng(seed).normal()


@OBJECTIVES
def test_equal_repeats_and_near_copies_are_pooled(objective):
    study = line(objective=objective)
    for copy in range(20):
        study.add({"u": 0.5}, 1.0)
        study.add({"u": 0.5 + copy * 1e-12}, 1.0)
    study.add({"u": 0.9}, 2.0)
    assert 0 <= study.ask().params["u"] <= 1
    best = study.recommend()
    assert best.params["u"] == pytest.approx(0.5) and best.estimate == pytest.approx(1, abs=0.05)


def test_two_values_at_one_setting_are_both_kept():
    study = line()
    study.add({"u": 0.5}, 1.0)
    study.add({"u": 0.5}, 3.0)
    best = study.recommend()
    assert (best.runs_here, best.estimate) == (2, pytest.approx(2))
    assert best.lower < 1 and best.upper > 3


@OBJECTIVES
def test_constant_values_and_states_keep_the_search_exploring(objective):
    study = line(objective=objective)
    study.optimize(lambda params, seed: kembo.Outcome(7.0, state={"x": 1.0}), budget=30)
    assert np.diff(np.sort(study.table()["u"])).max() < 0.12
    best = study.recommend()
    assert best.lower <= 7 <= best.upper and best.upper - best.lower < 1
    assert "every result so far is the same" in str(best)


def test_with_no_result_or_one_ask_works_and_recommend_says_why_not():
    study = line()
    trial = study.ask()
    with pytest.raises(kembo.NotReady, match="no results"):
        study.recommend()
    study.tell(trial, 1.0)
    assert study.ask().params != trial.params
    with pytest.raises(kembo.NotReady, match="at least two"):
        study.recommend()


@pytest.mark.parametrize("objective", [Mean(), CVaR(tail=0.2)], ids=str)
@pytest.mark.parametrize("scale, shift", [(1e-12, 0), (1e12, 0), (1, 1e9)])
def test_the_values_units_change_no_decision(objective, scale, shift):
    plain, changed = line(objective=objective), line(objective=objective)
    plain.optimize(lambda params, seed: 100 * bowl(params, seed), budget=26)
    changed.optimize(lambda params, seed: 100 * bowl(params, seed) * scale + shift, budget=26)
    assert list(changed.table()["u"]) == list(plain.table()["u"])
    assert changed.recommend().params == plain.recommend().params


@OBJECTIVES
def test_a_huge_penalty_is_named_and_does_not_spoil_the_search(objective):
    study = line(objective=objective)
    study.optimize(bowl, budget=8)
    with pytest.warns(UserWarning, match=r"trial 8 .*fail\("):
        study.add({"u": 0.95}, 1e50)
    study.optimize(bowl, budget=30)
    best = study.recommend()
    assert abs(best.params["u"] - 0.3) < 0.15 and -0.2 < best.lower < best.upper < 0.3


def test_nan_inf_and_exceptions_are_failures_shown_beside_the_recommendation():
    faults = iter([lambda: math.nan, lambda: math.inf, lambda: 1 / 0])
    study = line()
    study.optimize(lambda params, seed: next(faults, lambda: bowl(params, seed))(), budget=12)
    best = study.recommend()
    assert (best.runs, best.failures) == (9, 3) and "3 failed" in str(best)


def test_ten_failures_at_the_start_stop_the_run_with_the_cause():
    study = line()
    with pytest.raises(kembo.KeepsFailing, match="KeyError: 'typo'"):
        study.optimize(lambda params, seed: params["typo"], budget=50)
    assert len(study.table()) == 10


def test_the_search_moves_away_from_where_the_simulator_fails():
    def simulate(params, seed):
        if params["u"] > 0.8:
            raise kembo.Failed("diverged")
        return -params["u"] + 0.02 * np.random.default_rng(seed).normal()  # the trend leads into the failures

    study = line()
    study.optimize(simulate, budget=50)
    assert (study.table()["status"][20:] == "failed").sum() <= 4
    assert 0.7 < study.recommend().params["u"] <= 0.8


def test_suggestions_never_leave_the_bounds_by_rounding():
    space = {"rate": Real(1e-4, 0.2, log=True), "shift": Real(-3.07596, 0.32121)}
    for direction in ("minimize", "maximize"):
        study = Study(space, direction=direction, seed=0)
        study.optimize(lambda params, seed: math.log(params["rate"]) + params["shift"], budget=20)
        table = study.table()
        assert table["rate"].between(1e-4, 0.2).all() and table["shift"].between(-3.07596, 0.32121).all()
        assert study.recommend().params["shift"] == (-3.07596 if direction == "minimize" else pytest.approx(0.32121))


def test_both_ends_of_an_integer_range_are_as_likely_as_the_rest():
    studies = (Study({"n": Int(1, 10)}, direction="minimize", seed=seed) for seed in range(300))
    counts = np.bincount([trial.params["n"] for study in studies for trial in study.ask_batch(3)])[1:]
    assert len(counts) == 10 and counts.min() > 62 and counts.max() < 118  # 90 ± 3 standard deviations


def test_choices_that_look_alike_survive_the_store_and_the_table(tmp_path):
    options = [None, 0, True, 1, "NA", False]
    study = Study({"c": Choice(options)}, direction="minimize", path=tmp_path / "s.db")
    for option in options:
        study.tell(study.ask(params={"c": option}), 1.0)
    assert list(map(repr, Study.open(tmp_path / "s.db").table()["c"])) == list(map(repr, options))


@pytest.mark.parametrize("options", [{"a", "b"}, [(1, 2), (3, 4)], [{1}, {2}]])
def test_sets_and_tuples_are_refused_as_choices(options):
    with pytest.raises(TypeError, match="set|tuple"):
        Choice(options)


@pytest.mark.parametrize("three", [np.int64(3), np.float32(3), 3.0])
def test_any_whole_number_is_accepted_for_an_integer(three):
    study = Study({"n": Int(np.int64(1), 10.0)}, direction="minimize")
    params = study.add({"n": three}, np.float32(0.5)).params
    assert params == {"n": 3} and type(params["n"]) is int


def test_three_trials_and_three_more_equal_six(tmp_path):
    whole = line()
    whole.optimize(bowl, budget=6)
    line(path=tmp_path / "s.db").optimize(bowl, budget=3)
    reopened = Study.open(tmp_path / "s.db")
    reopened.optimize(bowl, budget=6)
    assert reopened.table().equals(whole.table())


@pytest.mark.parametrize("seed", range(5))
def test_the_first_runs_of_a_table_tell_a_columns_two_ends_apart(seed):
    corners = [{"heat": heat, "time": time} for heat in (20.5, 80.5) for time in (0.5, 2.5)]
    study = kembo.Study(kembo.Candidates(corners), direction="minimize", seed=seed)
    asked = [trial.params for trial in study.ask_batch(4)]
    assert all(corner in asked for corner in corners)


def test_eight_asks_before_any_tell_are_spread_out():
    settings = np.sort([trial.params["u"] for trial in line().ask_batch(8)])
    assert np.diff(settings).min() > 0.04


def test_names_match_in_any_order_and_a_wrong_one_is_named():
    study = Study({"a": Real(0, 1), "b": Real(0, 1)}, direction="minimize")
    study.add({"a": 0.1, "b": 0.2}, 1, state={"x": 1, "y": 2})
    study.add({"b": 0.2, "a": 0.1}, 1, state={"y": 2, "x": 1})
    assert len(study.table()[["a", "b", "x", "y"]].drop_duplicates()) == 1
    with pytest.raises(ValueError, match="missing 'b'; unknown 'c'"):
        study.add({"a": 0.1, "c": 0.2}, 1)
    assert len(study.table()) == 2


def test_a_controls_name_works_or_is_refused_with_the_reason():
    for name in ("value", "id", "Status"):
        with pytest.raises(ValueError, match="tables of trials have such a column"):
            Study({name: Real(0, 1)}, direction="minimize")
    study = Study({"QAgNO3(%)": Real(0, 1)}, direction="minimize")
    assert study.ask().params["QAgNO3(%)"] == study.table()["QAgNO3(%)"][0]


def test_old_runs_outside_the_space_are_learned_from_but_never_suggested():
    study = Study({"u": Real(0.4, 1, step=0.1)}, direction="minimize", seed=0)
    with pytest.warns(UserWarning, match="outside") as caught:
        for seed, u in enumerate(np.linspace(0.01, 0.97, 13)):
            study.add({"u": u}, bowl({"u": u}, seed))
    assert len(caught) == 1
    assert study.predict([{"u": 0.8}]).estimate[0] == pytest.approx(0.25, abs=0.03)
    assert {trial.params["u"] for trial in study.ask_batch(4)} <= {0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0}
    best = study.recommend()
    assert (best.params, best.runs_here) == ({"u": 0.4}, 0) and "has not been run" in str(best)


def test_a_last_result_that_is_clearly_the_best_is_recommended():
    study = line()
    for seed, u in enumerate(np.linspace(0, 0.7, 20)):
        study.add({"u": u}, bowl({"u": u}, seed))
    assert study.recommend().params["u"] < 0.5
    study.add({"u": 0.95}, -5.0)
    assert study.recommend().params == {"u": 0.95}


def test_a_tight_sum_holds_after_rounding_and_an_empty_region_is_an_error():
    space = {name: Real(0, 100, step=0.5) for name in "abcde"}
    whole = LinearConstraint(dict.fromkeys(space, 1), at_least=100, at_most=100)
    study = Study(space, direction="minimize", constraints=[whole], seed=0)
    study.optimize(lambda params, seed: (params["a"] - 60) ** 2, budget=20)
    shares = study.table()[list(space)]
    assert (shares.sum(axis=1) == 100).all() and (shares % 0.5 == 0).all(axis=None)
    between_steps = LinearConstraint(dict.fromkeys(space, 1), at_least=100.1, at_most=100.4)
    with pytest.raises(ValueError, match="no setting obeys"):
        Study(space, direction="minimize", constraints=[between_steps])
