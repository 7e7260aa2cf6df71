"""Runs that need no model: the first ones, and those that fill a gap or test whether results are random."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import chdtr

from kembo._arrays import Indices, Matrix, Vector
from kembo.models.output import OutputModel
from kembo.models.settings import Settings
from kembo.policies.adaptive.maximiser import around
from kembo.policies.problem import Problem
from kembo.runs.history import History, Status
from kembo.space import Candidates, Space

_FILLING, _CENTRAL = 32, 256  # random points from which the least crowded, or the most central, is taken
_FINE = 10  # a range with more settings than this
_MOST_AVOIDED, _SURVEY = 1000, 384
_LIKE_NOISE = 0.3  # the p-value from which repeats agree no better than noise would
_REPULSION = 4.0  # the power of the squared distance


def first_run(
    space: Space, taken: Matrix, length: int, problem: Problem, settings: Settings, rng: np.random.Generator
) -> Vector:
    """The next of a design of this length. Its first third lies round any baseline, and its last run at the centre.

    With many controls, random points all lie near some edge.
    """
    if problem.baseline is not None and len(taken) <= length / 3:
        nearby = around(space, space.near(problem.baseline[None], rng)[:1], settings.baseline_radius, rng, _FILLING)
        if len(nearby := nearby[cdist(nearby, taken).all(axis=1)]):
            return nearby[rng.integers(len(nearby))]
    if len(taken) == length - 1 and np.sum(~space.unordered) >= settings.centre_from:
        points = np.vstack([points := space.sample(rng, _CENTRAL), _inwards(space, points[:8], 1, rng)])
        point = points[np.argmin(np.sum((space.quantiles(points) - 0.5) ** 2 * ~space.unordered, axis=1))]
        if cdist(point[None], taken).all():
            return point
    return spread_out(
        space, taken, rng, lambda points: np.zeros(len(points)), settings.inwards * problem.is_about_means
    )


def spread_out(
    space: Space, taken: Matrix, rng: np.random.Generator, veto: Callable[[Matrix], Vector], inwards: float = 0
) -> Vector:
    """The least crowded of some random points. Distances wrap around, or the edges would always look emptiest.

    Each fine range is shrunk by the share `inwards`, so that a run has neighbours on every side to tell about.
    """
    points = _inwards(space, space.sample(rng, _FILLING), inwards, rng)
    gaps = np.abs(_places(space, points)[:, None] - _places(space, taken[-_MOST_AVOIDED:]))
    gaps = np.where(space.unordered, 0.5 * (gaps > 0), np.minimum(gaps, np.abs(1 - gaps)))
    crowding = np.sum((np.sum(gaps**2, axis=2) + 1e-6) ** -_REPULSION, axis=1)
    return points[np.argmax(veto(points) - np.log(crowding + 1e-300).round(6))]  # or rounding would break ties


def _inwards(space: Space, points: Matrix, share: float, rng: np.random.Generator) -> Matrix:
    if not share or isinstance(space.definition, Candidates):
        return points
    fine = ~space.unordered & [each._levels > _FINE or share == 1 for each in space.parameters.values()]
    moved = space.perturb(points, (0.5 - space.quantiles(points)) * fine * share, rng)
    return moved if len(moved) else points


def _places(space: Space, points: Matrix) -> Matrix:
    """Quantiles. A table's are ranks among its rows, since its cells reach both ends of a range, which wrap to one."""
    places = space.quantiles(points)
    if isinstance(space.definition, Candidates):
        assert space.grid is not None
        for own, cells in zip(places.T, np.sort(space.quantiles(space.grid).T), strict=True):
            own[:] = (cells.searchsorted(own, "left") + cells.searchsorted(own, "right")) / (2 * len(cells))
    return places


def _remoteness(space: Space, survey: Matrix, points: Matrix) -> Matrix:
    """Indexed by (place of the survey, point). It rises so steeply with distance that a wide gap outweighs the rest."""
    points = np.vstack([points[:_SURVEY], points[_SURVEY :: len(points) // _SURVEY + 1]])  # the first spread widest
    return cdist(space.unit(survey), space.unit(points), "sqeuclidean") ** 3


def has_looked(space: Space, taken: Matrix, places: int, veto: Callable[[Matrix], Vector]) -> bool:
    """Whether the runs leave no wider gaps, in which a hill could hide, than so many random settings would."""
    points = space.sample(rng := np.random.default_rng(0), 2 * _SURVEY)  # a short list of settings gives fewer
    survey, others = np.split(np.vstack([points, rng.choice(points, 2 * _SURVEY - len(points))]), 2)
    survey = survey[(vetoes := veto(survey)) == vetoes.max()]
    by_chance = _remoteness(space, survey, others[: _SURVEY // places * places]).reshape(len(survey), -1, places)
    return bool(_remoteness(space, survey, taken).min(axis=1).mean() <= by_chance.min(axis=2).mean())


def widest_gap(space: Space, taken: Matrix, rng: np.random.Generator, veto: Callable[[Matrix], Vector]) -> Vector:
    """The point that would bring the whole space nearest to some run."""
    survey = space.sample(rng, _SURVEY)
    now, points = _remoteness(space, survey, taken).min(axis=1, keepdims=True), survey[: 2 * _FILLING]
    gains = np.maximum(now - _remoteness(space, survey, points), 0).sum(axis=0)
    return points[np.argmax(veto(points) + np.log(gains + 1e-300))]


def telling_repeat(model: OutputModel, sign: float, history: History, space: Space) -> Vector | None:
    """A setting whose repeat would show whether what looks like noise is a landscape too rough for the runs to resolve.

    The first is the luckiest. If it is noise, that one repeat usually shows it. If it ties, the next is the unluckiest.
    """
    if model.body is None or model.structure.exact or not model.runs.repeatable:
        return None
    runs, fit = model.runs[model.ordinary], model.body.direct.process.regression
    errors = (targets := model.standard(runs.values)) - fit.leave_one_out
    (squares, repeats), unexplained = runs.pure_error(targets), np.mean(model.body.direct.left_out.errors(targets) ** 2)
    is_settled = repeats and chdtr(repeats, squares / (unexplained + 1e-300)) > _LIKE_NOISE
    is_slight = unexplained < model.settings.little_noise and np.mean(errors**2) < model.settings.smooth
    if is_settled or is_slight or repeats >= model.settings.noise_tests:
        return None
    luck = (-1) ** repeats * sign * errors if repeats else sign * runs.values
    return _to_repeat(runs.times[np.argsort(-luck)[: model.settings.noise_tests]], history, space)


def windfall(model: OutputModel, sign: float, history: History, space: Space) -> Vector | None:
    """A setting whose one result was far better than the model allows. It may be luck, or the foot of a narrow hill."""
    if model.body is None or model.structure.exact or not model.runs.repeatable:
        return None
    runs = model.runs[model.ordinary]
    luck = sign * (model.standard(runs.values) - model.body.direct.left_out.mean)
    found = np.flatnonzero(luck > model.settings.startling * np.median(np.abs(luck)))
    return _to_repeat(runs.times[found[np.argsort(-sign * runs.values[found])][:3]], history, space)


def _to_repeat(ids: Indices, history: History, space: Space) -> Vector | None:
    """The first of these trials' settings that has been run only once."""
    for point in history.points[ids]:
        asked = history.status[np.all(history.points == point, axis=1)]
        if np.any(asked != Status.DONE):  # or one that cannot be made would be asked for again and again
            break
        if len(asked) == 1 and space.contains(point[None])[0]:
            return point
    return None
