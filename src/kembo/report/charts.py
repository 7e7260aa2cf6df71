"""Charts, their common look, and their rendering."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kembo._arrays import Mask, Vector, own_errstate
from kembo._notebook import ShownFigure
from kembo.findings.sections.parts import Table
from kembo.findings.words import shortened
from kembo.report.ticks import number_axis
from kembo.report.words import wrapped

BLUE, PALE, ORANGE, GREY, INK, GRID = "#1f5fa8", "#c9dcf2", "#c8501e", "#8794a3", "#1c2733", "#e8ecf0"
RED, AMBER = "#b3261e", "#d99a00"  # a limit is likely to be broken; it is in doubt
_SIZE, _SMALL_SIZE = (4.2, 3.0), (3.5, 2.6)  # inches: the text stays legible at a phone's width
_MOST_VECTOR_DOTS = 400
_ACROSS, _UP, LONGEST_LABEL = 34, 24, 72  # letters: a label may take about three lines


@dataclass(frozen=True)
class Panel:
    """`height`, in inches, replaces the usual one."""

    description: str
    draw: Callable[[Axes], None]
    height: float | None = None

    @property
    def rows(self) -> int:
        """How many small panels it is as tall as."""
        return max(round((self.height or 0) / _SMALL_SIZE[1]), 1)


@dataclass(frozen=True)
class Chart:
    """`text` says in plain words what the panels show. The page puts the `table` and the `notes` after them."""

    text: str
    panels: Sequence[Panel]
    table: Table | None = None
    notes: Sequence[str] = ()


@own_errstate()
def figure(panels: Sequence[Panel], *, small: bool | None = None) -> Figure:
    columns = min(len(panels), 2 if len(panels) == 4 else 3)
    rows = math.ceil(len(panels) / columns)
    width, usual = _SMALL_SIZE if (len(panels) > 1 if small is None else small) else _SIZE
    heights = [max(each.height or usual for each in panels[row * columns :][:columns]) for row in range(rows)]
    made = ShownFigure(figsize=(width * columns, sum(heights)), layout="constrained")
    grid = made.add_gridspec(rows, columns, height_ratios=heights)
    for number, panel in enumerate(panels):
        axes = made.add_subplot(grid[number])
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(color=GREY, labelcolor=INK, labelsize=9)
        axes.set_axisbelow(True)
        axes.grid(axis="y", color=GRID)
        number_axis(axes.xaxis)
        number_axis(axes.yaxis)
        panel.draw(axes)
    return made


def image(panel: Panel, *, small: bool) -> str:
    """An SVG in a data address. Its text is left to the browser, whose fonts cover every script."""
    data = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kembo"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure([panel], small=small).savefig(data, format="svg", dpi=180, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(data.getvalue()).decode()


def label(axes: Axes, x: str, y: str, *, crowded: bool = False) -> None:
    for write, text, width in ((axes.set_xlabel, x, _UP if crowded else _ACROSS), (axes.set_ylabel, y, _UP)):
        write(wrapped(shortened(text, LONGEST_LABEL + 8), width), color=INK, parse_math=False, usetex=False)


def legend(axes: Axes) -> None:
    """Above the axes."""
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderpad": 0, "borderaxespad": 0.3}
    made = axes.legend(ncols=2, frameon=False, fontsize=9, columnspacing=1, handlelength=1.2, **place)
    for handle in made.legend_handles:
        if handle and hasattr(handle, "set_sizes"):
            handle.set_alpha(1)
            handle.set_sizes([24])


def dots(
    axes: Axes,
    x: Vector,
    y: Vector,
    *,
    color: str = GREY,
    name: str | None = None,
    among: int = 0,
    exact: Mask | None = None,
) -> None:
    """Fainter and smaller the more there are, here or `among` all those on the axes. Red ones are crosses.

    Those that are not `exact` are hollow.
    """
    count, exact = max(among, len(x), 1), np.ones(len(x), dtype=bool) if exact is None else exact
    size, opacity = (18, 0.8) if count <= 150 else (9, 0.55) if count <= 1500 else (4, 0.3)
    shape: dict[str, Any] = {"marker": "x", "linewidths": 1} if color == RED else {"linewidths": 0}
    scatter = partial(axes.scatter, alpha=opacity, rasterized=count > _MOST_VECTOR_DOTS)
    scatter(x[exact], y[exact], size, color, label=name, **shape)
    if not exact.all():
        scatter(x[~exact], y[~exact], size, facecolors="none", edgecolors=color, linewidths=1)
