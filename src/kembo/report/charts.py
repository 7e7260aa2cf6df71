"""Charts, their common look, and their rendering."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kembo._arrays import Mask, Vector, own_errstate
from kembo._notebook import ShownFigure
from kembo.report.ticks import number_axis
from kembo.report.words import shortened, told_apart, width_of, wrapped

BLUE, PALE, ORANGE, GREY, INK = "#1f5fa8", "#c9dcf2", "#c8501e", "#8794a3", "#1c2733"
RED, AMBER = "#b3261e", "#d99a00"  # a limit is likely to be broken; it is in doubt
_SIZE, _SMALL_SIZE = (4.2, 3.0), (3.5, 2.6)  # inches: the text stays legible at a phone's width
_MOST_VECTOR_DOTS = 400
# In letters. A label may take about three lines.
_ACROSS, _UP, LONGEST_LABEL = 34, 24, 72
_SIDE_BY_SIDE, _BESIDE, _LONGEST_OPTION = 30, 20, 54
_LINE, _FRAME = 0.16, 1.0  # inches: a line of text, and all that surrounds a panel's rows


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


class Noted(NamedTuple):
    """A cell with a quieter second line."""

    text: str
    aside: str


Cell: TypeAlias = str | Noted | Mapping[str, str]  # the last is a setting


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    marked: int | None = None  # a row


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
        axes.grid(axis="y", color="#e8ecf0")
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


def label(axes: Axes, x: str, y: str, *, across: int = _ACROSS) -> None:
    for write, text, width in ((axes.set_xlabel, x, across), (axes.set_ylabel, y, _UP)):
        write(wrapped(shortened(text, LONGEST_LABEL + 8), width), color=INK, parse_math=False, usetex=False)


class Slots:
    """Named places, numbered from 0. They run along the bottom if they fit there, and otherwise down the side."""

    def __init__(self, names: Sequence[object], *, sideways: bool = False) -> None:
        self._names = [wrapped(name, _BESIDE) for name in told_apart(names, _LONGEST_OPTION)]
        self.sideways = sideways or len(names) * (max(map(width_of, self._names)) + 1) > _SIDE_BY_SIDE
        lines = max(name.count("\n") for name in self._names) + 1.4
        self.height = _FRAME + _LINE * lines * len(names) if self.sideways else 0.0

    def panel(self, description: str, draw: Callable[[Axes], None]) -> Panel:
        return Panel(description, draw, self.height if self.height > _SMALL_SIZE[1] else None)

    def xy(self, places: Any, values: Any) -> tuple[Any, Any]:
        return (values, places) if self.sideways else (places, values)

    def label(self, axes: Axes, name: str, measure: str) -> None:
        count, axis = len(self._names), axes.yaxis if self.sideways else axes.xaxis
        axis.set_ticks(range(count), self._names, parse_math=False, usetex=False)
        if self.sideways:
            axes.set_ylim(count - 0.5, -0.5)
            axes.grid(axis="y", visible=False)
            axes.grid(axis="x", color="#e8ecf0")
            crowded = max(map(width_of, self._names)) > 2 * _BESIDE // 3
            label(axes, measure, name, across=_BESIDE if crowded else _ACROSS)
        else:
            axes.set_xlim(-0.5, count - 0.5)
            label(axes, name, measure)


def legend(axes: Axes, *others: Axes) -> None:
    """Above the axes, with the entries of any `others` that lie over them."""
    handles = [handle for each in (axes, *others) for handle in each.get_legend_handles_labels()[0]]
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderpad": 0, "borderaxespad": 0.3}
    made = axes.legend(handles=handles, ncols=2, frameon=False, fontsize=9, columnspacing=1, handlelength=1.2, **place)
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


def mark(axes: Axes, place: Sequence[float] | Vector, name: str = "recommended") -> None:
    axes.plot(*place, "D", color=ORANGE, markeredgecolor="white", markersize=8, label=name, zorder=5, clip_on=False)
