"""The location by way of the state: g(u) = E f(x), for x drawn about the state's own location at u.

This pays when many controls act through a few states, for then f and the state's location are both simpler than g.
"""

import itertools
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.gp import priors
from kembo.gp.design import Design
from kembo.gp.process import Belief, Learner
from kembo.models.directions import directions, project, to_unit
from kembo.models.location import LeftOut, Location
from kembo.models.runs import Runs
from kembo.models.settings import Settings


@dataclass(frozen=True, eq=False)
class StateUse:
    directions: Matrix  # one a column
    weight: float = 1.0  # beside the direct estimate


class ThroughState:
    def __init__(self, learner: Learner, runs: Runs, targets: Vector, use: StateUse, settings: Settings) -> None:
        states = project(runs.states, use.directions)
        self._runs, self._stated = runs, np.isfinite(states.sum(axis=1))
        design, stated = runs[self._stated].design, self._stated
        states[stated] = to_unit(states[stated])
        self._states = [
            Location(learner, f"state{axis}", design, each, priors.STATE, settings)
            for axis, each in enumerate(states[stated].T)
        ]
        self._corners = np.array(list(itertools.product([-1.0, 1.0], repeat=states.shape[1])))
        self._value = learner.fit("value by state", Design.of(states[stated]), targets[stated], priors.VALUE_BY_STATE)
        if not stated.all():
            # A run without a state still tells of f: near its predicted state, and with that much more noise.
            means, variances, noises = self._left_out_states[:, ~stated]
            blur = np.vecdot(self._average(means, variances + noises)[1] ** 2, variances + noises)
            states[~stated], shape = means, np.ones(len(targets))
            shape[~stated] += (blur + blur.mean()) / self._value.regression.noise[0]
            self._value = learner.fit("value by state", Design.of(states), targets, priors.VALUE_BY_STATE, shape)
        self._value = replace(self._value, local_doubt=settings.local_doubt)
        self.given_state = LeftOut.of(self._value.regression)

    @cached_property
    def _left_out_states(self) -> Matrix:
        """Each run's state as the other runs predict it: the means, variances and noises, by run and coordinate."""
        found, bare = np.empty((3, len(self._runs), len(self._states))), self._runs.inputs[~self._stated]
        for axis, state in enumerate(self._states):
            found[:, self._stated, axis] = state.left_out
            if len(bare):
                belief = state.believe(bare, 0)
                found[:, ~self._stated, axis] = belief.mean, belief.variance, belief.noise
        return found

    def _average(self, means: Matrix, variances: Matrix) -> tuple[Vector, Matrix]:
        """The mean of f over atoms one deviation to each side, and its slope along each coordinate."""
        deviations = np.sqrt(variances + 1e-10)
        atoms = means[:, None] + deviations[:, None] * self._corners
        values = self._value.regression.mean(atoms.reshape(-1, atoms.shape[-1])).reshape(atoms.shape[:-1])
        return values.mean(axis=1), values @ self._corners / len(self._corners) / deviations

    def _linearised(self, inputs: Matrix, anchors: int) -> tuple[list[Belief], Matrix, Vector, Matrix]:
        states = [each.believe(inputs, anchors) for each in self._states]
        means, variances = np.transpose([(each.mean, each.variance + each.noise) for each in states], (1, 2, 0))
        return states, means, *self._average(means, variances)

    def believe(self, inputs: Matrix, anchors: int) -> Belief:
        states, expected, average, slopes = self._linearised(inputs, anchors)
        belief = self._value.believe(expected, anchors)
        belief = belief._replace(mean=average, noise=belief.noise + 2 * (average - belief.mean) ** 2)  # from f's bend
        return sum((state.times(slope) for state, slope in zip(states, slopes.T, strict=True)), belief)

    def errors(self, inputs: Matrix) -> tuple[Vector, Matrix]:
        """The estimate, and draws of its error."""
        _, expected, average, slopes = self._linearised(inputs, 0)
        draws = [
            self._value.draws(expected),
            *(slope * each.draws(inputs) for each, slope in zip(self._states, slopes.T, strict=True)),
        ]
        return average, np.sum([each - each.mean(axis=0) for each in draws], axis=0)

    @cached_property
    def left_out(self) -> LeftOut:
        """Each run's value as predicted from its controls and the other runs, whether or not it has a state."""
        means, variances, noises = self._left_out_states
        fit, (average, slopes) = self._value.regression, self._average(means, variances + noises)
        # Dropping run i moves f(x) by its weight at x times its own leave-one-out error.
        own, moves = fit.design.inputs[fit.design.row], np.empty((2, len(means)))
        for rows in np.array_split(np.arange(len(own)), len(own) // 64 + 1):
            _, variance, covariance = fit.predict(np.vstack([own[rows], means[rows]]), len(rows))
            moves[:, rows] = covariance.diagonal(len(rows)), variance[len(rows) :]
        return LeftOut(
            average - moves[0] / fit.noise * (fit.targets - fit.leave_one_out),
            moves[1] + np.vecdot(slopes**2, variances),
            fit.noise.min() + 2 * (average - fit.mean(means)) ** 2 + np.vecdot(slopes**2, noises),
        )


class Blend:
    """Two estimates of the mean from the same runs. Their errors are alike, so averaging buys no certainty."""

    def __init__(self, direct: Location, through: ThroughState, weight: float) -> None:
        self._direct, self._through, self._weight = direct, through, weight

    def _mixed(self, direct: Matrix, through: Matrix) -> Matrix:
        return (1 - self._weight) * direct + self._weight * through

    @property
    def left_out(self) -> LeftOut:
        return LeftOut(*map(self._mixed, self._direct.left_out, self._through.left_out))

    def believe(self, inputs: Matrix, anchors: int) -> Belief:
        return Belief(*map(self._mixed, self._direct.believe(inputs, anchors), self._through.believe(inputs, anchors)))

    def draws(self, inputs: Matrix) -> Matrix:
        direct, (through, errors) = self._direct.draws(inputs), self._through.errors(inputs)
        middle = direct.mean(axis=0)
        return self._mixed(middle, through) + (1 - self._weight) ** 0.5 * (direct - middle) + self._weight**0.5 * errors


def _linearity(inputs: Matrix, states: Matrix) -> float:
    """The least share of a state's variance that a plane in the inputs explains."""
    inputs, states = inputs - inputs.mean(axis=0), states - states.mean(axis=0)
    return float(np.min((inputs @ np.linalg.lstsq(inputs, states)[0]).var(axis=0) / (states.var(axis=0) + 1e-300)))


def choose_state_use(
    runs: Runs, targets: Vector, direct: LeftOut, learner: Learner, settings: Settings
) -> StateUse | None:
    """The few directions that move the value most, and the blend of the two estimates that predicts best.

    The state counts only if a run's own state predicts its value clearly better than its controls do. One that merely
    moves with the controls fits the runs too, but hides whatever else the controls change.
    """
    if not (settings.state_coordinates and runs.states.size):
        return None
    found = directions(runs.inputs, targets, runs.states)
    states = project(runs.states, found)
    stated = np.isfinite(states.sum(axis=1))
    if not found.shape[1] or stated.sum() < settings.fewest_to_choose:
        return None
    known = to_unit(states[stated])
    # Repeats of a setting or two, as in a confirmation, cannot show how the state moves with the controls.
    if len(runs[stated].design.inputs) < min(settings.fewest_to_choose, len(runs.design.inputs)):
        return None
    fit = learner.fit("value by whole state", Design.of(known), targets[stated], priors.VALUE_BY_STATE).regression
    flattened = (np.where(only, known.mean(axis=0), known) for only in np.eye(known.shape[1], dtype=bool))
    effects = np.array([np.std(fit.mean(each) - fit.fitted) for each in flattened])
    kept = np.argsort(-effects, kind="stable")[: settings.state_coordinates]
    kept = kept[effects[kept] >= min(settings.weakest_state * effects.max(), np.sqrt(fit.noise[0]))]
    # Several controls that act through as many states are no simpler, unless those are linear, as disturbed inputs are.
    if (
        1 < runs.inputs.shape[1] <= len(kept)
        and _linearity(runs.inputs[stated], known[:, kept]) < settings.linear_state
    ):
        return None

    use = StateUse(found[:, kept])
    through = ThroughState(learner, runs, targets, use, settings)
    if direct.misfit(targets) - through.given_state.misfit(targets) < settings.clearly:
        return None
    deviation = np.sqrt(direct.noise + direct.variance)
    lead, error = (through.left_out.mean - direct.mean) / deviation, (targets - direct.mean) / deviation
    weight = (lead @ error + settings.state_trust) / (lead @ lead + settings.state_trust)
    return replace(use, weight=min(float(weight), 1.0)) if weight > 0 else None
