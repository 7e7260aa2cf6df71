"""An inference's report: the parameters, and whether the fitted simulator reproduces the data."""

from typing import TYPE_CHECKING

from kembo.findings.posterior import parameter_table
from kembo.findings.words import sentence
from kembo.inference.posterior import Posterior
from kembo.report.charts import Chart
from kembo.report.drawing import panels
from kembo.report.layout import render, section

if TYPE_CHECKING:
    import pandas as pd


def posterior_to_html(
    posterior: Posterior, *, check: "pd.DataFrame | None" = None, title: str = "Inference report"
) -> str:
    """The report, to save as UTF-8. `check` is what `posterior.check` returned; no simulator is run here.

    Path("fit.html").write_text(posterior_to_html(posterior, check=posterior.check(simulate)), encoding="utf-8")
    """
    if not isinstance(posterior, Posterior):
        raise TypeError(f"posterior must be what kembo.infer returned, got {type(posterior).__name__}")
    found = posterior.findings(check=check)
    sections = [
        section(heading, Chart(each.text, panels(each.plots), each.table, each.notes))
        for heading, each in found.sections.items()
    ]
    content = {"found": found, "parameters": parameter_table(found), "sentence": sentence}
    return render("posterior.html", sections=sections, absent=[], title=title, **content)
