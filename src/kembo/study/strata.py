"""Fresh runs by scenario: what each counts for, and how they are resampled (Cochran 1977, chapter 5)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from kembo._arrays import Indices, Mask, Matrix, Vector

_LEAST_CONCENTRATION = 0.05


@dataclass(frozen=True)
class Strata:
    """A scenario with several rows is a stratum. The others form one between them, and stand for any that have none."""

    scenario: Indices  # of each row
    weights: Vector  # of each scenario
    shares: Vector  # of the runs that were planned for each

    @classmethod
    def one(cls, count: int) -> Self:
        return cls(np.zeros(count, dtype=np.intp), np.ones(1), np.ones(1))

    def __getitem__(self, rows: Mask) -> Self:
        return replace(self, scenario=self.scenario[rows])

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.scenario, minlength=len(self.weights))

    @property
    def unmet(self) -> Mask:
        """The scenarios that count, and have no row."""
        return (self.counts == 0) & (self.weights > 0)

    @property
    def is_representative(self) -> bool:
        return not self.unmet.any() or np.sum((self.counts == 1) & (self.weights > 0)) > 1

    @cached_property
    def masses(self) -> Vector:
        """The weight of each row. They add up to 1."""
        each, lone = self.weights / np.maximum(self.counts, 1), self.counts == 1
        if self.unmet.any() and self.weights[lone].any():  # they are a sample of the scenarios, drawn by their shares
            sampled = self.weights[lone] / np.maximum(self.shares[lone], 1e-12)
            each[lone] = sampled / sampled.sum() * self.weights[self.counts <= 1].sum()
        masses = each[self.scenario] + 1e-100
        return masses / masses.sum()

    @property
    def is_even(self) -> bool:
        return bool(np.ptp(self.masses) < 1e-12)

    @cached_property
    def stratum(self) -> Indices:
        """Of each row. One row alone shows no spread, so it joins the smallest stratum."""
        several = self.counts > 1
        home = np.argmin(np.where(several, self.counts, np.inf)) if np.sum(self.counts == 1) == 1 else -1
        return np.unique(np.where(several[self.scenario], self.scenario, home), return_inverse=True)[1]

    def pooled(self) -> "Strata":
        """The same masses in one stratum, as if each run's scenario had been left to chance."""
        return Strata(np.arange(len(self.masses)), self.masses, self.masses)

    def reweighed(self, factors: Matrix) -> Matrix:
        """The masses times each row of factors, with every stratum's total kept."""
        found = factors * self.masses
        for stratum in range(self.stratum.max() + 1):
            own = self.stratum == stratum
            found[:, own] *= self.masses[own].sum() / found[:, own].sum(axis=1, keepdims=True)
        return found

    @property
    def concentrations(self) -> Vector:
        """Of the Bayesian bootstrap. At 1 each, it would understate the variance of every small stratum."""
        sizes = np.bincount(self.stratum)[self.stratum]
        return np.maximum(1 - (2 / sizes - 2 / len(sizes)), _LEAST_CONCENTRATION)

    def residuals(self, values: Vector) -> Vector:
        """Their distances from their strata's lower medians."""
        strata = range(self.stratum.max() + 1)
        usual = [np.quantile(values[self.stratum == each], 0.5, method="lower") for each in strata]
        return values - np.array(usual)[self.stratum]

    def effective_runs(self, values: Vector) -> float:
        """One more than the degrees of freedom of their mean's variance (Satterthwaite 1946)."""
        sizes = np.bincount(self.stratum)
        errors = self.masses * (values - (np.bincount(self.stratum, values) / sizes)[self.stratum])
        parts = np.bincount(self.stratum, (errors / (np.abs(errors).max() or 1.0)) ** 2) * sizes / (sizes - 1) + 1e-100
        return round(1 + float(parts.sum() ** 2 / np.sum(parts**2 / (sizes - 1))), 6)
