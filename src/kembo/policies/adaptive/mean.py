"""Models of the mean, and of the mean less a multiple of the variance."""

import numpy as np

from kembo._arrays import Matrix, Vector
from kembo.embedding.centred import Kernels
from kembo.embedding.learning import KernelPrior
from kembo.policies.adaptive.belief import Belief, believe
from kembo.policies.adaptive.scales import embed, fit_sizes
from kembo.policies.adaptive.state import through_state

# A short lengthscale and weak trends: a kernel that starts out smooth writes off regions that it has barely seen.
_PRIOR = KernelPrior(
    lengthscale=(0.2, 0.7), rough=(1, 1), linear=(0.06, 1.5), curved=(0.03, 2), noise=(0.05, 1.1), shared=(0.1, 2)
)


class MeanModel:
    """The reward regressed on the controls, blended with its estimate through the state, if there is one."""

    def __init__(self, kernels: Kernels, controls: Matrix, rewards: Vector, states: Matrix) -> None:
        self.direct = embed(kernels, "reward", controls, rewards, prior=_PRIOR)
        self._through, self.weight = None, 0.0
        if kernels.learned.get("state weight") != 0:
            self._through = through_state(kernels, controls, rewards, states)
            self.weight = kernels.once("state weight", self._weigh)

    def _weigh(self) -> float:
        """The blend that predicts held-out runs best. Where the runs cannot tell, the state is trusted."""
        if self._through is None:
            return 0.0
        direct, (rows, through) = self.direct.location, self._through.held_out()
        deviation = np.sqrt(direct.noise + direct.held_out_variance)[rows]
        lead = (through - direct.held_out[rows]) / deviation
        error = (direct.targets - direct.held_out)[rows] / deviation
        return float(np.clip((lead @ error + 4) / (lead @ lead + 4), 0, 1))

    def search(self, controls: Matrix, awaited: int) -> Belief:
        belief = believe(self.direct.location, controls, awaited, self.direct.scale(controls) ** 2)
        if self._through is None or not self.weight:
            return belief
        return belief.blend(self._through.believe(controls, awaited), self.weight)

    def report(self, controls: Matrix) -> Belief:
        return self.search(controls, 0)

    def draws(self, control: Matrix) -> Vector:
        residuals = self.direct.residuals
        return self.report(control).mean + self.direct.scale(control) * (residuals - residuals.mean())


class MeanVarianceModel:
    """The variance has its own regression, on squared errors, so that rare large ones count in full."""

    def __init__(self, kernels: Kernels, controls: Matrix, mean: MeanModel, aversion: float) -> None:
        fit = mean.direct.location
        squares = (fit.targets - fit.held_out) ** 2 * fit.noise / (fit.noise + fit.held_out_variance)
        self._mean, self._aversion, self.draws = mean, aversion, mean.draws
        self._variance = fit_sizes(kernels, "variance", controls, squares, variation=2.0)

    def search(self, controls: Matrix, awaited: int) -> Belief:
        logs = believe(self._variance.logs, controls, awaited)
        return self._mean.search(controls, awaited) + self._variance.guarded(logs, -self._aversion)

    def report(self, controls: Matrix) -> Belief:
        logs = believe(self._variance.logs, controls, 0)
        return self._mean.report(controls) + self._variance.expected(logs, -self._aversion)
