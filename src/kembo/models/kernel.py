"""The kernel of every Gaussian process that kembo learns.

    k(a, b) = matern_variance * Matern52(|(a - b) / lengthscales|)
            + linear * sum_d (a_d - 1/2)(b_d - 1/2) / lengthscale_d^2
            + curved * sum_d bends(a_d) . bends(b_d) / lengthscale_d^2
            + shared * (sum_d shapes(a_d) / lengthscale_d) . (sum_d shapes(b_d) / lengthscale_d)
            + own * [a = b]
            + level

Inputs should span about 0 to 1. The linear and curved parts let a few runs reveal a trend in many inputs.
The shared part is one line and bend common to all inputs, for when they are of a kind. The `own` part is what a
setting has to itself: unlike noise, it is the same in every run of that setting.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist

from kembo._arrays import Mask, Matrix, Vector

_WAVES = 5
SAME = 1e-4  # inputs that round to the same multiple of this are equal


def same_setting(a: Matrix, b: Matrix) -> Mask:
    """Whether each row of `a` equals each of `b`. Mere nearness is not transitive, so it would make no kernel."""
    return cdist((a / SAME).round(), (b / SAME).round(), "chebyshev") == 0


def matern_distances(a: Matrix, b: Matrix) -> tuple[Matrix, Matrix]:
    """sqrt(5) times the distances, and the exponential of minus that."""
    left, right = np.ones((len(a), a.shape[1] + 2)), np.ones((a.shape[1] + 2, len(b)))
    left[:, :-2], left[:, -2] = a, 5 * np.einsum("ij,ij->i", a, a)
    right[:-2], right[-1] = -10 * b.T, 5 * np.einsum("ij,ij->i", b, b)
    distance = left @ right  # one product, since passes over a large matrix are what takes the time
    np.sqrt(np.abs(distance, out=distance), out=distance)
    decay = np.negative(distance)
    return distance, np.exp(decay, out=decay)


def trend_shapes(inputs: Matrix) -> Matrix:
    """A line, a parabola and a few fading waves in each input, indexed by (shape, input, point)."""
    shapes = np.empty((_WAVES + 1, *inputs.T.shape))
    shapes[0] = 1
    shapes[1] = np.cos(np.pi * inputs.T)
    double = 2 * shapes[1]
    for order in range(2, _WAVES + 1):
        shapes[order] = double * shapes[order - 1] - shapes[order - 2]
    shapes[2:] /= np.arange(2, _WAVES + 1)[:, None, None] ** 2
    shapes[0] = inputs.T - 0.5
    shapes[1] = 4 * shapes[0] ** 2 - 1 / 3
    return shapes


def weighed_shapes(shapes: Matrix, lengthscales: Vector, linear: float, curved: float) -> Matrix:
    return shapes * (np.sqrt([linear] + [curved] * _WAVES)[:, None] / lengthscales)[:, :, None]


def trend_features(weighed: Matrix, common: Matrix) -> Matrix:
    """One row a point: a constant, each input's own shapes, and each shape summed over the inputs."""
    count = weighed.shape[-1]
    own = weighed.reshape(len(weighed) * weighed.shape[1], count)
    return np.concatenate([np.ones((1, count)), own, common.sum(axis=1)]).T


@dataclass(frozen=True)
class LearnedKernel:
    """Variances are in units of `spread` squared, about the prior mean `centre`."""

    lengthscales: Vector
    matern_variance: float
    linear: float
    curved: float
    noise: float
    centre: float
    spread: float
    shared: float = 0.0
    own: float = 0.0

    @property
    def local_variance(self) -> float:
        """That of the part which `local_part` gives."""
        return self.matern_variance + self.own

    def local_part(self, a: Matrix, b: Matrix) -> Matrix:
        """The Matérn part and each setting's own, which no finite features give."""
        distance, decay = matern_distances((a - 0.5) / self.lengthscales, (b - 0.5) / self.lengthscales)
        distance += 1.5  # 1 + r + r^2 / 3 = ((r + 1.5)^2 + 0.75) / 3, which needs no more memory
        distance *= distance
        distance += 0.75
        decay *= distance
        decay *= self.matern_variance / 3
        return decay + self.own * same_setting(a, b) if self.own else decay

    def trends(self, inputs: Matrix) -> Matrix:
        """Features whose inner products give the rest of the kernel."""
        return self.trends_of(trend_shapes(inputs))

    def trends_of(self, shapes: Matrix) -> Matrix:
        own = weighed_shapes(shapes, self.lengthscales, self.linear, self.curved)
        return trend_features(own, weighed_shapes(shapes, self.lengthscales, self.shared, self.shared))
