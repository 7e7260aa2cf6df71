"""Findings, in words and tables for the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

from kembo._words import counted
from kembo.cli.findings import Baseline, Findings
from kembo.cli.measures import by_heading, named, named_limit
from kembo.cli.outlook import LEVEL, Outlook, faults_of
from kembo.cli.study_file import StudyFile
from kembo.cli.terminal import say, say_table
from kembo.objectives import Objective
from kembo.space import Space
from kembo.study.confirmation import Confirmation
from kembo.study.recommendation import ConstraintEstimate, Estimate, Recommendation, TradeOff
from kembo.study.snapshot import Snapshot
from kembo.study.wording import chance, rounded, setting, settings, spans_of, with_interval
from kembo.tables.table import listed

_FAILURES_SHOWN = 3


class Words:
    """Puts one study's settings and estimates as text."""

    def __init__(self, file: StudyFile, space: Space) -> None:
        self.value = file.columns.value
        self._spans = spans_of(space)

    def settings(self, params: Mapping[str, Any]) -> str:
        return settings(params, self._spans)

    def cells(self, params: Mapping[str, Any]) -> list[str]:
        return [at if isinstance(at, str) else setting(at, self._spans.get(name, 0.0)) for name, at in params.items()]

    def estimate(self, found: Estimate) -> str:
        return f"{named(found.objective, self.value)}: {interval(found)}"

    def limit(self, found: ConstraintEstimate) -> str:
        name = named_limit(found.constraint, self.value)
        return f"{name}: {interval(found)}; chance that it holds: {chance(found.probability)}"

    def headings(self, found: TradeOff | Outlook) -> list[str]:
        """Those of the columns that `figures` fills."""
        return [*by_heading(found, self.value), *["limits hold"] * bool(found.constraints)]

    def figures(self, found: TradeOff | Outlook) -> list[str]:
        odds = [chance(found.feasible_probability)] * bool(found.constraints)
        return [*map(_compact, by_heading(found, self.value).values()), *odds]


def interval(found: Estimate | ConstraintEstimate) -> str:
    return with_interval(found.estimate, found.lower, found.upper, found.level)


def say_findings(file: StudyFile, now: Snapshot, found: Findings) -> None:
    words, best = Words(file, now.space), found.recommendation
    counts = ", ".join(f"{count:,} {status}" for status, count in now.counts.items() if count)
    say(f"{file.path.name} ({words.value}): {counted(len(now.history), 'trial')}{counts and ': '}{counts}")
    if found.held.fixed:
        say(f"Holding {words.settings(found.held.fixed)}.")
    if best is None:
        say(f"No recommendation yet: {found.not_ready}.")
    elif len(file.objectives) == 1:
        say(str(best))
        _say_means(words, best, found)
    if found.front:
        _say_front(words, now, found.front, found.held.context)
    if best and found.baseline:
        _say_baseline(words, best, found.baseline, with_gain=len(file.objectives) == 1)
    if found.confirmation:
        _say_confirmation(words, found.confirmation, best if len(file.objectives) == 1 else None)
    _say_unfinished(now)


def _say_means(words: Words, best: Recommendation, found: Findings) -> None:
    said = [best.objective, *(each.constraint.objective for each in best.constraints)]
    means = [mean for mean in found.means if not any(_same(mean.objective, other) for other in said)]
    if means:
        say("Also expected there:")
    for mean in means:
        say(f"  {words.estimate(mean)}")
    if found.states_left_out:
        say(f"  ({counted(found.states_left_out, 'more state')}; those listed first under [table] are the ones shown.)")


def _same(first: Objective, second: Objective) -> bool:
    return type(first) is type(second) and first.of == second.of


def _say_front(words: Words, now: Snapshot, front: Sequence[TradeOff], context: Mapping[str, Any]) -> None:
    aims = [f"{now.aim(each.objective).direction} {named(each.objective, words.value)}" for each in front[0].estimates]
    given = f", given {words.settings(context)}" if context else ""
    say(f"Best trade-offs{given} ({'; '.join(aims)}), with {100 * LEVEL:g}% intervals:")
    rows = [
        [number, *words.cells(option.params), *words.figures(option), option.runs_here]
        for number, option in enumerate(front, 1)
    ]
    say_table([["", *now.space.names, *words.headings(front[0]), "runs"], *rows], indent=2)
    if limits := [named_limit(each.constraint, words.value) for each in front[0].constraints]:
        say(f"  Limits: {'; '.join(limits)}.")
    for note in dict.fromkeys(note for option in front for note in option.notes):
        where = [str(number) for number, option in enumerate(front, 1) if note in option.notes]
        say(f"  Note{'' if len(where) == len(front) else ' on ' + ', '.join(where)}: {note}")


def _say_baseline(words: Words, best: Recommendation, baseline: Baseline, *, with_gain: bool) -> None:
    outlook = baseline.outlook
    runs = counted(baseline.runs_here, "run") if baseline.runs_here else "no result yet, so no gain is claimed"
    say(f"Baseline: {words.settings(outlook.params)} ({runs})")
    if outlook.faults:
        say(f"  It lies outside the space ({'; '.join(outlook.faults)}).")
    if with_gain and outlook.params == best.params:
        say("  That is the recommended setting: none is known to be better.")
        return
    for line in (*map(words.estimate, outlook.estimates), *map(words.limit, outlook.constraints)):
        say(f"  {line}" if baseline.runs_here else f"  the model's guess at the {line}")
    if with_gain and baseline.probability_better is not None:
        say(f"  chance that the recommendation is better: {chance(baseline.probability_better)}")


def _say_confirmation(words: Words, found: Confirmation, best: Recommendation | None) -> None:
    if not (found.runs or found.failures or found.finished):
        say(f"Confirmation of {words.settings(found.params)}: none of its {found.budget:,} runs is in yet.")
        return
    say(str(found))
    if best and best.params != found.params:
        say("  Note: this confirmation is not of the setting that is recommended above.")


def say_outdated(now: Snapshot, *, aside: bool = False) -> None:
    """Name the pending trials that a change of plan has left outside the space."""
    pending = sorted(now.history.pending)
    inside = now.space.contains(now.history.points[pending]) if pending else ()
    if outside := [id for id, allowed in zip(pending, inside, strict=True) if not allowed]:
        why = faults_of(now.space, now.history.points[outside[0]])[0]
        say(
            f"Pending, but outside the space: {listed(outside, most=20)} ({why}). "
            "For any that will not be run, write 'cancelled' in its sheet.",
            aside=aside,
        )


def _say_unfinished(now: Snapshot) -> None:
    if now.history.pending:
        say(f"Pending: {listed(sorted(now.history.pending), most=20)}")
    say_outdated(now)
    failures = list(now.reasons.items())
    for id, reason in failures[-_FAILURES_SHOWN:]:
        say(f"Trial {id} failed: {reason}")
    if len(failures) > _FAILURES_SHOWN:
        say(f"({len(failures) - _FAILURES_SHOWN:,} earlier failures are in the report, the table and the JSON.)")


def _compact(found: Estimate | ConstraintEstimate) -> str:
    middle, low, high = (rounded(at, found.upper - found.lower) for at in (found.estimate, found.lower, found.upper))
    return f"{middle} ({low} to {high})"
