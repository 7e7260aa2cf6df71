import numpy as np
import pytest

import kembo

SPACE = {name: kembo.Real(0, 1) for name in "abc"}


def bowl(params):
    return 4 * sum((setting - 0.4) ** 2 for setting in params.values())


def rippled(params):
    return bowl(params) + 0.4 * sum(np.sin(300 * setting) for setting in params.values())


def search(mean, noise, seed):
    """The recommendation, and how many runs repeated a setting."""
    study = kembo.Study(SPACE, direction="minimize", seed=seed)
    study.optimize(lambda p, seed: mean(p) + noise * np.random.default_rng(seed).normal(), budget=40, progress=False)
    return study.recommend(), int(study.table().duplicated(list(SPACE)).sum())


def test_ripples_too_fine_to_resolve_are_not_taken_for_noise():
    found = [search(rippled, 0.05, seed)[0] for seed in range(6)]
    assert sum(best.lower <= rippled(best.params) <= best.upper for best in found) >= 5
    assert np.mean([rippled(best.params) for best in found]) < -0.5  # the bowl alone leads to 0


def test_real_noise_is_not_taken_for_ripples():
    found = [search(bowl, 0.5, seed)[0] for seed in range(3)]
    assert np.mean([best.estimate - best.best_draw for best in found]) > 0.5


def test_a_smooth_function_without_noise_is_repeated_at_most_once():
    assert max(search(bowl, 0, seed)[1] for seed in range(3)) <= 1


@pytest.mark.parametrize(("direction", "objective"), [("minimize", kembo.Mean()), ("maximize", kembo.CVaR(tail=0.3))])
def test_results_are_interpolated_once_a_high_and_a_low_one_have_tied_and_until_a_repeat_differs(direction, objective):
    study, rng = kembo.Study(SPACE, direction=direction, objective=objective), np.random.default_rng(0)
    settings = [dict(zip(SPACE, row, strict=True)) for row in rng.random((40, 3)).tolist()]
    values = np.array([rippled(params) for params in settings])

    def error():
        return np.abs(study.predict(settings).estimate - values).max()

    for params, value in zip(settings, values, strict=True):
        study.add(params, value)
    ripples = values - [bowl(params) for params in settings]
    for row in (ripples.argmax(), ripples.argmin()):
        assert error() > 0.1  # the ripples pass for noise
        study.add(settings[row], values[row])
    assert error() < 1e-3
    study.add(settings[1], values[1] + 0.5)
    assert error() > 0.1


def luck_notes(best):
    return [note for note in best.notes if "taken to have no noise" in note]


@pytest.mark.parametrize("seed", range(3))
def test_a_simulator_that_ignores_its_seed_is_pointed_out_and_its_best_run_recommended(seed):
    best = search(rippled, 0, seed)[0]
    assert luck_notes(best) and best.params == best.best_draw_params


@pytest.mark.parametrize(("mean", "noise"), [(bowl, 0), (rippled, 0.05)])
def test_a_formula_or_a_random_result_is_not(mean, noise):
    study, rng = kembo.Study(SPACE, direction="minimize"), np.random.default_rng(0)
    for row in [*rng.random((40, 3)).tolist(), [0.5] * 3, [0.5] * 3]:
        params = dict(zip(SPACE, row, strict=True))
        study.add(params, mean(params) + noise * rng.normal())
    assert not luck_notes(study.recommend())


def test_a_repeat_that_is_cancelled_is_not_asked_for_again():
    study, rng = kembo.Study(SPACE, direction="minimize", seed=0), np.random.default_rng(0)
    settings = [dict(zip(SPACE, row, strict=True)) for row in rng.random((24, 3)).tolist()]
    for params in settings:
        study.add(params, bowl(params) + rng.normal())
    asked = []
    for _ in range(9):
        trial = study.ask()
        asked.append(trial.params)
        study.cancel(trial)
    assert asked[0] in settings and asked[0] not in asked[1:]
