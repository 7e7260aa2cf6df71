"""A study as one self-contained HTML page, and the page's plots as Matplotlib figures.

The figures belong to no pyplot state: save one with `figure.savefig(path)`. `value_name` labels the value.
A plot that the study cannot yet give raises `kembo.NotReady`, with the reason.
"""

from matplotlib.figure import Figure

from kembo.report import effects, risk, runs
from kembo.report.charts import figure
from kembo.report.findings import chart_of
from kembo.report.page import to_html
from kembo.study.study import Study

__all__ = [
    "plot_distribution",
    "plot_effects",
    "plot_failures",
    "plot_held_out",
    "plot_progress",
    "plot_states",
    "plot_trade_off",
    "to_html",
]


def plot_progress(study: Study, *, value_name: str = "value") -> Figure:
    """Every result in order, and the estimated objective of the best setting tried by then."""
    return figure(chart_of(runs.progress, study, value_name).panels)


def plot_effects(study: Study, *, value_name: str = "value") -> Figure:
    """The objective and its interval along each control, with the others held at the recommendation."""
    return figure(chart_of(effects.effects, study, value_name).panels)


def plot_distribution(study: Study, *, value_name: str = "value") -> Figure:
    """The predicted results of single runs at the recommendation, with the worst tail marked."""
    return figure(chart_of(risk.distribution, study, value_name).panels)


def plot_trade_off(study: Study, *, value_name: str = "value") -> Figure:
    """The estimated mean against the estimated worst tail, for the tried settings."""
    return figure(chart_of(risk.trade_off, study, value_name).panels)


def plot_states(study: Study, *, value_name: str = "value") -> Figure:
    """The value against each of the states that follow it most closely."""
    return figure(chart_of(runs.states, study, value_name).panels)


def plot_held_out(study: Study, *, value_name: str = "value") -> Figure:
    """Each result against what the other runs predict for it."""
    return figure(chart_of(runs.held_out, study, value_name).panels)


def plot_failures(study: Study) -> Figure:
    """The share of runs that failed, along the controls on which it depends most."""
    return figure(chart_of(effects.failures, study, "value").panels)
