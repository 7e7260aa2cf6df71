"""The location by way of the state: g(u) = E f(x), for x drawn about the state's own location at u.

This pays when many controls act through a few states, for then f and the state's location are both simpler than g.
"""

import itertools
from functools import cached_property

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.models.belief import Belief, Query, believe
from kembo.models.extremes import without_stand_ins
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.learning import KernelPrior
from kembo.models.location import LeftOut, MeanLocation
from kembo.models.state_directions import directions, project, to_unit

_FEWEST_RUNS = 6
_MOST_COORDINATES = 3
_WEAKEST_EFFECT = 0.1  # of a coordinate that is kept, beside the strongest, unless it stands out from the noise
_LOG_GATE = 0.2  # a state may be logged if its 10th percentile is under this share of its 90th
_LOG_OFFSET = 0.1  # times the mean, added so that zero has a logarithm
_FURTHEST = 2  # ranges of the state, as far as a prediction may go

_VALUE_PRIOR = KernelPrior(
    lengthscale=(0.3, 0.8),
    lengthscale_scatter=1.2,
    matern_variance=(0.3, 2.5),
    linear=(0.5, 2),
    curved=(0.03, 2.5),
    noise=(0.03, 3),
)
_STATE_PRIOR = KernelPrior(
    lengthscale=(0.6, 0.8), matern_variance=(0.2, 2), linear=(0.5, 1.2), curved=(0.05, 2), shared=(2, 2)
)


class _Coordinate:
    """One direction of the state, as a function of the controls.

    A positive state that varies severalfold, such as a queue or a backlog, is often simpler as a logarithm.
    """

    def __init__(
        self, hyperparameters: Hyperparameters, name: str, controls: Matrix, raw: Vector, unit: Vector
    ) -> None:
        self._offset = max(raw.min(), 0) / max(np.ptp(raw), 1e-300) + _LOG_OFFSET * unit.mean() + 1e-3
        logs = np.log(unit + self._offset)

        def simpler_logged() -> bool:
            low, high = np.quantile(raw, [0.1, 0.9])
            if raw.min() < 0 or low > _LOG_GATE * high:
                return False
            plain = hyperparameters.fit(name, controls, unit, _STATE_PRIOR)
            logged = hyperparameters.fit(f"log {name}", controls, logs, _STATE_PRIOR)
            return bool(LeftOut.of(logged).misfit(logs) + logs.sum() < LeftOut.of(plain).misfit(unit))

        self._logged = hyperparameters.once(f"{name} logged", simpler_logged)
        name, targets = (f"log {name}", logs) if self._logged else (name, unit)
        self.location = MeanLocation(hyperparameters, name, controls, targets, _STATE_PRIOR)

    def in_units(self, embedded: Matrix) -> Matrix:
        """Undo the logarithm, without going far beyond the states seen, which span 0 to 1."""
        return (
            np.exp(np.minimum(embedded, np.log(_FURTHEST + self._offset))) - self._offset if self._logged else embedded
        )


