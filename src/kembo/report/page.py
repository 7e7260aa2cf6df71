"""The report as one HTML page, which needs no network and runs no script."""

import re
from collections.abc import Mapping
from importlib import resources
from typing import Any

import jinja2

from kembo.errors import NotReady
from kembo.report import effects, risk, runs
from kembo.report.charts import image, printable
from kembo.report.findings import Findings
from kembo.study.study import Study, snapshot

_SECTIONS = (  # the heading, the chart, and whether it has a panel for each of several names
    ("What to expect from one run", risk.distribution, False),
    ("How the search went", runs.progress, False),
    ("What each control does", effects.effects, True),
    ("Average against risk", risk.trade_off, False),
    ("Can the predictions be trusted?", runs.held_out, False),
    ("What else was measured", runs.states, True),
    ("Failed runs", effects.failures, True),
)
_KINDS = {
    "estimated": "The interval comes from a model learned from these runs.",
    "certified": "The interval is guaranteed by a theorem, if the assumptions given to the policy hold.",
    "uncertified": "The interval uses a theorem's formula outside its assumptions, so it is not guaranteed.",
}
_MOST_REASONS = 8
_RUN_FOLDER = re.compile(r" \(see [^/]+\.runs/[\d-]+\)$")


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

    The recommendation is compared with the setting `baseline`. `fixed` and `context` are as for `Study.recommend`.
    """
    with snapshot(study) as now:
        findings = Findings(now.under(fixed=fixed, context=context), value_name)
        baseline = None if baseline is None else now.space.decode(now.space.encode(baseline))
        sections, absent = [], []
        for heading, make, wide in _SECTIONS:
            try:
                chart = make(findings)
            except NotReady as error:
                absent.append((heading, str(error)))
                continue
            images = [(image(panel, small=len(chart.panels) > 2), panel.description) for panel in chart.panels]
            reasons = _reasons(findings) if make is effects.failures else []
            sections.append(
                {"heading": heading, "text": chart.text, "images": images, "wide": wide, "reasons": reasons}
            )
        content = {
            "title": title,
            "aim": f"the {'highest' if findings.goal.sign > 0 else 'lowest'} {findings.measure}",
            "counts": now.counts,
            "sections": sections,
            "absent": absent,
            **_conclusion(findings, baseline),
        }
    template = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(template).render(content)


def _conclusion(findings: Findings, baseline: dict[str, Any] | None) -> dict[str, Any]:
    try:
        found = findings.recommendation
    except NotReady as error:
        return {"found": None, "not_ready": str(error) if len(findings.ids) else "no run has given a result yet"}
    numbers = {name: findings.number(getattr(found, name)) for name in ("estimate", "lower", "upper")}
    return {
        "found": found,
        "comparison": baseline and findings.snapshot.compare(found.params, baseline, None, found.level),
        "settings": {name: f"{v:.6g}" if isinstance(v, float) else str(v) for name, v in found.params.items()},
        "measure": findings.measure,
        "level": f"{100 * found.level:g}%",
        "basis": _KINDS[found.kind],
        "best_draw": findings.result(found.best_draw),
        **numbers,
    }


def _reasons(findings: Findings) -> list[tuple[str, int, str]]:
    """The commonest reasons for failure, each with its count and first few trials."""
    trials: dict[str, list[int]] = {}
    for id, reason in findings.snapshot.reasons.items():
        trials.setdefault(printable(_RUN_FOLDER.sub("", reason), 240), []).append(id)
    ranked = sorted(trials.items(), key=lambda pair: -len(pair[1]))
    if others := [id for _, ids in ranked[_MOST_REASONS:] for id in ids]:
        ranked[_MOST_REASONS:] = [("Other reasons", others)]
    return [(reason, len(ids), ", ".join(map(str, sorted(ids)[:4])) + ", …" * (len(ids) > 4)) for reason, ids in ranked]
