"""The default's answers: estimates, intervals and predicted runs, all from each output's one posterior."""

import numpy as np
from scipy.special import ndtri

from kembo._arrays import Indices, Matrix, Vector
from kembo._threads import one_thread
from kembo.errors import NotReady
from kembo.models.functional import Functional, Linearised
from kembo.models.posterior import OutputPosterior
from kembo.models.runs import Runs
from kembo.objectives import Subject
from kembo.policies.adaptive.notes import notes
from kembo.policies.adaptive.viability import Viability
from kembo.policies.base import Assessment
from kembo.policies.goal import Goal, Results, results
from kembo.runs.history import History
from kembo.space import Space

_MERIT = 0.2  # a setting is judged by this quantile of its reward, so that luck and doubt do not win
_LEAST_VIABLE = 0.5
_RESOLVED_LEVEL = 0.98  # the draws cannot show a wider interval, so that is stretched from this one
_CONTENDERS = 128
_MOST_KEPT = 8  # posteriors
_CHUNK = 2048


class Answers:
    def __init__(self, space: Space, history: History) -> None:
        self._space, self._history = space, history
        self._kept: list[tuple[Subject, Results, OutputPosterior, Viability]] = []
        self._kept_at = (0, 0)

    def assess(self, points: Matrix, goal: Goal, level: float) -> Assessment:
        with one_thread():
            usable, posterior, viability = self._model(goal.objective.of)
            controls, shown = self._space.unit(points), min(level, _RESOLVED_LEVEL)
            levels, functional = [0.5, 0.5 - shown / 2, 0.5 + shown / 2, _MERIT], Functional(goal.reward)
            parts = (posterior.rewards(some, functional) for some in _in_chunks(controls))
            estimate, lower, upper, merit = np.hstack([np.quantile(part, levels, axis=0) for part in parts])
            stretch = ndtri(0.5 + level / 2) / ndtri(0.5 + shown / 2)
            lower, upper = (estimate + stretch * (end - estimate) for end in (lower, upper))
            vetoes = viability.veto(usable, least=_LEAST_VIABLE)(points)
            merit = np.argsort(np.lexsort([estimate, merit, vetoes])).astype(float)
            said = notes(posterior.likeliest, usable, goal, controls[np.argmax(merit)]) if len(points) else []
        return Assessment(estimate, lower, upper, merit, "estimated", level, tuple(said))

    def contenders(self, points: Matrix, goal: Goal) -> Indices:
        if len(points) <= _CONTENDERS:
            return np.arange(len(points))
        with one_thread():
            usable, posterior, viability = self._model(goal.objective.of)
            quick = Linearised(posterior.likeliest, Functional(goal.reward))
            means, variances = np.hstack([quick.believe(some)[:2] for some in _in_chunks(self._space.unit(points))])
            order = np.lexsort([means - np.sqrt(variances), viability.veto(usable, least=_LEAST_VIABLE)(points)])
        return np.sort(order[-_CONTENDERS:])

    def quantiles(self, point: Vector, of: Subject, levels: Vector) -> Vector:
        with one_thread():
            return self._model(of)[1].quantiles(self._space.unit(point[None])[0], levels)

    def left_out(self, of: Subject, level: float) -> tuple[Indices, Vector, Vector, Vector]:
        with one_thread():
            usable, posterior, _ = self._model(of)
            predicted, lower, upper = posterior.left_out(level)
        return usable.ids, predicted, lower, upper

    def _model(self, of: Subject) -> tuple[Results, OutputPosterior, Viability]:
        history = self._history
        if self._kept_at != (now := (history.revision, len(history.resolved))):
            self._kept, self._kept_at = [], now
        for subject, usable, posterior, viability in self._kept:
            if subject == of:
                return usable, posterior, viability
        usable = results(history, of)
        if len(usable.ids) < 2:
            raise NotReady(
                f"an estimate needs at least two results, and there {('are none', 'is one')[len(usable.ids)]}"
            )
        runs = Runs(self._space.unit(history.points[usable.ids]), usable.values, history.states[usable.ids])
        model = usable, OutputPosterior(runs), Viability(self._space, history)
        self._kept = [(of, *model), *self._kept[: _MOST_KEPT - 1]]
        return model


def _in_chunks(controls: Matrix) -> list[Matrix]:
    return np.array_split(controls, len(controls) // _CHUNK + 1)
