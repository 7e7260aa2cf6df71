"""Controls that are renamed, removed, made conditions and made controls again, with every run kept."""

import pytest

import kembo

X, GAS, HEAT = kembo.Real(0, 1), kembo.Choice(["air", "argon"]), kembo.Real(0, 100)
SPACE = {"x": X, "gas": GAS}
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def resume(path):
    def resume(space=SPACE, **options):
        return kembo.Study(space, direction="minimize", seed=0, path=path, **options)

    limits = [kembo.LinearConstraint({"x": 1}, at_most=0.9), kembo.OutcomeConstraint(kembo.Mean(of="wait"), at_most=9)]
    study = resume(context={"heat": HEAT}, constraints=limits)
    study.add({"x": 0.1, "gas": "air"}, 1.0, state={"wait": 4}, context={"heat": 20})
    trial = study.ask(params={"x": 0.2, "gas": "air"})
    study.tell(trial, 2.0, state={"wait": 5}, params={"x": 0.3, "gas": "argon"}, context={"heat": 30})
    return resume


@pytest.fixture
def columns(path):
    return lambda *names: kembo.Study.open(path).table()[list(names)].to_numpy(object, na_value="?").tolist()


def dropping(name):
    return pytest.warns(UserWarning, match=f"'{name}' is no longer a control or a condition")


def test_a_control_a_condition_and_a_state_are_renamed_in_the_runs_and_the_limits(resume, path, columns):
    names, space = {"x": "dose", "heat": "warmth", "wait": "delay"}, {"dose": X, "gas": GAS}
    study = resume(space, renamed=names)
    assert columns("dose", "warmth", "delay", "value") == [[0.1, 20, 4, 1], [0.3, 30, 5, 2]]
    assert study.constraints == (
        kembo.LinearConstraint({"dose": 1}, at_most=0.9),
        kembo.OutcomeConstraint(kembo.Mean(of="delay"), at_most=9),
    )
    before = path.read_bytes()
    assert resume(space, renamed=names).table().equals(resume(space).table())
    assert path.read_bytes() == before


def test_a_renamed_study_proposes_what_it_would_have(path):
    steady, stored = (kembo.Study({"x": X}, direction="minimize", seed=0, path=each) for each in (None, path))
    for study in (steady, stored):
        study.optimize(lambda params, seed: (params["x"] - 0.3) ** 2 + seed % 7 / 100, budget=8, progress=False)
    renamed = kembo.Study({"dose": X}, direction="minimize", renamed={"x": "dose"}, path=path)
    assert renamed.ask().params == {"dose": steady.ask().params["x"]}


def test_a_name_can_be_changed_again_and_changed_back(resume, columns):
    resume({"a": X, "gas": GAS}, renamed={"x": "a"}).add({"a": 0.5, "gas": "air"}, 3.0, state={"wait": 1})
    resume({"b": X, "gas": GAS}, renamed={"x": "a", "a": "b"}).add({"b": 0.6, "gas": "air"}, 4.0, state={"wait": 1})
    assert columns("b") == [[0.1], [0.3], [0.5], [0.6]]
    resume(renamed={"b": "x"})
    assert columns("x") == [[0.1], [0.3], [0.5], [0.6]]


def test_a_study_that_was_left_open_and_a_simulator_may_go_on_using_the_old_names(resume, columns):
    stale = resume()
    study = resume({"dose": X, "gas": GAS}, renamed={"x": "dose", "wait": "delay"})
    stale.add({"x": 0.5, "gas": "air"}, 3.0, state={"wait": 6})
    trial = study.ask(params={"dose": 0.6, "gas": "air"})
    for _ in range(2):
        study.tell(trial, 4.0, state={"wait": 7})
    assert (
        columns("dose", "delay")[2:] == study.table()[["dose", "delay"]].to_numpy().tolist()[2:] == [[0.5, 6], [0.6, 7]]
    )


def test_a_misspelled_state_joins_the_right_one_unless_a_run_has_both(resume, columns):
    study = resume()
    study.add({"x": 0.5, "gas": "air"}, 3.0, state={"wait": 1, "cost": 2})
    with pytest.warns(UserWarning, match="gave no 'wait'"):
        study.add({"x": 0.5, "gas": "air"}, 3.0, state={"wiat": 6})
    resume(renamed={"wiat": "wait"})
    assert columns("wait") == [[4], [5], [1], [6]]
    with pytest.raises(ValueError, match="trial 2 has both 'wait' and 'cost'"):
        resume(renamed={"cost": "wait"})


