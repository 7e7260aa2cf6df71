"""Batches that share the settings of some controls."""

import numpy as np
import pytest

import kembo

SQUARE = {"heat": kembo.Real(0, 1), "dose": kembo.Real(0, 1)}


def bake(study, rounds, size=4, same=("heat",)):
    """Each round's shared heat."""
    heats = []
    for _ in range(rounds):
        batch = study.ask_batch(size, same=same)
        (heat,) = {trial.params["heat"] for trial in batch}
        heats.append(heat)
        for trial in batch:
            study.tell(trial, (heat - 0.8) ** 2 + (trial.params["dose"] - 0.3) ** 2)
    return heats


def test_the_first_batches_spread_the_shared_setting_and_later_ones_find_the_best():
    study = kembo.Study(SQUARE, direction="minimize", seed=0)
    heats = bake(study, 6)
    assert abs(heats[0] - heats[1]) > 0.2
    assert study.recommend().params == pytest.approx({"heat": 0.8, "dose": 0.3}, abs=0.08)


def test_the_shared_setting_leaves_room_for_different_runs():
    rows = [{"heat": heat, "dose": 0.5} for heat in (0.4, 0.5, 0.6)] + [
        {"heat": 0.9, "dose": at / 5} for at in range(5)
    ]
    batch = kembo.Study(kembo.Candidates(rows), direction="minimize", seed=0).ask_batch(4, same=["heat"])
    assert {trial.params["heat"] for trial in batch} == {0.9} and len({trial.params["dose"] for trial in batch}) == 4


def test_shared_settings_go_with_constraints_options_and_fixed_controls():
    space = SQUARE | {"tray": kembo.Choice(["tin", "glass", "clay"]), "minutes": kembo.Int(5, 60)}
    rule = kembo.ExpressionConstraint("heat * dose <= 0.1 and (tray != 'glass' or heat < 0.5)")
    study = kembo.Study(space, direction="minimize", constraints=[rule], seed=0)
    for _ in range(4):
        batch = study.ask_batch(5, same=["heat", "tray"], fixed={"minutes": 20})
        ((heat, tray, minutes),) = {
            (each.params["heat"], each.params["tray"], each.params["minutes"]) for each in batch
        }
        assert minutes == 20 and (tray != "glass" or heat < 0.5)
        for trial in batch:
            assert heat * trial.params["dose"] <= 0.1
            study.tell(trial, -heat - trial.params["dose"])


@pytest.mark.parametrize("dose", [0.75, 1.5], ids=["inside", "outside"])
def test_the_first_batch_has_the_baseline(dose):
    today = {"heat": 0.25, "dose": dose}
    batch = kembo.Study(SQUARE, direction="minimize", baseline=today, seed=0).ask_batch(3, same=["heat"])
    assert batch[0].params == today and [trial.params["heat"] for trial in batch] == [0.25] * 3


def test_a_reopened_study_chooses_the_same_settings(tmp_path):
    straight = bake(kembo.Study(SQUARE, direction="minimize", seed=1), 3)
    path = tmp_path / "study.db"
    assert (
        np.ravel([bake(kembo.Study(SQUARE, direction="minimize", seed=1, path=path), 1) for _ in range(3)]).tolist()
        == straight
    )


@pytest.mark.parametrize("same, message", [("heat", "must be a list"), (["oven"], "'oven' is not a control")])
def test_bad_names_open_no_trial(same, message):
    study = kembo.Study(SQUARE, direction="minimize")
    with pytest.raises((TypeError, ValueError), match=message):
        study.ask_batch(2, same=same)
    assert study.table().empty
