"""Context, added controls, chosen seeds, limits and several objectives, as a study's file keeps them."""

import json
import math
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import kembo

LINE = {"x": kembo.Real(0, 1)}
WEATHER = {"humidity": kembo.Real(0, 100), "operator": kembo.Choice(["Ann", "Bo"])}
LIMIT = kembo.OutcomeConstraint(kembo.Probability(of="wait", above=20), at_most=0.05)


@pytest.fixture
def resume(path):
    return lambda space=LINE, **options: kembo.Study(space, direction="minimize", seed=0, path=path, **options)


def stored(path, table):
    with closing(sqlite3.connect(path)) as connection:
        return [json.loads(body) for (body,) in connection.execute(f"SELECT body FROM {table} ORDER BY position")]


def columns(path, *names):
    return kembo.Study.open(path).table()[list(names)].to_numpy(object, na_value="?").tolist()


def test_context_is_kept_whether_known_before_a_run_after_it_or_never(resume, path):
    study = resume(context=WEATHER)
    before = study.ask(context={"humidity": 40, "operator": "Ann"})
    assert before.context == {"humidity": 40, "operator": "Ann"}
    study.tell(before, 1.0)
    study.tell(study.ask(), 1.0, context={"humidity": 120})
    study.tell(study.ask(context={"humidity": 10, "operator": "Bo"}), kembo.Outcome(1.0, context={"humidity": 15}))
    study.add({"x": 0.5}, 1.0, context={"humidity": math.nan, "operator": None})
    study.ask_batch(2, context={"operator": "Bo"})
    expected = [[40, "Ann"], [120, "?"], [15, "Bo"], ["?", "?"], ["?", "Bo"], ["?", "Bo"]]
    assert columns(path, *WEATHER) == expected
    assert kembo.Study.open(path).context == WEATHER


def test_a_retraction_takes_back_only_the_context_that_was_told(resume, path):
    study = resume(context=WEATHER)
    trial = study.ask(context={"operator": "Ann"})
    for _ in range(2):
        study.tell(trial, 1.0, context={"humidity": 30, "operator": "Bo"})
    with pytest.raises(ValueError, match="retract"):
        study.tell(trial, 1.0, context={"humidity": 31})
    study.retract(trial)
    assert columns(path, *WEATHER) == [["?", "Ann"]]


@pytest.mark.parametrize(
    ("context", "words"), [({"wind": 3}, "'wind' is not in the study's context"), ({"operator": "Cy"}, "'Cy'")]
)
def test_bad_context_is_refused_by_hand_and_costs_a_simulators_run_only_that_part(resume, path, context, words):
    study = resume(context=WEATHER)
    with pytest.raises(ValueError, match=words):
        study.add({"x": 0.5}, 1.0, context=context)
    with pytest.warns(UserWarning, match=f"only part of its context.*{words}") as caught:
        study.optimize(lambda params, seed: kembo.Outcome(2.0, context={"humidity": 50} | context), budget=2)
    assert (columns(path, "value", *WEATHER), len(caught)) == ([[2, 50, "?"]] * 2, 1)


def test_context_can_be_added_dropped_and_taken_up_again_without_losing_a_reading(resume, path):
    resume().add({"x": 0.1}, 1.0)
    resume(context=WEATHER).add({"x": 0.2}, 2.0, context={"humidity": 60, "operator": "Bo"})
    with pytest.warns(UserWarning, match="no longer a control or a condition"):
        assert "humidity" not in resume(context={}).table()
    with pytest.raises(ValueError, match="trial 1 does not fit this context"):
        resume(context={"operator": kembo.Choice(["Ann", "Cy"])})
    resume(context=WEATHER)
    assert columns(path, *WEATHER) == [["?", "?"], [60, "Bo"]]


def test_an_added_control_needs_its_earlier_setting_once(resume, path):
    resume().add({"x": 0.1}, 1.0)
    pending = resume().ask(params={"x": 0.2})
    wider, before = LINE | {"stir": kembo.Int(0, 500)}, path.read_bytes()
    with pytest.raises(ValueError, match=r"previously=\{'stir': ...\}"):
        resume(wider)
    assert path.read_bytes() == before
    resume(wider, previously={"stir": 200}).add({"x": 0.3, "stir": 50}, 3.0)
    resume(wider).tell(pending, 2.0)
    resume(wider | {"salt": kembo.Choice(["KCl", "NaCl"])}, previously={"salt": "none"})
    assert columns(path, "stir", "salt", "value") == [[200, "none", 1], [200, "none", 2], [50, "none", 3]]
    assert {trial.params["salt"] for trial in kembo.Study.open(path).ask_batch(4)} <= {"KCl", "NaCl"}


