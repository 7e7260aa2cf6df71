"""Where a search stands: which of the tried settings lead, and what a new one has to beat."""

import numpy as np

from kembo._arrays import Matrix
from kembo.policies.adaptive.margins import PRICE, surety
from kembo.policies.adaptive.outlook import Outlook
from kembo.policies.fronts import corner_of, undominated
from kembo.policies.problem import Given

MOST_RANKED = 500  # of the latest, and as many of the earlier, which bounds the cost of a proposal


class Standing:
    """`ranked` holds the tried points, the best first, and `hopes` the same by their worth under the limits.

    `proven` says whether one is known to meet the limits. `fallback` is the first goal's worth where a limit is broken.
    A promising run under way must be beaten too, or a batch would crowd round it, so it may be the `incumbent`.
    """

    def __init__(self, outlook: Outlook, given: Given, tried: Matrix, running: Matrix) -> None:
        tried = np.vstack([tried[: -MOST_RANKED : max(1, len(tried) // MOST_RANKED)], tried[-MOST_RANKED:]])
        points = np.vstack([tried, running])
        means, deviations, log_feasible = outlook.glance(points, given.context)
        allowed, shortfall = given.space.contains(points), surety(log_feasible)
        cautious = (means - deviations)[: len(tried), 0]
        order = np.lexsort([-cautious, -shortfall[: len(tried)], ~allowed[: len(tried)]])
        counted = allowed | ~allowed.any()
        proven = np.flatnonzero((shortfall == 0) & counted)
        self.proven, self.worst = len(proven) > 0, means.min(axis=0)
        if self.proven and means.shape[1] > 1:
            front = proven[undominated(means[proven])]
            self.front, self.corner = means[front], corner_of(means, means[front])
            order = np.r_[np.random.default_rng(len(points)).permutation(front), order]
        rivals = np.r_[order[0], proven[proven >= len(tried)]]
        self.ranked, self.incumbent = (
            points[order],
            points[rivals[np.lexsort([-means[rivals, 0], -shortfall[rivals]])[0]]],
        )
        chances = np.exp(log_feasible) * counted
        self.fallback = float(means[proven, 0].max(initial=self.worst[0])) - PRICE
        self.hopes = points[np.argsort((self.fallback - means[:, 0]) * chances, kind="stable")]
