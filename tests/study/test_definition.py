import dataclasses
from dataclasses import dataclass

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import kembo
from kembo.study.definition import from_json

SPACE = {"x": kembo.Real(0, 1), "kind": kembo.Choice(["a", "b"])}


@pytest.fixture
def resume(path):
    def resume(space=SPACE, **options):
        return kembo.Study(space, **{"direction": "minimize", "path": path} | options)

    study = resume(seed=1)
    study.add({"x": 0.25, "kind": "a"}, 1.0)
    study.add({"x": 0.75, "kind": "a"}, 2.0)
    return resume


def test_resuming_unchanged_takes_the_files_seed_and_writes_nothing(resume, path):
    before = path.read_bytes()
    assert resume().seed == 1
    assert path.read_bytes() == before


def test_new_bounds_are_remembered_and_old_runs_outside_them_get_one_warning(resume, path):
    narrow = SPACE | {"x": kembo.Real(0, 0.5)}
    for opener in (lambda: resume(narrow), lambda: kembo.Study.open(path)):
        with pytest.warns(UserWarning, match="trial 1 lies outside") as caught:
            study = opener()
            study.add({"x": 0.9, "kind": "a"}, 3.0)
            study.retract(len(study.table()) - 1)
            study.tell(len(study.table()) - 1, 3.0, params={"x": 0.1, "kind": "a"})
        assert len(caught) == 1
        assert study.space == narrow
        assert study.ask().params["x"] <= 0.5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "space",
    [
        SPACE | {"kind": kembo.Choice(["c", "b", "a"])},
        SPACE | {"kind": kembo.Choice(["a"])},
        SPACE | {"kind": kembo.Choice(["b", "c"])},
        SPACE | {"x": kembo.Real(0.1, 10, log=True)},
        dict(reversed(SPACE.items())),
        kembo.Candidates({"x": [0.25, 0.75, 0.5], "kind": ["a", "a", "z"]}),
    ],
)
def test_any_space_that_can_express_the_trials_resumes(resume, path, space):
    resume(space)
    study = kembo.Study.open(path)
    assert repr(study.space) == repr(space)
    assert study.table()[["x", "kind", "value"]].to_numpy().tolist() == [[0.25, "a", 1], [0.75, "a", 2]]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"direction": "maximize"}, "direction is 'minimize'"),
        ({"seed": 2}, "seed is 1"),
        ({"space": {"x": SPACE["x"], "knid": SPACE["kind"]}}, "new name for 'kind', give renamed={'kind': 'knid'}"),
        ({"space": SPACE | {"y": kembo.Real(0, 1)}}, "no setting of 'y'. To add a control"),
        ({"space": SPACE | {"x": kembo.Int(0, 5)}}, "trial 0 does not fit.*whole number"),
    ],
)
def test_another_study_is_refused_and_the_file_left_untouched(resume, path, change, words):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=words):
        resume(**change)
    assert path.read_bytes() == before


def test_a_new_objective_keeps_the_trials_and_is_pointed_out(resume, path):
    with pytest.warns(UserWarning, match="objective .* has changed"):
        resume(objective=kembo.MeanVariance(aversion=2))
    study = kembo.Study.open(path)
    assert (study.objective, len(study.table())) == (kembo.MeanVariance(aversion=2), 2)


def test_options_cannot_change_under_a_running_optimize_but_bounds_can(resume):
    def simulate(params, seed):
        resume(SPACE | {"x": kembo.Real(0, 2)})
        with pytest.raises(ValueError, match="an optimize or a confirm is running"):
            resume(SPACE | {"kind": kembo.Choice(["a", "b", "c"])})
        return 3.0

    study = resume()
    study.optimize(simulate, budget=1)
    assert study.table().value[2] == 3


def test_a_study_left_open_while_options_were_added_asks_to_be_opened_again(resume):
    stale = resume()
    resume(SPACE | {"kind": kembo.Choice(["a", "c"])}).add({"x": 0.5, "kind": "c"}, 1.0)
    with pytest.raises(ValueError, match="Open the study again"):
        stale.ask()


def test_a_function_of_the_state_is_never_stored_and_must_be_given_again(path):
    def total(state):
        return state["a"] + state["b"]

    kembo.Study(SPACE, direction="minimize", objective=kembo.CVaR(tail=0.2, of=total), path=path)
    with pytest.raises(ValueError, match="of="):
        kembo.Study.open(path)
    assert kembo.Study.open(path, of=total).objective == kembo.CVaR(tail=0.2, of=total)


def test_a_function_is_refused_where_none_was_used(resume, path):
    with pytest.raises(ValueError, match="recommend"):
        kembo.Study.open(path, of=sum)


def test_a_policy_that_refuses_the_study_leaves_no_file(path):
    @dataclasses.dataclass(frozen=True)
    class Fussy(kembo.policies.Adaptive):
        def _start(self, *arguments):
            raise ValueError("not this one")

    with pytest.raises(ValueError, match="not this one"):
        kembo.Study(SPACE, direction="minimize", policy=Fussy(), path=path)
    assert not path.exists()


@pytest.mark.parametrize("name", ["Uniform", "np", "Space", "os.system"])
def test_a_file_can_name_only_kembos_own_settings(name):
    with pytest.raises(ValueError, match="does not have"):
        from_json({"class": name, "fields": {}})


OPTIONS = st.none() | st.booleans() | st.integers(-(2**70), 2**70) | st.floats(-1e300, 1e300) | st.text(max_size=4)


@settings(derandomize=True, max_examples=6, deadline=None)
@given(
    options=st.lists(OPTIONS, max_size=3).map(lambda more: [None, 0, True, 1, "NA", *more]),
    name=st.sampled_from(["class", "entries", "QAgNO3(%)", "'; DROP TABLE events; --"]),
    number=st.floats(0, 1),
)
def test_names_options_and_numbers_come_back_exactly(tmp_path_factory, options, name, number):
    options = list({(isinstance(option, bool), option): option for option in options}.values())
    path, space = tmp_path_factory.mktemp("exact") / "study.db", {name: kembo.Choice(options), "x": kembo.Real(0, 1)}
    study = kembo.Study(space, direction="maximize", path=path)
    for option in options:
        study.add({name: option, "x": number}, number)
    table = kembo.Study.open(path).table()
    assert list(map(repr, table[name])) == list(map(repr, options))
    assert set(table.x) == set(table.value) == {number}


def test_an_objective_of_a_callable_object_is_stored_like_any_function(path):
    @dataclass
    class Cost:
        price: float

        def __call__(self, state):
            return self.price * state["waste"]

    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", objective=kembo.Mean(of=Cost(2)), path=path)
    for x in (0.1, 0.5, 0.9):
        study.add({"x": x}, 0, state={"waste": x})
    assert kembo.Study.open(path, of=Cost(2)).recommend() == study.recommend()
