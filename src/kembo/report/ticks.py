"""Round numbers along an axis, as many as there is room to write out in full."""

from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator


def number_axis(axis: Axis, *, whole: bool = False, log: bool = False, percent: bool = False, room: int = 30) -> None:
    """Call it after drawing, and after setting the axis's scale, which resets its ticks. `room` is in letters."""

    def text(number: float, _: object = None) -> str:
        return f"{100 * number:z.12g}%" if percent else f"{number:z,.13g}".replace("-", "−")

    low, high = sorted(axis.get_view_interval())
    longest = max(len(text(tick)) for tick in MaxNLocator(5).tick_values(low, high))
    bins = min(max(room // (longest + 1), 1), 5) if isinstance(axis, XAxis) else 5
    if log and high > 10 * low:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 200 * low else (1,), numticks=bins + 2))
    else:
        axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1 if whole else 2))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(text))
