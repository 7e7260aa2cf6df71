"""Limits, fronts, blends, conditions and failures, against simulators whose truth is known."""

import re

import numpy as np
import pytest
from matplotlib.colors import to_rgb

import kembo
from kembo import report
from kembo.report.drawing import RED

BOTH = [kembo.Mean(), kembo.Mean(of="waste", direction="minimize")]


def test_a_limits_margin_is_the_room_between_its_estimate_and_its_bound(reactor, read):
    study = reactor(waste=1.15)
    (found,), (axes,) = study.recommend().constraints, report.plot_limits(study).axes
    margin = re.search(r"Average waste at most 1.15 .*? ([\d.]+) to spare", read(study))[1]
    assert float(margin) == pytest.approx(1.15 - 2 * 0.5, abs=0.05)
    assert axes.lines[-1].get_xdata()[0] == 1.15
    np.testing.assert_allclose(axes.collections[0].get_segments()[0][:, 0], [found.lower, found.upper])
    assert axes.patches[0].get_x() == 1.15 and axes.patches[0].get_width() > 0


def test_effects_are_shaded_where_the_limit_is_broken(reactor):
    (axes,) = report.plot_effects(reactor(waste=1.1)).axes
    (broken,) = [each for each in axes.patches if each.get_facecolor()[:3] == to_rgb(RED)]
    assert (broken.get_x(), broken.get_x() + broken.get_width()) == pytest.approx((0.55, 1))


def test_the_front_is_the_studys_own_with_an_interval_each_way(reactor, read):
    study = reactor(waste=1.1, objective=BOTH)
    front, (axes,) = study.pareto_front(), report.plot_trade_off(study).axes
    assert [each.params["x"] for each in front] == [0.5, 0.4, 0.3, 0.2, 0.1, 0]
    assert "".join(text.get_text() for text in axes.texts) == "ABCDEF"
    for goal, bars in enumerate(axes.collections[1:]):
        ends = [(each.estimates[goal].lower, each.estimates[goal].upper) for each in front]
        np.testing.assert_allclose(np.array(bars.get_segments())[:, :, goal], ends)
    assert re.search(
        r"Choose among 6 trade-offs Setting ([CD]) is the most balanced.* Setting \1 x 0.[23] ", read(study)
    )


def test_a_confirmed_choice_of_the_front_is_the_one_that_the_page_is_about(reactor, react, read):
    study = reactor(objective=BOTH)
    study.confirm(react, budget=10, params={"x": 1.0})
    words = read(study)
    assert re.search(r"Setting A was given fresh runs.* Setting A x 1 ", words)
    assert "What fresh runs showed 10 fresh runs" in words
    (fresh,) = [
        each for each in report.plot_progress(study).axes[0].collections if each.get_label() == "run to confirm"
    ]
    assert fresh.get_offsets()[:, 0].tolist() == list(range(23, 33))


def test_a_blends_effects_follow_blends_that_exist():
    parts, rng = ["a", "b", "c"], np.random.default_rng(0)
    space = dict.fromkeys(parts, kembo.Real(0, 100)) | {"a": kembo.Real(0, 60)}
    total = kembo.LinearConstraint(dict.fromkeys(parts, 1), at_least=100, at_most=100)
    study = kembo.Study(space, direction="maximize", constraints=[total], seed=0)
    for a, share in rng.random((25, 2)) * [60, 1]:
        blend = {"a": a, "b": (100 - a) * share, "c": (100 - a) * (1 - share)}
        study.add(blend, 100 + blend["a"] - 0.01 * (blend["b"] - 20) ** 2 + rng.normal(0, 0.1))
    best = study.recommend().params
    (axes,) = [each for each in report.plot_effects(study).axes if each.get_xlabel() == "a"]
    a, drawn = axes.lines[0].get_data()
    rest = (100 - a) / (100 - best["a"])
    blends = [{"a": own, "b": best["b"] * scale, "c": best["c"] * scale} for own, scale in zip(a, rest, strict=True)]
    assert (a.min(), a.max()) == pytest.approx((0, 60))
    np.testing.assert_allclose(drawn, study.predict(blends).estimate, rtol=1e-4)


def test_a_dry_day_is_not_credited_to_the_recipe(read):
    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="maximize", context={"humidity": kembo.Real(0, 100)})
    rng = np.random.default_rng(0)
    for x in rng.random(24):
        humidity = 70 - 40 * x + rng.uniform(-15, 15)
        study.add({"x": x}, 90 - 2 * x - 0.5 * humidity + rng.normal(0, 0.2), context={"humidity": humidity})
    for plot, name, slope in ((report.plot_effects, "x", -2), (report.plot_context, "humidity", -0.5)):
        (axes,) = plot(study).axes
        assert axes.get_xlabel() == name
        assert np.polyfit(*axes.lines[0].get_data(), 1)[0] == pytest.approx(slope, rel=0.4)
    words = read(study, context={"humidity": 40})
    assert "over many runs with humidity at 40;" in words
    expected = float(re.search(r"Expected average value ([\d.]+)", words)[1])
    assert expected == pytest.approx(study.recommend(context={"humidity": 40}).estimate, abs=0.06)


