import numpy as np
import pytest

import kembo
from kembo.models.output import OutputModel
from kembo.models.runs import Runs
from kembo.models.settings import Settings


def estimates(controls, values, states, places, objective=None):
    space = {f"u{axis}": kembo.Real(0, 1) for axis in range(controls.shape[1])}
    study = kembo.Study(space, direction="maximize")
    for control, value, state in zip(controls, values, states, strict=True):
        study.add(dict(zip(space, control, strict=True)), value, state=state)
    return study.predict(dict(zip(space, places.T, strict=True)), objective=objective).estimate


def with_stand_in(states, rng):
    return np.vstack([states[:-1], [[1e50]]])


def missing_some(states, rng):
    return np.where(rng.random((len(states), 1)) < 0.3, np.nan, states)


@pytest.mark.parametrize(
    "change, most",
    [
        (lambda states, rng: states, 0.5),
        (lambda states, rng: np.hstack([states, 3 * states, np.ones_like(states)]), 0.5),
        (lambda states, rng: np.hstack([rng.normal(size=(len(states), 49)), states]), 0.5),
        (lambda states, rng: np.hstack([rng.normal(size=(len(states), 999)), states]), 0.5),
        (with_stand_in, 0.5),
        (missing_some, 0.7),
        (lambda states, rng: rng.normal(size=states.shape), 1.1),
    ],
    ids=["plain", "duplicated and constant", "fifty wide", "a thousand wide", "stand-in", "missing", "irrelevant"],
)
def test_a_state_cuts_the_error_if_it_explains_the_reward_and_is_harmless_if_not(change, most):
    rng = np.random.default_rng(0)
    controls, mixing = rng.random((260, 6)), rng.normal(size=(6, 1))
    means = (controls - 0.5) @ mixing
    states = means[:60] + 0.02 * rng.normal(size=(60, 1))
    rewards = np.sin(8 * states[:, 0]) + 0.1 * rng.normal(size=60)

    def error(states):
        found = estimates(controls[:60], rewards, states, controls[60:])
        return np.sqrt(np.mean((found - np.sin(8 * means[60:, 0])) ** 2))

    assert error(change(states, rng)) < most * error(states[:, :0])


def test_a_tail_gains_from_the_state_too():
    rng = np.random.default_rng(0)
    controls = rng.random((160, 6))
    means = (controls - 0.5) @ rng.normal(size=(6, 1))
    values, truth = np.sin(8 * means[:60, 0]) + 0.1 * rng.normal(size=60), np.sin(8 * means[60:, 0]) - 0.1755
    errors = [
        np.linalg.norm(estimates(controls[:60], values, states, controls[60:], kembo.CVaR(tail=0.1)) - truth)
        for states in (means[:60], means[:60, :0])
    ]
    assert errors[0] < 0.5 * errors[1]


def test_a_weak_state_is_kept_beside_a_strong_one_if_it_stands_out_from_the_noise():
    rng = np.random.default_rng(0)
    controls = rng.random((60, 2))
    states = controls + 0.05 * rng.normal(size=controls.shape)
    values = 100 * states[:, 0] + 5 * np.sin(6 * states[:, 1])
    runs = Runs(controls, values, states, np.arange(60), np.arange(60), np.zeros(60), values)
    assert OutputModel.learn(runs, Settings(), 60).structure.state.directions.shape == (2, 2)


@pytest.mark.parametrize("repeats", [True, False], ids=["of one setting", "in one corner"])
def test_a_few_late_runs_with_a_state_do_not_overrule_the_many_without(repeats):
    rng = np.random.default_rng(0)
    late = np.full((8, 2), 0.1) if repeats else 0.2 * rng.random((8, 2))
    controls, places = np.vstack([rng.random((50, 2)), late]), rng.random((200, 2))

    def mean(u):
        return np.sin(5 * u[:, 0]) * np.cos(4 * u[:, 1])

    values = mean(controls) + 0.1 * rng.normal(size=58)
    states = np.r_[np.full(50, np.nan), values[50:] + 0.01 * rng.normal(size=8)][:, None]
    told, untold = (estimates(controls, values, each, places) - mean(places) for each in (states, states[:, :0]))
    assert np.std(told) < 1.2 * np.std(untold)


def test_a_state_that_only_moves_with_the_controls_changes_no_estimate():
    rng = np.random.default_rng(0)
    controls = rng.random((60, 3))
    states = np.sin(controls[:40] @ rng.normal(size=(3, 2)))
    values = np.sin(4 * controls[:40]).sum(axis=1) + 0.5 * rng.normal(size=40)
    with_state, without = (estimates(controls[:40], values, each, controls[40:]) for each in (states, states[:, :0]))
    assert with_state == pytest.approx(without)
