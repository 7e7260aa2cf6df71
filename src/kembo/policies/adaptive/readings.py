"""A history as the model of one output sees it: which runs, at which inputs."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from kembo._arrays import Mask, Matrix
from kembo.gp.design import setting_keys
from kembo.models.conditions import Mixture, strata
from kembo.models.extremes import sentinels
from kembo.models.output import OutputModel
from kembo.models.runs import Runs
from kembo.objectives import Subject
from kembo.policies.goal import results
from kembo.runs.context import Context
from kembo.runs.history import History
from kembo.space import Candidates, Space

_MOST_STRATIFIED, _REFERENCES = 2000, 6  # conditions, and the settings at which their effects are compared
_MOST_FOR_A_STATE = 1000  # runs: with more, the controls alone tell as much, and at a cost that goes by settings
# A control's is 1. Until the runs show otherwise, what was learned under one condition should carry over to another.
_CONDITION_SPAN = 0.4


class Readings:
    """A model's inputs are the controls, the conditions, and a flag for each condition that some run lacks."""

    def __init__(self, space: Space, context: Context, history: History, of: Subject) -> None:
        self._space, self._context, self._history, self.of = space, context, history, of
        self.usable = results(history, of)
        self._gaps = np.isnan(history.contexts[self.usable.ids].sum(axis=0))
        self._strata: dict[tuple[int, bytes], tuple[Matrix, Matrix]] = {}

    @cached_property
    def runs(self) -> Runs:
        """Their `times` are the trials' ids. The same result from the same setting and seed is the same run."""
        history, (ids, values, sides, *_) = self._history, self.usable
        inputs = np.hstack([self._space.unit(history.points[ids]), *self._blocks(history.contexts[ids])])
        # A named state would be its own best predictor, so no other could add to it.
        states = history.states[:, : 0 if isinstance(self.of, str) or len(ids) > _MOST_FOR_A_STATE else None][ids]
        for column in np.flatnonzero(np.any(np.abs(states) > 1e19, axis=0)):
            states[sentinels(states[:, column]), column] = np.nan
        listed, seeds = isinstance(self._space.definition, Candidates), history.seeds[ids]
        runs = Runs(
            inputs, values, states, seeds, ids, sides, values, listed, not self._context, tuple(history.checks[-3:])
        )
        runs = replace(runs, layout=self._space.layout)
        firsts = np.zeros(len(ids), dtype=bool)
        firsts[np.unique((setting_keys(inputs) + seeds) ^ values.view(np.int64), return_index=True)[1]] = True
        return runs[firsts]

    def mixture(self, model: OutputModel, points: Matrix, contexts: Matrix, most: int) -> Mixture:
        """The points under these conditions. Up to `most` of those recorded stand in for any that are not known."""
        controls = self._space.unit(points)
        if not self._context:
            return Mixture.of(controls)
        blocks = self._blocks(contexts)
        unknown = np.repeat(np.isnan(contexts), [block.shape[1] for block in blocks], axis=1)
        open_columns = unknown.sum(axis=0) > 0
        if (key := (most, open_columns.tobytes())) not in self._strata:
            self._strata[key] = self._typical(model, open_columns, most)
        typical, counts = self._strata[key]
        conditions = np.where(unknown, typical[:, None], np.hstack(blocks))
        parts = (np.broadcast_to(part, (len(counts), len(points), part.shape[-1])) for part in (controls, conditions))
        return Mixture(np.concatenate(list(parts), axis=2), counts)

    def _typical(self, model: OutputModel, unknown: Mask, most: int) -> tuple[Matrix, Matrix]:
        """Recorded conditions, grouped by what the model expects of them at a few settings, and how common they are."""
        controls, seen = np.split(self.runs.inputs, [-len(unknown)], axis=1)
        seen = np.where(unknown, seen, seen[-1])
        _, firsts, counts = np.unique(setting_keys(seen), return_index=True, return_counts=True)
        if len(firsts) <= most:
            return seen[firsts], counts.astype(float)
        some, effects = seen[:: len(seen) // _MOST_STRATIFIED + 1], []
        for setting in controls[:: len(controls) // _REFERENCES + 1]:
            latents = model.latents(np.hstack([np.tile(setting, (len(some), 1)), some]), mean_only=False)
            effects += [latent.believe(own, 0).mean for latent, own in latents]
        rows, sizes = strata(np.column_stack([*effects, 1e-3 * some]), most)
        return some[rows], sizes * len(seen) / len(some)

    def _blocks(self, contexts: Matrix) -> list[Matrix]:
        flags = (np.isnan(column)[:, None][:, : int(gap)] for column, gap in zip(contexts.T, self._gaps, strict=True))
        pairs = zip(self._context.unit(contexts), flags, strict=True)
        return [0.5 + _CONDITION_SPAN * (np.hstack(pair) - 0.5) for pair in pairs]
