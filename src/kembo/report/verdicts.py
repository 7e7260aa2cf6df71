"""A manager's questions about the chosen setting, each answered in a few words. Fresh runs outrank the model."""

import math
from dataclasses import replace
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from kembo._arrays import Vector
from kembo._words import counted
from kembo.report.curves import LIKELY
from kembo.report.findings import LEVEL, Findings
from kembo.report.measures import ROUNDING, Measure, Ranged
from kembo.report.words import listed
from kembo.study.wording import chance

_Tone: TypeAlias = Literal["good", "unsure", "bad", "plain"]


class Verdict(NamedTuple):
    question: str
    answer: str
    text: str
    tone: _Tone


Answer: TypeAlias = tuple[str, str, _Tone]


def verdicts(findings: Findings) -> list[Verdict]:
    found = [Verdict("Do the limits hold?", *_limits(findings))] if findings.limits else []
    if findings.baseline is not None:
        found.append(Verdict("Is it better than the baseline?", *_gain(findings, findings.baseline)))
    found.append(Verdict("Is it confirmed by fresh runs?", *_confirmed(findings)))
    return [*found, Verdict("Are more runs worth making?", *_more_runs(findings))]


def _limits(findings: Findings) -> Answer:
    chosen, fresh = findings.chosen, findings.own_confirmation
    which = "the limit holds" if len(findings.limits) == 1 else "all the limits hold"
    text = f"By the model, the chance that {which} here is {chance(chosen.feasible_probability)}."
    if fresh and fresh.limits_verdict == "broken":
        pairs = zip(findings.limits, fresh.constraints, strict=True)
        broken = listed([f"the {measure.name}" for measure, each in pairs if each.verdict == "broken"])
        return "No: fresh runs broke a limit", f"They put {broken} past the limit. {text}", "bad"
    if fresh and fresh.finished and fresh.limits_verdict == "holds":
        triples = zip(findings.limits, findings.problem.limits, fresh.constraints, strict=True)
        said = [
            f"the {measure.name} was {measure.texts(measure.band(each))[0]}, and must be {measure.rule(limit)}"
            for measure, limit, each in triples
        ]
        return "Yes, as fresh runs show", f"In those runs {'; '.join(said)}.", "good"
    tightest = int(np.argmin([each.probability for each in chosen.constraints]))
    measure, limit = findings.limits[tightest], findings.problem.limits[tightest]
    estimate = measure.texts(measure.band(chosen.constraints[tightest]))[0]
    text += f" The {measure.name} is expected to be {estimate}, and must be {measure.rule(limit)}."
    if findings.feasible:
        return "Very likely", text + " Fresh runs have yet to settle it." * bool(fresh), "good"
    likely = chosen.feasible_probability >= LIKELY
    return ("Not known", text, "unsure") if likely else ("Probably not", text, "bad")


def _gain(findings: Findings, baseline: Vector) -> Answer:
    params, fresh, goals = findings.space.decode(baseline), findings.own_confirmation, findings.goals
    if findings.same(params, findings.chosen.params):
        return "It is the baseline", "The runs give no reason to change the setting.", "plain"
    theirs = [findings.predict(baseline[None], each)[:, 0] for each in goals]
    figures = listed([f"{each.texts(band)[0]} for the {each.name}" for each, band in zip(goals, theirs, strict=True)])
    where = f"The baseline has {findings.departures(baseline)}."
    differences: list[Ranged]
    if (
        fresh
        and fresh.finished
        and fresh.against is not None
        and findings.same(fresh.against, params)
        and all(each.runs for each in fresh.differences)
    ):
        source, differences = "In fresh runs", list(fresh.differences)
        ways = [{"better": 1, "worse": -1}.get(str(each.verdict), 0) for each in fresh.differences]
        scales = [each.estimate for each in fresh.baseline]
    elif findings.model:
        gains = [
            gain for each in goals if (gain := findings.snapshot.gain(findings.point, baseline, each.objective, LEVEL))
        ]
        if len(gains) < len(goals):
            return "Not known", f"{where} No run has measured it, so no gain is claimed.", "unsure"
        source, scales = "By the model", [band[0] for band in theirs]
        ways = [(gain.lower > 0) - (gain.upper < 0) for gain in gains]
        differences = [
            gain if each.goal.sign > 0 else replace(gain, estimate=-gain.estimate, lower=-gain.upper, upper=-gain.lower)
            for each, gain in zip(goals, gains, strict=True)
        ]
    else:
        _, lower, upper = goals[0].texts(theirs[0])
        text = f"{where} It is expected to give {figures}, with an interval of {lower} to {upper}."
        return "This study's policy cannot compare them", text, "plain"
    said = "; ".join(_changed(*each) for each in zip(goals, differences, scales, strict=True))
    text = f"{source}, {said}. {where}"
    if findings.baseline_chance < LEVEL:
        text += f" Its own chance of meeting the limits is {chance(findings.baseline_chance)}."
    size = goals[0].gap(differences[0].estimate, differences[0].upper - differences[0].lower)
    size = "on every objective" if findings.several else f"by about {size}"
    if min(ways) > 0 and not limits_met(findings):
        return f"Better {size}, but only if the limits are ignored", text, "unsure"
    if min(ways) > 0:
        return f"Yes, {size}", text, "good"
    if max(ways) < 0 and _price_of_the_limits(findings):
        return f"Worse {size}, but the baseline probably breaks a limit", text, "plain"
    if max(ways) < 0:
        return f"No: worse {size}", text, "bad"
    return "Better in some ways, worse in others" if max(ways) > 0 > min(ways) else "Not clearly", text, "unsure"


