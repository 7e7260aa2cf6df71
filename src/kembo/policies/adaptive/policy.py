"""The default policy: a space-filling start, then the runs that a learned centred embedding values most."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import ndtri, stdtrit

from kembo._arrays import Indices, Mask, Matrix, Vector
from kembo._threads import one_thread
from kembo.embedding.centred import Kernels
from kembo.embedding.learning import KernelPrior
from kembo.embedding.regression import Regression
from kembo.errors import NotReady
from kembo.objectives import CVaR, Mean
from kembo.policies.adaptive.fit import Fit, Runs, Schedule, ordinary
from kembo.policies.adaptive.gain import log_gain
from kembo.policies.adaptive.mean import MeanModel
from kembo.policies.adaptive.search import maximise, middle, spread_out
from kembo.policies.adaptive.tail import TailModel
from kembo.policies.base import Assessment, Engine, Policy
from kembo.policies.history import Goal, History, Status
from kembo.space import Space

_CONFIRM_EVERY = 4  # only tried settings are recommended, so one trial in four runs the best guess itself
_BOLDNESS = 2.0
_MOST_AWAITED = 256
_MOST_LEADERS = 500
_RULED_OUT = 1e7
_WIDENING = 1.2  # intervals allow for learned kernels, and for the leader being chosen partly by luck
_SUCCESS_PRIOR = KernelPrior(lengthscale=(0.3, 0.5), lengthscale_scatter=1.0, noise=(0.3, 1.0))


@dataclass(frozen=True)
class Adaptive(Policy):
    """Learns its kernels and noise from the runs, and needs no constants. Its intervals are "estimated"."""

    def _start(self, space: Space, goal: Goal, history: History, seed: int) -> Engine:
        return _Engine(space, goal, history)


def _among(points: Matrix, others: Matrix) -> Mask:
    known = {point.tobytes() for point in others}
    return np.array([point.tobytes() in known for point in points], dtype=bool)


def _first_change(values: Vector) -> int:
    """The length of the shortest prefix that is not constant."""
    return int(np.argmax(values != values[0])) + 1


def _fit_success(kernels: Kernels, runs: Runs) -> Regression:
    return kernels.fit("success", runs.controls, runs.rewards, prior=_SUCCESS_PRIOR)


class _Engine:
    def __init__(self, space: Space, goal: Goal, history: History) -> None:
        self._space, self._goal, self._history = space, goal, history
        self._fits = Schedule(partial(Fit, objective=goal.objective))
        self._successes = Schedule(_fit_success)
        self._ranked: tuple[Fit, Matrix] | None = None
        self._reports: dict[Goal, Fit] = {}
        self._reports_at = (0, 0)
        self._start = min(2 * len(space.names) + 4, 12) if isinstance(goal.objective, Mean) else 20

    def propose(self, rng: np.random.Generator) -> Vector:
        space, history = self._space, self._history
        with one_thread():
            ids, runs = self._runs(self._goal)
            taken, viable = history.points[history.status != Status.CANCELLED], self._viability()
            if len(taken) == self._start - 1 and np.sum(~space.unordered) >= 4:
                # With many controls, random points all lie near some edge.
                point = middle(space, rng)
                if not _among(point[None], taken)[0]:
                    return point
            if len(taken) < self._start or len(runs) < self._start // 2 or not np.ptp(ordinary(runs.rewards)):
                return spread_out(space, taken, rng, viable)
            shortest = max(self._start // 2, _first_change(runs.rewards))
            seen, fit = self._fits.model(runs, history.revision, shortest=shortest)
            leaders = self._leaders(fit, history.points[ids[:seen]])
            # A failed run shrinks the variance like a pending one, or its surroundings would look unexplored for ever.
            awaited = np.r_[history.ids(Status.FAILED)[-64:], ids[seen:], list(history.pending)].astype(np.intp)
            score = self._scorer(fit, leaders[0], history.points[awaited[-_MOST_AWAITED:]], taken)
            return maximise(space, lambda points: score(points) + viable(points), leaders, rng)

    def _scorer(self, fit: Fit, leader: Vector, awaited: Matrix, taken: Matrix) -> Callable[[Matrix], Vector]:
        history, head = self._history, np.vstack([leader, awaited])
        # A second confirmation, made before the first is back, would land on the same spot.
        confirm = not len(history) % _CONFIRM_EVERY and all(id % _CONFIRM_EVERY for id in history.pending)
        pending = history.points[list(history.pending)]

        def score(points: Matrix) -> Vector:
            belief = fit.model.search(self._space.unit(np.vstack([head, points])), len(awaited))
            scores = 100 * belief.mean if confirm else log_gain(belief, _BOLDNESS)
            noiseless = belief.noise[0] < 1e-4
            return scores[len(head) :] - _RULED_OUT * _among(points, taken[-5000:] if noiseless else pending)

        return score

    def _leaders(self, fit: Fit, tried: Matrix) -> Matrix:
        """The latest tried points, best first, and those that may be suggested before any others."""
        if self._ranked is None or self._ranked[0] is not fit:
            tried = np.vstack([tried[: -_MOST_LEADERS : max(1, len(tried) // _MOST_LEADERS)], tried[-_MOST_LEADERS:]])
            belief = fit.model.search(self._space.unit(tried), 0)
            order = np.lexsort([np.sqrt(belief.variance) - belief.mean, ~self._space.contains(tried)])
            self._ranked = fit, tried[order]
        return self._ranked[1]

    def _chances(self) -> Callable[[Matrix], Vector] | None:
        """Each point's chance of a result, over that of a typical good run; None until runs have gone both ways."""
        history, unit = self._history, self._space.unit
        ids = history.ids(Status.DONE, Status.FAILED)
        worked = (history.status[ids] == Status.DONE).astype(float)
        if len(ids) < 4 or not np.ptp(worked):
            return None
        runs = Runs(unit(history.points[ids]), worked, np.empty((len(ids), 0)))
        fit = self._successes.model(runs, history.revision, shortest=max(4, _first_change(worked)))[1]
        usual = float(np.clip(np.median(fit.fitted[fit.targets > 0]) if fit.targets.any() else 1, 0.05, 1))
        return lambda points: np.clip(fit.mean(unit(points)) / usual, 1e-3, 1)

    def _viability(self) -> Callable[[Matrix], Vector]:
        """What to add to a log score. A rising trend can promise any gain where runs fail, so doubt is a veto."""
        chances = self._chances()

        def viable(points: Matrix) -> Vector:
            if chances is None:
                return np.zeros(len(points))
            chance = chances(points)
            return 4 * np.log(chance) - 1e3 * np.maximum(0.8 - chance, 0)

        return viable

    def assess(self, points: Matrix, goal: Goal, level: float) -> Assessment:
        with one_thread():
            count, fit = self._report(goal)
            controls = self._space.unit(points)
            mean, deviation = fit.report(controls)
            # A tail is seen in few runs, so the best-looking one is all the likelier to have been lucky.
            merit = mean - (1 if isinstance(goal.objective, Mean) else 2) * deviation
            notes = [] if fit.varied else ["every result so far is the same, so no setting stands out."]
            if (chances := self._chances()) and len(points):
                merit = merit - 1e3 * np.maximum(0.5 - chances(points), 0)
            if isinstance(goal.objective, CVaR) and isinstance(fit.model, TailModel) and len(points):
                near = min(fit.model.runs_behind(controls[[np.argmax(merit)]]), count)
                if count * goal.objective.tail < 5 or near * goal.objective.tail < 1:
                    notes.append(
                        f"too few runs to see the worst {100 * goal.objective.tail:g}%: about {near:.0f} bear on this "
                        f"setting, and {5 / goal.objective.tail:.0f} would show it. Rare bad results may be missing."
                    )
        estimate = fit.centre + fit.spread * mean
        width = fit.spread * _WIDENING * stdtrit(max(count - 2, 1), (1 + level) / 2) * deviation
        return Assessment(estimate, estimate - width, estimate + width, merit, "estimated", level, tuple(notes))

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
