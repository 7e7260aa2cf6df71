"""Seeded simulations of each guarantee. Each also shows that a much narrower width would break it."""

import numpy as np
import pytest

from kembo import bounds


def ever_misses(problem, name, seed, **changes):
    study, policy = problem.study(name, seed=seed, **changes)
    truth = problem.truth(study.objective)
    for rounds in (1, 2, 4, 8, 16, 32):
        problem.play(study, policy, rounds)
        found = study.predict(problem.rows)
        if ((truth < found.lower) | (truth > found.upper)).any():
            return True
    return False


def assert_covers_unless_shrunk(problem, name):
    assert np.mean([ever_misses(problem, name, seed) for seed in range(15)]) <= problem.delta
    assert np.mean([ever_misses(problem, name, seed, width_scale=0.005) for seed in range(15)]) > 0.9


def test_intervals_cover_under_adaptive_sampling(problem, ucb_rule):
    assert_covers_unless_shrunk(problem, ucb_rule)


def test_phased_intervals_cover(problem, phased_rule):
    assert_covers_unless_shrunk(problem, phased_rule)


def regret_and_bound(problem, name, seed, rounds, scale):
    """The bound is that of the certified width, shrunk as the width is."""
    study, policy = problem.study(name, seed=seed, width_scale=scale)
    u, x, _ = problem.play(study, policy, rounds)
    truth = problem.truth(study.objective)
    bound = bounds.regret_bound(
        problem.rule(name)[0],
        objective=study.objective,
        rounds=rounds,
        candidates=len(truth),
        information_gain=bounds.information_gain(policy.control_kernel, u, ridge=policy.control_ridge),
        state_information_gain=bounds.information_gain(problem.state_kernel, x, ridge=0.5),
    )
    return (truth.max() - truth[np.searchsorted(problem.controls, u)]).sum(), scale * bound


def assert_regret_is_bounded_unless_shrunk(problem, name):
    assert all(np.less(*regret_and_bound(problem, name, seed, 150, 1)) for seed in range(3))
    assert any(np.greater(*regret_and_bound(problem, name, seed, 150, 1e-4)) for seed in range(3))


def test_regret_stays_under_its_bound(problem, ucb_rule):
    assert_regret_is_bounded_unless_shrunk(problem, ucb_rule)


def test_phased_regret_stays_under_its_bound(problem, phased_rule):
    assert_regret_is_bounded_unless_shrunk(problem, phased_rule)


def test_no_round_loses_more_than_twice_its_width(problem, ucb_rule):
    def holds(scale, seed):
        study, policy = problem.study(ucb_rule, seed=seed, width_scale=scale)
        truth = problem.truth(study.objective)
        for _ in range(40):
            found = study.predict(problem.rows)
            played = np.searchsorted(problem.controls, problem.play(study, policy, 1)[0, 0])
            if truth.max() - truth[played] > (found.upper - found.lower)[played]:
                return False
        return True

    assert holds(1, 0)
    assert not all(holds(0.002, seed) for seed in range(3))


def survivors(problem, name, seed, **changes):
    """The controls that the second phase plays."""
    study, policy = problem.study(name, seed=seed, **changes)
    problem.play(study, policy, policy.first_phase)
    return {trial.params["u"] for trial in study.ask_batch(20)}


@pytest.mark.parametrize(("name", "first_phase"), [("phased cvar", 700), ("phased finite", 2500), ("phased mv", 700)])
def test_elimination_drops_controls_and_keeps_the_best(problem, name, first_phase):
    problem = type(problem)(count=5)
    problem.tail = 0.8
    best = problem.controls[problem.truth(problem.rule(name)[1]).argmax()]
    for seed in range(2):
        left = survivors(problem, name, seed, first_phase=first_phase)
        assert best in left
        assert len(left) < len(problem.controls)
    assert any(best not in survivors(problem, name, seed, first_phase=5, width_scale=1e-3) for seed in range(20))
