"""One step of the search: where it stands, which acquisition applies, and the settings that this values most."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from kembo._arrays import Indices, Matrix, Vector
from kembo.gp.design import setting_keys
from kembo.models.settings import Settings
from kembo.policies.adaptive.acquisition import BestGuess, Feasibility, HypervolumeGain, KnowledgeGradient, shortfall
from kembo.policies.adaptive.maximiser import explore
from kembo.policies.adaptive.surrogate import Beliefs, Surrogate
from kembo.policies.adaptive.viability import MOST_LACKING, Viability
from kembo.policies.fronts import corner_of, undominated
from kembo.policies.problem import Given
from kembo.runs.history import History, Status

_LEAST_VIABLE, _RULED_OUT = 0.97, 1e7
_MOST_RANKED = 300  # only the latest are looked at, which bounds the cost of a step
_SHORTLIST = 160  # points from which a batch is chosen

Acquisition = Callable[[Beliefs], Vector]


class Search:
    """`ranked` holds the incumbent and then the tried settings, the best first.

    A promising run under way must be beaten too, or a batch would crowd round it, so it may be the incumbent.
    """

    def __init__(
        self,
        surrogate: Surrogate,
        viability: Viability,
        given: Given,
        history: History,
        settings: Settings,
        rng: np.random.Generator,
    ) -> None:
        self._surrogate, self._viability, self._given, self._history = surrogate, viability, given, history
        self._settings, self._rng, problem, runs = settings, rng, surrogate.problem, surrogate.readings[0].runs
        running = np.array(list(history.pending)[-MOST_LACKING:], dtype=np.intp)
        # A run without a result shrinks the variance like a pending one, or its surroundings would look unexplored.
        self._lacking: Indices = viability.lacking(history)
        futile = all(each.structure.exact for each in surrogate.models) and not problem.context
        self._barred = setting_keys(
            given.space.unit(history.points[history.status != Status.CANCELLED if futile else running])
        )

        ids = np.empty(len(runs.design.inputs), dtype=np.intp)
        ids[runs.design.row] = runs.times
        ids = np.r_[ids[: -_MOST_RANKED : max(1, len(ids) // _MOST_RANKED)], ids[-_MOST_RANKED:]]
        beliefs = surrogate.believe(points := history.points[np.r_[ids, running]], given.context)
        means, missed = np.column_stack([each.mean for each in beliefs.goals]), shortfall(beliefs)
        allowed, cautious = given.space.contains(points), means[:, 0] - np.sqrt(beliefs.goals[0].variance)
        order = np.lexsort([-cautious[: len(ids)], -missed[: len(ids)], ~allowed[: len(ids)]])
        proven = np.flatnonzero((missed == 0) & (allowed | ~allowed.any()))
        rivals = np.r_[order[0], proven[proven >= len(ids)]]
        leaders = rivals[np.lexsort([-means[rivals, 0], -missed[rivals]])[:1]]

        thinnest = min((limit.tail_share for limit in problem.limits), default=1.0)
        horizon = max(settings.repeats / thinnest, settings.horizon * len(history))
        # A risk is not written off: a little bad luck would bar it for good.
        is_long_for_mean = len(history) >= settings.first_round and problem.goals[0].objective._is_mean
        plausible = settings.plausible if is_long_for_mean else np.inf
        if len(history) >= settings.full_growth:
            settings = replace(settings, exploration=settings.late_exploration)
        self.acquisition: Acquisition = KnowledgeGradient(settings, horizon, plausible)
        if not len(proven):
            self.acquisition = Feasibility(means.min(axis=0), horizon)
        elif len(problem.goals) > 1:
            leaders = rng.permutation(proven[undominated(means[proven])])
            self.acquisition = HypervolumeGain(settings, horizon, means[leaders], corner_of(means, means[leaders]))
        self.ranked = points[np.r_[leaders, order[~np.isin(order, leaders)]]]

    def best(self, acquisition: Acquisition, effort: int = 1) -> tuple[Matrix, Vector]:
        """Points and their scores, the best first."""

        def score(points: Matrix) -> Vector:
            return acquisition(self._believe(points, 0))[-len(points) :] + self._penalties(points)

        return explore(self._given.space, score, self.ranked, self._rng, self._settings, effort)

    def batch(self, count: int, runs: float) -> Matrix:
        """The best guess, and then again and again the best setting if each of those before had had its `runs`."""
        chosen = []
        if len(self._surrogate.problem.goals) == 1:
            chosen = [self.best(BestGuess(), 2)[0][0]]
            self.ranked = np.vstack([chosen, self.ranked])
        points = self.best(self.acquisition, 2)[0]
        points = points[np.sort(np.unique(setting_keys(self._given.space.unit(points)), return_index=True)[1])]
        places = np.unique(np.geomspace(30, 30 + len(points) - 1, max(_SHORTLIST, count)).round().astype(int)) - 30
        points = points[places]
        beliefs, penalties = self._believe(points, len(points)), self._penalties(points)
        skipped = len(beliefs.goals[0].mean) - len(points)
        if chosen:
            beliefs, penalties[np.all(points == chosen[0], axis=1)] = beliefs.after(slice(0, 1), runs), -np.inf
        while len(chosen) < count and np.isfinite(penalties).any():
            at = int(np.argmax(self.acquisition(beliefs)[skipped:] + penalties))
            chosen.append(points[at])
            beliefs, penalties[at] = beliefs.after(slice(skipped + at, skipped + at + 1), runs), -np.inf
        return np.array(chosen)

    def worth(self, points: Matrix, count: int) -> float:
        """The log of what the best `count` of these are worth together, each once those before it have been run."""
        beliefs, penalties, gains = self._believe(points, len(points)), self._penalties(points), []
        skipped = len(beliefs.goals[0].mean) - len(points)
        for _ in range(min(count, len(points))):
            scores = self.acquisition(beliefs)[skipped:] + penalties
            gains.append(scores[at := int(np.argmax(scores))])
            beliefs, penalties[at] = beliefs.after(slice(skipped + at, skipped + at + 1)), -np.inf
        return float(np.logaddexp.reduce(gains))

    def _believe(self, points: Matrix, anchors: int) -> Beliefs:
        """About the incumbent, the runs without a result and then these points, once those runs have come in."""
        history, lacking, given = self._history, self._lacking, self._given.context
        # A run in the scenario that teaches most bears on the whole answer at its setting.
        known = np.where(self._surrogate.problem.context.is_set, np.nan, history.contexts[lacking])
        head = 1 + len(lacking)
        contexts = np.vstack([given, np.where(np.isnan(known), given, known), np.repeat(given, len(points), axis=0)])
        rows = np.vstack([self.ranked[:1], history.points[lacking], points])
        return self._surrogate.believe(rows, contexts, head + anchors).after(slice(1, head))

    def _penalties(self, points: Matrix) -> Vector:
        repeated = np.isin(setting_keys(self._given.space.unit(points)), self._barred) if len(self._barred) else 0
        return self._viability.veto(points, _LEAST_VIABLE) - _RULED_OUT * repeated
