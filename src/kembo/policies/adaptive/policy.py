"""The default policy: a space-filling start, then the runs that the models of the outputs value most."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo._threads import one_thread
from kembo.models.output import OutputModel
from kembo.models.settings import Settings
from kembo.policies.adaptive.acquisition import BestGuess, KnowledgeGradient
from kembo.policies.adaptive.answers import Answers
from kembo.policies.adaptive.first_design import first_run, has_looked, spread_out, telling_repeat, widest_gap, windfall
from kembo.policies.adaptive.first_scenarios import least_met
from kembo.policies.adaptive.readings import Readings
from kembo.policies.adaptive.search import Search
from kembo.policies.adaptive.sharing import shared_point
from kembo.policies.adaptive.surrogate import Surrogate
from kembo.policies.base import Engine, Policy, Round
from kembo.policies.problem import Problem
from kembo.runs.context import is_of
from kembo.runs.history import History, Status
from kembo.space import Space

_MOST_ROWS = 132  # from which the search learns a kernel


@dataclass(frozen=True)
class Adaptive(Policy):
    """Learns its kernels and noise from the runs, and needs no constants. Its intervals are "estimated"."""

    _settings: ClassVar[Settings] = Settings()

    def _start(self, space: Space, problem: Problem, history: History, seed: int) -> Engine:
        return _Engine(space, problem, history, self._settings)


class _Engine(Answers):
    def __init__(self, space: Space, problem: Problem, history: History, settings: Settings) -> None:
        super().__init__(space, problem.context, history, settings)
        self._problem, self._learned = problem, dict[int, tuple[object, OutputModel]]()
        self._start = (
            min(2 * len(space.names) + 4, settings.longest_start) if problem.is_about_means else settings.start_for_risk
        )

    def propose(self, rng: np.random.Generator) -> Vector:
        space, history, problem, settings = self._given.space, self._history, self._problem, self._settings
        with one_thread():
            taken, veto = history.points[self._taken], partial(self.vetoes, problem=problem)
            if len(taken) < self._start:
                return first_run(space, taken, self._start, problem, settings, rng)
            if (models := self._search_models()) is None:
                return spread_out(space, taken, rng, veto)
            seeks_one_mean = problem.is_about_means and len(problem.questions) == 1
            if seeks_one_mean and len(taken) >= 1.5 * self._start:
                repeat = telling_repeat(models[0], problem.goals[0].sign, history, space)
                if repeat is not None:
                    return repeat
            search = self._search(models, rng)
            if self._opens_a_campaign():
                return search.best(BestGuess())[0][0]
            if len(problem.goals) == 1 and rng.random() < settings.best_guesses / (1 + len(history.pending)):
                return search.best(BestGuess())[0][0]
            (point, *_), (score, *_) = search.best(search.acquisition)
            # A model that expects no more gain may be wrong, and only a run far from the others can show it.
            is_spent = isinstance(search.acquisition, KnowledgeGradient) and score < math.log(settings.little_gain)
            if is_spent and rng.random() < settings.gap_runs and not has_looked(space, taken, settings.places, veto):
                gap = widest_gap(space, taken, rng, veto)
                return point if np.all(taken == gap, axis=1).any() else gap
            return point

    def blind_spot(self, rng: np.random.Generator) -> Vector | None:
        space, history, problem = self._given.space, self._history, self._problem
        with one_thread():
            taken, veto = history.points[self._taken], partial(self.vetoes, problem=problem)
            if len(taken) < self._start or (models := self._search_models()) is None:
                return None
            places = min(self._settings.places_to_stop, self._settings.places * len(space.names) ** 2)
            if not has_looked(space, taken, places, veto):
                return widest_gap(space, taken, rng, veto)
            return windfall(models[0], problem.goals[0].sign, history, space) if problem.is_about_means else None

    def plan(self, rng: np.random.Generator, *, to_stop: bool) -> Round:
        """Rounds grow with the study, so it is fitted O(log n) times. Past a few dozen settings, they repeat them."""
        settings, count, problem = self._settings, len(self._history.resolved), self._problem
        if to_stop and rng.random() < settings.looking and (spot := self.blind_spot(rng)) is not None:
            return Round(spot[None])
        size = int(settings.growth * count * min(count / settings.full_growth, 1) * (count >= settings.first_round))
        with one_thread():
            if size < 2 or (models := self._search_models()) is None:
                return Round(self.propose(rng)[None])
            noisy = [each for each in models if not each.structure.exact]
            width = min(len(self._space.names) + settings.spare_settings, settings.most_settings)
            repeats = math.ceil(size / (width if noisy else _MOST_ROWS))
            luck = max((each.luck for each in noisy), default=0.0)
            sharing = size // repeats if luck > settings.least_luck else 1
            if (tail := problem.thinnest_tail) < 1:  # which only different seeds can show
                seeds = min(each.runs.design.seed.max() + 1 for each in models)
                sharing = min(sharing, settings.sharing_for_tails) if seeds * tail >= settings.tail_seeds else 1
            runs = repeats / (1 - (sharing > 1) * settings.luck_gain * luck)
            return Round(self._search(models, rng).batch(size // repeats, runs), repeats, sharing)

    def shared(self, names: Sequence[str], count: int, rng: np.random.Generator) -> Vector:
        space, history = self._given.space, self._history
        with one_thread():
            taken = history.points[self._taken]
            models = self._search_models() if len(taken) >= self._start else None
            veto = partial(self.vetoes, problem=self._problem)
            return shared_point(space, names, count, taken, self._search(models, rng) if models else None, veto, rng)

    def lessons(self, points: Matrix, rng: np.random.Generator) -> Matrix:
        history, problem, (given,) = self._history, self._problem, self._given.context
        with one_thread():
            taken = history.contexts[self._taken]
            if len(taken) < self._start or (models := self._search_models()) is None:
                return np.tile(least_met(problem, given, taken, rng), (len(points), 1))
            surrogate = Surrogate(problem, list(map(self._readings, problem.subjects)), models)
            # A run without a result counts as made, or a scenario that always fails would get every run.
            lacking = self._viability(problem).lacking(history)
            return np.array([surrogate.lessons(point, given, lacking, rng) for point in points])

    @property
    def _taken(self) -> Mask:
        """The trials that have looked at some part of the space on this campaign's behalf, or are about to."""
        return self._for_campaign(self._history.status != Status.CANCELLED, self._problem)

    def _opens_a_campaign(self) -> bool:
        """If so, it starts where the others ended. A batch of material that lasts a few runs is no campaign."""
        context, contexts = self._problem.context, self._history.contexts[self._taken]
        if is_of(context.campaigns(self._given.context)[0], contexts).any():
            return False
        return len(contexts) >= self._start * len(np.unique(context.campaigns(contexts), axis=0))

    def _search(self, models: list[OutputModel], rng: np.random.Generator) -> Search:
        surrogate = Surrogate(self._problem, list(map(self._readings, self._problem.subjects)), models)
        return Search(surrogate, self._viability(self._problem), self._given, self._history, self._settings, rng)

    def _search_models(self) -> list[OutputModel] | None:
        readings = list(map(self._readings, self._problem.subjects))
        if not self._has_a_lead(readings):
            return None
        return [self._cached(("search", at), partial(self._search_model, at, each)) for at, each in enumerate(readings)]

    def _has_a_lead(self, readings: list[Readings]) -> bool:
        """Whether every output has been read, some goal's has varied, and no limit is broken by every run alike."""
        problem = self._problem
        if any(len(each.runs) < self._start // 2 for each in readings):
            return False
        values = [readings[problem.subjects.index(goal.objective.of)].runs.values for goal in problem.questions]
        for limit, seen in zip(problem.limits, values[len(problem.goals) :], strict=True):
            if not np.ptp(seen) and limit.goal.reward(seen[:1], np.ones(1)) < limit.least:
                return False
        return any(np.ptp(seen) for seen in values[: len(problem.goals)])

    def _search_model(self, index: int, readings: Readings) -> OutputModel:
        """Its structure and kernels are learned from a prefix of the runs whose length grows geometrically.

        Learning always starts from the prior. So a model depends on the runs alone, nothing needs storing, and an
        early mistake is not handed on.
        """
        runs, count, settings = readings.runs, self._start // 2, self._settings
        while True:
            growth = settings.relearning if count < settings.first_round else settings.late_relearning
            if (longer := max(count + 1, int(count * growth))) > len(runs) - readings.inherited:
                break
            count = longer
        count += readings.inherited  # or a long earlier campaign would put off learning how this one differs
        if len(runs) < settings.first_round:  # the first few repeats say what is noise, which cannot wait
            repeated = np.setdiff1d(np.arange(len(runs)), np.unique(runs.setting, return_index=True)[1])
            count = max(count, repeated[:3].max(initial=0) + 1) if runs.repeats_agree else count
        early = runs[: count if np.ptp(runs.values[:count]) else None]
        widths = runs.inputs.shape[1], runs.states.shape[1]
        key = self._history.revision, widths, early.digest, runs.checks
        if self._learned.get(index, (None,))[0] != key:
            model = OutputModel.learn(early, self._settings, _MOST_ROWS)
            asked = [goal.objective for goal in self._problem.questions if goal.objective.of == readings.of]
            model.latents(runs.inputs[:1], mean_only=all(each._is_mean for each in asked))  # which learns their kernels
            self._learned[index] = key, model
        return self._learned[index][1].updated(runs)
