"""Keep an optimistic rule away from settings that give no result, where its estimate would stay at the prior."""

import numpy as np
from scipy.spatial.distance import cdist

from kembo._arrays import Mask, Matrix
from kembo.embedding.smoother import with_room
from kembo.policies.certified.model import Controls
from kembo.runs.history import History, Status


class Failures:
    """A point is barred if the nearest tried setting has failed more often than it has succeeded.

    So is an untried point very near such a setting. The setting itself gets one more try, in case it was bad luck.
    """

    def __init__(self, controls: Controls, history: History) -> None:
        self.ids: set[int] = set()
        self._controls, self._history = controls, history
        self._read = 0
        self._row_of: dict[bytes, int] = {}
        self._points = np.zeros((0, controls.natural.shape[1]))
        self._excess = np.zeros(0)  # failures less successes

    def barred(self, natural: Matrix) -> Mask:
        self._count()
        scale, tried = self._controls.rule.control_kernel._scale, len(self._row_of)
        points, excess, queries = scale(self._points[:tried]), self._excess[:tried], scale(natural)
        once, twice, sound = (
            cdist(queries, points[which]).min(axis=1, initial=np.inf) for which in (excess == 1, excess > 1, excess < 1)
        )
        # Without a margin, the rule could bisect the edge of a failing region for ever.
        margin = 0.05 * min(float(np.linalg.norm(np.ptp(points, axis=0))), 2)
        return (np.minimum(once, twice) < np.maximum(sound, margin)) & (once > 0) & (sound > 0)

    def _count(self) -> None:
        history = self._history
        for id in history.resolved[self._read :]:
            if history.status[id] != Status.CANCELLED:
                point = self._controls.locate(history.points[id])[0]
                row = self._row_of.setdefault(point.tobytes(), len(self._row_of))
                self._points, self._excess = with_room(self._points, row + 1), with_room(self._excess, row + 1)
                self._points[row] = point
                self._excess[row] += 1 if id in self.ids else -1
            self._read += 1
