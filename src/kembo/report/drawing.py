"""The findings' plots, as Matplotlib draws them."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from rich.cells import cell_len

from kembo.findings.sections.parts import Mark, Plot
from kembo.report.charts import (
    AMBER,
    BLUE,
    GREY,
    GRID,
    INK,
    LONGEST_LABEL,
    ORANGE,
    PALE,
    RED,
    Panel,
    dots,
    label,
    legend,
)
from kembo.report.ticks import number_axis
from kembo.report.words import told_apart, wrapped

_COLORS = {
    "run": GREY,
    "estimate": BLUE,
    "interval": PALE,
    "notable": ORANGE,
    "reference": INK,
    "in doubt": AMBER,
    "broken": RED,
}
_STYLES: dict[str, dict[str, Any]] = {
    "line": {},
    "beads": {"marker": "o", "markersize": 4},
    "steps": {"drawstyle": "steps-post"},
    "points": {"marker": "o", "linestyle": ""},
    "diamond": {"marker": "D", "linestyle": "", "markeredgecolor": "white", "markersize": 8, "zorder": 5},
}
_SIDE_BY_SIDE, _BESIDE, _LONGEST_OPTION = 30, 20, 54  # letters
_LINE, _FRAME, _USUAL = 0.16, 1.2, 2.6  # inches: a line of text, all that surrounds the options, and a small panel


def panels(plots: Sequence[Plot]) -> list[Panel]:
    """Options run along the bottom if they fit there, and otherwise down the side."""
    made, names = [], list(dict.fromkeys(plot.x.name for plot in plots))
    short = dict(zip(names, told_apart(names, LONGEST_LABEL), strict=True))
    for plot in plots:
        options = [wrapped(name, _BESIDE) for name in told_apart(plot.x.options, _LONGEST_OPTION)]
        sideways = plot.flat or len(options) * (max(map(cell_len, options), default=0) + 1) > _SIDE_BY_SIDE
        height = _FRAME + _LINE * len(options) * (max((name.count("\n") for name in options), default=0) + 1.4)
        draw = partial(_draw, plot._replace(x=plot.x._replace(name=short[plot.x.name], options=options)), sideways)
        made.append(Panel(plot.description, draw, height if plot.flat or (sideways and height > _USUAL) else None))
    return made


def _draw(plot: Plot, sideways: bool, axes: Axes) -> None:
    count = sum(len(mark.x) for mark in plot.marks if mark.shape == "dots")
    for mark in plot.marks:
        _mark(axes, mark._replace(x=mark.y, y=mark.x) if sideways else mark, count)
    beside = max(cell_len(line) for name in plot.x.options for line in name.split("\n")) if sideways else 0
    scales = (plot.y, plot.x) if sideways else (plot.x, plot.y)
    for letter, axis, scale in zip("xy", (axes.xaxis, axes.yaxis), scales, strict=True):
        axes.set(**{f"{letter}scale": "log" if scale.log else "linear"})
        number_axis(axis, whole=scale.whole, log=scale.log, percent=scale.percent, room=_SIDE_BY_SIDE - beside)
        if ticks := scale.ticks or dict(enumerate(scale.options)):
            axis.set_ticks(list(ticks), list(ticks.values()), parse_math=False, usetex=False)
        if ends := (-0.5, len(scale.options) - 0.5)[:: -1 if sideways else 1] if scale.options else scale.ends:
            axes.set(**{f"{letter}lim": ends})
    if sideways:
        axes.grid(axis="y", visible=False)
        axes.grid(axis="x", color=GRID)
    label(axes, scales[0].name, scales[1].name, crowded=beside > _BESIDE * 2 / 3)
    if any(mark.name for mark in plot.marks):
        legend(axes)


def _mark(axes: Axes, mark: Mark, count: int) -> None:
    x, y, color = mark.x, mark.y, _COLORS[mark.role]
    look: dict[str, Any] = {"color": color, "label": mark.name}
    across = y is None or np.ndim(x) == 2  # whether it is x that has the ends
    match mark.shape:
        case "dots":
            dots(axes, x, y, color=color, name=mark.name, among=count, exact=mark.exact)
        case "band":
            axes.fill_between(x, *y, linewidth=0, **look)
        case "ranges":
            look |= {"linewidth": 9} if color == PALE else {"linewidth": 3, "alpha": 0.3}
            axes.hlines(y, *x, zorder=0.8, **look) if across else axes.vlines(x, *y, zorder=0.8, **look)
        case "bars":
            (start, end), size, draw = (x, y, axes.bar) if across else (y, x, axes.barh)
            bars = draw(start, size, end - start, align="edge", edgecolor="white", **look)
            if mark.texts:
                axes.bar_label(bars, mark.texts, fontsize=8, padding=2)
        case "shade":
            (axes.axvspan if across else axes.axhspan)(*x if across else y, alpha=0.15, linewidth=0, zorder=0, **look)
        case "rule":
            axes.axvline(x, linewidth=2, **look) if across else axes.axhline(y, linewidth=2, **look)
        case "rug":
            axes.plot(x, 0 * x, marker=2, linestyle="", alpha=0.6, transform=axes.get_xaxis_transform(), **look)
        case "letters":
            axes.margins(0.08)
            for text, *place in zip(mark.texts, x, y, strict=True):
                axes.annotate(text, (place[0], place[1]), (5, 5), textcoords="offset points", color=color, size=9)
        case shape:
            axes.plot(x, y, linewidth=1 if color == GREY else 2, **look, **_STYLES[shape])