def test_an_earlier_setting_can_be_corrected(resume, path):
    resume().add({"x": 0.1}, 1.0)
    for speed in (200, 300):
        resume(LINE | {"stir": kembo.Int(0, 500)}, previously={"stir": speed})
    assert columns(path, "stir") == [[300]]


def test_a_file_opens_after_a_table_has_lost_the_option_that_a_new_control_had_before(resume, path):
    resume(kembo.Candidates({"x": [1, 2]})).add({"x": 1}, 1.0)
    resume(kembo.Candidates({"x": [1, 2, 2], "salt": ["none", 1, 2]}), previously={"salt": "none"})
    resume(kembo.Candidates({"x": [1, 2], "salt": [1, 2]}))
    assert columns(path, "x", "salt") == [[1, "none"]]


def test_a_confirmation_outlives_an_added_control(resume, path):
    def simulate(params, seed):
        return params["x"] + seed % 7

    before = resume().confirm(simulate, budget=6, params={"x": 0.1}, against={"x": 0.9})
    study = resume(LINE | {"stir": kembo.Int(0, 500)}, previously={"stir": 200})
    after = study.confirm(simulate, budget=6, params={"x": 0.1, "stir": 200}, against={"x": 0.9, "stir": 200})
    assert (after.differences, len(study.table())) == (before.differences, 6)


def test_a_chosen_seed_is_kept_and_leaves_other_trials_seeds_alone(resume, path):
    study = resume()
    first = study.ask()
    assert study.ask(params={"x": 0.5}, seed=first.seed).seed == study.ask(seed=first.seed).seed == first.seed
    study.ask(seed=0)
    study.ask()
    own = kembo.Study(LINE, direction="minimize", seed=0).ask_batch(5)[-1].seed
    assert columns(path, "seed") == [[first.seed]] * 3 + [[0], [own]]
    for seed in (-1, 2**31, 1.5):
        with pytest.raises((TypeError, ValueError), match="seed"):
            study.ask(seed=seed)
    assert len(study.table()) == 5


def test_limits_and_several_objectives_are_remembered_and_can_change(resume, path):
    objectives = (kembo.Mean(), kembo.Quantile(level=0.9, of="wait", direction="maximize"))
    constraints = (LIMIT, kembo.LinearConstraint({"x": 1}, at_most=0.9))
    resume(objective=list(objectives), constraints=constraints).add({"x": 0.5}, 1.0, state={"wait": 3})
    study, before = kembo.Study.open(path), path.read_bytes()
    assert (study.objective, study.constraints) == (objectives, constraints)
    resume(objective=objectives, constraints=list(constraints))
    assert path.read_bytes() == before
    with pytest.warns(UserWarning, match="objective .* has changed"):
        resume(objective=kembo.Mean(), constraints=[])
    study = kembo.Study.open(path)
    assert (study.objective, study.constraints, len(study.table())) == (kembo.Mean(), (), 1)


def test_reopening_changes_no_proposal_with_a_limit_two_objectives_and_context(resume, path):
    options = {"objective": [kembo.Mean(), kembo.Mean(of="wait")], "context": WEATHER}
    options["constraints"] = [kembo.OutcomeConstraint(kembo.Mean(of="wait"), at_most=0.7)]
    steady = kembo.Study(LINE, direction="minimize", seed=0, **options)
    resume(**options)
    for step in range(10):
        trial = steady.ask(context={"humidity": 9 * step})
        reopened = kembo.Study.open(path)
        assert reopened.ask(context={"humidity": 9 * step}) == trial
        for study in (steady, reopened):
            study.tell(trial, trial.params["x"] + trial.seed % 7 / 50, state={"wait": 1 - trial.params["x"]})


def test_a_limit_on_a_function_needs_it_again(resume, path):
    limit = kembo.OutcomeConstraint(kembo.Mean(of=max), at_most=1)
    resume(constraints=[limit])
    with pytest.raises(ValueError, match="of="):
        kembo.Study.open(path)
    assert kembo.Study.open(path, of=max).constraints == (limit,)


