"""Round numbers along an axis, as many as there is room to write out in full."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axis import Axis, XAxis
from matplotlib.ticker import FuncFormatter, Locator, MaxNLocator, NullLocator

from kembo._arrays import Vector

_MOST, _FEWEST_ON_A_LOG_SCALE = 7, 3
_DIGIT = 0.075  # inches
_IN_A_DECADE = ((1, 2, 3, 5, 7), (1, 2, 5), (1, 3))


def number_axis(axis: Axis, *, whole: bool = False, log: bool = False, percent: bool = False) -> None:
    """Call it after setting the axis's scale, which resets its ticks."""
    axis.set_major_locator(_Ticks(whole, log))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda number, _: f"{_text(100 * number)}%" if percent else _text(number)))


def _text(number: float) -> str:
    text = f"{number + 0.0:,.14g}" if number == 0 or 1e-4 <= abs(number) < 1e13 else f"{number:.14g}"
    return text.replace("-", "−")


class _Ticks(Locator):
    def __init__(self, whole: bool, log: bool) -> None:
        self._whole, self._log = whole, log

    def __call__(self) -> Sequence[float]:
        assert self.axis is not None
        return self.tick_values(*sorted(self.axis.get_view_interval()))

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        choices = [*_logarithmic(vmin, vmax)] if self._log and vmin > 0 else []
        for bins in range(5, 0, -1):
            locator = MaxNLocator(bins, steps=[1, 2, 5, 10], integer=self._whole, min_n_ticks=min(bins, 3))
            choices.append(np.asarray(locator.tick_values(vmin, vmax)))
        choices = [ticks[(vmin <= ticks) & (ticks <= vmax) & ~(self._whole & (ticks % 1 != 0))] for ticks in choices]
        return next((ticks for ticks in choices if self._fit(ticks, vmin, vmax)), choices[-1][:1]).tolist()

    def _fit(self, ticks: Vector, low: float, high: float) -> bool:
        if not (isinstance(self.axis, XAxis) and 1 < len(ticks) <= _MOST):
            return 0 < len(ticks) <= _MOST
        places = np.log([low, *ticks, high]) if self._log and low > 0 else np.array([low, *ticks, high])
        inches = self.axis.axes.bbox.width / self.axis.axes.figure.dpi
        letters = np.array([len(_text(tick)) + 1.5 for tick in ticks])
        gaps = inches * np.diff(places[1:-1]) / np.ptp(places)
        return bool(np.all(gaps >= _DIGIT * (letters[1:] + letters[:-1]) / 2))


def _logarithmic(low: float, high: float) -> Iterator[Vector]:
    """From the densest choice to the sparsest."""
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    choices = [[f"{digit}e{power}" for power in powers for digit in digits] for digits in _IN_A_DECADE]
    choices += [[f"1e{power}" for power in powers if not power % stride] for stride in range(1, len(powers))]
    for choice in choices:
        ticks = np.array(choice, dtype=float)
        if np.count_nonzero((low <= ticks) & (ticks <= high)) >= _FEWEST_ON_A_LOG_SCALE:
            yield ticks