def limits_met(findings: Findings) -> bool:
    fresh = findings.own_confirmation
    verdict = fresh and fresh.limits_verdict
    return verdict != "broken" and (findings.feasible or bool(fresh and fresh.finished and verdict == "holds"))


def _price_of_the_limits(findings: Findings) -> bool:
    """Whether losing to the baseline is no mark against the chosen setting."""
    return limits_met(findings) and findings.baseline_chance < LIKELY


def _changed(measure: Measure, difference: Ranged, scale: float) -> str:
    text = f"the {measure.name} is {measure.change(difference.estimate, difference.upper - difference.lower)}"
    if measure.floor == 0 < scale and not measure.is_chance and 0.01 <= (share := abs(difference.estimate) / scale) < 1:
        text += f", or {share:.0%}"
    if difference.upper - difference.lower <= ROUNDING * abs(difference.estimate):
        return text
    return f"{text} ({LEVEL:.0%} interval: {measure.between(difference.lower, difference.upper)})"


def _confirmed(findings: Findings) -> Answer:
    found, baseline = findings.confirmation, findings.baseline
    if found is None:
        text = "The figures come from the runs that chose this setting. Fresh runs of it would be an independent check."
        return "Not yet", text, "plain"
    if not findings.own_confirmation:
        where = findings.departures(findings.space.encode(found.params))
        text = f"The latest fresh runs were of another setting, with {where}."
        if found.finished and found._conclusion:
            text += f" Their verdict on that one: {found._conclusion}."
        return "No: not this setting", f"{text} With those runs counted, the model prefers this one.", "unsure"
    if not found.finished:
        return "Under way", f"{found.runs + found.failures:,} of the {found.budget:,} planned runs are in.", "plain"
    if not all(each.runs for each in found.estimates):
        return "No", "The fresh runs gave no result at this setting.", "bad"
    figures, agrees = [], True
    for measure, fresh, expected in zip(findings.goals, found.estimates, findings.chosen.estimates, strict=True):
        estimate, lower, upper = measure.texts(measure.band(fresh))
        figures.append(f"{estimate} for the {measure.name} ({lower} to {upper})")
        agrees &= fresh.lower <= expected.upper and expected.lower <= fresh.upper
    text = f"{counted(found.estimates[0].runs, 'fresh run')} at this setting gave {listed(figures)}."
    text += " That is at odds with the model's figure." * (not agrees)
    text += f" {counted(found.failures, 'run')} failed." * bool(found.failures)
    if not np.isnan(findings.conditions).all():
        text += " They were made under whatever conditions came, not only those given."
    elsewhere = bool(
        found.against and baseline is not None and not findings.same(found.against, findings.space.decode(baseline))
    )
    if found._conclusion:
        text += f" Verdict: {found._conclusion}."
    if elsewhere:
        text += " Their baseline was not the one used above."
    lost = found.verdict == "worse" and not elsewhere
    if lost and found.limits_verdict == "holds" and _price_of_the_limits(findings):
        return "The limits hold, at a price", text, "plain"
    if found.limits_verdict == "broken" or (lost and not _price_of_the_limits(findings)):
        return "No: they went against it", text, "bad"
    if any(each.too_few for each in found.estimates + found.differences + found.constraints):
        return "Not settled: too few runs", text, "unsure"
    if "undecided" in (found.verdict, found.limits_verdict) or found.verdict == "worse" or not agrees:
        return "Not settled", text, "unsure"
    if baseline is not None and (found.against is None or elsewhere):
        return "Measured, but not against this baseline", text, "unsure"
    return ("Yes", text, "good") if found._conclusion else ("Measured, with no baseline to beat", text, "plain")


def _more_runs(findings: Findings) -> Answer:
    found = findings.recommendations
    if found[0].remaining_gain is None:
        return (
            "This study's policy cannot say",
            "It does not estimate how much better another setting could be.",
            "plain",
        )
    if not limits_met(findings):
        text = "They may find a setting that meets the limits, or show that this one does."
        return "Yes, unless the limits can be loosened", text, "unsure"
    gains = [each.remaining_gain or 0.0 for each in found]
    gains = [gain * (gain > ROUNDING * abs(each.estimate)) for gain, each in zip(gains, found, strict=True)]
    # A gain that would take a figure below its floor rules nothing out.
    rooms = [
        it.upper - each.floor if each.goal.sign < 0 else math.inf
        for each, it in zip(findings.goals, found, strict=True)
    ]
    vacuous = any(gain >= room and gain > 0 for gain, room in zip(gains, rooms, strict=True))
    if vacuous or math.inf in gains:
        return "Yes", "The runs so far cannot say how much better another setting could be.", "unsure"
    sizes = [each.gap(gain, gain) for each, gain in zip(findings.goals, gains, strict=True)]
    rivals = "setting that meets the limits" if findings.limits else "setting"
    rivals += f", with {listed(findings.held)} held," if findings.held else ""
    if not any(gains):
        return "No", f"We are {LEVEL:.0%} sure that no {rivals} is better.", "good"
    said = ", or ".join(
        f"the {each.name} by more than {size}" for each, size in zip(findings.goals, sizes, strict=True)
    )
    if findings.several:
        text = f"We are {LEVEL:.0%} sure of each of these: no {rivals} improves on the best choice for {said}."
        return "Only if these gains matter", f"{text} More runs could also fill in the choices between.", "plain"
    text = f"We are {LEVEL:.0%} sure that no {rivals} improves {said}. The real gain is likely to be less."
    return f"Only if a gain of up to {sizes[0]} matters", text, "plain"
