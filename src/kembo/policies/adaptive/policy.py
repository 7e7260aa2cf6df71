"""The default policy: a space-filling start, then the runs that a learned centred embedding values most."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtri, stdtrit

from kembo._arrays import Indices, Mask, Matrix, Vector
from kembo._threads import one_thread
from kembo.embedding.centred import Kernels
from kembo.errors import NotReady
from kembo.objectives import CVaR, Mean
from kembo.policies.adaptive.failures import Failures
from kembo.policies.adaptive.fit import Fit, Runs, Schedule, first_change, ordinary
from kembo.policies.adaptive.gain import log_gain
from kembo.policies.adaptive.mean import MeanModel
from kembo.policies.adaptive.search import maximise, middle, spread_out
from kembo.policies.adaptive.tail import TailModel
from kembo.policies.base import Assessment, Engine, Policy
from kembo.policies.history import Goal
from kembo.runs.history import History, Status
from kembo.space import Space

_CONFIRM_EVERY = 4  # only tried settings are recommended, so one trial in four runs the best guess itself
_BOLDNESS, _BOLDNESS_FOR_RISK = 1.6, 2.0
_MOST_AWAITED = 256
_MOST_LEADERS = 500
_RULED_OUT = 1e7
_WIDENING = 1.2  # for learned kernels and a leader chosen partly by luck; the risk models make their own allowance


@dataclass(frozen=True)
class Adaptive(Policy):
    """Learns its kernels and noise from the runs, and needs no constants. Its intervals are "estimated"."""

    def _start(self, space: Space, goal: Goal, history: History, seed: int) -> Engine:
        return _Engine(space, goal, history)


def _among(points: Matrix, others: Matrix) -> Mask:
    known = {point.tobytes() for point in others}
    return np.array([point.tobytes() in known for point in points], dtype=bool)


class _Engine:
    def __init__(self, space: Space, goal: Goal, history: History) -> None:
        self._space, self._goal, self._history = space, goal, history
        self._fits = Schedule(partial(Fit, objective=goal.objective))
        self._failures = Failures(space, history)
        self._ranked: tuple[Fit, Matrix] | None = None
        self._reports: dict[Goal, Fit] = {}
        self._reports_at = (0, 0)
        self._plain = isinstance(goal.objective, Mean)
        self._start = min(2 * len(space.names) + 4, 12) if self._plain else 20

    def propose(self, rng: np.random.Generator) -> Vector:
        space, history = self._space, self._history
        with one_thread():
            ids, runs = self._runs(self._goal)
            taken, viable = history.points[history.status != Status.CANCELLED], self._failures.viability()
            if len(taken) == self._start - 1 and np.sum(~space.unordered) >= 4:
                # With many controls, random points all lie near some edge.
                point = middle(space, rng)
                if not _among(point[None], taken)[0]:
                    return point
            if len(taken) < self._start or len(runs) < self._start // 2 or not np.ptp(ordinary(runs.rewards)):
                return spread_out(space, taken, rng, viable, inner=self._plain and len(taken) < self._start)
            shortest = max(self._start // 2, first_change(runs.rewards))
            seen, fit = self._fits.model(runs, history.revision, shortest=shortest)
            leaders = self._leaders(fit, history.points[ids[:seen]])
            # A failed run shrinks the variance like a pending one, or its surroundings would look unexplored for ever.
            awaited = np.r_[history.ids(Status.FAILED)[-64:], ids[seen:], list(history.pending)].astype(np.intp)
            score = self._scorer(fit, leaders[0], history.points[awaited[-_MOST_AWAITED:]], taken)
            return maximise(space, lambda points: score(points) + viable(points), leaders, rng)

    def _scorer(self, fit: Fit, leader: Vector, awaited: Matrix, taken: Matrix) -> Callable[[Matrix], Vector]:
        history, unit = self._history, self._space.unit
        # A second confirmation, made before the first is back, would land on the same spot.
        confirm = not len(history) % _CONFIRM_EVERY and all(id % _CONFIRM_EVERY for id in history.pending)
        pending = history.points[list(history.pending)]
        if len(pending):  # a promising run under way must be beaten too, or a batch would crowd round it
            rivals = np.vstack([leader, pending[-_MOST_AWAITED:]])
            leader = rivals[np.argmax(fit.model.search(unit(rivals), 0).mean)]
        head = np.vstack([leader, awaited])
        barred = taken[-5000:] if self._noiseless(fit, leader) else pending
        boldness = _BOLDNESS if self._plain else _BOLDNESS_FOR_RISK

        def score(points: Matrix) -> Vector:
            belief = fit.model.search(unit(np.vstack([head, points])), len(awaited))
            scores = 100 * belief.mean if confirm else log_gain(belief, boldness)
            return scores[len(head) :] - _RULED_OUT * _among(points, barred)

        return score

    def _noiseless(self, fit: Fit, leader: Vector) -> bool:
        """Whether repeats are futile: the noise is negligible, or small and absent from every repeat so far."""
        noise = fit.model.search(self._space.unit(leader[None]), 0).noise[0]
        if not 1e-4 < noise < 0.05:
            return bool(noise <= 1e-4)
        done = self._history.ids(Status.DONE)[-1000:]
        runs = np.column_stack([self._history.points[done], self._history.values[done]])
        return len(np.unique(runs[:, :-1], axis=0)) == len(np.unique(runs, axis=0)) < len(runs)

    def _leaders(self, fit: Fit, tried: Matrix) -> Matrix:
        """The latest tried points, best first, and those that may be suggested before any others."""
        if self._ranked is None or self._ranked[0] is not fit:
            tried = np.vstack([tried[: -_MOST_LEADERS : max(1, len(tried) // _MOST_LEADERS)], tried[-_MOST_LEADERS:]])
            belief = fit.model.search(self._space.unit(tried), 0)
            order = np.lexsort([np.sqrt(belief.variance) - belief.mean, ~self._space.contains(tried)])
            self._ranked = fit, tried[order]
        return self._ranked[1]

    def assess(self, points: Matrix, goal: Goal, level: float) -> Assessment:
        with one_thread():
            count, fit = self._report(goal)
            controls = self._space.unit(points)
            mean, deviation = fit.report(controls)
            # A tail is seen in few runs, so the best-looking one is all the likelier to have been lucky.
            merit = mean - (1 if isinstance(goal.objective, Mean) else 2) * deviation
            notes = [] if fit.varied else ["every result so far is the same, so no setting stands out."]
            merit = merit + self._failures.viability(least=0.5)(points)
            reach = stdtrit(max(count - 2, 1), (1 + level) / 2) * (_WIDENING if isinstance(fit.model, MeanModel) else 1)
            lower, upper = mean - reach * deviation, mean + reach * deviation
            if isinstance(goal.objective, CVaR) and isinstance(fit.model, TailModel) and len(points):
                upper = np.minimum(upper, fit.model.ceiling(controls, reach))
                near = min(fit.model.runs_behind(controls[[np.argmax(merit)]]), count)
                if count * goal.objective.tail < 5 or near * goal.objective.tail < 1:
                    notes.append(
                        f"too few runs to see the worst {100 * goal.objective.tail:g}%: about {near:.0f} bear on this "
                        f"setting, and {5 / goal.objective.tail:.0f} would show it. Rare bad results may be missing."
                    )
        estimate, lower, upper = (fit.centre + fit.spread * each for each in (mean, lower, upper))
        if isinstance(fit.model, TailModel):
            # The tail and the mean have separate models. Where they clash, the more cautious one is believed.
            average = self.assess(points, Goal(Mean(of=goal.objective.of), goal.sign), level)
            lower = np.where(estimate > average.estimate, np.minimum(lower, average.lower), lower)
            estimate = np.minimum(estimate, average.estimate)
        return Assessment(estimate, lower, upper, merit, "estimated", level, tuple(notes))

    def draws(self, point: Vector, goal: Goal) -> Vector:
        with one_thread():
            fit = self._report(goal)[1]
            return fit.centre + fit.spread * fit.model.draws(self._space.unit(point[None]))

    def held_out(self, goal: Goal) -> tuple[Indices, Vector, Vector, Vector]:
        goal = Goal(Mean(of=goal.objective.of), goal.sign)
        with one_thread():
            fit = self._report(goal)[1]
        assert isinstance(fit.model, MeanModel)
        location = fit.model.direct.location
        predicted = fit.centre + fit.spread * location.held_out
        width = fit.spread * ndtri(0.95) * np.sqrt(location.noise + location.held_out_variance)
        return self._runs(goal)[0], predicted, predicted - width, predicted + width

    def _runs(self, goal: Goal) -> tuple[Indices, Runs]:
        history = self._history
        ids = history.ids(Status.DONE)
        rewards = goal.rewards(history, ids)
        ids, rewards = ids[~np.isnan(rewards)], rewards[~np.isnan(rewards)]
        return ids, Runs(self._space.unit(history.points[ids]), rewards, history.states[ids])

    def _report(self, goal: Goal) -> tuple[int, Fit]:
        """The number of runs, and a fit whose kernels, too, are learned from the latest of them."""
        runs, now = self._runs(goal)[1], (self._history.revision, len(self._history.resolved))
        if len(runs) < 2:
            raise NotReady(f"an estimate needs at least two results, and there {('are none', 'is one')[len(runs)]}")
        if self._reports_at != now or len(self._reports) > 4:
            self._reports, self._reports_at = {}, now
        if goal not in self._reports:
            kernels, few = Kernels(), runs.thinned()
            fit = Fit(kernels, few, goal.objective)
            self._reports[goal] = fit if len(few) == len(runs) else Fit(kernels, runs, goal.objective)
        return len(runs), self._reports[goal]
