"""How a history's results are read: as rewards, and with stand-ins for failures told apart."""

from dataclasses import dataclass

import numpy as np

from kembo._arrays import Indices, Mask, Vector
from kembo.objectives import Objective
from kembo.runs.history import History


@dataclass(frozen=True)
class Goal:
    """An objective with its direction settled. A reward is `sign` times the quantity that it is aimed at."""

    objective: Objective
    sign: float

    def rewards(self, history: History, ids: Indices) -> Vector:
        """The reward of each of these done trials; NaN where the state that it needs is missing."""
        of, names = self.objective.of, history.state_names
        if of is None:
            return self.sign * history.values[ids]
        if not names:
            return np.full(len(ids), np.nan)
        states = history.states[ids]
        if isinstance(of, str):
            if of not in names:
                raise ValueError(f"the objective is of {of!r}, but the state holds {', '.join(map(repr, names))}")
            return self.sign * states[:, names.index(of)]
        rewards = np.full(len(ids), np.nan)
        for row in np.flatnonzero(~np.isnan(states).all(axis=1)):
            state = states[row] if history.state_is_array else dict(zip(names, states[row].tolist(), strict=True))
            rewards[row] = self.sign * of(state)
        return np.where(np.isfinite(rewards), rewards, np.nan)


def penalties(values: Vector) -> Mask:
    """Which values look like stand-ins for a failure: over a million times as large as all the rest."""
    sizes = np.sort(np.abs(values))[max(2, len(values) // 4) :]
    gaps = np.flatnonzero((sizes[1:] / 1e6 > sizes[:-1]) & (sizes[:-1] > 0) & (sizes[1:] >= 1e6))
    return np.abs(values) > sizes[gaps[0]] if len(gaps) else np.zeros(len(values), dtype=bool)
