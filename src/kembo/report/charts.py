"""Plots as figures, and as the images of a page."""

import base64
import io
import math
import warnings
from collections.abc import Sequence

import matplotlib
from matplotlib.figure import Figure

from kembo._arrays import own_errstate
from kembo._notebook import ShownFigure
from kembo.findings.sections.parts import Plot
from kembo.report.drawing import SMALL_SIZE, draw, height_of

_SIZE = 4.2, 3.0  # inches


@own_errstate()
def figure(plots: Sequence[Plot], *, small: bool | None = None) -> Figure:
    columns = min(len(plots), 2 if len(plots) == 4 else 3)
    rows = math.ceil(len(plots) / columns)
    width, usual = SMALL_SIZE if (len(plots) > 1 if small is None else small) else _SIZE
    heights = [max(height_of(each, usual) for each in plots[row * columns :][:columns]) for row in range(rows)]
    made = ShownFigure(figsize=(width * columns, sum(heights)), layout="constrained")
    grid = made.add_gridspec(rows, columns, height_ratios=heights)
    for number, plot in enumerate(plots):
        draw(plot, made.add_subplot(grid[number]))
    return made


def image(plot: Plot, *, small: bool) -> str:
    """An SVG in a data address. Its text is left to the browser, whose fonts cover every script."""
    data = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kembo"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure([plot], small=small).savefig(data, format="svg", dpi=180, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(data.getvalue()).decode()
