"""From a confirmation's stored runs to its measurements, verdicts and notes. No model takes part."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo._threads import one_thread
from kembo.models.extremes import sentinels
may_be_exact=lambda *a: False
from kembo.objectives import Probability, Subject
from kembo.policies.goal import Goal, output_values
from kembo.policies.problem import Limit, Problem
from kembo.runs.history import Status
from kembo.runs.repeats import Repeats
from kembo.study.confirmation import Confirmation, Measurement, Verdict
from kembo.study.intervals import EXACT, Background, Interval, clopper_pearson, interval, runs_to_see
from kembo.study.wording import spans_of, with_interval

_DRIFT = 3.5  # standard errors; more than is usual, since nobody asked


def confirmation(repeats: Repeats, problem: Problem, level: float) -> Confirmation:
    evidence = _Evidence(repeats, level)
    with one_thread():
        estimates = tuple(evidence.measure(goal, [0]) for goal in problem.goals)
        if repeats.paired:
            baseline = tuple(evidence.measure(goal, [1]) for goal in problem.goals)
            differences = tuple(map(evidence.difference, problem.goals))
        else:
            baseline = () if repeats.against is None else estimates
            differences = tuple(map(_from_itself, baseline))
        constraints = tuple(map(evidence.limit, problem.limits))
        if repeats.paired:
            for limit in problem.limits:
                evidence.check_baseline(limit)
        for of in problem.subjects:
            evidence.check_drift(of)
    return Confirmation(
        params=repeats.params,
        against=repeats.against,
        estimates=estimates,
        baseline=baseline,
        differences=differences,
        constraints=constraints,
        level=level,
        budget=repeats.budget,
        runs=int(evidence.done.sum()),
        failures=int(evidence.failed.sum()),
        finished=repeats.finished,
        notes=tuple(dict.fromkeys([*evidence.on_runs(), *evidence.notes])),
        _spans=spans_of(repeats.ledger.space),
    )


def _from_itself(own: Measurement) -> Measurement:
    assumes = "nothing, since the two settings are the same"
    return replace(own, estimate=0.0, lower=0.0, upper=0.0, assumes=assumes, too_few=False, verdict="undecided")


def _name(of: Subject) -> str:
    return "value" if of is None else repr(getattr(of, "__name__", of))


def _as_rewards(goal: Goal, found: Interval | Measurement) -> list[float]:
    """The worse end of the interval, and the better."""
    return sorted([goal.sign * found.lower, goal.sign * found.upper])


class _Evidence:
    """Its tables have a row for each seed, and a column for the setting and for any baseline. It gathers `notes`."""

    def __init__(self, repeats: Repeats, level: float) -> None:
        self._repeats, self._history, self._level = repeats, repeats.ledger.history, level
        self._miss = (1 - level) / 2
        settings = [repeats.params, repeats.against] if repeats.against and repeats.paired else [repeats.params]
        self._points = np.array([repeats.ledger.space.encode(each) for each in settings])
        ids = repeats.account.ids
        self._ids = np.array(ids + [-1] * (-len(ids) % len(settings))).reshape(-1, len(settings))
        self._status = np.where(self._ids < 0, Status.PENDING, self._history.status[self._ids])
        self._moved = (self._ids >= 0) & np.any(self._history.points[self._ids] != self._points, axis=2)
        self.done: Mask = (self._status == Status.DONE) & ~self._moved
        self.failed: Mask = (self._status == Status.FAILED) & ~self._moved
        self.notes: list[str] = []

    def measure(self, goal: Goal, columns: Sequence[int]) -> Measurement:
        """At one setting, or the difference between both."""
        sample = self._results(goal.objective.of)[:, columns]
        sample = sample[~np.isnan(sample).any(axis=1)]
        background = self._background(goal.objective.of)
        estimate, lower, upper, assumes, needed = interval(goal, sample, self._level, background)
        too_few = len(sample) < needed
        if too_few and len(sample):
            tail = f" to see {goal.objective._tail_name}" if goal.objective._tail_share < 1 else ""
            each = " at each setting" if self._repeats.paired else ""
            self.notes.append(f"the runs are too few{tail}: the {goal.objective} needs at least {needed}{each}.")
        return Measurement(
            goal.objective, goal.direction, estimate, lower, upper, self._level, len(sample), assumes, too_few
        )

    def difference(self, goal: Goal) -> Measurement:
        found = self.measure(goal, [0, 1])
        least, most = _as_rewards(goal, found)
        if found.too_few or least <= 0 <= most:
            return replace(found, verdict="undecided")
        # A setting can look good merely because its bad runs gave no result.
        lost = self._lost(goal.objective.of)
        alone = (lost & ~np.isnan(self._results(goal.objective.of))[:, ::-1]).sum(axis=0)
        if clopper_pearson(int(alone[0 if least > 0 else 1]), int(alone.sum()), self._miss)[0] > 0.5:
            self.notes.append(
                f"{'this setting' if least > 0 else 'the baseline'} has the better {goal.objective} when both give a "
                "result, but gives none clearly more often, so neither is shown to be better."
            )
            return replace(found, verdict="undecided")
        return replace(found, verdict="better" if least > 0 else "worse")

    def limit(self, limit: Limit) -> Measurement:
        goal = limit.goal
        found = self.measure(goal, [0])
        least, most = _as_rewards(goal, found)
        verdict: Verdict = "undecided"
        # Too few runs miss the worst results, so a limit that they break is broken.
        if most < limit.least:
            verdict = "broken"
        elif least >= limit.least and (not found.too_few or found.assumes == EXACT) and self._survives_losses(limit):
            verdict = "holds"
        elif isinstance(goal.objective, Probability):
            allowed = -limit.least if goal.sign < 0 else 1 - limit.least
            if found.runs < (needed := runs_to_see(allowed, self._miss)):
                self.notes.append(
                    f"the runs are too few to show a {limit.constraint}: even if none goes the wrong way, "
                    f"that takes {needed} at this setting."
                )
                found = replace(found, too_few=True)
        return replace(found, verdict=verdict, constraint=limit.constraint)

    def check_baseline(self, limit: Limit) -> None:
        """A baseline may have the better objective only because it breaks a limit."""
        goal, results = limit.goal, self._results(limit.goal.objective.of)[:, 1]
        found = interval(goal, results[~np.isnan(results), None], self._level, self._background(goal.objective.of))
        if max(_as_rewards(goal, found)) < limit.least:
            self.notes.append(
                f"the baseline is shown to break the limit of {limit.constraint}: it has "
                f"{with_interval(found.estimate, found.lower, found.upper, self._level)}."
            )

    def check_drift(self, of: Subject) -> None:
        """In a random order, n results have a correlation with their positions whose variance is 1 / (n - 1)."""
        for results in self._results(of).T:
            results = results[~np.isnan(results)]
            if len(results) > 1 and (span := np.ptp(results)):
                trend = np.corrcoef(np.arange(len(results)), (results - results[0]) / span)[0, 1]
                if abs(trend) * np.sqrt(len(results) - 1) > _DRIFT:
                    self.notes.append(
                        f"the {_name(of)} {'rises' if trend > 0 else 'falls'} from one run to the next at the same "
                        "setting. The runs are not independent, as every interval assumes, and later ones will differ."
                    )

    def on_runs(self) -> list[str]:
        """What became of the runs that were planned."""
        repeats, ledger, said = self._repeats, self._repeats.ledger, []
        if not repeats.finished:
            said.append(
                f"only {repeats.account.finished.total()} of the {repeats.budget} runs are in. Wait for the rest: "
                "stopping when the answer looks good makes it less sure than its intervals say."
            )
        for column, name in enumerate(["this setting", "the baseline"][: len(self._points)]):
            if len(ids := self._ids[self.failed[:, column], column]):
                ((reason, _),) = Counter(ledger.endings[id]["reason"] for id in ids.tolist()).most_common(1)
                said.append(
                    f"{len(ids)} of the {len(ids) + self.done[:, column].sum()} runs at {name} failed (commonest "
                    f"reason: {reason}). The estimates describe only runs that give a result"
                    + (", and a difference only pairs that do." if repeats.paired else ".")
                )
        left_out = {"cancelled": self._status == Status.CANCELLED, "made at other settings": self._moved}
        said += [f"left out, as {why}: {which.sum()} of the runs." for why, which in left_out.items() if which.any()]
        if repeats.against is not None and not repeats.paired:
            said.append("the baseline is this very setting, so every run was made here.")
        earlier = (Repeats(ledger, first) for first in ledger.confirmations if first < repeats.first)
        if tries := sum(each.finished and ledger.space.same(each.params, repeats.params) for each in earlier):
            said.append(
                f"this is confirmation {tries + 1} of this setting, and uses none of the earlier ones' runs. "
                "Report them all: enough tries will give any verdict."
            )
        return said

    def _results(self, of: Subject) -> Matrix:
        """NaN wherever there is no usable one."""
        values = output_values(self._history, of, self._ids[self.done])
        known = np.flatnonzero(~np.isnan(values))
        values[known[sentinels(values[known])]] = np.nan
        if lacking := int(np.isnan(values).sum()):
            self.notes.append(f"{lacking} of the runs gave no usable {_name(of)}, and are left out of its estimates.")
        results = np.full(self._ids.shape, np.nan)
        results[self.done] = values
        return results

    def _lost(self, of: Subject) -> Mask:
        """The runs that were made, and did not give this output."""
        return (self.done | self.failed) & np.isnan(self._results(of))

    def _survives_losses(self, limit: Limit) -> bool:
        """Whether it would still hold had each lost run been the worst seen, or on either side of a threshold."""
        objective = limit.goal.objective
        results, lost = self._results(objective.of)[:, 0], self._lost(objective.of)[:, 0]
        if not lost.any():
            return True
        seen = results[~np.isnan(results)]
        for worst in (-np.inf, np.inf) if isinstance(objective, Probability) else (seen.min(), seen.max()):
            sample = np.r_[seen, np.full(lost.sum(), worst)][:, None]
            found = interval(limit.goal, sample, self._level, self._background(objective.of))
            if min(_as_rewards(limit.goal, found)) < limit.least:
                self.notes.append(
                    f"the limit of {limit.constraint} holds in the runs that gave a result, but would not be shown "
                    "to if the others had been bad ones."
                )
                return False
        return True

    def _background(self, of: Subject) -> Background:
        """From its own runs and earlier ones, so that later runs change nothing."""
        earlier = np.flatnonzero(self._history.status[: self._repeats.first] == Status.DONE)
        ids = np.r_[earlier, self._ids[self.done]]
        values = output_values(self._history, of, ids)
        ids, values = ids[~np.isnan(values)], values[~np.isnan(values)]
        real = ~sentinels(values)
        return Background(values[real], self._noiseless(self._history.points[ids[real]], values[real]))

    def _noiseless(self, points: Matrix, values: Vector) -> bool:
        """Whether the output looks like a formula of the controls, such as a price."""
        if not may_be_exact(points, values):
            return False
        settings, first = np.unique(points, axis=0, return_index=True)
        results = values[first]
        # A floor or a ceiling that several settings reach is what rare events look like.
        own = results[(settings[:, None] == self._points).all(axis=2).any(axis=1)]
        return not any(end in own and np.sum(results == end) > 1 for end in (results.min(), results.max()))