def test_the_range_of_single_runs_is_that_of_the_studys_own_samples(reactor, read):
    study = reactor()
    ends = re.search(r"8 runs in 10 should give a value between ([\d.]+) and ([\d.]*\d)", read(study)).groups()
    sampled = study.sample(study.recommend().params, 4000, seed=0).value.quantile([0.1, 0.9])
    np.testing.assert_allclose(np.array(ends, dtype=float), sampled, atol=0.1)


def test_the_trade_off_names_a_safer_setting_in_plain_words(read):
    study = kembo.Study({"mode": kembo.Choice(["road", "rail"])}, direction="minimize")
    for noise in np.random.default_rng(0).normal(size=80):
        study.add({"mode": "road"}, 20 + 5 * noise)
        study.add({"mode": "rail"}, 22 + 2 * noise)
    words = read(study)
    assert "Recommended setting mode road" in words
    assert "To be safer, at the price of a worse average, set mode at rail: that gives 2" in words


def test_failures_that_differ_only_in_their_details_are_one_reason(read):
    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize")
    reasons = [f"overflow at t={1.37 * run:.1f}" for run in range(17)] + ["exit code 1", "exit code 137"] * 2
    for run, reason in enumerate(reasons):
        study.fail(study.ask(params={"x": run / 30}), reason)
    words = read(study)
    assert "overflow at t=0.0 and the like, with other details 17 " in words
    assert "exit code 1 2 " in words and "exit code 137 2 " in words


def test_results_that_all_lie_outside_the_bounds_give_true_statements(react, read):
    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize")
    with pytest.warns(UserWarning, match="outside"):
        for run in range(6):
            study.add(params := {"x": 2 + run / 5}, react(params, run))
    words = read(study)
    assert "The recommended setting has not been run" in words and "first tried" not in words and "0 times" not in words


def test_a_quantity_that_was_never_negative_has_no_negative_range(read):
    study, rng = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize"), np.random.default_rng(0)
    for x in rng.random(10):
        study.add({"x": x}, (0.05 + x) * rng.exponential())
    assert study.predict([{"x": x} for x in np.linspace(0, 1, 11)]).lower.min() == 0
    assert not re.search(r"[−-]\d", read(study))
    assert report.plot_effects(study).axes[0].collections[0].get_paths()[0].vertices[:, 1].min() == 0


def test_a_theorems_interval_is_given_whole_and_at_its_own_level(read):
    policy = kembo.policies.IGPUCB(
        control_kernel=kembo.kernels.Matern(0.2), control_ridge=1.0, delta=0.2, mean_norm=5.0, value_noise=1.0
    )
    study = kembo.Study(kembo.Candidates({"u": [0.0, 0.5, 1.0]}), direction="maximize", policy=policy, seed=0)
    study.optimize(lambda params, seed: params["u"] + seed % 7 / 10, budget=8)
    words, found = read(study), study.recommend()
    lower = re.search(r"80% sure that the true figure lies between -([\d.]+)", words)[1]
    assert -float(lower) == pytest.approx(found.lower, abs=0.06)
    assert "the 80% interval" in words and "90%" not in words and "cut off" not in words


def test_no_effect_is_drawn_across_settings_that_a_rule_forbids():
    rule = kembo.ExpressionConstraint("x < 0.3 or x > 0.7")
    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", constraints=[rule])
    for x in (0, 0.1, 0.2, 0.25, 0.75, 0.8, 0.9, 1):
        study.add({"x": x}, x + 1)
    drawn = report.plot_effects(study).axes[0].lines[0]
    x = drawn.get_xdata()
    assert drawn.get_linestyle() == "None" and (x.min(), x.max()) == (0, 1) and np.all(abs(x - 0.5) >= 0.2)


def test_options_that_are_judged_by_their_descriptors_alone_are_named(read):
    gas = kembo.Choice(["air", "neon", "argon"], descriptors={"air": [29], "neon": [20], "argon": [40]})
    study = kembo.Study({"gas": gas}, direction="minimize")
    for run in range(6):
        study.add({"gas": gas.options[run % 2]}, run)
    assert "Options for gas with no result, which are judged from the others: argon." in read(study)
