"""A study's report: the decision first, and then the sections that support it."""

from collections.abc import Mapping
from typing import Any

from kembo.errors import InputError
from kembo.findings.facts import called
from kembo.findings.study import Findings, findings_of
from kembo.report.layout import render
from kembo.study.study import Study


def to_html(
    study: Study | Findings,
    *,
    title: str = "Study report",
    value_name: str = "value",
    baseline: Mapping[str, Any] | None = None,
    fixed: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> str:
    """The report of a study in any state, or of its findings. Save it as UTF-8.

    Apart from `title`, the options are those of `kembo.findings_of`.

        Path("report.html").write_text(kembo.report.to_html(study, value_name="cost"), encoding="utf-8")
    """
    if not isinstance(found := study, Findings):
        found = findings_of(found, value_name=value_name, baseline=baseline, fixed=fixed, context=context)
    elif value_name != "value" or baseline or fixed or context:
        raise InputError("these findings are already made, so give every option but title to findings_of instead")
    return render(
        "page.html", title=title, found=found, sections=found.sections, absent=found.left_out.items(), called=called
    )
