"""A manager's questions, each answered in a few words from the facts alone. Fresh runs outrank the model."""

import math
from collections import Counter
from dataclasses import dataclass
from typing import Literal, TypeAlias

from kembo._words import counted
from kembo.findings.facts import LEVEL, LIKELY, Baseline, Facts, Forecast, Gain, called
from kembo.findings.measures import Measure
from kembo.findings.words import ROUNDING, capitalised, joined, sentence, shortened
from kembo.study.wording import chance

Tone: TypeAlias = Literal["good", "unsure", "bad", "plain"]
Answer: TypeAlias = tuple[str, str, Tone]

_QUESTIONS = {
    "decision": "What should be done?",
    "next": "What should be run next?",
    "gain": "Is it better than the baseline?",
    "limits": "Do the limits hold?",
    "scenarios": "Which scenario is worst?",
    "confirmed": "Is it confirmed by fresh runs?",
    "model": "Can the model be trusted?",
    "more_runs": "Are more runs worth making?",
}


@dataclass(frozen=True)
class Verdict:
    """A short `answer`, the `text` that supports it, and its `tone`: "good", "unsure", "bad" or "plain"."""

    question: str
    answer: str
    text: str
    tone: Tone


def verdicts(facts: Facts) -> dict[str, Verdict]:
    """Those that apply, by name. None is good while the model is in doubt."""
    answers = _Judge(facts, facts.chosen).answers() if facts.chosen else _without_a_setting(facts)
    return {
        name: Verdict(_QUESTIONS[name], answer, text, "unsure" if tone == "good" and doubts(facts) else tone)
        for name, (answer, text, tone) in answers.items()
    }


def doubts(facts: Facts) -> list[str]:
    """Why the model's figures cannot be relied on, if they cannot."""
    return [
        f"The model fails its own check: of {each.runs:,} runs, each predicted from the others, {each.inside:,} "
        f"gave a {each.output} inside its {LEVEL:.0%} range."
        for each in facts.checks
        if each.verdict == "failed"
    ] + [f"Fresh runs contradict the model: {each}" for each in facts.contradictions]


def _without_a_setting(facts: Facts) -> dict[str, Answer]:
    decision: Answer = "No recommendation yet", sentence(str(facts.not_ready)), "plain"
    if facts.failed and not facts.counts["done"]:
        ((reason, count),) = Counter(each["reason"] for each in facts.failed).most_common(1)
        text = f"Every run has failed, {count:,} of them because of: {shortened(reason, 400)}"
        return {"decision": decision, "next": ("Nothing, until the failures are understood", text, "bad")}
    runs = f"The {counted(len(facts.pending), 'pending trial')}" if facts.pending else "More of the search"
    return {"decision": decision, "next": (runs, "A recommendation needs more results.", "plain")}


