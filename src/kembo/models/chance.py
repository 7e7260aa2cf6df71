"""The chance that a run falls in one part of an output, or fails."""

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri

from kembo._arrays import Mask, Matrix
from kembo.gp.bounds import Classifier
from kembo.gp.design import Design
from kembo.gp.priors import KernelPrior
from kembo.gp.process import DRAWS, Belief, Learner
from kembo.models.settings import Settings


class Chance:
    """Its latent is the chance's probit. If every run agrees, it is a standard normal that gives a beta instead.

    An event `may_be_determined` if it could be a matter of the setting alone, as a crash often is. It is taken to be
    so if a boundary separates the runs that had it from those that did not.
    """

    def __init__(
        self,
        learner: Learner,
        name: str,
        design: Design,
        events: Mask,
        prior: KernelPrior,
        settings: Settings,
        *,
        may_be_determined: bool = False,
    ) -> None:
        self._count, self._always, self._unseen = len(events), bool(events.all()), settings.unseen_events / len(events)
        self.classifier = Classifier(learner, name, design, events, prior) if np.ptp(events.astype(int)) else None
        self.determined = False
        if self.classifier and may_be_determined and not np.any(design.averages(events.astype(float)) % 1):
            wrong = (self.classifier.base + self.classifier.process.regression.fitted > 0) != events
            self.determined = bool(wrong.sum() <= settings.misplaced * min(events.sum(), (~events).sum()) > 0.5)

    @property
    def left_out(self) -> Matrix:
        """The latent's mean and variance at each run, as the other runs give them."""
        if self.classifier is None:
            return np.array([[0.0], [1.0]])
        return self.classifier.process.left_out + np.array([[self.classifier.base], [0]])

    def believe(self, inputs: Matrix, anchors: int) -> Belief:
        if self.classifier is None:
            ones = np.ones(len(inputs))
            return Belief(0 * ones, ones, np.ones((anchors, len(inputs))), self._count * ones)
        belief = self.classifier.believe(inputs, anchors)
        return belief.times(0)._replace(mean=belief.mean) if self.determined else belief

    def draws(self, inputs: Matrix) -> Matrix:
        if self.classifier and not self.determined:
            return self.classifier.draws(inputs)
        belief = self.believe(inputs, 0)
        scores = np.random.default_rng(0).permutation(ndtri((np.arange(DRAWS) + 0.5) / DRAWS))
        return belief.mean + np.outer(scores, np.sqrt(belief.variance))

    def of(self, latents: Matrix) -> Matrix:
        """An event that happens in some places may be impossible in others, so a chance too small to show is none."""
        if self.classifier is None:
            other = -np.expm1(log_ndtr(-latents) / (self._count + 1))
            other *= other >= self._unseen
            return 1 - other if self._always else other
        if self.determined:
            return (latents > 0).astype(float)
        chances = ndtr(latents)
        return np.where(np.minimum(chances, 1 - chances) < self._unseen, chances.round(), chances)
