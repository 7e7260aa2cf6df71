"""A history as the model of one output sees it: which runs, at which inputs."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from kembo._arrays import Indices, Layout, Mask, Matrix
from kembo.gp.design import setting_keys
from kembo.models.campaigns import borrowed
from kembo.models.conditions import Mixture, strata
from kembo.models.extremes import sentinels
from kembo.models.output import OutputModel
from kembo.models.runs import Runs
from kembo.models.settings import Settings
from kembo.objectives import Subject
from kembo.policies.goal import results
from kembo.runs.context import Context, is_of
from kembo.runs.history import History
from kembo.space import Candidates, Space

_MOST_STRATIFIED, _REFERENCES = 2000, 6  # conditions, and the settings at which their effects are compared
_FEWEST_TYPICAL = 6  # conditions, in each of many scenarios
_MOST_FOR_A_STATE = 1000  # runs: with more, the controls alone tell as much, and at a cost that goes by settings
# A control's is 1. Until the runs show otherwise, what was learned under one condition should carry over to another.
_CONDITION_SPAN = 0.4


class Readings:
    """A model's inputs are the controls, the conditions, and a flag for each condition that some run lacks.

    `campaign` has, for each condition, the option in whose units the runs are to be, or -1.
    """

    def __init__(
        self, space: Space, context: Context, history: History, of: Subject, campaign: Indices, settings: Settings
    ) -> None:
        self._campaign, self._settings = campaign, settings
        self._space, self._context, self._history, self.of = space, context, history, of
        self.usable = results(history, of)
        self._gaps = np.isnan(history.contexts[self.usable.ids].sum(axis=0))
        self._strata: dict[tuple[int, bytes], tuple[Matrix, Matrix]] = {}

    @property
    def runs(self) -> Runs:
        return self._borrowed[0]

    @property
    def unlike(self) -> Indices:
        """The trials of campaigns that say nothing of this one. They are in `runs` only while it has too few to fit."""
        return self._borrowed[1]

    @cached_property
    def inherited(self) -> int:
        """How many of the runs came before this campaign's first."""
        return int(np.argmax(np.r_[is_of(self._campaign, self._history.contexts[self.runs.times]), True]))

    @cached_property
    def restated(self) -> Mask:
        """Which of the `runs` are in other units than they were told in."""
        recorded = self._recorded
        return self.runs.values != recorded.values[np.isin(recorded.times, self.runs.times)]

    def notes(self) -> list[str]:
        """Which scenarios have no run, and what became of other campaigns' runs."""
        conditions = self._context.decode(np.where(self._campaign < 0, np.nan, self._campaign))
        name, said = ", ".join(f"{name}={option!r}" for name, option in conditions.items()), []
        if count := len(self._context.table) - len(
            {*self._context.scenario_of(self._history.contexts[self.usable.ids])} - {-1}
        ):
            said.append(f"{count} of the scenarios have no result yet. What they give is inferred from the others.")
        if self.inherited == len(self.runs):
            said.append(f"no run has {name} yet. The figures come from the other runs, and suppose the same units.")
        if aside := len(self._recorded) - len(self.runs):
            said.append(
                f"{aside} other runs do not help to predict those with {name}, and are left out of the estimates."
            )
        if count := int(self.restated.sum()):
            said.append(f"{count} other runs were shifted or rescaled to match those with {name}.")
        return said

    @cached_property
    def _borrowed(self) -> tuple[Runs, Indices]:
        runs, unlike = self._recorded, np.empty(0, dtype=np.intp)
        for column in np.flatnonzero(self._campaign >= 0) if len(runs) else ():
            contexts = self._history.contexts[runs.times]
            campaigns = np.nan_to_num(contexts[:, column], nan=-1).astype(np.intp)
            contexts[:, column] = 0
            inputs = np.hstack([self._space.unit(self._history.points[runs.times]), *self._blocks(contexts)])
            runs, is_unlike = borrowed(runs, campaigns, self._campaign[column], inputs, self._settings)
            unlike = np.r_[unlike, runs.times[is_unlike]]
            runs = runs[~is_unlike] if np.sum(~is_unlike) > 1 else runs
        return runs, unlike

    @cached_property
    def _recorded(self) -> Runs:
        """Their `times` are the trials' ids. The same result from the same setting and seed is the same run."""
        history, (ids, values, sides, *_) = self._history, self.usable
        inputs = self.inputs(ids)
        # A named state would be its own best predictor, so no other could add to it.
        states = history.states[:, : 0 if isinstance(self.of, str) or len(ids) > _MOST_FOR_A_STATE else None][ids]
        for column in np.flatnonzero(np.any(np.abs(states) > 1e19, axis=0)):
            states[sentinels(states[:, column]), column] = np.nan
        listed, seeds = isinstance(self._space.definition, Candidates), history.seeds[ids]
        runs = Runs(
            inputs, values, states, seeds, ids, sides, values, listed, not self._context, tuple(history.checks[-3:])
        )
        runs = replace(runs, layout=self._layout)
        firsts = np.zeros(len(ids), dtype=bool)
        firsts[np.unique((setting_keys(inputs) + seeds) ^ values.view(np.int64), return_index=True)[1]] = True
        return runs[firsts]

    @property
    def _layout(self) -> Layout:
        """Named scenarios are options of one choice, however many there are. Any other condition is a plain input."""
        layout, blocks = self._space.layout, self._blocks(self._history.contexts[:0])
        for variable, is_set, block in zip(self._context.variables.values(), self._context.is_set, blocks, strict=True):
            own = variable._layout if is_set and block.shape[1] > 1 else ()
            layout += own + (("range", 1),) * (block.shape[1] - sum(width for _, width in own))
        return layout

    def inputs(self, ids: Indices) -> Matrix:
        return np.hstack([self._space.unit(self._history.points[ids]), *self._blocks(self._history.contexts[ids])])

    def mixture(self, model: OutputModel, points: Matrix, contexts: Matrix, most: int) -> Mixture:
        """The points under these conditions, in each scenario that agrees with them.

        Up to `most` of those recorded stand in for any other conditions that are not known.
        """
        controls = self._space.unit(points)
        if not self._context:
            return Mixture.of(controls)
        completed, weights = self._context.completions(contexts)
        blocks, most = self._blocks(np.concatenate(completed)), max(most // len(weights), min(most, _FEWEST_TYPICAL))
        unknown = np.repeat(np.isnan(completed[0]), [block.shape[1] for block in blocks], axis=1)
        open_columns = unknown.sum(axis=0) > 0
        if (key := (most, open_columns.tobytes())) not in self._strata:
            self._strata[key] = self._typical(model, open_columns, most)
        typical, counts = self._strata[key]
        known = np.hstack(blocks).reshape(len(weights), 1, *unknown.shape)
        conditions = np.concatenate(np.where(unknown, typical[:, None], known))
        parts = (
            np.broadcast_to(each, (len(conditions), len(points), each.shape[-1])) for each in (controls, conditions)
        )
        weights = np.broadcast_to(weights, (len(weights), len(points)))
        return Mixture(np.concatenate(list(parts), axis=2), counts, weights)

    def _typical(self, model: OutputModel, unknown: Mask, most: int) -> tuple[Matrix, Matrix]:
        """Recorded conditions, grouped by what the model expects of them at a few settings, and how common they are."""
        controls, seen = np.split(self.runs.inputs, [self.runs.inputs.shape[1] - len(unknown)], axis=1)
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
