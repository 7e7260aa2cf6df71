import io
import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import kembo
from kembo import report

PLOTS = [getattr(report, name) for name in report.__all__ if name.startswith("plot_")]


def line(axes, label):
    (found,) = [each for each in axes.lines if each.get_label() == label]
    return np.asarray(found.get_xydata())


def test_progress_shows_each_result_and_the_best_true_mean_so_far(make_study):
    study = make_study()
    done = study.table().query("status == 'done'")
    (axes,) = report.plot_progress(study).axes
    np.testing.assert_allclose(axes.collections[0].get_offsets()[:, 1], done.value)
    best = np.minimum.accumulate(study.predict(done).estimate)
    np.testing.assert_allclose(line(axes, "best setting so far")[:, 1], best)


def test_a_penalty_does_not_flatten_the_plots(make_study):
    study = make_study()
    with pytest.warns(UserWarning, match="penalty"):
        study.add({"x": 0.5, "gas": "air"}, 1e50, state={"idle": 0, "load": 0})
    for plot in (report.plot_progress, report.plot_states, report.plot_held_out):
        assert plot(study).axes[0].get_ylim()[1] < 100


def test_effects_are_slices_through_the_recommendation_with_the_largest_first(make_study):
    first, second = report.plot_effects(make_study(), value_name="cost").axes
    assert (first.get_xlabel(), second.get_xlabel(), first.get_ylabel()) == ("x", "gas", "average cost")
    x, y = first.lines[0].get_data()
    np.testing.assert_allclose(y, 10 + 40 * (x - 0.3) ** 2)
    band = first.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == pytest.approx((y.min() - 0.5, y.max() + 0.25))
    assert [label.get_text() for label in second.get_xticklabels()] == ["air", "neon"]


def test_an_effect_is_drawn_only_where_the_constraints_allow(make_study):
    study = make_study(30, constraints=[kembo.LinearConstraint({"x": 1}, at_most=0.51)])
    x, _ = report.plot_effects(study).axes[0].lines[0].get_data()
    assert (x.min(), x.max()) == pytest.approx((0, 0.51))


@pytest.mark.parametrize(("direction", "side"), [("minimize", 1), ("maximize", -1)])
def test_the_marked_tail_is_the_objectives_share_on_the_bad_side(make_study, direction, side):
    (axes,) = report.plot_distribution(make_study(direction=direction, objective=kembo.CVaR(tail=0.25))).axes
    every, tail = ([bar for bar in bars if bar.get_height()] for bars in axes.containers)
    rest = [bar for bar in every if bar.get_x() not in [each.get_x() for each in tail]]
    assert [sum(bar.get_height() for bar in bars) for bars in (rest, tail)] == pytest.approx([0.75, 0.25])
    assert min(side * bar.get_x() for bar in tail) > max(side * bar.get_x() for bar in rest)


def test_the_trade_off_joins_exactly_the_settings_that_none_beats_on_both(make_study):
    (axes,) = report.plot_trade_off(make_study()).axes
    points = np.asarray(axes.collections[0].get_offsets())
    unbeaten = sorted(tuple(point) for point in points if not np.all(points < point, axis=1).any())
    assert len(unbeaten) > 1
    np.testing.assert_allclose(line(axes, "not beaten on both"), unbeaten)


def test_a_wild_guess_is_not_shown_as_the_best_on_average(make_study, monkeypatch):
    study = make_study(30)
    assess, worst = study._engine.assess, study.table().query("status == 'done'").x.max()

    def unsure(points, goal, level):
        found, wild = assess(points, goal, level), 100.0 * (points[:, 0] == worst)
        return replace(found, estimate=found.estimate + wild, upper=found.upper + 2 * wild)

    monkeypatch.setattr(study._engine, "assess", unsure)
    assert line(report.plot_trade_off(study).axes[0], "not beaten on both").min() >= 10


def test_the_state_that_follows_the_value_comes_first(make_study):
    assert [axes.get_xlabel() for axes in report.plot_states(make_study()).axes] == ["load", "idle"]


def test_held_out_runs_are_split_by_their_intervals(make_study):
    study = make_study()
    done = study.table().query("status == 'done'")
    outside = abs(done.value - study.predict(done).estimate) > 1.645 * (2.1 - 2 * done.x)
    shown = report.plot_held_out(study).axes[0].collections[1].get_offsets()
    np.testing.assert_allclose(shown[:, 1], done.value[outside])


def test_failures_are_traced_to_their_control(make_study):
    axes = report.plot_failures(make_study()).axes[0]
    rates = [bar.get_width() for bar in axes.containers[0]]
    assert (axes.get_ylabel(), max(rates[:-1]), rates[-1] > 0.7) == ("x", 0, True)


@pytest.mark.parametrize("plot", PLOTS)
def test_an_empty_study_is_not_ready_for_any_plot(make_study, plot):
    with pytest.raises(kembo.NotReady):
        plot(make_study(0))


def test_names_are_never_parsed_as_mathematics(make_study):
    study = make_study(30, names=(r"$\bad$", r"$\worse$", r"$\worst$"), options=(r"$\a$", r"$\b$"))
    for plot in set(PLOTS) - {report.plot_context, report.plot_limits}:
        figure = plot(study) if plot is report.plot_failures else plot(study, value_name=r"$\cost$")
        figure.savefig(data := io.BytesIO(), format="png", dpi=20)
        assert data.getvalue().startswith(b"\x89PNG")


def test_plots_leave_pyplot_and_the_settings_alone():
    script = """
import sys, matplotlib, kembo
before = list(dict.items(matplotlib.rcParams))  # looking up the backend would load pyplot
study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize")
study.add({"x": 0.5}, 1)
assert "<img" in kembo.report.to_html(study)
assert "matplotlib.pyplot" not in sys.modules and list(dict.items(matplotlib.rcParams)) == before
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_chance_is_drawn_on_a_scale_of_its_own(make_study):
    runs, chances = report.plot_progress(make_study(30, objective=kembo.Probability(above=0.5)), value_name="cost").axes
    assert (runs.get_ylabel(), chances.get_ylabel()) == ("cost", "chance of cost above 0.5")


@pytest.mark.parametrize("objective", [kembo.CVaR(tail=0.1), kembo.Quantile(level=0.1), kembo.Probability(above=30)])
def test_the_pages_figures_for_the_tail_can_all_be_true(objective):
    study, rng = (
        kembo.Study({"u": kembo.Real(0, 1)}, direction="maximize", objective=objective),
        np.random.default_rng(0),
    )
    for u in rng.random(25):
        study.add({"u": u}, 40 * u - 6 * u * rng.exponential())
    start, average = map(float, re.search(r"lie below ([\d.]+) and average ([\d.]*\d)", report.to_html(study)).groups())
    expected = study.predict([study.recommend().params], objective=kembo.CVaR(tail=0.1)).estimate[0]
    assert average < start and average == pytest.approx(expected, abs=0.5)
    means, tails = np.asarray(report.plot_trade_off(study).axes[0].collections[0].get_offsets()).T
    assert (tails < means).all()
