"""What the top of the page tells a manager. The simulator's truth: the value is 20 + 10 x, and the waste 2 x."""

import re

import pytest

import kembo
from kembo.study.study import ask_confirmation

LIMITS, GAIN = "Do the limits hold? ", "Is it better than the baseline? "
CONFIRMED, MORE = "Is it confirmed by fresh runs? ", "Are more runs worth making? "


@pytest.fixture
def opening(read):
    return lambda study, **options: read(kembo.findings_of(study, sections=False, **options))


def figure(pattern, words):
    return float(re.search(re.escape(pattern) + r"([\d.]*\d)", words)[1])


def test_it_gives_the_setting_its_gain_whether_it_is_confirmed_and_what_is_left(reactor, opening):
    study = reactor(waste=1.1)
    words = opening(study, baseline={"x": 0.1})
    assert "Recommended setting x 0.5 " in words
    assert figure(GAIN + "Yes, by about ", words) == pytest.approx(4, abs=0.5)
    assert LIMITS + "Very likely" in words and CONFIRMED + "Not yet" in words
    assert MORE + "No We are 90% sure that no setting that meets the limits is better." in words


def test_on_a_noisy_plateau_nothing_is_clearly_better_and_a_gain_may_be_left(opening):
    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="maximize")
    for run in range(68):
        study.add({"x": run // 2 / 33}, (-1) ** run * (1 + run % 5 / 10))
    assert GAIN + "Not known" in opening(study, baseline={"x": 0.5})
    words = opening(study, baseline={"x": 5 / 33})
    assert GAIN + "Not clearly" in words
    left = figure(MORE + "Only if a gain of up to ", words)
    assert left == pytest.approx(study.recommend().remaining_gain, rel=0.06)


@pytest.mark.parametrize(
    ("waste", "x", "answer"),
    [
        (None, 1.0, "It is the baseline"),
        (1.1, 0.9, GAIN + "The baseline probably breaks the limit on the average waste. Apart from that, the rec"),
    ],
)
def test_a_baseline_that_is_not_beaten_is_said_not_to_be(reactor, opening, waste, x, answer):
    study = reactor(waste=waste)
    study.add({"x": 1.0}, 30, state={"waste": 2})
    words = opening(study, baseline={"x": x})
    assert answer in words and GAIN + "Yes" not in words


def test_held_controls_can_make_it_worse_than_the_baseline(reactor, opening):
    words = opening(reactor(), baseline={"x": 0.8}, fixed={"x": 0.2})
    assert "x (held) 0.2" in words
    assert figure(GAIN + "No: worse by about ", words) == pytest.approx(6, abs=1)


def test_a_baseline_that_lacks_a_control_is_refused(reactor, opening):
    with pytest.raises(ValueError, match="the baseline must be a setting of every control"):
        opening(reactor(3), baseline={"y": 1})


def test_fresh_runs_confirm_it_and_give_the_gain_but_only_against_their_own_baseline(reactor, react, opening):
    study = reactor(waste=1.1)
    found = study.confirm(react, budget=40, against={"x": 0.1})
    words = opening(study)
    assert CONFIRMED + "Yes" in words and LIMITS + "Yes, as fresh runs show" in words
    assert figure("In fresh runs, the average value is ", words) == pytest.approx(found.difference.estimate, abs=0.006)
    other = opening(study, baseline={"x": 0.3})
    assert CONFIRMED + "Measured, but not against this baseline" in other
    assert figure("By the model, the average value is ", other) == pytest.approx(2, abs=0.5)


def test_fresh_runs_of_another_setting_confirm_nothing(reactor, react, opening):
    study = reactor()
    study.confirm(react, budget=20, params={"x": 0.5}, against={"x": 0.1})
    words = opening(study)
    assert (
        CONFIRMED + "No: they were of another setting" in words
        and "with x at 0.5" in words
        and "In fresh runs" not in words
    )
    assert "Their verdict on that one: better than the baseline." in words


def test_a_later_confirmation_of_another_setting_does_not_hide_this_ones(reactor, react, opening):
    study = reactor()
    study.confirm(react, budget=40, against={"x": 0.1})
    study.confirm(react, budget=4, params={"x": 0.5})
    assert CONFIRMED + "Yes 20 fresh runs" in opening(study)


def test_unfinished_or_scant_fresh_runs_confirm_nothing(reactor, react, opening):
    study = reactor()
    trials = ask_confirmation(study, budget=4, against={"x": 0.1})
    for trial in trials[:2]:
        study.tell(trial, react(trial.params, trial.seed))
    assert CONFIRMED + "Under way 2 of the 4" in opening(study)
    for trial in trials[2:]:
        study.tell(trial, react(trial.params, trial.seed))
    assert CONFIRMED + "Not settled: too few runs" in opening(study)


def test_fresh_runs_that_break_a_limit_raise_the_alarm(reactor, react, opening):
    study = reactor(0, waste=0.5)
    study.confirm(react, budget=20, params={"x": 0.5})
    words = opening(study)
    assert LIMITS + "No: fresh runs broke a limit" in words and CONFIRMED + "No: they went against it" in words


def test_a_setting_copied_from_the_page_is_the_same_setting(react, opening):
    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="maximize")
    for run in range(6):
        study.add(params := {"x": (run + 1) / 7}, react(params, run))
    shown = figure("Recommended setting x ", opening(study))
    assert shown != 6 / 7 and GAIN + "It is the baseline" in opening(study, baseline={"x": shown})


def test_limits_that_no_setting_meets_come_first_and_nothing_is_called_recommended(reactor, read):
    words = read(reactor(waste=-1), baseline={"x": 0.5})
    assert words.index("no setting is known to meet the limits") < words.index("Likeliest setting x 0 ")
    assert "ecommended" not in words and MORE + "Yes, unless the limits can be loosened" in words
    assert "“Average against risk” is left out" in words


def test_a_few_runs_cannot_say_that_the_search_is_over(reactor, opening):
    assert MORE + "Cannot tell yet" in opening(reactor(5))
    assert MORE + "Cannot tell yet" in opening(reactor(22, objective=kembo.CVaR(tail=0.05)))


def test_a_rare_disaster_rounds_no_ordinary_result_to_nothing(read):
    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize")
    with pytest.warns(UserWarning, match="far beyond"):
        for run in range(24):
            study.add({"x": run / 24}, 5e7 if run % 8 == 7 else 12.5 + run % 5)
    assert "The best single run gave 12.5" in read(study)
