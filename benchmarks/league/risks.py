"""Endless different searches for the best worst tenth or fifth, among six kinds of noise. The ablation plays them."""

import numpy as np
from problems import Problem, random_function
from scipy.special import expit, ndtri, stdtrit
from scipy.stats import qmc

LEVELS = (np.arange(100) + 0.5) ** 2 / 100**2  # within the tail, closest together at its far end
WEIGHTS = np.sqrt(LEVELS) / np.sqrt(LEVELS).sum()


def changing_shape(f, g, p):
    """The spread is even, but the long tail points up in some places and down in others."""
    lean = 0.9 * np.tanh(2 * g) + 1e-6
    return 0.35 * f + np.sign(lean) * np.expm1(lean * ndtri(p) - lean**2 / 2) / np.sqrt(np.expm1(lean**2))


# The reward's quantile at p, from two random fields f and g.
LAWS = {
    "normal": lambda f, g, p: f + 0.5 * np.exp(0.3 * f + 0.5 * g) * ndtri(p),
    "heavy": lambda f, g, p: f + 0.3 * np.exp(0.6 * g) * stdtrit(3, p),
    "windfalls": lambda f, g, p: np.exp(0.5 * f + (0.15 + 1.2 * expit(2 * g)) * ndtri(p)),
    "losses": lambda f, g, p: f + np.exp(-0.9 + 0.5 * f + 0.6 * g) * (np.log(p) + 1),
    "crashes": lambda f, g, p: f + 0.15 * ndtri(p) - 4 * (p < 0.25 * expit(2 * (f + g - 1))),
    "shape": changing_shape,
}


def risk(name: str, number: int) -> Problem:
    rng, law = np.random.default_rng([number, 7]), LAWS[name]
    dim, tail, budget = int(rng.integers(1, 5)), float(rng.choice([0.1, 0.2])), int(rng.choice([60, 90, 120]))
    fields = [random_function(rng, dim, 0.3 * dim**0.5) for _ in range(2)]

    def values(controls):
        return law(*(field(controls)[:, None] for field in fields), tail * LEVELS) @ WEIGHTS

    def simulate(u, seed):
        return None, float(law(*(field(u) for field in fields), np.random.default_rng(seed).uniform()))

    controls = qmc.Sobol(dim, seed=0).random(1024)
    typical = float(np.median(scores := values(controls)))
    for radius in np.geomspace(0.15, 0.005, 8):
        starts = controls[np.argsort(-scores)[rng.integers(6, size=64)]]
        near = np.clip(starts + radius * rng.normal(size=starts.shape), 0, 1)
        controls, scores = np.vstack([controls, near]), np.r_[scores, values(near)]
    return Problem(dim, budget, tail, simulate, lambda u: float(values(u[None])[0]), float(scores.max()), typical)
