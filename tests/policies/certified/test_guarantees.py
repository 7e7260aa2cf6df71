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


@pytest.fixture(scope="module")
def stark(problem):
    """Two controls, one far better. Elsewhere the bounds exceed the worst possible regret for millions of rounds."""

    class Stark(type(problem)):
        tail = 0.8

        def chances_at(self, u):
            return np.array([0.9, 0.05, 0.03, 0.01, 0.01])[:: 1 if u < 0.5 else -1]

    return Stark(count=2)


def regret_bound(problem, policy, objective, controls, states):
    return bounds.regret_bound(
        policy,
        objective=objective,
        rounds=len(controls),
        information_gain=pooled_gain(policy.control_kernel, controls, policy.control_ridge),
        state_information_gain=pooled_gain(problem.state_kernel, states, 0.5),
    )


def pooled_gain(kernel, points, ridge):
    distinct, counts = np.unique(points, return_counts=True)
    return np.linalg.slogdet(np.eye(len(counts)) + kernel(distinct) * counts / ridge)[1] / 2


@pytest.mark.parametrize(
    "name", ["igp", "cvar", "mv", *(f"tight {name}" for name in ("cme", "improved", "known", "gp"))]
)
def test_regret_stays_under_a_bound_that_a_poor_rule_would_break(stark, name):
    study, policy = stark.study(name, control_ridge=4)
    controls, states, _ = stark.play(study, policy, 3000)
    truth = stark.truth(study.objective)
    regret = (truth.max() - truth[np.searchsorted(stark.controls, controls)]).sum()
    assert regret < regret_bound(stark, policy, study.objective, controls, states) < len(controls) * np.ptp(truth)


def test_the_bound_covers_the_widths_that_were_played_with_little_to_spare(problem, ucb_rule):
    """No round loses more than its width (see below), so this holds the bounds that are too loose to test directly."""
    study, policy = problem.study(ucb_rule, control_ridge=4)
    widths, runs = 0, []
    for _ in range(60):
        found = study.predict(problem.rows)
        runs.append(problem.play(study, policy, 1)[:, 0])
        widths += (found.upper - found.lower)[np.searchsorted(problem.controls, runs[-1][0])]
    assert widths < regret_bound(problem, policy, study.objective, *np.transpose(runs)[:2]) < 4 * widths


def test_phased_regret_stays_under_a_bound_that_a_poor_rule_would_break(stark, phased_rule):
    """Once one control is left, every later round is known without playing it."""
    rounds, (study, policy) = 10**9, stark.study(phased_rule, first_phase=600)
    losses = np.ptp(truth := stark.truth(study.objective)) * (truth < truth.max())
    played = np.searchsorted(stark.controls, stark.play(study, policy, 600)[0])
    later = np.searchsorted(stark.controls, [trial.params["u"] for trial in study.ask_batch(20)])
    gain = len(truth) * np.log1p(rounds / policy.control_ridge) / 2
    bound = bounds.regret_bound(policy, objective=study.objective, rounds=rounds, candidates=2, information_gain=gain)
    assert losses[played].sum() + rounds * losses[later].mean() < bound < rounds * losses.mean()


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
