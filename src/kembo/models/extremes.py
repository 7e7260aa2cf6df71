"""Results that a location and a scale cannot describe: sentinels, and values far beyond the rest."""

import numpy as np

from kembo._arrays import Mask, Vector

_SENTINEL, _SENTINEL_GAP = 1e20, 1e12  # no result is this large and also so many times the rest
# Times the spread of the rest. Beside the first, a regression or a plot would show them as flat. Results of about one
# size, such as a penalty or a crash code, need only the second.
_FAR, _FAR_IF_ALIKE, _ALIKE = 1e4, 10.0, 1.3
_FEWEST_FOR_A_GAP = 6


def sentinels(values: Vector) -> Mask:
    """Which values, such as 1e50, can only mean that the run gave no result."""
    sizes = np.abs(values)
    if not np.any(sizes >= _SENTINEL):
        return np.zeros(len(sizes), dtype=bool)
    ordered = np.sort(sizes[~np.isnan(sizes)])
    gaps = np.flatnonzero(
        (ordered[1:] >= _SENTINEL) & (ordered[1:] / _SENTINEL_GAP > ordered[:-1]) & (ordered[:-1] > 0)
    )
    return sizes > ordered[gaps[0]] if len(gaps) else np.zeros(len(sizes), dtype=bool)


def off_the_chart(values: Vector) -> Mask:
    """Which values dwarf the differences between all the others."""
    found = sentinels(values)
    if (~found).sum() < _FEWEST_FOR_A_GAP:
        return found
    sizes = np.abs(values / 2 - np.quantile(values[~found], 0.5, method="lower") / 2)
    ordered = np.sort(sizes[~found])[(~found).sum() // 2 :]
    below, above = ordered[:-1], ordered[1:]
    alike = (above * _ALIKE > ordered[-1]) & (np.arange(len(above)) < len(above) - 1)
    gaps = np.flatnonzero((below > 0) & (above / np.where(alike, _FAR_IF_ALIKE, _FAR) > below))
    return found | (sizes > below[gaps[-1]]) if len(gaps) else found


def standardised(values: Vector, *, otherwise: float = 1.0) -> tuple[Vector, float, float]:
    """The values in standard units, with their centre and spread, which is `otherwise` if they are equal."""
    centre, span = float(np.median(values)), float(np.ptp(values))
    spread = span * float(np.std((values - centre) / span)) if span else otherwise
    return (values - centre) / spread, centre, spread
