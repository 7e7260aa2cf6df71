"""From an inquiry to the facts."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from kembo.errors import NotReady
from kembo.findings.facts import LEVEL, Baseline, Facts, Forecast, Gain
from kembo.findings.forecasts import forecasts
from kembo.findings.inquiry import FEW_POINTS, Inquiry, settled
from kembo.findings.measures import Measure
from kembo.findings.sections.parts import bands_of
from kembo.findings.words import ROUNDING
from kembo.objectives import Direction, Mean, Objective
from kembo.study.confirmation import Confirmation, Measurement
from kembo.study.recommendation import ConstraintEstimate, Estimate
from kembo.study.snapshot import Snapshot

_MOST_STATES = 12  # each costs a model of its own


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
        pending=pending_trials(now),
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
    measured, outputs = (now.history.state_names, asked.outputs) if asked.model else ((), [])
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
        checks=tuple(it.check(of.subject) for of, it in zip(outputs, asked.left_out, strict=True)) if outputs else (),
        contradictions=tuple(dict.fromkeys(_contradictions(asked))) if asked.model else (),
    )


def pending_trials(now: Snapshot) -> tuple[dict[str, Any], ...]:
    """`outside` says why a change of plan has left one outside the space, if it has."""
    trials = map(now.trial, ids := sorted(now.history.pending))
    return tuple(
        {"id": it.id, "seed": it.seed, "params": it.params, "context": it.context, "outside": now.space.why_outside(at)}
        for it, at in zip(trials, now.history.points[ids], strict=True)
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
    gains, shown = tuple(_gains(asked, base)), tuple(_shown_broken(asked, base))
    return Baseline(**vars(base), gains=gains, shown_broken=shown, gain=gain, probability_better=odds)


def _shown_broken(asked: Inquiry, base: Forecast) -> Iterator[Measurement]:
    """The limits that a finished confirmation against the baseline shows it to break."""
    first = next((at for at, it in _fresh(asked).items() if asked.same(base.params, it.against)), None)
    for limit in asked.problem.limits if first is not None else ():
        found = asked.now.confirmation(LEVEL, settled(limit.goal), first=first)
        for each in found.baseline if found and found.finished else ():
            if max(limit.goal.sign * each.lower, limit.goal.sign * each.upper) < limit.least:
                yield replace(each, verdict="broken", constraint=limit.constraint)


def _fresh(asked: Inquiry) -> dict[int, Confirmation]:
    """The chosen setting's latest confirmation, and the latest of any, by their first trials."""
    firsts = [asked.own_first, *asked.confirmations[:1]]
    return {first: found for first in firsts if first is not None and (found := asked.confirmation(first))}


def _gains(asked: Inquiry, base: Forecast) -> Iterator[Gain]:
    """Paired fresh runs outrank the model, if they are enough to give an interval."""
    own, point = asked.own, asked.space.encode(base.params)
    leads = own.differences if own and own.finished and asked.same(base.params, own.against) else ()
    is_scant = any(it.verdict == "undecided" and (it.too_few or not np.isfinite(it.upper - it.lower)) for it in leads)
    for at, measure in enumerate(asked.goals):
        if own and leads and not is_scant:
            lead, scale = leads[at], own.baseline[at].estimate
            estimate, *ends = (measure.sign * each + 0.0 for each in (lead.estimate, lead.lower, lead.upper))
            gain = Gain(lead.objective, estimate, min(ends), max(ends), LEVEL, lead.verdict, "fresh runs", None)
        elif found := asked.now.gain(asked.point, point, asked.problem.goals[at].objective, LEVEL):
            verdict = "better" if found.lower > 0 else "worse" if found.upper < 0 else "undecided"
            gain = Gain(**vars(found), verdict=verdict, source="the model", share=None)
            scale = base.estimates[at].estimate
        else:
            return
        has_zero = not measure.is_chance and scale > 0 and asked.results(measure).values.min() >= 0
        yield replace(gain, share=gain.estimate / scale) if has_zero else gain


def _breaches(asked: Inquiry) -> tuple[Forecast, ...]:
    """The worst scenario, and value of each condition, that breaks a limit; or if none does, the worst mix seen."""
    groups = [each for name, each in asked.along_conditions.items() if name not in asked.context]
    if len(asked.scenarios) > 1:
        groups.append(asked.under([asked.context | each.scenario for each in asked.scenarios]))
    if len(groups) > 1 and not any(each.broken for group in groups for each in group):
        rows = np.unique(asked.history.contexts[asked.results(asked.goals[0]).ids], axis=0)
        rows = rows[np.random.default_rng(0).permutation(len(rows))[: FEW_POINTS * len(groups)]]
        groups = [asked.under([asked.problem.context.decode(row) | asked.context for row in rows])]

    def margin(case: Forecast) -> float:
        pairs = zip(asked.limits, case.constraints, strict=True)
        return min(it.sign * (own.estimate - it.bound) for it, own in pairs if it.limit in case.broken)

    return tuple(min(broken, key=margin) for group in groups if (broken := [each for each in group if each.broken]))


def _contradictions(asked: Inquiry) -> Iterator[str]:
    """Where fresh runs have overruled the model, or lie clear of its intervals under any conditions that they met."""
    for each in asked.outputs:
        if asked.model and asked.model.is_overruled(each.objective.of):
            yield f"their {each.subject} disagrees with that of earlier runs, and overrules it."
    for first, fresh in _fresh(asked).items():
        met = np.unique(asked.history.contexts[asked.now.confirmations[first]], axis=0)
        met[:, asked.problem.context.is_set] = np.nan  # a confirmation covers the scenarios
        contexts = [{}, *map(asked.problem.context.decode, met[:: len(met) // FEW_POINTS + 1])]
        bands = bands_of(forecasts(asked.now, [(fresh.params, each) for each in contexts]))
        other = f"the setting with {asked.wording.phrase(fresh.params, asked.chosen.params)}"
        where = asked.called if asked.same(fresh.params, asked.chosen.params) else other
        every = zip(asked.goals + asked.limits, fresh.estimates + fresh.constraints, bands, strict=True)
        for measure, measured, (_, lower, upper) in every:
            gap = max(measured.lower - upper.max().item(), lower.min().item() - measured.upper)
            if gap > ROUNDING**0.5 * abs(measured.estimate) and (not measured.too_few or measured.verdict == "broken"):
                yield f"at {where}, they put the {measure.name} outside the model's interval."
