"""From an inquiry to the facts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import bdtr

from kembo.errors import NotReady
from kembo.findings.facts import LEVEL, Baseline, Check, Facts, Forecast, Gain
from kembo.findings.forecasts import forecasts
from kembo.findings.inquiry import FEW_POINTS, Inquiry, LeftOut, settled
from kembo.findings.measures import Measure
from kembo.findings.words import ROUNDING
from kembo.objectives import Direction, Mean, Objective
from kembo.study.confirmation import Confirmation, Measurement
from kembo.study.recommendation import ConstraintEstimate, Estimate
from kembo.study.snapshot import Snapshot

_MOST_STATES = 12  # each costs a model of its own
_FEWEST_TO_PASS = 20  # runs
# A check fails if the ranges miss at least twice as often as they should, and chance is this unlikely to explain it.
_WORST_COVERAGE, _BY_CHANCE = 0.8, 1e-3


def gather(asked: Inquiry, direction: Direction, front: Sequence[Objective] | None, states: Sequence[str]) -> Facts:
    now = asked.now
    facts = Facts(
        value_name=asked.wording.value_name,
        direction=direction,
        objectives=tuple(goal.objective for goal in asked.problem.goals),
        counts=now.counts,
        fixed=asked.fixed,
        context=asked.context,
        averaged=tuple(name for name in asked.measured if name not in asked.context),
        censored={it.subject: count for it in asked.outputs if (count := int(np.sum(~asked.results(it).exact)))},
        pending=tuple(
            {"id": each.id, "seed": each.seed, "params": each.params, "context": each.context}
            for each in map(now.trial, sorted(now.history.pending))
        ),
        failed=tuple({"id": id, "params": now.trial(id).params, "reason": why} for id, why in now.reasons.items()),
        confirmation=asked.latest,
        _wording=asked.wording,
        _goals=asked.goals,
    )
    try:
        best, chosen = asked.recommendations[0], asked.chosen
        trade_offs = asked.front(front) if front else asked.choices if asked.several else None
    except NotReady as error:
        return replace(facts, not_ready=str(error))
    measured = now.history.state_names if asked.model else ()
    states = list(dict.fromkeys([*(name for name in states if name in measured), *measured]))
    return replace(
        facts,
        recommendation=best,
        chosen=chosen,
        choices=asked.choices,
        front=trade_offs,
        means=tuple(_means(asked, [None, *states[:_MOST_STATES]])) if asked.model else (),
        states_left_out=len(states[_MOST_STATES:]),
        remaining_gains=tuple(each.remaining_gain for each in asked.recommendations),
        baseline=_baseline(asked, asked.baseline) if asked.baseline else None,
        own_confirmation=asked.own,
        scenarios=tuple(asked.scenarios),
        worst_scenarios=asked.worst_scenarios,
        breaches=_breaches(asked) if asked.limits and chosen.feasible_probability >= LEVEL else (),
        checks=tuple(map(check, asked.outputs, asked.left_out)) if asked.model else (),
        contradictions=tuple(dict.fromkeys(_contradictions(asked))) if asked.model else (),
    )


def _means(asked: Inquiry, outputs: Sequence[str | None]) -> Iterator[Estimate]:
    """At the recommendation. One that is also an objective or a limit keeps that figure."""
    best = asked.recommendations[0]
    known: list[tuple[Objective, Estimate | ConstraintEstimate]] = [
        (best.objective, Estimate(best.objective, best.estimate, best.lower, best.upper, best.level)),
        *((each.constraint.objective, each) for each in best.constraints),
    ]
    for mean in (Mean(of=of) for of in outputs):
        own = [[it.estimate, it.lower, it.upper] for of, it in known if replace(of, direction=None) == mean]
        with suppress(NotReady):
            point = asked.space.encode(best.params)[None]
            estimate, lower, upper = own[0] if own else asked.predict(point, Measure(mean, "")).ravel().tolist()
            yield Estimate(mean, estimate, lower, upper, LEVEL)


def _baseline(asked: Inquiry, base: Forecast) -> Baseline:
    best, point, gain, odds = asked.recommendations[0], asked.space.encode(base.params), None, None
    if gain := asked.now.gain(asked.space.encode(best.params), point, best.objective, LEVEL):
        odds = asked.now.compare(best.params, base.params, best.objective, LEVEL).probability_better
    paired = [each for each in (asked.own, asked.latest) if each and asked.same(base.params, each.against)]
    shown = broken_by_baseline(asked.now, paired[0]) if paired else ()
    gains = tuple(_gains(asked, base))
    return Baseline(**vars(base), gains=gains, shown_broken=shown, gain=gain, probability_better=odds)


def broken_by_baseline(now: Snapshot, fresh: Confirmation) -> tuple[Measurement, ...]:
    """The limits that this confirmation shows its baseline to break."""
    trials, broken = now.confirmations, []
    own = [first for first in trials if now.space.same(now.confirmed(first), fresh.params)]
    for limit in now.problem.limits if fresh.finished and fresh.against else ():
        found = now.confirmation(LEVEL, settled(limit.goal), first=max(own, key=lambda first: trials[first][-1]))
        for each in found.baseline if found and now.space.same(found.against, fresh.against) else ():
            if max(limit.goal.sign * each.lower, limit.goal.sign * each.upper) < limit.least:
                broken.append(replace(each, verdict="broken", constraint=limit.constraint))
    return tuple(broken)


def _gains(asked: Inquiry, base: Forecast) -> Iterator[Gain]:
    """Paired fresh runs outrank the model, if they are enough to give an interval."""
    own = asked.own
    paired = (
        own
        and own.finished
        and asked.same(base.params, own.against)
        and all(
            not it.too_few and np.isfinite(it.upper - it.lower) or it.verdict != "undecided" for it in own.differences
        )
    )
    for at, measure in enumerate(asked.goals):
        if own and paired:
            lead, scale = own.differences[at], own.baseline[at].estimate
            lower, upper = sorted(measure.sign * end + 0.0 for end in (lead.lower, lead.upper))
            gain = Gain(
                lead.objective,
                measure.sign * lead.estimate + 0.0,
                lower,
                upper,
                LEVEL,
                lead.verdict,
                "fresh runs",
                None,
            )
        elif found := asked.now.gain(
            asked.point, asked.space.encode(base.params), asked.problem.goals[at].objective, LEVEL
        ):
            verdict = "better" if found.lower > 0 else "worse" if found.upper < 0 else "undecided"
            gain, scale = (
                Gain(**vars(found), verdict=verdict, source="the model", share=None),
                base.estimates[at].estimate,
            )
        else:
            return
        has_zero = not measure.is_chance and scale > 0 and asked.results(measure).values.min() >= 0
        yield replace(gain, share=gain.estimate / scale) if has_zero else gain


def _breaches(asked: Inquiry) -> tuple[Forecast, ...]:
    """The worst scenario, and value of each condition, that breaks a limit; or if none does, the worst mix seen."""
    groups = [each for name, each in asked.along_conditions.items() if name not in asked.context]
    if len(asked.scenarios) > 1:
        groups.append(
            list(forecasts(asked.now, [(asked.chosen.params, asked.context | it.scenario) for it in asked.scenarios]))
        )
    if len(groups) > 1 and not any(each.broken for group in groups for each in group):
        rows = np.unique(asked.history.contexts[asked.results(asked.goals[0]).ids], axis=0)
        rows = rows[np.random.default_rng(0).permutation(len(rows))[: FEW_POINTS * len(groups)]]
        cases = [(asked.chosen.params, asked.problem.context.decode(row) | asked.context) for row in rows]
        groups = [list(forecasts(asked.now, cases))]

    def margin(case: Forecast) -> float:
        pairs = zip(asked.limits, case.constraints, strict=True)
        return min(it.sign * (own.estimate - it.bound) for it, own in pairs if it.limit in case.broken)

    return tuple(min(broken, key=margin) for group in groups if (broken := [each for each in group if each.broken]))


def check(measure: Measure, found: LeftOut) -> Check:
    runs, inside = len(found.inside), int(found.inside.sum())
    failed = inside < _WORST_COVERAGE * runs and bdtr(inside, runs, LEVEL) < _BY_CHANCE
    return Check(
        measure.subject, runs, inside, "failed" if failed else "too few" if runs < _FEWEST_TO_PASS else "passed"
    )


def _contradictions(asked: Inquiry) -> Iterator[str]:
    """Where fresh runs lie clear of the model's intervals, under any conditions that they met, or have overruled it."""
    yield from (note for note in asked.chosen.notes if "overrule" in note)
    for first in dict.fromkeys([asked.own_first, *asked.confirmations[:1]]):
        if first is None or not (fresh := asked.confirmation(first)):
            continue
        met = np.unique(asked.history.contexts[asked.now.confirmations[first]], axis=0)
        met[:, asked.problem.context.is_set] = np.nan  # a confirmation covers the scenarios
        contexts = [{}, *map(asked.problem.context.decode, met[:: len(met) // FEW_POINTS + 1])]
        views = [
            (*it.estimates, *it.constraints) for it in forecasts(asked.now, [(fresh.params, at) for at in contexts])
        ]
        every = zip(asked.goals + asked.limits, fresh.estimates + fresh.constraints, *views, strict=True)
        for measure, measured, *expected in every:
            gap = max(
                measured.lower - max(it.upper for it in expected), min(it.lower for it in expected) - measured.upper
            )
            if gap > ROUNDING**0.5 * abs(measured.estimate) and (not measured.too_few or measured.verdict == "broken"):
                own = asked.same(fresh.params, asked.chosen.params)
                where = (
                    asked.called
                    if own
                    else f"the setting with {asked.wording.phrase(fresh.params, asked.chosen.params)}"
                )
                yield f"at {where}, they put the {measure.name} outside the model's interval."
