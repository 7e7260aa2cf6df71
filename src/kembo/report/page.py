"""A study's report: the answer first, and then the sections that support it."""

from collections.abc import Callable, Mapping
from typing import Any

from kembo._words import counted
from kembo.errors import NotReady
from kembo.report import distribution, effects, evidence, failures, runs, trade_offs
from kembo.report.charts import Chart
from kembo.report.findings import LETTERS, Findings, exact, one_for_each_output
from kembo.report.layout import render, section
from kembo.report.measures import number
from kembo.report.verdicts import limits_met, verdicts
from kembo.report.words import listed, sentence
from kembo.runs.history import Status
from kembo.study.study import Study, snapshot

_KINDS = {
    "estimated": "The interval comes from a model learned from these runs.",
    "certified": "The interval is guaranteed by a theorem, if the assumptions given to the policy hold.",
    "uncertified": "The interval uses a theorem's formula outside its assumptions, so it is not guaranteed.",
}


def to_html(
    study: Study,
    *,
    title: str = "Study report",
    value_name: str = "value",
    baseline: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> str:
    """The report, in any state of the study. Save it as UTF-8. `value_name` says what the value is, such as "cost".

    The recommendation is compared with the setting `baseline`, or else the study's, or else the one that it was
    confirmed against. `fixed` and `context` are as for `Study.recommend`.
    """
    with snapshot(study) as now:
        findings = Findings(now, value_name, baseline=baseline, fixed=fixed, context=context)
        opening, not_ready, sections, absent = None, "", [], []
        try:
            opening = _opening(findings)
        except NotReady as error:
            not_ready = sentence(str(error) if len(now.history.ids(Status.DONE)) else "no run has given a result yet")
        for heading, make in _contents(findings):
            try:
                sections.append(section(heading, make(findings)))
            except NotReady as error:
                absent.append((heading, str(error)))
        aim = listed([f"the {'highest' if each.goal.sign > 0 else 'lowest'} {each.name}" for each in findings.goals])
        aim += f", within {counted(len(findings.limits), 'limit')}" * bool(findings.limits)
        content = {"title": title, "aim": aim, "counts": now.counts, "opening": opening, "not_ready": not_ready}
        content["floors"] = _floors(findings)
    return render("page.html", sections=sections, absent=absent, **content)


def _contents(findings: Findings) -> list[tuple[str, Callable[[Findings], Chart]]]:
    """The sections that this kind of study has."""
    every = (
        ("The choices", trade_offs.trade_off, findings.several),
        ("How much room the limits leave", evidence.limits, findings.limits),
        ("What fresh runs showed", evidence.fresh_runs, findings.confirmation),
        ("What to expect from one run", distribution.distribution, True),
        ("How the search went", runs.progress, True),
        ("What each control does", effects.effects, True),
        ("What the conditions do", effects.conditions, findings.problem.context),
        ("Average against risk", trade_offs.trade_off, not findings.several),
        ("Can the predictions be trusted?", runs.held_out, True),
        ("What else was measured", runs.states, findings.history.state_names),
        ("Failed runs", failures.failures, findings.snapshot.counts["failed"]),
    )
    return [(heading, make) for heading, make, applies in every if applies]


def _opening(findings: Findings) -> dict[str, Any]:
    chosen, first = findings.chosen, findings.recommendations[0]
    settings, pairs = findings.settings(chosen.params), zip(findings.goals, chosen.estimates, strict=True)
    sure = f"We are {100 * findings.level:g}% sure that the true figure lies"
    alarm = (
        "Fresh runs show that this setting breaks a limit."
        if findings.feasible
        else "No setting is known to meet the limits."
    )
    return {
        "alarm": "" if limits_met(findings) else alarm,
        "heading": _heading(findings),
        "settings": {name + " (held)" * (name in findings.held): text for name, text in settings.items()},
        "figures": [(measure.name, *measure.texts(measure.band(found))) for measure, found in pairs],
        "claim": "The interval for the true figure lies" if first.kind == "uncertified" else sure,
        "scope": "That is over many runs; one run can fall well outside." + _conditions(findings),
        "verdicts": verdicts(findings),
        "notes": map(sentence, chosen.notes),
        "basis": _basis(findings),
    }


def _heading(findings: Findings) -> str:
    if not findings.feasible:
        return "The setting likeliest to meet the limits"
    if len(findings.front) == 1:
        return "Recommended setting"
    which = "the one given fresh runs" if findings.own_confirmation else "the most balanced"
    return f"Setting {LETTERS[findings.place]}, {which} of {len(findings.front)} choices"


def _conditions(findings: Findings) -> str:
    context = findings.problem.context
    given = context.decode(findings.conditions)
    known = [f"{name} at {exact(context.variables[name], value)}" for name, value in given.items()]
    others = [name for name in context.names if name not in given]
    text = f" The estimates are for {listed(known, most=len(known))}." if known else ""
    return text + (f" The estimates are taken over the values seen of {listed(others)}." if others else "")


def _basis(findings: Findings) -> str:
    first, here = findings.recommendations[0], findings.chosen.runs_here
    if here:
        text = f"This setting was run {'once' if here == 1 else f'{here:,} times'}"
        text += f", and the estimate also draws on {counted(first.runs - here, 'other run')}" * (first.runs > here)
    else:
        text = f"This setting has not been run: the estimate draws on {counted(first.runs, 'run')} at others"
    said = [f"{text}.", _KINDS[first.kind]]
    for each in one_for_each_output(findings.goals + findings.limits):
        if hidden := int((~each.usable.exact).sum()):
            said.append(f"Only a bound on the {each.subject} is known in {counted(hidden, 'run')}.")
    if not (findings.several or findings.limits or findings.goals[0].is_chance or first._censored == first.runs):
        best = number(first.best_draw, min(first.upper - first.lower, abs(first.best_draw) / 10))
        where = "" if findings.same(first.best_draw_params, first.params) else ", at another setting"
        which = "run with an exact result" if first._censored else "single run"
        said.append(f"The best {which} gave {best}{where}, but one run is partly luck.")
    if any(found.lower < each.floor for each, found in zip(findings.goals, findings.chosen.estimates, strict=True)):
        said.append("The model's own interval reaches below 0, and is cut off there since no run has.")
    return " ".join(said)


def _floors(findings: Findings) -> str:
    outputs = one_for_each_output(findings.goals + findings.limits)
    names = [each.subject for each in outputs if each.never_negative]
    return f"Ranges of {listed(names)} are cut off at 0, since no run has given less." if names else ""
