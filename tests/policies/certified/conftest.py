"""A small problem whose truth and norms are known exactly, and every rule set up for it."""

import numpy as np
import pytest

import kembo
from kembo import bounds, policies
from kembo.kernels import Matern, SquaredExponential


class Problem:
    """The state is one of five atoms, with chances that depend on the control. The value is f(state) plus noise."""

    control_kernel, state_kernel = Matern(0.15), SquaredExponential(0.2)
    atoms = np.linspace(0, 1, 5)
    delta, tail, aversion = 0.2, 0.5, 0.5

    def __init__(self, count=8, noise=0.05):
        self.noise, self.controls = noise, np.linspace(0, 1, count)
        self.rows = [{"u": u} for u in self.controls.tolist()]
        self.space = kembo.Candidates(self.rows)
        self.values = np.array([0.0, 0.3, 0.5, 0.8, 1.0])
        self.expansion = np.linalg.solve(self.state_kernel(self.atoms), self.values)
        self.chances = np.array([self.chances_at(u) for u in self.controls])
        self.b = bounds.expansion_norm(self.state_kernel, self.atoms, self.expansion)
        self.B = self.embedding_norm(self.state_kernel(self.atoms))

    def chances_at(self, u):
        odds = np.exp(-0.5 * ((self.atoms - np.exp(-(((u - 0.7) / 0.3) ** 2))) / 0.25) ** 2)
        return odds / odds.sum()

    def embedding_norm(self, gram):
        return bounds.embedding_norm(self.control_kernel, self.controls, self.chances @ gram @ self.chances.T)

    def norm(self, of_atoms):
        return bounds.function_norm(self.control_kernel, self.controls, self.chances @ of_atoms)

    def f(self, state):
        return float(np.interp(state["x"], self.atoms, self.values))

    def draw(self, trial, policy):
        rng = np.random.default_rng(trial.seed)
        atom = min(np.searchsorted(np.cumsum(self.chances_at(trial.params["u"])), rng.random()), 4)
        noise = self.noise * rng.standard_normal() if hasattr(policy, "value_noise") else 0
        return kembo.Outcome(self.values[atom] + noise, state={"x": self.atoms[atom]})

    def truth(self, objective):
        mean = self.chances @ self.values
        if isinstance(objective, kembo.CVaR):
            return (
                np.diff(np.minimum(self.chances.cumsum(axis=1), objective.tail), prepend=0)
                @ self.values
                / (objective.tail)
            )
        return mean - getattr(objective, "aversion", 0) * (self.chances @ self.values**2 - mean**2)

    def rule(self, name, **changes):
        """The policy and its objective."""
        base = {"control_kernel": self.control_kernel, "control_ridge": 0.1, "delta": self.delta}
        norms = {"value_norm": self.b, "embedding_norm": self.B}
        noisy = {**norms, "value_noise": self.noise}
        state = {**noisy, "state_kernel": self.state_kernel, "state_ridge": 0.5}
        igp = {"mean_norm": self.norm(self.values), "value_noise": np.hypot(0.5, self.noise), "control_ridge": 1.01}
        shortfalls = np.maximum(self.values - self.values[:, None], 0)
        tail = {"value_range": (0, 1), "shortfall_norm": self.norm(shortfalls)}
        kernel = Matern(0.3, nu=0.5)
        finite = {"values": self.values, "value_kernel": kernel}
        finite["embedding_norm"] = self.embedding_norm(kernel(self.values))
        z = self.values - 0.5
        moments = {"value_range": (0, 1), "mean_norm": self.norm(z), "square_norm": self.norm(z**2)}
        mean, cvar, mv = kembo.Mean(), kembo.CVaR(tail=self.tail), kembo.MeanVariance(aversion=self.aversion)
        kind, settings, objective = {
            "cme": (policies.CMEUCB, state, mean),
            "improved": (policies.ImprovedCMEUCB, state, mean),
            "known": (policies.KnownFunctionUCB, norms, kembo.Mean(of=self.f)),
            "gp": (policies.GPUCB, noisy, mean),
            "igp": (policies.IGPUCB, igp, mean),
            "cvar": (policies.CVaRUCB, tail, cvar),
            "finite": (policies.CVaRUCB, finite, cvar),
            "mv": (policies.MeanVarianceUCB, moments, mv),
            "phased cvar": (policies.PhasedElimination, tail, cvar),
            "phased finite": (policies.PhasedElimination, finite, cvar),
            "phased mv": (policies.PhasedElimination, moments, mv),
        }[name.removeprefix("tight ")]
        tight = {"tight": True} if name.startswith("tight") else {}
        return kind(**{**base, **settings, **tight, **changes}), objective

    def study(self, name, *, seed=0, space=None, **changes):
        policy, objective = self.rule(name, **changes)
        study = kembo.Study(space or self.space, direction="maximize", objective=objective, policy=policy, seed=seed)
        return study, policy

    def play(self, study, policy, rounds):
        """The controls, states and values of these rounds."""
        runs = []
        for _ in range(rounds):
            trial = study.ask()
            outcome = self.draw(trial, policy)
            study.tell(trial, outcome)
            runs.append((trial.params["u"], outcome.state["x"], outcome.value))
        return np.array(runs).T


MEAN_RULES = ["cme", "improved", "known", "gp", "igp"]
UCB_RULES = [*MEAN_RULES, *(f"tight {name}" for name in MEAN_RULES), "cvar", "finite", "mv"]
PHASED_RULES = ["phased cvar", "phased finite", "phased mv"]


@pytest.fixture(scope="session")
def problem():
    return Problem()


@pytest.fixture(params=UCB_RULES)
def ucb_rule(request):
    return request.param


@pytest.fixture(params=PHASED_RULES)
def phased_rule(request):
    return request.param
