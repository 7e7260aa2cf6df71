"""A history as a model sees it: which runs, at which inputs."""

from collections import Counter
from collections.abc import Hashable

import numpy as np

from kembo._arrays import Indices, Mask, Matrix, Vector
from kembo.models.runs import Runs, may_be_exact
from kembo.models.views import Views
from kembo.objectives import Subject
from kembo.policies.goal import results
from kembo.runs.context import Context
from kembo.runs.history import History
from kembo.space import Space

_MOST_CLUSTERED, _CLUSTERING_STEPS = 2000, 8
# A control's is 1. Until the runs show otherwise, what was learned under one condition should carry over to another.
_CONDITION_SPAN = 0.4


class Readings:
    """One output's results. A model's inputs are the controls, the conditions, and a flag for each missing one."""

    def __init__(self, space: Space, context: Context, history: History, of: Subject) -> None:
        self._space, self._context, self._history, self.of = space, context, history, of
        self.usable = usable = results(history, of)
        kept = _independent(history, usable.ids)
        self.ids, self.values = usable.ids[kept], usable.values[kept]
        self._gaps = tuple(bool(np.isnan(column).any()) for column in history.contexts[self.ids].T)

    @property
    def revision(self) -> Hashable:
        """It changes whenever `runs` does more than grow."""
        dropped = len(self.usable.ids) - len(self.ids)
        return self._history.revision, len(self.usable.stand_ins), dropped, self._gaps

    @property
    def runs(self) -> Runs:
        history, ids = self._history, self.ids
        inputs = np.hstack([self._space.unit(history.points[ids]), *self._blocks(history.contexts[ids])])
        # A named state would be its own best predictor, so no other could add to it.
        own = [history.state_names.index(self.of)] if isinstance(self.of, str) else slice(None)
        return Runs(inputs, self.values, history.states[ids][:, own])

    def if_exact(self, points: Matrix) -> Vector:
        """The result at each point that was tried, if repeats were made and all agreed; and otherwise NaN."""
        tried = self._history.points[self.ids]
        known = {point.tobytes(): value for point, value in zip(tried, self.values, strict=True)}
        if len(known) == len(tried) or not may_be_exact(tried, self.values):
            known = {}
        return np.array([known.get(point.tobytes(), np.nan) for point in points])

    def views(self, points: Matrix, contexts: Matrix, most: int) -> Views:
        """The points under these conditions. Up to `most` typical ones stand in for any that are not known."""
        controls, unknown = self._space.unit(points), np.isnan(contexts)
        if not self._context:
            return Views.of(controls)
        blocks = self._blocks(contexts)
        unknown = np.repeat(unknown, [block.shape[1] for block in blocks], axis=1)
        seen = np.hstack(self._blocks(self._history.contexts[self.ids])) * unknown.any(axis=0)
        typical, shares = _typical(seen, most)
        conditions = np.where(unknown, typical[:, None], np.hstack(blocks))
        parts = (np.broadcast_to(part, (len(shares), len(points), part.shape[-1])) for part in (controls, conditions))
        return Views(np.concatenate(list(parts), axis=2), shares)

    def _blocks(self, contexts: Matrix) -> list[Matrix]:
        flags = (np.isnan(column)[:, None][:, : int(gap)] for column, gap in zip(contexts.T, self._gaps, strict=True))
        pairs = zip(self._context.unit(contexts), flags, strict=True)
        return [0.5 + _CONDITION_SPAN * (np.hstack(pair) - 0.5) for pair in pairs]


def _typical(rows: Matrix, most: int) -> tuple[Matrix, Vector]:
    """A few rows and their shares: the distinct ones, or else k-means centres, spread as widely as the rows are."""
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    if len(distinct) <= most:
        return distinct, counts / counts.sum()
    some = rows[:: len(rows) // _MOST_CLUSTERED + 1]
    centres = some[spaced(some, most)]
    for _ in range(_CLUSTERING_STEPS):
        nearest = np.argmin(np.sum(centres**2, axis=1) - 2 * some @ centres.T, axis=1)
        used, counts = np.unique(nearest, return_counts=True)
        centres = np.array([some[nearest == index].mean(axis=0) for index in used])
    shares = counts / counts.sum()
    offsets = centres - shares @ centres
    stretched = rows.mean(axis=0) + offsets * rows.std(axis=0) / (np.sqrt(shares @ offsets**2) + 1e-9)
    return np.clip(stretched, rows.min(axis=0), rows.max(axis=0)), shares


def spaced(rows: Matrix, count: int) -> Indices:
    """The first row, and then again and again the one furthest from those taken."""
    taken, gaps = [0], np.full(len(rows), np.inf)
    while len(taken) < count and (gaps := np.minimum(gaps, np.sum((rows - rows[taken[-1]]) ** 2, axis=1))).any():
        taken.append(int(np.argmax(gaps)))
    return np.array(taken)


def _independent(history: History, ids: Indices) -> Mask:
    """Runs that share a seed share their luck, so one run of each seed is kept: that of the least known setting.

    A setting that would be left with none keeps its first.
    """
    _, groups, sizes = np.unique(history.seeds[ids], return_inverse=True, return_counts=True)
    kept: Mask = sizes[groups] == 1
    if kept.all():
        return kept
    settings = np.unique(history.points[ids], axis=0, return_inverse=True)[1].ravel()
    counts, shared = Counter(settings[kept].tolist()), np.flatnonzero(~kept)
    shared = shared[np.argsort(groups[shared], kind="stable")]
    for rows in np.split(shared, np.flatnonzero(np.diff(groups[shared])) + 1):
        row = min(rows.tolist(), key=lambda row: counts[settings[row]])
        kept[row] = True
        counts[settings[row]] += 1
    firsts = np.unique(settings, return_index=True)[1]
    kept[[row for setting, row in enumerate(firsts) if not counts[setting]]] = True
    return kept