def test_the_values_column_is_renamed(resume):
    table = {"x": [0.5], "gas": ["air"], "heat": [1], "wait": [1]}
    resume().add_table(table | {"cost": [3.25]}, value="cost", state=["wait"])
    study = resume(renamed={"cost": "price"})
    assert study.add_table(table | {"x": [0.6], "price": [4.25]}, value="price", state=["wait"]) == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"space": {"dose": X, "gas": GAS}, "renamed": {"xx": "dose"}}, "'xx', but none of its controls"),
        ({"space": {"dose": X, "gas": GAS}, "renamed": {"x": "dsoe"}}, "no control or condition is called that"),
        ({"space": {"dose": X, "gas": GAS}, "renamed": {"dose": "x"}}, "'dose' is an earlier name of 'x'"),
        ({"context": {"warmth": HEAT}, "renamed": {"heat": "wramth"}}, "no control or condition is called that"),
        ({"space": {"heat": HEAT, "gas": GAS}, "renamed": {"x": "heat"}}, "already stands for something else"),
        ({"renamed": {"x": "gas", "gas": "x"}}, "in a circle"),
        ({"renamed": ["x"]}, "must map each earlier name"),
        ({"space": {"gas": GAS}}, "they are the file's; give constraints="),
    ],
)
def test_a_slip_is_refused_and_the_file_left_untouched(resume, path, change, words):
    before = path.read_bytes()
    with pytest.raises((TypeError, ValueError), match=words):
        resume(**change)
    assert path.read_bytes() == before


def test_an_earlier_name_cannot_be_given_to_something_else(resume):
    resume({"dose": X, "gas": GAS}, renamed={"x": "dose"})
    with pytest.raises(ValueError, match="'x' is an earlier name of 'dose'"):
        resume({"dose": X, "gas": GAS, "x": X}, previously={"x": 0})


def test_a_removed_control_keeps_its_runs_and_comes_back_with_its_settings(resume, columns):
    with dropping("gas"):
        assert resume({"x": X}).table()[["x", "value"]].to_numpy().tolist() == [[0.1, 1], [0.3, 2]]
    resume()
    with dropping("gas"):
        resume({"x": X}).add({"x": 0.5}, 3.0, state={"wait": 1})
    with pytest.raises(ValueError, match="trial 2 has no setting of 'gas'"):
        resume()
    resume(previously={"gas": "argon"})
    assert columns("gas") == [["air"], ["argon"], ["argon"]]


def test_a_control_becomes_a_condition_and_a_control_again(resume, columns):
    study = resume({"x": X}, context={"heat": HEAT, "gas": GAS})
    study.tell(study.ask(params={"x": 0.5}), 3.0, state={"wait": 1}, context={"gas": "argon"})
    assert (list(study.space), columns("gas", "heat")) == (["x"], [["air", 20], ["argon", 30], ["argon", "?"]])
    study = resume()
    assert (list(study.context), columns("gas", "x")) == (["heat"], [["air", 0.1], ["argon", 0.3], ["argon", 0.5]])


def test_a_condition_becomes_a_control_and_runs_without_a_reading_need_one(resume, columns):
    resume().add({"x": 0.5, "gas": "air"}, 3.0, state={"wait": 1})
    with pytest.raises(ValueError, match=r"trial 2 has no setting of 'heat'.*previously=\{'heat'"):
        resume(SPACE | {"heat": HEAT})
    resume(SPACE | {"heat": HEAT}, previously={"heat": 25})
    assert columns("heat") == [[20], [30], [25]]


def test_what_a_control_was_previously_holds_only_for_the_runs_before_it_went(resume, columns):
    stirred = SPACE | {"stir": kembo.Int(0, 500)}
    resume(stirred, previously={"stir": 200}).add({"x": 0.5, "gas": "air", "stir": 50}, 3.0, state={"wait": 1})
    resume(context={"heat": HEAT, "stir": stirred["stir"]}).add({"x": 0.5, "gas": "air"}, 3.0, state={"wait": 1})
    assert columns("stir") == [[200], [200], [50], ["?"]]
    resume(stirred, previously={"stir": 300})
    assert columns("stir") == [[200], [200], [50], [300]]


def test_a_confirmation_outlives_a_renaming_but_not_a_control_that_it_set(resume):
    def simulate(params, seed):
        x, *gas = params.values()
        return kembo.Outcome(x + (gas == ["air"]) + seed % 7, state={"wait": seed % 5})

    def confirm(study, name, **gas):
        return study.confirm(simulate, budget=12, params={name: 0.1, **gas}, against={name: 0.8, **gas}, progress=False)

    before = confirm(resume(), "x", gas="air")
    study = resume({"dose": X, "gas": GAS}, renamed={"x": "dose"})
    assert (confirm(study, "dose", gas="air").differences, len(study.table())) == (before.differences, 14)
    with dropping("gas"):
        study = resume({"dose": X})
    assert (confirm(study, "dose").tries, len(study.table())) == (1, 26)


def test_a_search_goes_on_with_the_function_that_a_removed_control_calls_for(resume):
    resume().optimize(lambda params, seed: kembo.Outcome(len(params["gas"]), state={"wait": 1}), budget=3)
    with dropping("gas"):
        study = resume({"x": X})
    study.optimize(lambda params, seed: kembo.Outcome(4, state={"wait": 1}), budget=4)
    assert len(study.table()) == 5
