"""Charts, their common look, and their rendering."""

import base64
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from kembo._arrays import Vector, own_errstate

BLUE, PALE, ORANGE, GREY, INK = "#1f5fa8", "#c9dcf2", "#c8501e", "#8794a3", "#1c2733"
_SIZE, _SMALL_SIZE = (4.7, 3.2), (3.5, 2.6)  # inches: the text stays legible at a phone's width
_MOST_VECTOR_DOTS = 400


@dataclass(frozen=True)
class Panel:
    description: str
    draw: Callable[[Axes], None]


@dataclass(frozen=True)
class Chart:
    """`text` says in plain words what the panels show."""

    text: str
    panels: Sequence[Panel]


@own_errstate()
def figure(panels: Sequence[Panel], *, small: bool = False) -> Figure:
    columns = min(len(panels), 2 if len(panels) == 4 else 3)
    rows = math.ceil(len(panels) / columns)
    width, height = _SMALL_SIZE if small or len(panels) > 1 else _SIZE
    made = Figure(figsize=(width * columns, height * rows), layout="constrained")
    for number, panel in enumerate(panels, 1):
        axes = made.add_subplot(rows, columns, number)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(color=GREY, labelcolor=INK, labelsize=9)
        axes.set_axisbelow(True)
        axes.grid(axis="y", color="#e8ecf0")
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
            axis.set_major_formatter(FuncFormatter(_tick))
        panel.draw(axes)
    return made


def image(panel: Panel, *, small: bool) -> str:
    """An SVG in a data address. Its text is left to the browser, whose fonts cover every script."""
    data = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "kembo"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure([panel], small=small).savefig(data, format="svg", dpi=180, metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(data.getvalue()).decode()


def printable(text: object, width: int) -> str:
    kept = "".join(letter if letter.isprintable() else " " for letter in str(text))
    return kept if len(kept) <= width else kept[: width - 1] + "…"


def label(axes: Axes, x: str, y: str) -> None:
    for write, text, width in ((axes.set_xlabel, x, 36), (axes.set_ylabel, y, 27)):
        write(textwrap.fill(printable(text, 2 * width - 6), width), color=INK, parse_math=False, usetex=False)


def name_options(axes: Axes, positions: Sequence[float], options: Sequence[object]) -> None:
    names = [printable(option, 18) for option in options]
    slanted = len(names) * max(map(len, names)) > 30
    angle, edge = (40, "right") if slanted else (0, "center")
    axes.set_xticks(positions, names, rotation=angle, ha=edge, parse_math=False, usetex=False)
    axes.set_xlim(min(positions) - 0.5, max(positions) + 0.5)


def log_scale(axes: Axes) -> None:
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter(FuncFormatter(_tick))
    low, high = axes.get_xlim()
    if high < 30 * low:
        axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.xaxis.set_minor_formatter(NullFormatter())


def legend(axes: Axes) -> None:
    axes.legend(
        loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, fontsize=9, borderpad=0, columnspacing=1.2
    )
    for handle in axes.get_legend().legend_handles:  # type: ignore[union-attr]
        if handle and hasattr(handle, "set_sizes"):
            handle.set_alpha(1)
            handle.set_sizes([24])


def dots(axes: Axes, x: Vector, y: Vector, *, color: str = GREY, name: str | None = None, among: int = 0) -> None:
    """Fainter and smaller the more there are, here or `among` all those on the axes."""
    count = max(among, len(x), 1)
    size, opacity = (18, 0.8) if count <= 150 else (9, 0.55) if count <= 1500 else (4, 0.3)
    axes.scatter(x, y, size, color, alpha=opacity, linewidths=0, label=name, rasterized=count > _MOST_VECTOR_DOTS)


def mark(axes: Axes, x: float, y: float) -> None:
    axes.plot([x], [y], "D", color=ORANGE, markeredgecolor="white", markersize=8, label="recommended", zorder=5)


def _tick(number: float, _: object) -> str:
    text = f"{number:,.12g}" if number == 0 or 1e-4 <= abs(number) < 1e10 else f"{number:.10g}"
    return text.replace("-", "−")
