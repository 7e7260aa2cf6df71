"""The default policy: a space-filling start, then the runs that the model of the output values most."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo._threads import one_thread
from kembo.models.functional import Functional, Linearised, for_search
from kembo.models.runs import Runs
from kembo.models.schedule import Schedule, first_change
from kembo.policies.adaptive.answers import Answers
from kembo.policies.adaptive.gain import log_gain
from kembo.policies.adaptive.search import maximise, middle, spread_out
from kembo.policies.adaptive.viability import Viability
from kembo.policies.base import Engine, Policy
from kembo.policies.goal import Goal, results
from kembo.runs.history import History, Status
from kembo.space import Space

_LONGEST_START, _START_FOR_RISK = 12, 20
_CONTROLS_FOR_A_CENTRE = 4  # with this many, random points all lie near some edge
_EXPLOIT_EVERY = 4  # only tried settings are recommended, so one trial in four runs the best guess itself
_EXPLOITATION = 100  # the weight of that guess, which puts it on the scale of a log gain
_EXPLORATION, _EXPLORATION_FOR_RISK = 1.6, 2.0
_LEAST_VIABLE = 0.97
_NO_NOISE, _LITTLE_NOISE = 1e-4, 0.05  # as shares of the results' variance
_RULED_OUT = 1e7
# Only the latest of each are looked at, which bounds the cost of a proposal.
_MOST_PENDING, _MOST_FAILED, _MOST_RANKED, _MOST_COMPARED = 64, 64, 500, 5000


@dataclass(frozen=True)
class Adaptive(Policy):
    """Learns its kernels and noise from the runs, and needs no constants. Its intervals are "estimated"."""

    def _start(self, space: Space, goal: Goal, history: History, seed: int) -> Engine:
        return _Engine(space, goal, history)


def _among(points: Matrix, known: set[bytes]) -> Mask:
    return np.array([point.tobytes() in known for point in points], dtype=bool)


def _keys(points: Matrix) -> set[bytes]:
    return {point.tobytes() for point in points[-_MOST_COMPARED:]}


class _Engine(Answers):
    def __init__(self, space: Space, goal: Goal, history: History) -> None:
        super().__init__(space, history)
        functional = Functional(goal.reward)
        self._of, self._plain = goal.objective.of, functional.is_mean
        self._fits = Schedule(lambda hyperparameters, runs: for_search(hyperparameters, runs, functional))
        self._viability = Viability(space, history)
        self._ranked: tuple[Linearised, Matrix] | None = None
        self._start = min(2 * len(space.names) + 4, _LONGEST_START) if self._plain else _START_FOR_RISK

    def propose(self, rng: np.random.Generator) -> Vector:
        space, history = self._space, self._history
        with one_thread():
            usable, taken = results(history, self._of), history.points[history.status != Status.CANCELLED]
            veto = self._viability.veto(usable, least=_LEAST_VIABLE)
            if len(taken) == self._start - 1 and np.sum(~space.unordered) >= _CONTROLS_FOR_A_CENTRE:
                point = middle(space, rng)
                if point.tobytes() not in _keys(taken):
                    return point
            if len(taken) < self._start or len(usable.ids) < self._start // 2 or not np.ptp(usable.values):
                return spread_out(space, taken, rng, veto, inner=self._plain and len(taken) < self._start)
            runs = Runs(space.unit(history.points[usable.ids]), usable.values, history.states[usable.ids])
            shortest = max(self._start // 2, first_change(runs.values))
            seen, model = self._fits.model(runs, (history.revision, len(usable.stand_ins)), shortest=shortest)
            ranked = self._rank(model, history.points[usable.ids[:seen]])
            # A run without a result shrinks the variance like a pending one, or its surroundings would look
            # unexplored for ever.
            failed = np.sort(np.r_[history.ids(Status.FAILED), usable.missing, usable.stand_ins])[-_MOST_FAILED:]
            pending = np.r_[failed, np.r_[usable.ids[seen:], list(history.pending)][-_MOST_PENDING:]].astype(np.intp)
            score = self._scorer(model, ranked[0], history.points[pending], taken)
            return maximise(space, lambda points: score(points) + veto(points), ranked, rng)

    def _scorer(
        self, model: Linearised, incumbent: Vector, pending: Matrix, taken: Matrix
    ) -> Callable[[Matrix], Vector]:
        history, unit = self._history, self._space.unit
        # A second best guess, made before the first is back, would land on the same spot.
        exploit = not len(history) % _EXPLOIT_EVERY and all(id % _EXPLOIT_EVERY for id in history.pending)
        running = history.points[list(history.pending)]
        if len(running):  # a promising run under way must be beaten too, or a batch would crowd round it
            rivals = np.vstack([incumbent, running[-_MOST_PENDING:]])
            incumbent = rivals[np.argmax(model.believe(unit(rivals)).mean)]
        head = np.vstack([incumbent, pending])
        barred = _keys(taken if self._noiseless(model, incumbent) else running)
        exploration = _EXPLORATION if self._plain else _EXPLORATION_FOR_RISK

        def score(points: Matrix) -> Vector:
            belief = model.believe(unit(np.vstack([head, points])), len(pending))
            scores = _EXPLOITATION * belief.mean if exploit else log_gain(belief, exploration)
            return scores[len(head) :] - _RULED_OUT * _among(points, barred)

        return score

    def _noiseless(self, model: Linearised, incumbent: Vector) -> bool:
        """Whether repeats are futile: the noise is negligible, or small and absent from every repeat so far."""
        noise = model.output.noise(self._space.unit(incumbent[None]))[0]
        if not _NO_NOISE < noise < _LITTLE_NOISE:
            return bool(noise <= _NO_NOISE)
        latest = model.output.runs[-_MOST_RANKED:]
        results = np.column_stack([latest.controls, latest.values])
        return len(np.unique(latest.controls, axis=0)) == len(np.unique(results, axis=0)) < len(results)

    def _rank(self, model: Linearised, tried: Matrix) -> Matrix:
        """The latest tried points, best first, and those that may be suggested before any others."""
        if self._ranked is None or self._ranked[0] is not model:
            tried = np.vstack([tried[: -_MOST_RANKED : max(1, len(tried) // _MOST_RANKED)], tried[-_MOST_RANKED:]])
            belief = model.believe(self._space.unit(tried))
            order = np.lexsort([np.sqrt(belief.variance) - belief.mean, ~self._space.contains(tried)])
            self._ranked = model, tried[order]
        return self._ranked[1]