@pytest.mark.filterwarnings("error")
def test_what_is_left_out_on_reopening_is_the_files(resume, path):
    given = {"objective": kembo.CVaR(tail=0.2), "context": WEATHER}
    given["constraints"] = (LIMIT, kembo.LinearConstraint({"x": 1}, at_most=0.5))
    resume(**given)
    before = path.read_bytes()
    study = resume()
    assert {name: getattr(study, name) for name in given} == given
    assert path.read_bytes() == before
    resume({"x": kembo.Real(0, 2)})
    assert {name: getattr(kembo.Study.open(path), name) for name in given} == given
    assert max(trial.params["x"] for trial in study.ask_batch(4)) <= 0.5


def test_a_stored_limit_that_cannot_be_kept_is_asked_for_and_never_dropped(resume, path):
    resume(constraints=[kembo.LinearConstraint({"x": 1}, at_most=0.5)])
    with pytest.raises(ValueError, match="they are the file's; give constraints="):
        resume({"x": kembo.Real(1, 2)})
    resume(constraints=[kembo.OutcomeConstraint(kembo.Mean(of=max), at_most=1)])
    before = path.read_bytes()
    with pytest.raises(ValueError, match="a function in its constraints.*give constraints= again"):
        resume()
    assert path.read_bytes() == before


def test_a_late_state_is_kept_through_tell_add_and_reopening_and_goes_with_its_retraction(resume, path):
    study = resume()
    study.add({"x": 0.1}, 1.0, state={"load": 1})
    study.tell(study.ask(params={"x": 0.2}), 2.0, state={"spill": 5, "load": 2})
    resume().add({"x": 0.3}, 3.0, state={"haet": 7})
    assert columns(path, "haet", "load", "spill") == [["?", 1, "?"], ["?", 2, 5], [7, "?", "?"]]
    study.retract(2)
    study.tell(2, 3.0, state={"heat": 7})
    assert list(study.table())[4:7] == ["heat", "load", "spill"]
    assert study.table().equals(kembo.Study.open(path).table())


def test_an_array_may_grow_and_a_function_of_it_still_gets_its_entries_in_order(make_study):
    study = make_study(objective=kembo.Mean(of=lambda state: state[2]))
    study.add({"x": 0.1}, 1.0, state=[0, 1, 2])
    study.add({"x": 0.1}, 1.0, state={"late": 9})
    found = study.confirm(lambda params, seed: kembo.Outcome(0, state=range(12)), budget=2, params={"x": 0.5})
    assert list(study.table())[4:-2] == [*(f"x{index}" for index in range(12)), "late"]
    assert found.estimate == 2


def test_a_late_state_changes_no_proposal_by_reopening_and_is_predicted(resume, path):
    steady, _ = kembo.Study(LINE, direction="minimize", seed=0), resume()
    for step in range(14):
        trial, reopened = steady.ask(), kembo.Study.open(path)
        assert reopened.ask() == trial
        x, noise = trial.params["x"], trial.seed % 7 / 70
        for study in (steady, reopened):
            study.tell(trial, x + noise, state={"load": x - noise} | ({"age": 5 + noise} if step > 9 else {}))
    assert steady.sample({"x": 0.1}, 50, seed=0).age.median() == pytest.approx(5, abs=0.2)


@pytest.mark.filterwarnings("ignore:.*lies outside")
def test_a_file_of_the_first_release_takes_context_a_limit_and_a_confirmation_by_appending(path):
    shutil.copy(Path(__file__).with_name("format1.sqlite"), path)
    untouched = path.read_bytes()
    old = kembo.Study.open(path)
    table, events = old.table(), stored(path, "events")
    definition = {"direction": old.direction, "objective": old.objective, "path": path}
    kembo.Study(old.space, constraints=old.constraints, **definition)
    assert path.read_bytes() == untouched
    limit = kembo.OutcomeConstraint(kembo.Mean(), at_most=100)
    study = kembo.Study(
        old.space,
        constraints=[*old.constraints, limit],
        context=WEATHER,
        policy=kembo.policies.Adaptive(),
        **definition,
    )
    params = {name: table[name].tolist()[0] for name in old.space}
    assert study.confirm(lambda params, seed: seed % 7, budget=12, params=params).limits_verdict == "holds"
    assert stored(path, "events")[: len(events)] == events
    assert kembo.Study.open(path).table()[table.columns][: len(table)].equals(table)
