"""Names, settings, figures and axes can be read, and are not mistaken for others."""

import io
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import rich.console
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from rich.cells import cell_len

import kembo
from kembo import report
from kembo.findings.measures import Wording
from kembo.findings.words import number
from kembo.report.words import told_apart, wrapped
from kembo.study.study import snapshot

quickly = settings(max_examples=60, derandomize=True, deadline=None, database=None)
names = st.text("ab _-中", max_size=90)


def labels(axis):
    low, high = sorted(axis.get_view_interval())
    return [
        each.get_text()
        for at, each in zip(axis.get_ticklocs(), axis.get_ticklabels(), strict=True)
        if low <= at <= high
    ]


@quickly
@given(names, st.sets(st.text("ab中", max_size=3), min_size=2, max_size=6), names)
def test_names_that_differ_anywhere_get_different_labels(start, middles, end):
    short = told_apart([start + middle + end for middle in middles], 30)
    assert len(set(short)) == len(middles) and max(map(cell_len, short)) <= 30 + len(" (#6)")


@quickly
@given(names, st.integers(4, 30))
def test_wrapping_keeps_every_letter_within_the_width(name, width):
    lines = wrapped(name, width).split("\n")
    assert max(map(cell_len, lines)) <= width and "".join(lines).replace(" ", "") == name.replace(" ", "")


@quickly
@given(st.integers(-(10**6), 10**6), st.sampled_from([0.0005, 0.1, 0.25, 1e-7]), st.integers(0, 1000))
def test_a_setting_on_a_step_is_shown_exactly(low, step, level):
    value = low + level * step
    with snapshot(kembo.Study({"x": kembo.Real(low, low + 1000, step=step)}, direction="minimize")) as now:
        assert float(Wording(now, "value").cell("x", value)) == value


@quickly
@given(st.floats(1e-12, 1e15), st.floats(1e-8, 1e8), st.sampled_from([-1, 1]))
def test_a_figure_is_rounded_by_a_small_part_of_itself_and_of_its_interval(size, ratio, sign):
    shown = float(number(sign * size, ratio * size).replace(",", "").replace("−", "-"))
    assert abs(shown - sign * size) <= 0.0501 * size * min(ratio, 1)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_twenty_options_with_long_names_are_all_shown_inside_the_figure(make_study):
    options = [f"tetrakis(triphenylphosphine)palladium(0) from the usual supplier, lot {lot}" for lot in range(20)]
    study = make_study(20, names=("反应釜夹套入口温度设定值与冷却水流量的比例系数", "gas", "load"), options=options)
    figure = report.plot_effects(study)
    figure.draw_without_rendering()
    (axes,) = [each for each in figure.axes if each.get_ylabel() == "gas"]
    assert sorted(int(text.split()[-1]) for text in labels(axes.yaxis)) == list(range(20))
    boxes = [each.get_window_extent() for each in axes.get_yticklabels()]
    assert all(box.count_overlaps(boxes) == 1 for box in boxes)
    for each in figure.axes:
        assert all(figure.bbox.contains(*corner) for corner in each.get_tightbbox().corners())


def test_a_log_control_has_ticks_all_along_and_a_whole_one_only_whole_ticks():
    study = kembo.Study({"time": kembo.Real(2, 40, log=True), "n": kembo.Int(1, 3)}, direction="minimize")
    for run, time in enumerate(np.geomspace(2, 40, 6)):
        study.add({"time": time, "n": 1 + run % 3}, np.log(time))
    figure = report.plot_effects(study)
    figure.draw_without_rendering()
    ticks = {axes.get_xlabel(): list(map(float, labels(axes.xaxis))) for axes in figure.axes}
    assert ticks["n"] == [1, 2, 3]
    assert len(ticks["time"]) >= 4 and min(ticks["time"]) <= 3 and max(ticks["time"]) >= 20


def test_a_plot_draws_itself_for_a_notebook(make_study):
    image = Image.open(io.BytesIO(report.plot_progress(make_study(10))._repr_png_()))
    assert image.format == "PNG" and np.ptp(np.asarray(image.convert("L"))) > 128


def test_a_notebook_shows_progress_without_widgets(monkeypatch):
    shown = []

    def display(bundle, **options):
        shown.append(bundle["text/plain"])
        return SimpleNamespace(update=display)

    monkeypatch.setattr(rich.console, "_is_jupyter", lambda: True)
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize").optimize(lambda params, seed: params["x"], budget=3)
    assert list(dict.fromkeys(shown)) == [f"Running {done}/3" for done in range(4)]
