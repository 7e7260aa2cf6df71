"""An inference's report: the parameters, and whether the fitted simulator reproduces the data."""

from typing import TYPE_CHECKING

from kembo.findings.posterior import parameter_table
from kembo.inference.posterior import Posterior
from kembo.report.layout import render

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
    content = {"found": found, "parameters": parameter_table(found)}
    return render("posterior.html", sections=found.sections, absent=[], title=title, **content)
