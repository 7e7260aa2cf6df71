import numpy as np
import pytest

import kembo
from kembo.study import limits


def test_too_many_options_are_refused_before_there_is_a_file(make_study, path):
    make_study({"compound": kembo.Choice(range(5_000))})
    with pytest.raises(ValueError, match="'compound' has 10,000 options, and the limit is 5,000"):
        make_study({"compound": kembo.Choice(range(10_000))}, path=path)
    assert not path.exists()


def test_too_wide_a_state_is_refused_but_costs_a_run_no_value(make_study):
    study, wide = make_study(), np.ones(25_000)
    with pytest.raises(ValueError, match="25,000 numbers, and the limit is 10,000"):
        study.add({"x": 0.5}, 1.0, state=wide)
    with pytest.warns(UserWarning, match="without its state.*the limit is 10,000"):
        study.optimize(lambda params, seed: kembo.Outcome(2.0, state=wide), budget=1)
    assert study.table()[["value"]].to_numpy().tolist() == [[2]]
    study.add({"x": 0.5}, 1.0, state=wide[:10_000])
    assert study.table().x9999[1] == 1


def test_a_file_from_before_the_limits_opens_whole_and_goes_on(path, monkeypatch):
    def study(options):
        return kembo.Study({"c": kembo.Choice(range(options))}, direction="minimize", path=path)

    study(5).add({"c": 4}, 1.0, state=[1, 2, 3])
    monkeypatch.setitem(limits.MOST, "options", (2, ""))
    monkeypatch.setattr(limits, "WIDEST_STATE", 2)
    for opened in (kembo.Study.open(path), study(5)):
        opened.tell(opened.ask(), 2.0, state=[4, 5, 6])
    assert kembo.Study.open(path).table().x2.tolist() == [3, 6, 6]
    with pytest.raises(ValueError, match="6 options"):
        study(6)


def ranges(count, prefix="x"):
    return {f"{prefix}{index}": kembo.Real(0, 1) for index in range(count)}


def on_outputs(count):
    return [kembo.OutcomeConstraint(kembo.Mean(of=f"s{index}"), at_most=1) for index in range(count)]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (lambda: {"space": ranges(1_001)}, "1,001 controls, and the limit is 1,000"),
        (lambda: {"space": kembo.Candidates({name: [0, 1] for name in ranges(1_001)})}, "1,001 controls"),
        (lambda: {"context": ranges(201, "c")}, "201 conditions, and the limit is 200"),
        (lambda: {"context": {"lot": kembo.Choice(range(5_001))}}, "'lot' has 5,001 options"),
        (lambda: {"space": dict.fromkeys("abcde", kembo.Choice(range(5_000)))}, "25,000 options in all"),
        (lambda: {"constraints": iter(on_outputs(101))}, "101 limits on outputs, and the limit is 100"),
        (lambda: {"constraints": [kembo.LinearConstraint({"x": 1}, at_most=1)] * 2_001}, "2,001 constraints on"),
    ],
)
def test_an_absurd_study_is_refused_before_there_is_a_file(make_study, path, arguments, words):
    with pytest.raises(ValueError, match=words):
        make_study(**arguments(), path=path)
    assert not path.exists()


def test_a_file_with_more_controls_conditions_and_limits_than_are_allowed_opens_but_cannot_grow(path, monkeypatch):
    def study(size):
        given = {"context": ranges(size, "c"), "constraints": on_outputs(size)}
        return kembo.Study(ranges(3), direction="minimize", path=path, **given)

    study(3)
    monkeypatch.setattr(limits, "MOST", dict.fromkeys(limits.MOST, (2, "")))
    for opened in (kembo.Study.open(path), study(3), kembo.Study(ranges(3), direction="minimize", path=path)):
        assert (len(opened.space), len(opened.context), len(opened.constraints)) == (3, 3, 3)
    with pytest.raises(ValueError, match="4 conditions"):
        study(4)


def test_too_large_a_sample_is_refused_before_it_is_drawn(make_study):
    study = make_study()
    study.add({"x": 0.5}, 1.0, state={"a": 1, "b": 2, "c": 3})
    with pytest.raises(ValueError, match="here is 2,500,000 runs, and n is 1,000,000,000,000"):
        study.sample({"x": 0.5}, 10**12)


def test_new_names_count_towards_the_width_of_a_state(make_study, monkeypatch):
    monkeypatch.setattr(limits, "WIDEST_STATE", 2)
    study = make_study()
    study.add({"x": 0.5}, 1.0, state={"a": 1, "b": 2})
    with pytest.warns(UserWarning, match="only part of its state.*3 numbers, and the limit is 2"):
        study.optimize(lambda params, seed: kembo.Outcome(2.0, state={"b": 3, "c": 4}), budget=1)
    assert study.table().b.tolist() == [2, 3]
