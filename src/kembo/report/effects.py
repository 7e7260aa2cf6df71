"""What each control does to the objectives, and apart from that, what each condition does."""

from collections.abc import Sequence

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo._words import counted
from kembo.errors import NotReady
from kembo.report.charts import Chart
from kembo.report.curves import MOST_OPTIONS, Curve, on_limits, panels
from kembo.report.findings import LEVEL, Findings, exact
from kembo.report.words import listed
from kembo.space import Candidates, Choice, Int, Parameter

_MOST_PANELS = 24
_POINTS, _POINTS_IF_DEAR = 33, 13


def effects(findings: Findings) -> Chart:
    space, point = findings.space, findings.point
    paths = {name: _path(findings, name) for name in space.names}
    still = [name for name, path in paths.items() if len(path) < 2]
    paths = {name: path for name, path in paths.items() if name not in still} or paths
    points, cuts = np.vstack(list(paths.values())), np.cumsum([len(path) for path in paths.values()])[:-1]
    bands = zip(*(np.hsplit(findings.predict(points, each), cuts) for each in findings.goals), strict=True)
    chances, seen = np.hsplit(findings.chances(points), cuts), findings.run_points
    rows, curves, linked = isinstance(space.definition, Candidates), [], []
    for (name, path), band, chance in zip(paths.items(), bands, chances, strict=True):
        column, parameter = space.names.index(name), space.parameters[name]
        moved = bool(np.delete(path != point, column, axis=1).any())
        linked += [name] * moved
        curves.append(
            Curve(name, parameter, path[:, column], band, chance, point[column], seen[:, column], rows and moved)
        )
    shown = _largest_first(findings, curves)
    text = (
        f"What happens as one control changes from {findings.called} (the diamond). "
        f"Blue shading is the {100 * findings.level:g}% interval; ticks along the bottom are tried settings."
    )
    text += on_limits(findings, shown) + ("" if rows and linked else _largest(findings, shown))
    notes = []
    if linked and rows:
        notes.append(
            f"Only listed candidates are shown. Other controls change along with {listed(linked)}, so those plots "
            "compare the candidates that are most alike, and do not show one control's effect alone."
        )
    elif linked:
        notes.append(
            f"Every setting shown obeys the constraints. As any one of {listed(linked)} changes, the others make up "
            "for it, keeping their proportions as far as they can."
        )
    if still and len(still) < len(space.names):
        settings = findings.settings(findings.chosen.params)
        notes.append(f"Not free to change: {listed([f'{name} at {settings[name]}' for name in still])}.")
    for name, options in space.retired.items():
        gone = [exact(space.parameters[name], each) for each in options]
        notes.append(f"No longer options for {name}, and so not shown: {listed(gone)}. Their runs still count.")
    return Chart(text, panels(findings, shown), notes=[*notes, *_left_out(shown, curves, "controls")])


def conditions(findings: Findings) -> Chart:
    variables, point = findings.problem.context.variables, findings.point
    if not variables:
        raise NotReady("the study has no context")
    recorded, curves, notes = findings.history.contexts[findings.goals[0].usable.ids], [], []
    for column, (name, variable) in enumerate(variables.items()):
        seen, here = recorded[~np.isnan(recorded[:, column]), column], findings.conditions[column]
        if len(np.unique(seen)) < 2:
            notes.append(f"The runs cannot show the effect of {name}: they recorded fewer than two values of it.")
            continue
        if len(seen) < len(recorded):
            notes.append(f"{counted(len(recorded) - len(seen), 'run')} did not record {name}.")
        settings = _spanning(variable, seen if np.isnan(here) else np.r_[seen, here], here)
        rows, points = np.tile(findings.conditions, (len(settings), 1)), np.tile(point, (len(settings), 1))
        rows[:, column] = settings
        now = findings.under(rows)
        bands = [findings.predict(points, each, now) for each in findings.goals]
        curves.append(Curve(name, variable, settings, bands, findings.chances(points, now), here, seen))
    if not curves:
        raise NotReady("no condition has been recorded at two different values")
    shown = _largest_first(findings, curves)
    text = (
        f"These conditions are measured, not chosen. Here the controls stay at {findings.called} and only one "
        f"condition changes, so this is its effect apart from theirs. Blue shading is the {LEVEL:.0%} interval."
    )
    text += " The diamond is the condition given." * any(not np.isnan(curve.here) for curve in shown)
    text += on_limits(findings, shown) + _largest(findings, shown)
    return Chart(text, panels(findings, shown), notes=[*notes, *_left_out(shown, curves, "conditions")])


def _path(findings: Findings, name: str) -> Matrix:
    """Of very many options, only those that could be among the best are worth a close look."""
    space, point = findings.space, findings.point
    count = _POINTS_IF_DEAR if findings.averages else _POINTS
    path = space.path(point, name, MOST_OPTIONS if isinstance(space.parameters[name], Choice) else count)
    if len(path) <= 2 * _POINTS:
        return path
    return path[np.union1d(findings.snapshot.contenders(path), np.flatnonzero(np.all(path == point, axis=1)))]


def _spanning(variable: Parameter, seen: Vector, here: float) -> Vector:
    if isinstance(variable, Choice):
        return np.unique(seen)
    settings = (np.geomspace if variable.log else np.linspace)(seen.min(), seen.max(), _POINTS_IF_DEAR)
    return np.union1d(settings.round() if isinstance(variable, Int) else settings, [] if np.isnan(here) else [here])


def _largest_first(findings: Findings, curves: Sequence[Curve]) -> list[Curve]:
    swings = np.array([[curve.swing(goal) for goal in range(len(findings.goals))] for curve in curves])
    shares = (swings / (swings.max(axis=0) + 1e-300)).max(axis=1)
    return [curves[at] for at in np.argsort(-shares, kind="stable")[: _MOST_PANELS // len(findings.goals)]]


def _largest(findings: Findings, curves: Sequence[Curve]) -> str:
    """An effect counts only if the intervals at its best and its worst are clear of each other."""
    text = ""
    for goal, measure in enumerate(findings.goals):
        curve = max(curves, key=lambda curve: curve.swing(goal))
        estimate, lower, upper = curve.bands[goal]
        if lower[np.argmax(estimate)] > upper[np.argmin(estimate)]:
            size = measure.gap(curve.swing(goal), float(np.median(upper - lower)))
            text += f" The {measure.name} changes {'most ' * (len(curves) > 1)}with {curve.name}: by about {size}."
    return text


def _left_out(shown: Sequence[Curve], curves: Sequence[Curve], kind: str) -> list[str]:
    notes = []
    for curve in shown:
        if isinstance(curve.parameter, Choice) and (total := len(curve.parameter.options)) > MOST_OPTIONS:
            which = "" if curve.apart else ": the most promising"
            count = min(len(curve.settings), MOST_OPTIONS)
            notes.append(f"Only {count} of the {total:,} options for {curve.name} are shown{which}.")
    if len(shown) < len(curves):
        notes.append(f"These are the {len(shown)} {kind} that matter most, of {len(curves)}.")
    return notes
