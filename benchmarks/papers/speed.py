"""The certified rules' speed and memory, through Study's ask and tell. Times are CPU times on one thread."""

import gc
import multiprocessing
import resource
import sys
import time
import types
from concurrent.futures import ProcessPoolExecutor

import lognormal
import numpy as np
import toy
from comparison import Player
from scipy.linalg import cho_solve, cholesky, solve_triangular

import kembo
from kembo import policies
from kembo.objectives import lower_tail_mean


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return time.process_time() - start, result


def dense_improved(problem, first, rounds, *, keep_grams):
    """ImprovedCMEUCB in bare NumPy, factorising afresh in every round. It starts at the control `first`."""
    rng, played = np.random.default_rng(0), [first]
    states, values, state_gram = np.zeros(rounds), np.zeros(rounds), np.zeros((rounds, rounds))
    whole, confidence = toy.CONTROL_KERNEL(problem.controls), 2 * np.log(2 / toy.DELTA)
    ridge, state_ridge, norm = toy.CONTROL_RIDGE, toy.STATE_RIDGE, problem.value_norm
    for t in range(1, rounds):
        outcome = problem.draw(played[-1], rng)
        states[t - 1], values[t - 1] = outcome.state["x"], outcome.value
        if keep_grams:
            state_gram[t - 1, :t] = state_gram[:t, t - 1] = toy.STATE_KERNEL(states[t - 1], states[:t])[0]
            cross = whole[played]
            gram, of_states = cross[:, played], state_gram[:t, :t]
        else:
            controls = problem.controls[played]
            cross = toy.CONTROL_KERNEL(controls, problem.controls)
            gram, of_states = toy.CONTROL_KERNEL(controls), toy.STATE_KERNEL(states[:t])
        factor = cholesky(gram + ridge * np.eye(t), lower=True, check_finite=False)
        state_factor = cholesky(of_states + state_ridge * np.eye(t), lower=True, check_finite=False)
        weights = cho_solve((factor, True), cross, check_finite=False)
        whitened = solve_triangular(state_factor, np.c_[values[:t], weights], lower=True, check_finite=False)
        estimate = values[:t] @ weights - state_ridge * whitened[:, 0] @ whitened[:, 1:]
        sigma = np.sqrt((1 - (cross * weights).sum(axis=0)) / ridge)
        s = np.sqrt(np.maximum((weights**2).sum(axis=0) - state_ridge * (whitened[:, 1:] ** 2).sum(axis=0), 0))
        log_det = np.log(factor.diagonal() ** 2 / ridge).sum()
        state_log_det = np.log(state_factor.diagonal() ** 2 / state_ridge).sum()
        control_beta = problem.embedding_norm * ridge**0.5 + 2 * (log_det + confidence) ** 0.5
        state_beta = norm * state_ridge**0.5 + toy.VALUE_SD * (state_log_det + confidence) ** 0.5
        played.append(int(np.argmax(estimate + norm * control_beta * sigma + state_beta * s)))
    return played


def against_cholesky(rounds):
    problem = toy.Toy(0)

    def incremental():
        return Player(problem, problem.policy(policies.ImprovedCMEUCB), kembo.Mean(), 0).play(rounds)

    first, times = incremental()[0], []
    for _ in range(3):  # interleaved, so that a busy spell slows all three
        own = [timed(incremental) for _ in range(5)]
        ours, played = np.mean([seconds for seconds, _ in own]), own[0][1]
        dense = [timed(dense_improved, problem, first, rounds, keep_grams=keep) for keep in (False, True)]
        if any(theirs != played for _, theirs in dense):
            raise RuntimeError("the dense form played other controls")
        times.append([ours, *(seconds for seconds, _ in dense)])
    ours, afresh, kept = np.median(times, axis=0)
    return [
        [f"`ImprovedCMEUCB`, {rounds} rounds of the toy", f"{ours:.2f} s"],
        ["The same choices, recomputed by Cholesky each round", f"{afresh:.2f} s ({afresh / ours:.1f} times as long)"],
        ["Likewise, but keeping the kernel matrices", f"{kept:.2f} s ({kept / ours:.1f} times as long)"],
    ]


