"""Even draws from a polytope, by hit-and-run along its circuits.

Give each inequality's total a variable of its own, so that all constraints are equalities and all variables have
bounds. Solve for a basis of the variables; changing one other variable, and the basis with it, is then a circuit:
in a blend, more of one part and as much less of another. Every edge of the polytope lies along a circuit, so the walk
leaves corners and runs along thin slabs, where random directions stall, and a multiple of a circuit keeps to steps.
"""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.space.polytope import Polytope

_BASES = 16
_NEGLIGIBLE = 1e-11  # of an entry of the tableau, whose variables span 0 to 1
_LONGEST_STRIDE, _SHORT_STRIDE = 10_000, 3  # steps of a control in an exact move, and in a rounded one


class _Circuit(NamedTuple):
    variables: Indices
    rates: Matrix  # a column
    ends: tuple[Matrix, Matrix]  # the bounds that the variables meet going backwards, and going forwards
    whole: bool  # whether only whole multiples keep to the steps
    logs: Indices  # which of its variables are on a log scale


class Walk:
    """Its draws tend to the controls' own random draws given the constraints: uniform, or so in a logarithm."""

    def __init__(self, polytope: Polytope, rng: np.random.Generator) -> None:
        self._polytope = polytope
        weights, loose = polytope.weights, ~polytope.equal
        corners = np.sort([weights * polytope.low, weights * polytope.high], axis=0).sum(axis=2)
        self._low = np.r_[polytope.low, np.maximum(polytope.lower, corners[0])[loose]]
        self._high = np.maximum(np.r_[polytope.high, np.minimum(polytope.upper, corners[1])[loose]], self._low)
        self._steps = np.r_[polytope.steps, np.zeros(loose.sum())]
        self._log = np.r_[polytope.log, np.zeros(loose.sum(), dtype=bool)]
        system = np.hstack([weights, -np.eye(len(weights))[:, loose]])
        self._sweeps = [self._circuits(system, rng) for _ in range(_BASES)]
        self.moves_in_a_sweep = max(1, *map(len, self._sweeps))

    def run(self, values: Matrix, sweeps: int, rng: np.random.Generator) -> Matrix:
        """Walk on from each of these values, which must be inside. A sweep moves once along each circuit of a basis."""
        polytope = self._polytope
        state = np.vstack([values.T, polytope.weights[~polytope.equal] @ values.T])
        for basis in np.resize(rng.permutation(_BASES), sweeps):
            for circuit in self._sweeps[basis]:
                _move(state, circuit, rng)
        return polytope.snap(state[: values.shape[1]].T)

    def _circuits(self, system: Matrix, rng: np.random.Generator) -> list[_Circuit]:
        """Those of a random basis, which favours the variables that have the most room to make up for others."""
        width = self._high - self._low
        tableau = system * width
        tableau /= np.maximum(np.abs(tableau).max(axis=1, keepdims=True), 1e-300)
        rows, basis = [], []
        for row in rng.permutation(len(tableau)):
            sizes = np.abs(tableau[row])
            if sizes.max() > _NEGLIGIBLE:
                pivot = int(np.argmax(np.sqrt(sizes * (sizes > _NEGLIGIBLE)) / rng.exponential(size=len(sizes))))
                solved = tableau[row] / tableau[row, pivot]
                tableau -= np.outer(tableau[:, pivot], solved)
                tableau[row] = solved
                rows.append(row)
                basis.append(pivot)
        circuits = []
        for free in rng.permutation(len(width)).tolist():
            if width[free] and free not in basis:
                variables, rates = np.array([free, *basis]), np.concatenate([[1.0], -tableau[rows, free]])
                moving = np.abs(rates) > _NEGLIGIBLE
                circuits += self._on_steps(variables[moving], (rates * width[variables])[moving], rng)
        return circuits

    def _on_steps(self, variables: Indices, rates: Vector, rng: np.random.Generator) -> list[_Circuit]:
        """The shortest multiple of a circuit that keeps to every step. If that is long, a rounded one as well."""
        steps = self._steps[variables]
        stepped = steps > 0
        if not stepped.any():
            return [self._circuit(variables, rates)]
        rates = rates / np.abs(rates[stepped] / steps[stepped]).min()
        strides = (rates[stepped] / steps[stepped]).tolist()
        multiple = math.lcm(*(Fraction(each).limit_denominator(_LONGEST_STRIDE).denominator for each in strides))
        exact = all(abs(math.remainder(multiple * each, 1)) < 1e-9 for each in strides)
        circuits = [self._circuit(variables, rates * multiple)] if exact else []
        if multiple > 1 or not exact:
            # With prices such as 3.1 and 5.7 an exact swap outruns the ranges, but an inequality has slack.
            polytope, move = self._polytope, np.zeros(len(self._steps))
            move[variables] = rates * rng.integers(1, _SHORT_STRIDE + 1)
            move[variables[stepped]] = np.round(move[variables[stepped]] / steps[stepped]) * steps[stepped]
            totals = polytope.weights @ move[: len(polytope.low)]
            totals[np.abs(totals) <= polytope.rounding] = 0
            move[len(polytope.low) :] = totals[~polytope.equal]
            if not totals[polytope.equal].any():
                circuits.append(self._circuit(np.flatnonzero(move), move[move != 0]))
        return circuits

    def _circuit(self, variables: Indices, rates: Vector) -> _Circuit:
        low, high, rates = self._low[variables, None], self._high[variables, None], rates[:, None]
        ends = np.where(rates > 0, low, high), np.where(rates > 0, high, low)
        return _Circuit(
            variables, rates, ends, self._steps[variables].any().item(), np.flatnonzero(self._log[variables])
        )


def _move(state: Matrix, circuit: _Circuit, rng: np.random.Generator) -> None:
    """Redraw each walker, a column of `state`, on its chord along the circuit."""
    values, rates = state[circuit.variables], circuit.rates
    back = np.minimum(((circuit.ends[0] - values) / rates).max(axis=0), 0)
    forth = np.maximum(((circuit.ends[1] - values) / rates).min(axis=0), 0)
    if circuit.whole:
        back, forth = np.ceil(back - 1e-9), np.floor(forth + 1e-9)
    half, draws = 0.5 * circuit.whole, rng.random(len(back))
    if len(circuit.logs):
        # Even in the logarithm of one control; a Metropolis test then allows for the others.
        leader = circuit.logs[rng.integers(len(circuit.logs))]
        value, rate = values[leader], rates[leader, 0]
        first, last = (
            np.maximum(value + rate * (end + beyond), (value + rate * end) / 2)
            for end, beyond in ((back, -half), (forth, half))
        )
        lengths = (first * (last / first) ** draws - value) / rate
    else:
        lengths = back - half + draws * (forth - back + 2 * half)
    if circuit.whole:
        lengths = np.clip(np.round(lengths), back, forth)
    if len(circuit.logs) > 1:
        others = circuit.logs[circuit.logs != leader]
        lengths *= rng.random(len(back)) * np.prod(1 + rates[others] * lengths / values[others], axis=0) < 1
    state[circuit.variables] = values + rates * lengths
