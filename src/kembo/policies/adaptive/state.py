"""The mean reward by way of the state: g(u) = E f(x), for x drawn from the centred embedding at u.

This pays when many controls act through a few states, for then f and the embedding are both simpler than g.
"""

import numpy as np
from scipy.linalg import hadamard

from kembo._arrays import Indices, Matrix, Vector
from kembo.embedding.centred import Kernels
from kembo.embedding.learning import KernelPrior
from kembo.policies.adaptive.belief import Belief, believe
from kembo.policies.adaptive.scales import embed
from kembo.policies.adaptive.screening import directions, project, to_unit

_FEWEST_RUNS = 6
_MOST_COORDINATES = 3

_REWARD_PRIOR = KernelPrior(
    lengthscale=(0.3, 0.8),
    lengthscale_scatter=1.2,
    rough=(0.3, 2.5),
    linear=(0.5, 2),
    curved=(0.03, 2.5),
    noise=(0.03, 3),
)
_STATE_PRIOR = KernelPrior(lengthscale=(0.5, 0.8), rough=(0.3, 2), linear=(1, 1.2), shared=2.0)

# Eight atoms whose coordinates have mean 0, variance 1 and no correlation: averages of quadratics are exact.
_SIGNS = hadamard(8).astype(float)
_ATOMS, _NUDGES = _SIGNS[:, [1, 2, 4]], _SIGNS[:, [6, 5, 3]]


class ThroughState:
    def __init__(self, kernels: Kernels, controls: Matrix, rewards: Vector, states: Matrix) -> None:
        self.width = states.shape[1]
        self._rows = np.flatnonzero(~np.isnan(states).any(axis=1))
        known = to_unit(states[self._rows])
        self._embeddings = [
            embed(kernels, f"state {axis}", controls[self._rows], column, prior=_STATE_PRIOR)
            for axis, column in enumerate(known.T)
        ]
        residuals = np.column_stack([embedding.residuals for embedding in self._embeddings])
        residuals /= np.maximum(np.sqrt(np.mean(residuals**2, axis=0)), 1e-9)
        variances, axes = np.linalg.eigh(residuals.T @ residuals / len(residuals))
        self._atoms = _ATOMS[:, : len(axes)] @ (axes * np.sqrt(np.maximum(variances, 0))) @ axes.T
        self._reward = kernels.fit("reward by state", known, rewards[self._rows], prior=_REWARD_PRIOR)
        self._controls, self._noise = controls[self._rows], self._reward.noise[0]
        if len(known) < len(states):
            # A run without a state still tells of f: near its predicted state, and with that much more noise.
            others = np.delete(np.arange(len(states)), self._rows)
            means, variances = np.transpose([e.location.predict(controls[others]) for e in self._embeddings], (1, 2, 0))
            scales = np.column_stack([embedding.scale(controls[others]) for embedding in self._embeddings])
            slopes = self._average(means, variances, scales)[1]
            blur = np.sum(slopes**2 * (variances + scales**2), axis=1) / self._noise
            self._reward = kernels.fit(
                "reward by state",
                np.vstack([known, means]),
                rewards[np.r_[self._rows, others]],
                noise_shape=np.r_[np.ones(len(known)), 1 + blur + blur.mean()],
            )

    def _average(self, means: Matrix, variances: Matrix, scales: Matrix) -> tuple[Vector, Matrix]:
        """The mean of f over the atoms, and its slope along each state coordinate."""
        count, width = means.shape
        nudges, deviations = _NUDGES[:, :width], np.sqrt(variances + 1e-12)
        atoms = means[:, None] + scales[:, None] * self._atoms
        both = np.stack([atoms, atoms + deviations[:, None] * nudges])
        plain, nudged = self._reward.mean(both.reshape(-1, width)).reshape(2, count, -1)
        return nudged.mean(axis=1), (nudged - plain) @ nudges / len(nudges) / deviations

    def believe(self, controls: Matrix, awaited: int) -> Belief:
        states = [believe(each.location, controls, awaited, each.scale(controls) ** 2) for each in self._embeddings]
        means, variances, _, noises = np.transpose(states, (1, 2, 0))
        average, slopes = self._average(means, variances, np.sqrt(noises))
        belief = believe(self._reward, means, awaited)._replace(mean=average)
        for state, slope in zip(states, slopes.T, strict=True):
            belief += state.mapped(np.zeros(len(controls)), slope)
        return belief

    def held_out(self) -> tuple[Indices, Vector]:
        """Some of the latest runs, and each one's reward as predicted from its controls and the other runs."""
        last, reward = np.arange(len(self._rows))[-256:], self._reward
        means = np.column_stack([each.location.held_out[last] for each in self._embeddings])
        variances = np.column_stack([each.location.held_out_variance[last] for each in self._embeddings])
        scales = np.column_stack([each.scale(self._controls[last]) for each in self._embeddings])
        # Dropping run i moves f(x) by its weight at x times its own held-out error.
        weights = reward.covariance(means, reward.inputs[last]).diagonal() / reward.noise[last]
        own_pull = weights * (reward.targets - reward.held_out)[last]
        return self._rows[last], self._average(means, variances, scales)[0] - own_pull


def through_state(kernels: Kernels, controls: Matrix, rewards: Vector, states: Matrix) -> ThroughState | None:
    """The model on the few directions of the state that move the reward, or None if there are none."""

    def choose() -> Matrix | None:
        found = directions(controls, rewards, states)
        projected = project(states, found)
        rows = ~np.isnan(projected).any(axis=1)
        if not found.shape[1] or rows.sum() < _FEWEST_RUNS:
            return None
        known = to_unit(projected[rows])
        fit = kernels.fit("reward by whole state", known, rewards[rows], prior=_REWARD_PRIOR)
        flattened = (np.where(only, known.mean(axis=0), known) for only in np.eye(known.shape[1], dtype=bool))
        effects = np.array([np.std(fit.mean(inputs) - fit.fitted) for inputs in flattened])
        strongest = np.argsort(-effects, kind="stable")[:_MOST_COORDINATES]
        return found[:, np.sort(strongest[effects[strongest] >= 0.1 * effects.max()])]

    chosen = kernels.once("state directions", choose) if states.shape[1] else None
    return None if chosen is None else ThroughState(kernels, controls, rewards, project(states, chosen))
