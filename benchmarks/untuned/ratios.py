"""Ratios of mean regrets, with percentile bootstrap intervals over the repeats."""

from collections.abc import Sequence
from dataclasses import dataclass

import neighbours  # noqa: F401
import numpy as np
from league import FLOOR

RESAMPLES = 4000


@dataclass(frozen=True)
class Ratio:
    estimate: float
    resampled: np.ndarray

    def __str__(self) -> str:
        lower, upper = np.quantile(self.resampled, [0.05, 0.95])
        return f"{self.estimate:.2f} [{lower:.2f}, {upper:.2f}]"


def ratio_to_best(regrets: Sequence[float], others: Sequence[Sequence[float]], rng: np.random.Generator) -> Ratio:
    """(mean regret + FLOOR) / (the least of the others' mean regrets + FLOOR).

    Each method is resampled on its own, so their repeats need not match. The best of the others is chosen afresh
    in each resample.
    """

    def means(sample: Sequence[float]) -> np.ndarray:
        return rng.choice(sample, (RESAMPLES, len(sample))).mean(axis=1)

    estimate = (np.mean(regrets) + FLOOR) / (min(np.mean(other) for other in others) + FLOOR)
    resampled = (means(regrets) + FLOOR) / (np.min([means(other) for other in others], axis=0) + FLOOR)
    return Ratio(float(estimate), resampled)


def geometric_mean(ratios: Sequence[Ratio]) -> Ratio:
    """Its interval is for these problems: it does not allow for the choice of problems."""
    estimate = np.exp(np.mean(np.log([ratio.estimate for ratio in ratios])))
    return Ratio(float(estimate), np.exp(np.mean(np.log([ratio.resampled for ratio in ratios]), axis=0)))
