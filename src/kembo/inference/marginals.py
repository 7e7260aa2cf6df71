"""One parameter's posterior: its peaks, and whether it differs from its prior."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kembo._arrays import Vector
from kembo.findings.posterior import ParameterEstimate, Peak
from kembo.findings.words import number
from kembo.inference.diagnostics import Note

_WINDOW = 0.025  # of the draws, over which a density is taken. No smaller peak is seen
_DEPTH = 3.0  # times as dense as the valley between them, for two peaks to count as two
_UNMOVED = 0.1  # Kuiper's distance from the prior. A normal that loses a fifth of its sd moves as far


@dataclass(frozen=True, eq=False)
class Marginal:
    """Draws of one parameter, from the posterior and from the prior."""

    name: str
    draws: Vector
    prior: Vector
    whole: bool
    log: bool

    def described(self, level: float) -> ParameterEstimate:
        def figures(draws: Vector) -> list[float]:
            shares = [(1 - level) / 2, 0.5, (1 + level) / 2]
            ends = np.quantile(draws, shares, method="inverted_cdf" if self.whole else "linear")
            return np.r_[draws.mean(), draws.std(), ends].tolist()

        peaks = tuple(Peak(len(each) / len(self.draws), *figures(each)) for each in self.peaks)
        mean, sd, lower, median, upper = figures(self.draws)
        return ParameterEstimate(mean, sd, lower, median, upper, self.is_fixed, self.whole, self.is_informed, peaks)

    @property
    def is_fixed(self) -> bool:
        return bool(np.ptp(np.r_[self.draws, self.prior]) == 0)

    @cached_property
    def peaks(self) -> list[Vector]:
        """The draws of each, from the lowest values to the highest."""
        draws, levels = np.sort(self.draws), np.unique(np.r_[self.prior, self.draws])
        if len(np.unique(self.prior)) < len(self.prior) / 2:  # discrete: each value fills a cell of its own
            cells, firsts, counts = np.unique(np.searchsorted(levels, draws), return_index=True, return_counts=True)
            places = np.repeat(cells, counts) + (np.arange(len(draws)) - firsts.repeat(counts)) / counts.repeat(counts)
        else:
            places = np.log(draws) if self.log else draws
        reach = int(_WINDOW * len(draws) / 2)
        densities = 1 / (places[2 * reach :] - places[: -2 * reach] + 1e-300)
        cuts = []
        for start in _valleys(densities, 0):
            widest = start + int(np.argmax(np.diff(places[start : start + 2 * reach + 1])))
            cuts.append(np.searchsorted(draws, draws[widest], side="right"))
        return [each for each in np.split(draws, sorted(cuts)) if len(each)]

    @property
    def is_informed(self) -> bool:
        """Whether some interval has gained or lost a noticeable share of the probability."""
        places = np.r_[self.draws, self.prior]
        after, before = (np.searchsorted(np.sort(each), places) / len(each) for each in (self.draws, self.prior))
        return bool(np.ptp(after - before) > _UNMOVED)


def _valleys(densities: Vector, offset: int) -> Iterator[int]:
    """The deepest valley, against the lower of the highest points on its two sides; then those within each side."""
    sides = np.minimum(np.maximum.accumulate(densities), np.maximum.accumulate(densities[::-1])[::-1])
    deepest = int(np.argmax(sides / densities))
    if sides[deepest] > _DEPTH * densities[deepest]:
        yield offset + deepest
        yield from _valleys(densities[:deepest], offset)
        yield from _valleys(densities[deepest + 1 :], offset + deepest + 1)


def marginal_notes(marginals: list[Marginal]) -> Iterator[Note]:
    for each in marginals:
        if len(each.peaks) > 1:
            peaks = each.described(0.9).peaks
            places = ", ".join(f"{at.share:.0%} near {number(at.median, at.upper - at.lower)}" for at in peaks)
            text = f"the posterior of {each.name!r} has {len(peaks)} peaks ({places}), so no one mean describes it"
            yield Note(text, serious=False)
    if silent := [repr(each.name) for each in marginals if not each.is_fixed and not each.is_informed]:
        which = f"{silent[0]} on its own: its" if len(silent) == 1 else f"{', '.join(silent)}, taken one by one: each"
        yield Note(
            f"the data say little or nothing about {which} posterior is much the same as its prior", serious=False
        )
