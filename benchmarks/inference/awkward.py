"""Simulators that break the default method's assumptions, each with its exact likelihood."""

import numpy as np
from scipy import stats
from scipy.special import expit, log_expit
from tasks import Task, box

import kembo

TIMES = np.linspace(0, 1, 60)


def wave(t):
    return (1.5 + t[..., [0]]) * np.exp(-(2 + t[..., [1]]) * TIMES) * np.cos((9 + 4 * t[..., [2]]) * TIMES)


def draw_fragile(t, rng):
    if rng.random() > expit(3 * t[0]):
        raise kembo.Failed("diverged")
    return rng.normal(t, [1, 0.3])


def bistable_likelihood(t, x):
    high, low = (stats.norm.logpdf(x[0], t[:, 1] + shift, 0.3) + log_expit(shift * t[:, 0]) for shift in (3, -3))
    return np.logaddexp(high, low)


def count_means(t):
    return np.exp(1 + t[..., [0]] + t[..., [1]] * np.linspace(-1, 1, 5))


AWKWARD = {
    "gamma_noise": Task(
        {"shape": stats.uniform(1, 9), "scale": stats.loguniform(0.01, 100)},
        lambda t, rng: rng.gamma(t[0], t[1], 6),
        lambda t, x: stats.gamma.logpdf(x, t[:, [0]], scale=t[:, [1]]).sum(axis=1),
    ),
    "cauchy_noise": Task(
        box(5, 3),
        lambda t, rng: t + 0.3 * rng.standard_cauchy(3),
        lambda t, x: stats.cauchy.logpdf(x, t, 0.3).sum(axis=1),
    ),
    "counts": Task(
        box(2, 2),
        lambda t, rng: rng.poisson(count_means(t)),
        lambda t, x: stats.poisson.logpmf(x, count_means(t)).sum(axis=1),
    ),
    "useless_statistics": Task(
        box(3, 3),
        lambda t, rng: np.r_[rng.normal(t, 0.3), rng.standard_t(3, 80)],
        lambda t, x: stats.norm.logpdf(x[:3], t, 0.3).sum(axis=1),
    ),
    "time_series": Task(
        box(1, 3),
        lambda t, rng: rng.normal(wave(t), 0.3),
        lambda t, x: stats.norm.logpdf(x, wave(t), 0.3).sum(axis=1),
    ),
    "raw_sample": Task(
        box(2, 2),
        lambda t, rng: rng.normal(t[0], np.exp(t[1]), 30),
        lambda t, x: stats.norm.logpdf(x, t[:, [0]], np.exp(t[:, [1]])).sum(axis=1),
    ),
    "many_modes": Task(
        box(3, 2),
        lambda t, rng: rng.normal(np.sin(2 * t), 0.1),
        lambda t, x: stats.norm.logpdf(x, np.sin(2 * t), 0.1).sum(axis=1),
    ),
    "bistable": Task(
        box(1, 2),
        lambda t, rng: rng.normal([t[1] + (3 if rng.random() < expit(3 * t[0]) else -3)], 0.3),
        bistable_likelihood,
    ),
    "fragile": Task(
        box(2, 2), draw_fragile, lambda t, x: stats.norm.logpdf(x, t, [1, 0.3]).sum(axis=1) + log_expit(3 * t[:, 0])
    ),
}