class ThroughState:
    def __init__(self, hyperparameters: Hyperparameters, controls: Matrix, values: Vector, states: Matrix) -> None:
        self._controls, self._stated = controls, ~np.isnan(states).any(axis=1)
        stated, inputs = self._stated, np.empty(states.shape)
        inputs[stated] = to_unit(states[stated])
        self._coordinates = [
            _Coordinate(hyperparameters, f"state {axis}", controls[stated], states[stated, axis], column)
            for axis, column in enumerate(inputs[stated].T)
        ]
        self.locations = [coordinate.location for coordinate in self._coordinates]
        self._corners = np.array(list(itertools.product([-1.0, 1.0], repeat=states.shape[1])))
        self._by_state = hyperparameters.fit("value by state", inputs[stated], values[stated], _VALUE_PRIOR)
        if not stated.all():
            # A run without a state still tells of f: near its predicted state, and with that much more noise.
            means, variances, noises = self.left_out_states[:, ~stated]
            variances, shape = variances + noises, np.ones(len(values))
            blur = np.sum(self._average(means, variances)[1] ** 2 * variances, axis=1) / self._by_state.noise[0]
            inputs[~stated], shape[~stated] = self._in_units(means), 1 + blur + blur.mean()
            self._by_state = hyperparameters.fit("value by state", inputs, values, _VALUE_PRIOR, noise_shape=shape)

    @cached_property
    def left_out_states(self) -> Matrix:
        """Each run's state as the other runs predict it: the means, variances and noises, by run and coordinate."""
        found, bare = np.empty((3, len(self._controls), len(self.locations))), self._controls[~self._stated]
        for axis, location in enumerate(self.locations):
            found[:, self._stated, axis] = LeftOut.of(location.regression)
            if len(bare):
                found[:, ~self._stated, axis] = *location.regression.predict(bare), location.noise(bare)
        return found

    def _in_units(self, embedded: Matrix) -> Matrix:
        return np.column_stack([each.in_units(embedded[:, axis]) for axis, each in enumerate(self._coordinates)])

    def values_at(self, atoms: Matrix) -> Matrix:
        """f at embedded states, whose coordinates lie along the last axis."""
        return self._by_state.mean(self._in_units(atoms.reshape(-1, atoms.shape[-1]))).reshape(atoms.shape[:-1])

    @property
    def noise(self) -> float:
        """The variance of a value whose state is known."""
        return float(self._by_state.noise.min())

    def _average(self, means: Matrix, variances: Matrix) -> tuple[Vector, Matrix]:
        """The mean of f over atoms one deviation to each side, and its slope along each embedded coordinate."""
        deviations = np.sqrt(variances + 1e-10)
        values = self.values_at(means[:, None] + deviations[:, None] * self._corners)
        return values.mean(axis=1), values @ self._corners / len(self._corners) / deviations

    def believe(self, controls: Matrix, query: Query) -> Belief:
        states = [location.believe(controls, query) for location in self.locations]
        means, variances, noises = np.transpose([(each.mean, each.variance, each.noise) for each in states], (1, 2, 0))
        average, slopes = self._average(means, variances + noises)
        belief = believe(self._by_state, self._in_units(means), query)._replace(mean=average)
        for state, slope in zip(states, slopes.T, strict=True):
            belief += state.mapped(np.zeros(len(controls)), slope)
        return belief

    @property
    def given_state(self) -> LeftOut:
        """Each run's value as predicted from its own state and the other runs."""
        return LeftOut.of(self._by_state)

    @cached_property
    def left_out(self) -> LeftOut:
        """Each run's value as predicted from its controls and the other runs, whether or not it has a state."""
        means, variances, noises = self.left_out_states
        fit, expected = self._by_state, self._in_units(means)
        average, slopes = self._average(means, variances + noises)
        # Dropping run i moves f(x) by its weight at x times its own leave-one-out error.
        weights = fit.paired_covariance(expected, fit.inputs) / fit.noise
        return LeftOut(
            average - weights * (fit.targets - fit.leave_one_out),
            fit.predict(expected)[1] + np.vecdot(slopes**2, variances),
            self.noise + np.vecdot(slopes**2, noises),
        )


def through_state(
    hyperparameters: Hyperparameters, controls: Matrix, values: Vector, states: Matrix
) -> ThroughState | None:
    """The model on the few directions of the state that move the value, or None if there are none."""

    states = without_stand_ins(states)

    def choose() -> Matrix | None:
        found = directions(controls, values, states)
        projected = project(states, found)
        rows = ~np.isnan(projected).any(axis=1)
        if not found.shape[1] or rows.sum() < _FEWEST_RUNS:
            return None
        # Repeats of a setting or two, as in a confirmation, cannot show how the state moves with the controls.
        if len(np.unique(controls[rows], axis=0)) < min(_FEWEST_RUNS, len(np.unique(controls, axis=0))):
            return None
        known = to_unit(projected[rows])
        fit = hyperparameters.fit("value by whole state", known, values[rows], _VALUE_PRIOR)
        flattened = (np.where(only, known.mean(axis=0), known) for only in np.eye(known.shape[1], dtype=bool))
        effects = np.array([np.std(fit.mean(inputs) - fit.fitted) for inputs in flattened])
        strongest = np.argsort(-effects, kind="stable")[:_MOST_COORDINATES]
        least = min(_WEAKEST_EFFECT * effects.max(), np.sqrt(fit.noise[0]))
        return found[:, np.sort(strongest[effects[strongest] >= least])]

    chosen = hyperparameters.once("state directions", choose) if states.shape[1] else None
    return None if chosen is None else ThroughState(hyperparameters, controls, values, project(states, chosen))
