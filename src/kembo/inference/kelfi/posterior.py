"""A posterior with KELFI's closed forms."""

from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo._checks import whole_number
from kembo.inference.kelfi.forms import KernelMeans
from kembo.inference.method import Problem
from kembo.inference.posterior import Posterior
from kembo.inference.sampling import whole_prior
from kembo.study.recommendation import Prediction

if TYPE_CHECKING:
    import pandas as pd


class Band(Protocol):
    """A confidence band for the likelihood, as a share of the largest that it could be."""

    @property
    def level(self) -> float: ...

    @property
    def certified(self) -> bool: ...

    def radius(self, scores: Matrix) -> Vector: ...


class KELFIPosterior(Posterior):
    """The kernel means likelihood can be negative. `sample` and `log_density` take it as zero there."""

    def __init__(self, problem: Problem, model: KernelMeans, band: Band | None = None) -> None:
        if not model.marginal > 0:
            raise ValueError(
                "KELFI's marginal likelihood is not positive, so there is no posterior; "
                "use a wider bandwidth or a larger ridge"
            )
        model.release()
        self._model, self._band = model, band
        super().__init__(problem, self._positive_part, whole_prior(len(problem.prior.names)))

    @property
    def log_marginal_likelihood(self) -> float:
        return float(self._model.log_unit + np.log(self._model.marginal))

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """The arguments of a `KELFI` that would give this fit without learning anything."""
        return {
            "bandwidth": dict(zip(self._problem.observed, self._model.bandwidths.tolist(), strict=True)),
            "lengthscale": dict(zip(self._prior.names, self._model.lengthscales.tolist(), strict=True)),
            "ridge": float(self._model.ridge / len(self._model.scores)),
        }

    def likelihood(self, rows: Any) -> Vector:
        """The estimated density of the observed statistics, smoothed by the bandwidth, at each row."""
        return np.exp(self._model.log_unit) * self._model.likelihood(self._scores(rows))

    def likelihood_interval(self, rows: Any) -> Prediction:
        """The likelihood with its confidence band (Chowdhury et al. 2020, eq. 19). Only `ActiveKELFI` has one."""
        if self._band is None:
            raise ValueError("the likelihood's interval needs constants fixed in advance; use method=ActiveKELFI(...)")
        estimate, radius = self.likelihood(rows), np.exp(self._model.log_peak) * self._band.radius(self._scores(rows))
        return Prediction(
            estimate=estimate,
            lower=estimate - radius,
            upper=estimate + radius,
            kind="certified" if self._band.certified else "uncertified",
            level=self._band.level,
        )

    def embedding(self, rows: Any) -> Vector:
        """The posterior's kernel mean embedding at each row."""
        return self._model.embedding(self._scores(rows))

    def herd(self, n: int, *, candidates: Any = None) -> "pd.DataFrame":
        """`n` equally weighted super-samples, which often repeat. They are rows of `candidates`, or prior draws."""
        scores = self._prior.design(4096, self._problem.rng()) if candidates is None else self._scores(candidates)
        if not len(scores):
            raise ValueError("candidates must hold at least one row")
        return self._frame(self._prior.values(self._model.herd(scores, whole_number(n, "n", at_least=0))))

    def _scores(self, rows: Any) -> Matrix:
        values = self._values(rows)
        if not (allowed := self._prior.allows(values)).all():
            raise ValueError(f"row {allowed.argmin()} lies outside the prior's support, where KELFI has no estimate")
        return self._prior.scores(values)

    def _positive_part(self, scores: Matrix) -> Vector:
        with np.errstate(divide="ignore"):
            return np.log(np.maximum(self._model.likelihood(scores), 0))