def model_bytes(study):
    """Everything that the policy's engine holds, apart from the study's own log of trials."""
    seen, queue, total = {id(study._ledger.history)}, [study._engine], 0
    while queue:
        each = queue.pop()
        if id(each) not in seen and not isinstance(each, type | types.ModuleType):
            seen.add(id(each))
            total += sys.getsizeof(each)
            if isinstance(each, np.ndarray):
                queue.append(each.base)
            else:
                queue += (each.__closure__ or ()) if isinstance(each, types.FunctionType) else gc.get_referents(each)
    return total


def with_features(features, rounds):
    problem = toy.Toy(0)
    player = Player(problem, problem.policy(policies.ImprovedCMEUCB, features=features), kembo.Mean(), 0)
    early, before = timed(player.play, rounds // 10)[0], model_bytes(player.study)
    total, after = early + timed(player.play, rounds - rounds // 10)[0], model_bytes(player.study)
    name = f"`ImprovedCMEUCB` with {features.count} `{type(features).__name__}` features"
    times = f"{early:.1f} s and {total:.1f} s ({total / early:.1f} times as long)"
    sizes = f"the model holds {before / 1e3:.0f} kB and {after / 1e3:.0f} kB"
    return [[f"{name}, {rounds // 10:,} and {rounds:,} rounds", f"{times}; {sizes}"]]


def long_cvar(rounds):
    """The range is so wide that almost no two values are equal, which is the slowest case."""
    problem, objective = lognormal.Lognormal(0, side=10), kembo.CVaR(tail=0.1)
    levels = np.linspace(0, lognormal.CAP, 1001)[1:, None]
    policy = policies.CVaRUCB(
        control_kernel=lognormal.KERNEL,
        control_ridge=lognormal.RIDGE,
        delta=lognormal.DELTA,
        value_range=(0, lognormal.CAP),
        shortfall_norm=problem.norm((levels * problem.partial_moment(0, levels) - problem.partial_moment(1, levels)).T),
    )
    player = Player(problem, policy, objective, 0)
    seconds, played = timed(player.play, rounds)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    values = player.study.table()["value"].to_numpy()

    def dense_round(t):
        controls = problem.controls[played[:t]]
        gram = np.concatenate([lognormal.KERNEL(part, controls) for part in np.array_split(controls, 10)])
        gram[np.diag_indices(t)] += lognormal.RIDGE
        factor = cholesky(gram.T, lower=True, overwrite_a=True, check_finite=False)
        weights = cho_solve((factor, True), lognormal.KERNEL(controls, problem.controls), check_finite=False)
        return lower_tail_mean(values[:t], weights.T, tail=objective.tail, ceiling=lognormal.CAP)

    # All the dense rounds would take many hours. Simpson's rule is exact for their cubic cost.
    (middle, _), (last, estimate) = timed(dense_round, rounds // 2), timed(dense_round, rounds)
    dense = rounds * (4 * middle + last) / 6
    player.study.ask()
    error = np.abs(player.study._engine._model.estimator.on_grid().value - estimate).max()
    return [
        [f"`CVaRUCB`, {rounds:,} rounds over 1,000 candidates", f"{seconds:.0f} s; peak memory {peak / 1e6:.0f} MB"],
        [
            "Its dense form, extrapolated from the middle and last rounds",
            f"{dense / 3600:.1f} hours ({last:.1f} s for the last, whose estimates differ by {error:.0e})",
        ],
    ]


def rows(*, quick):
    shrink = 20 if quick else 1
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:  # so that the peak is its own
        cvar = pool.submit(long_cvar, 10_000 // shrink).result()
    return [
        *against_cholesky(100 if quick else 500),
        *with_features(policies.Fourier(64), 100_000 // shrink),
        *with_features(policies.Nystrom(64, state_ranges=[(-2, 2)]), 100_000 // shrink),
        *cvar,
    ]