class _Judge:
    def __init__(self, facts: Facts, chosen: Forecast) -> None:
        self.facts, self.chosen, self.wording, self.goals = facts, chosen, facts._wording, facts._goals
        self.it, self.doubts = called(chosen, facts.choices), doubts(facts)
        base, own = facts.baseline, facts.own_confirmation
        self.shown = own.limits_verdict if own and own.finished else None
        self.limits_met = self.shown == "holds" or (self.shown != "broken" and chosen.feasible_probability >= LEVEL)
        self.is_baseline = bool(base and not self.wording.differences(base.params, chosen.params))
        self.ways = {each.verdict for each in base.gains} if base else set()
        self.proviso = ", if the model is right" * bool(self.doubts)
        self.changes = "; ".join(map(_changed, self.goals, base.gains)) if base else ""
        self.sides = [self.wording.limit(each.constraint) for each in chosen.constraints]
        self.unfit = self._unfit(base) if base and not self.is_baseline else ""

    def answers(self) -> dict[str, Answer]:
        base, confirmed = self.facts.baseline, self.confirmed()
        *_, tone = confirmed
        every = {
            "decision": self.decision(is_confirmed=tone == "good"),
            "next": self.next(tone),
            "gain": self.gain(base) if base else None,
            "limits": self.limits() if self.chosen.constraints else None,
            "scenarios": self.scenarios() if len(self.facts.scenarios) > 1 else None,
            "confirmed": confirmed,
            "model": self.model() if self.facts.checks else None,
            "more_runs": self.more_runs(),
        }
        return {name: answer for name, answer in every.items() if answer}

    def _unfit(self, base: Baseline) -> str:
        """That the baseline breaks a limit, if it does. Losing to it is then no mark against the chosen setting."""
        broken = [each.constraint for each in base.shown_broken if each.constraint] or base.broken
        names = joined([f"the {self.wording.limit(each).name}" for each in broken] or [""])
        return f"The baseline {'probably ' * (not base.shown_broken)}breaks the limit on {names}" * bool(broken)

    def decision(self, *, is_confirmed: bool) -> Answer:
        base, count = self.facts.baseline, len(self.facts.choices)
        unfit = f"{self.unfit}. " * bool(self.unfit)
        if self.shown == "broken":
            return f"Do not use {self.it}: fresh runs show that it breaks a limit", unfit + " ".join(self.doubts), "bad"
        if not self.limits_met:
            return "Wait: no setting is known to meet the limits", f"{unfit}The likeliest one is described here.", "bad"
        if self.doubts:
            return "Wait: the model's figures are unreliable", unfit + " ".join(self.doubts), "bad"
        sure = "Fresh runs confirm it." if is_confirmed else "Fresh runs have not confirmed this choice."
        tone: Tone = "good" if is_confirmed else "plain"
        if self.facts.breaches:
            sure, tone = f"{sure} It probably breaks a limit under some conditions.", "unsure"
        lead = f"Against the baseline, {self.changes}. " * bool(self.changes)
        if self.unfit:
            return f"{self.unfit}: change to {self.it}", f"{lead}{sure}", tone
        if self.is_baseline:
            return "Keep the baseline", f"No setting is known to be better. {sure}", tone
        if self.ways == {"better"}:
            return f"Change to {self.it}", f"{lead}{sure}", tone
        if self.ways == {"worse"}:
            return "Keep the baseline", lead.strip(), "plain"
        if count > 1:
            why = "was given fresh runs" if self.facts.own_confirmation else "is the most balanced"
            return f"Choose among {count} trade-offs", f"{capitalised(self.it)} {why}. {sure}", tone
        if base:
            return "Keep the baseline for now", f"{capitalised(self.it)} is not yet known to be better.", "unsure"
        now = " for now" * (math.inf in self.facts.remaining_gains)
        return f"Use {self.it}{now}", f"It is the best that the runs so far can support. {sure}", tone

    def gain(self, base: Baseline) -> Answer:
        if self.is_baseline:
            return "It is the baseline", "The runs give no reason to change the setting.", "plain"
        where = f"The baseline has {self.wording.phrase(base.params, self.chosen.params)}."
        if base.feasible_probability < LEVEL and not base.shown_broken:
            where += f" Its chance of meeting the limits is {chance(base.feasible_probability)}."
        if not base.gains:
            why = "This study's policy cannot compare them" if base.runs_here else "It has no result yet"
            return "Not known", f"{where} {why}, so no gain is claimed.", "unsure"
        first = base.gains[0]
        source = "By the model" if first.source == "the model" else "In fresh runs"
        text = f"{source}, {self.changes}. {where}"
        size = f"by about {self.goals[0].gap(first.estimate, first.upper - first.lower)}"
        size = f"by at least {self.goals[0].gap(first.lower)}" if first.lower > 0 and first.upper == math.inf else size
        size = "on every objective" if len(self.goals) > 1 else size
        if self.ways == {"better"} and not self.limits_met:
            return f"Better {size}, but only if the limits are ignored", text, "unsure"
        if self.ways == {"better"}:
            return f"Yes, {size}" + self.proviso * (first.source == "the model"), text, "good"
        mixed, worse = self.ways >= {"better", "worse"}, self.ways == {"worse"}
        how = f"worse {size}" if worse else "better in some ways, worse in others" if mixed else "not clearly better"
        if self.unfit and self.limits_met:
            return f"{self.unfit}. Apart from that, {self.it} is {how}", text, "plain"
        return (f"No: {how}", text, "bad") if worse else (capitalised(how), text, "unsure")

    def limits(self) -> Answer:
        chosen, own = self.chosen, self.facts.own_confirmation
        which = "the limit holds" if len(chosen.constraints) == 1 else "all the limits hold"
        tightest = min(chosen.constraints, key=lambda each: each.probability)
        measure = self.wording.limit(tightest.constraint)
        text = f"By the model, the chance that {which} is {chance(chosen.feasible_probability)}. "
        text += f"The {measure.name} is expected to be {measure.texts(tightest)[0]}, and must be {measure.rule}."
        if own and self.shown in ("holds", "broken"):
            fresh = [
                (it, found)
                for it, found in zip(self.sides, own.constraints, strict=True)
                if found.verdict == self.shown
            ]
            said = [f"the {it.name} was {it.texts(found)[0]}, and must be {it.rule}" for it, found in fresh]
            text = f"In those runs {'; '.join(said)}."
        if self.shown == "broken":
            return "No: fresh runs broke a limit", text, "bad"
        if breaches := self.facts.breaches:
            where = "; or with ".join(self._where(each) for each in breaches)
            return f"On average, but not with {where}", " ".join([text, *map(self._breach, breaches)]), "unsure"
        if self.shown == "holds":
            return "Yes, as fresh runs show", text, "good"
        if self.limits_met:
            return f"Very likely{self.proviso}", text, "good"
        if self.facts.failed:
            return "Not known", f"{text} That supposes the worst of the runs that failed.", "unsure"
        return ("Not known", text, "unsure") if chosen.feasible_probability >= LIKELY else ("Probably not", text, "bad")

    def _where(self, case: Forecast) -> str:
        return self.wording.phrase({name: at for name, at in case.context.items() if name not in self.facts.context})

    def _breach(self, case: Forecast) -> str:
        limits = zip(self.sides, case.constraints, strict=True)
        said = [f"the {it.name} is expected to be {it.texts(own)[0]}" for it, own in limits if it.limit in case.broken]
        return f"With {self._where(case)}, {joined(said)}."

    def scenarios(self) -> Answer:
        """One is clearly worst if its interval lies clear of every other's."""
        every, names, said, is_clear = self.facts.scenarios, [], [], True
        for goal, worst in enumerate(self.facts.worst_scenarios):
            measure, own = self.goals[goal].in_a_scenario, every[worst].estimates[goal]
            others = [each.estimates[goal] for each in every if each is not every[worst]]
            is_clear &= all(each.lower > own.upper or each.upper < own.lower for each in others)
            names.append(self.wording.phrase(every[worst].scenario))
            estimate, lower, upper = measure.texts(own)
            said.append(f"With {names[-1]}, the {measure.name} is expected to be {estimate} ({lower} to {upper}).")
        answer = f"{'That' if is_clear else 'Perhaps that'} with {names[0]}"
        answer = answer if len(set(names)) == 1 else "It depends on the objective"
        return answer, " ".join(said) + " Another scenario could be as bad." * (not is_clear), "plain"

    def confirmed(self) -> Answer:
        latest, own, base = self.facts.confirmation, self.facts.own_confirmation, self.facts.baseline
        if latest is None:
            return "Not yet", f"The figures come from the runs that chose {self.it}, and may share their luck.", "plain"
        if own is None:
            text = f"The latest were of another setting, with {self.wording.phrase(latest.params, self.chosen.params)}."
            text += f" Their verdict on that one: {latest._conclusion}." * bool(latest.finished and latest._conclusion)
            text += f" With them counted, the model prefers {self.it}."
            return "No: they were of another setting", text, "unsure"
        if not own.finished:
            return "Under way", f"{own.runs + own.failures:,} of the {own.budget:,} planned runs are in.", "plain"
        said = [
            "{1} for the {0} ({2} to {3})".format(it.name, *it.texts(found))
            for it, found in zip(self.goals, own.estimates, strict=True)
            if found.runs
        ]
        text = f"{counted(own.estimates[0].runs, 'fresh run')} of {self.it} gave {joined(said or ['no result'])}."
        text += f" {counted(own.failures, 'run')} failed." * bool(own.failures)
        text += " They were made under whatever conditions came, not only those given." * bool(self.facts.context)
        is_paired = base and own.against and not self.wording.differences(own.against, base.params)
        elsewhere = bool(base) and not (self.is_baseline or is_paired)
        excused = bool(self.unfit and self.limits_met and not elsewhere)
        text += f" Verdict: {own._conclusion}." * bool(own._conclusion)
        if self.shown == "broken" or (own.verdict == "worse" and not (elsewhere or excused)):
            return "No: they went against it", text, "bad"
        if excused and self.shown == "holds":
            return "Yes: it keeps to the limits", text, "good"
        if any(each.too_few for each in own.estimates + own.differences + own.constraints):
            return "Not settled: too few runs", text, "unsure"
        if {each.verdict for each in own.differences} == {"better", "worse"} and self.shown != "undecided":
            return "Measured: a trade-off with the baseline", text, "plain"
        if self.shown == "undecided" or (own.verdict in ("undecided", "worse") and not self.is_baseline):
            return "Not settled", text, "unsure"
        if elsewhere:
            return "Measured, but not against this baseline", text, "unsure"
        if self.shown or own.verdict == "better":
            return "Yes", text, "good"
        return "Measured, with no baseline to beat", text, "plain"

    def model(self) -> Answer:
        if self.doubts:
            return "No", " ".join([*self.doubts, "Its intervals and chances may be far out."]), "bad"
        said = [f"{each.inside:,} of {each.runs:,} for the {each.output}" for each in self.facts.checks]
        text = f"Runs that lie inside the {LEVEL:.0%} range predicted for them from the others: {joined(said)}."
        if any(each.verdict == "too few" for each in self.facts.checks):
            return "Too few runs to tell", text, "plain"
        return "It passes its own check", text, "good"

    def more_runs(self) -> Answer:
        gains, held = [each for each in self.facts.remaining_gains if each is not None], list(self.facts.fixed)
        if not gains:
            return "This study's policy cannot say", "It does not estimate how much better a setting could be.", "plain"
        if not self.limits_met:
            return "Yes, unless the limits can be loosened", "They may find a setting that meets the limits.", "unsure"
        if math.inf in gains or self.doubts:
            return "Cannot tell yet", "The runs so far cannot say how much better another setting could be.", "unsure"
        sure = f"We are {LEVEL:.0%} sure that no setting" + " that meets the limits" * bool(self.chosen.constraints)
        sure += f", with {joined(held)} held," if held else ""
        if all(gain <= ROUNDING * abs(it.estimate) for gain, it in zip(gains, self.chosen.estimates, strict=True)):
            return "No", f"{sure} is better.", "good"
        sizes = [each.gap(gain, gain) for each, gain in zip(self.goals, gains, strict=True)]
        said = ", or ".join(f"the {it.name} by more than {size}" for it, size in zip(self.goals, sizes, strict=True))
        if len(gains) > 1:
            return "Only if these gains matter", f"{sure} improves on the best choice for {said}.", "plain"
        return f"Only if a gain of up to {sizes[0]} matters", f"{sure} improves {said}.", "plain"

    def next(self, confirmed: Tone) -> Answer:
        facts, base, own = self.facts, self.facts.baseline, self.facts.own_confirmation
        check = f"Fresh runs of {self.it}" + ", paired with the baseline" * bool(base and not self.is_baseline)
        is_early, search = math.inf in facts.remaining_gains, "More of the search"
        is_ripe = self.ways == {"better"} or not is_early
        steps = (
            (own and not own.finished, "The rest of the confirmation", "A verdict needs all of its runs."),
            (base and not base.runs_here, "The baseline", "No gain can be claimed until it has a result."),
            (not self.limits_met, search, "It looks for a setting that meets the limits."),
            (self.doubts and not own, check, "Use confirm: its answer owes nothing to the model."),
            (facts.pending, f"The {counted(len(facts.pending), 'pending trial')}", "They may change the answer."),
            (is_ripe and not own, check, "Use confirm, before acting on the figures."),
            (is_early and confirmed == "good", f"{search}, if you want more", "A better setting may exist."),
            (is_early, search, "The runs cannot yet say how much is left to gain."),
            (confirmed == "unsure", check, "Use confirm again, with a larger budget if it was not settled."),
            (self.doubts or confirmed == "bad", search, "It learns from the fresh runs too."),
        )
        done = "Nothing", "Search on only if a further gain would be worth the runs."
        answer, text = next(((answer, text) for applies, answer, text in steps if applies), done)
        return answer, text, "plain"


def _changed(measure: Measure, gain: Gain) -> str:
    text = f"the {measure.name} is {measure.change(gain.estimate, gain.upper - gain.lower)}"
    text += f", or {abs(gain.share):.0%}" if gain.share and 0.01 <= abs(gain.share) < 0.995 else ""
    if gain.upper - gain.lower <= ROUNDING * abs(gain.estimate):
        return text
    return f"{text} ({gain.level:.0%} interval: {measure.between(gain.lower, gain.upper)})"
