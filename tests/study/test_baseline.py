import numpy as np
import pytest

import kembo
from kembo.study.study import snapshot

SPACE = {"x": kembo.Real(0, 1), "gas": kembo.Choice(["air", "argon"])}
TODAY = {"x": 1.5, "gas": "air"}


def test_it_follows_the_study_through_reopening_and_changes_of_plan(path):
    def reopened(space, **options):
        return kembo.Study(space, direction="minimize", path=path, **options).baseline

    assert reopened(SPACE, baseline=TODAY) == reopened(SPACE) == kembo.Study.open(path).baseline == TODAY
    changed = {"gas": kembo.Choice(["neon", "argon"]), "heat": SPACE["x"], "rpm": kembo.Int(1, 9)}
    with pytest.raises(ValueError, match=r"missing 'rpm'.*give baseline=, or for a new control previously="):
        reopened(changed, renamed={"x": "heat"})
    now = {"gas": "air", "heat": 1.5, "rpm": 3}
    assert reopened(changed, renamed={"x": "heat"}, previously={"rpm": 3}) == now
    with snapshot(kembo.Study.open(path)) as study:
        assert study.space.decode(study.problem.baseline) == now
    with pytest.warns(UserWarning, match="'gas' is no longer a control"):
        assert reopened(rest := {name: changed[name] for name in ("heat", "rpm")}) == {"heat": 1.5, "rpm": 3}
    assert reopened(rest, baseline={}) is reopened(rest) is None


@pytest.mark.parametrize("baseline", [{"x": 1}, TODAY | {"gas": "neon"}, TODAY | {"y": 1}, [1.5, "air"]])
def test_one_that_is_no_setting_is_refused_before_there_is_a_file(path, baseline):
    with pytest.raises((TypeError, ValueError), match="baseline"):
        kembo.Study(SPACE, direction="minimize", baseline=baseline, path=path)
    assert not path.exists()


@pytest.mark.parametrize("direction", ["minimize", "maximize"])
def test_no_gain_is_claimed_until_it_has_a_result(direction):
    study = kembo.Study({"x": kembo.Real(0, 1)}, direction=direction, baseline={"x": 0.5})
    for x in np.linspace(0, 1, 8):
        study.add({"x": x}, 10 * x)
    study.fail(study.ask(params={"x": 0.5}), "no licence")
    assert study.recommend().gain is None and "baseline" not in str(study.recommend())
    study.retract(8)
    study.tell(8, 5)
    best = study.recommend()
    assert best.gain.lower <= best.gain.estimate == pytest.approx(5, abs=0.3)
    assert "gain over the baseline: " in str(best)


def test_confirm_runs_against_it_unless_told_otherwise(make_study):
    study = make_study(baseline={"x": 0.5})

    def against(**options):
        return study.confirm(lambda params, seed: seed, budget=4, params={"x": 0}, progress=False, **options).against

    assert [against(), against(against={"x": 1}), against(against={})] == [{"x": 0.5}, {"x": 1}, None]
    assert study.table().x.value_counts().to_dict() == {0: 8, 0.5: 2, 1: 2}
