"""The mean reward by way of the state: g(u) = E f(x), for x drawn from the centred embedding at u.

This pays when many controls act through a few states, for then f and the embedding are both simpler than g.
"""

import itertools

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.embedding.centred import Kernels
from kembo.embedding.learning import KernelPrior
from kembo.policies.adaptive.belief import Belief, believe
from kembo.policies.adaptive.scales import embed, misfit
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
_STATE_PRIOR = KernelPrior(lengthscale=(0.6, 0.8), rough=(0.2, 2), linear=(0.5, 1.2), curved=(0.05, 2), shared=(2, 2))


class _Coordinate:
    """One direction of the state, embedded at the controls.

    A positive state that varies severalfold, such as a queue or a backlog, is often simpler as a logarithm.
    """

    def __init__(self, kernels: Kernels, name: str, controls: Matrix, raw: Vector, unit: Vector) -> None:
        self._offset = max(raw.min(), 0) / max(np.ptp(raw), 1e-300) + 0.1 * unit.mean() + 1e-3
        logs = np.log(unit + self._offset)

        def simpler_logged() -> bool:
            low, high = np.quantile(raw, [0.1, 0.9])
            if raw.min() < 0 or low > 0.2 * high:
                return False
            plain = kernels.fit(f"{name} location", controls, unit, prior=_STATE_PRIOR)
            logged = kernels.fit(f"log {name} location", controls, logs, prior=_STATE_PRIOR)
            return bool(misfit(logged, logged.noise) + logs.sum() < misfit(plain, plain.noise))

        self._logged = kernels.once(f"{name} logged", simpler_logged)
        name, targets = (f"log {name}", logs) if self._logged else (name, unit)
        self.embedding = embed(kernels, name, controls, targets, prior=_STATE_PRIOR)

    def in_units(self, embedded: Matrix) -> Matrix:
        """Undo the logarithm, without going far beyond the states seen, which span 0 to 1."""
        return np.exp(np.minimum(embedded, np.log(2 + self._offset))) - self._offset if self._logged else embedded


class ThroughState:
    def __init__(self, kernels: Kernels, controls: Matrix, rewards: Vector, states: Matrix) -> None:
        self._rows = np.flatnonzero(~np.isnan(states).any(axis=1))
        self._controls, known = controls[self._rows], to_unit(states[self._rows])
        self._coordinates = [
            _Coordinate(kernels, f"state {axis}", self._controls, states[self._rows, axis], column)
            for axis, column in enumerate(known.T)
        ]
        self._embeddings = [coordinate.embedding for coordinate in self._coordinates]
        self._corners = np.array(list(itertools.product([-1.0, 1.0], repeat=states.shape[1])))
        self._reward = kernels.fit("reward by state", known, rewards[self._rows], prior=_REWARD_PRIOR)
        if len(known) < len(states):
            # A run without a state still tells of f: near its predicted state, and with that much more noise.
            others = np.delete(np.arange(len(states)), self._rows)
            means, variances = np.transpose([e.location.predict(controls[others]) for e in self._embeddings], (1, 2, 0))
            variances += np.column_stack([embedding.scale(controls[others]) ** 2 for embedding in self._embeddings])
            blur = np.sum(self._average(means, variances)[1] ** 2 * variances, axis=1) / self._reward.noise[0]
            self._reward = kernels.fit(
                "reward by state",
                np.vstack([known, self._in_units(means)]),
                rewards[np.r_[self._rows, others]],
                noise_shape=np.r_[np.ones(len(known)), 1 + blur + blur.mean()],
            )

    def _in_units(self, embedded: Matrix) -> Matrix:
        return np.column_stack([each.in_units(embedded[:, axis]) for axis, each in enumerate(self._coordinates)])

    def _average(self, means: Matrix, variances: Matrix) -> tuple[Vector, Matrix]:
        """The mean of f over atoms one deviation to each side, and its slope along each embedded coordinate."""
        deviations = np.sqrt(variances + 1e-10)
        atoms = means[:, None] + deviations[:, None] * self._corners
        values = self._reward.mean(self._in_units(atoms.reshape(-1, means.shape[1]))).reshape(atoms.shape[:2])
        return values.mean(axis=1), values @ self._corners / len(self._corners) / deviations

    def believe(self, controls: Matrix, awaited: int) -> Belief:
        states = [believe(each.location, controls, awaited, each.scale(controls) ** 2) for each in self._embeddings]
        means, variances, _, noises = np.transpose(states, (1, 2, 0))
        average, slopes = self._average(means, variances + noises)
        belief = believe(self._reward, self._in_units(means), awaited)._replace(mean=average)
        for state, slope in zip(states, slopes.T, strict=True):
            belief += state.mapped(np.zeros(len(controls)), slope)
        return belief

    def held_out(self) -> tuple[Indices, Vector]:
        """Some of the latest runs, and each one's reward as predicted from its controls and the other runs."""
        last, reward = np.arange(len(self._rows))[-256:], self._reward
        means = np.column_stack([each.location.held_out[last] for each in self._embeddings])
        variances = np.column_stack([each.location.held_out_variance[last] for each in self._embeddings])
        variances += np.column_stack([each.scale(self._controls[last]) ** 2 for each in self._embeddings])
        # Dropping run i moves f(x) by its weight at x times its own held-out error.
        weights = reward.covariance(self._in_units(means), reward.inputs[last]).diagonal() / reward.noise[last]
        own_pull = weights * (reward.targets - reward.held_out)[last]
        return self._rows[last], self._average(means, variances)[0] - own_pull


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
