"""The pair plot."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from kembo._notebook import ShownFigure

_BINS = 40


def pair_plot(table: pd.DataFrame, logarithmic: Collection[str], truth: Mapping[str, float]) -> Figure:
    """Histograms on the diagonal, and each pair's draws below it."""
    names, draws, size = list(table), table.to_numpy(dtype=float), table.shape[1]
    figure = ShownFigure(figsize=(1.2 + 1.8 * size, 1 + 1.8 * size), layout="constrained")
    grid = figure.subplots(size, size, squeeze=False, sharex="col")
    edges, scales = [], []
    for name, values in zip(names, draws.T, strict=True):
        ends = [*np.quantile(values, [0.001, 0.999]), *([truth[name]] if name in truth else [])]
        log = name in logarithmic and 0 < 10 * min(ends) < max(ends)  # within a decade there are no round ticks to show
        if table[name].dtype.kind == "i":
            step = np.ceil((max(ends) - min(ends) + 1) / _BINS)
            edges.append(np.arange(np.floor(min(ends)) - 0.5, np.ceil(max(ends)) + 0.5 + step, step))
        else:
            edges.append((np.geomspace if log else np.linspace)(min(ends), max(ends), _BINS + 1))
        scales.append("log" if log else "linear")
    for row, column in np.ndindex(size, size):
        axes: Axes = grid.item(row, column)
        if column > row:
            axes.remove()
            continue
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_xscale(scales[column])
        axes.tick_params(which="minor", labelbottom=False, labelleft=False)
        if row == column:
            axes.hist(draws[:, row], bins=edges[row].tolist(), color="tab:blue")
            axes.set_yticks([])
        else:
            axes.scatter(draws[:, column], draws[:, row], s=3, alpha=0.25, linewidths=0, rasterized=True)
            axes.set_yscale(scales[row])
            axes.set_ylim(edges[row][0], edges[row][-1])
            axes.tick_params(labelleft=column == 0)
            if names[row] in truth:
                axes.axhline(truth[names[row]], color="tab:orange", linewidth=1)
            if column == 0:
                axes.set_ylabel(names[row], parse_math=False)
        axes.set_xlim(edges[column][0], edges[column][-1])
        if names[column] in truth:
            axes.axvline(truth[names[column]], color="tab:orange", linewidth=1)
        if row == size - 1:
            axes.set_xlabel(names[column], parse_math=False)
    return figure
