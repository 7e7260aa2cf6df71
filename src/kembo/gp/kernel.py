"""The kernel of every Gaussian process that kembo learns. Inputs should span about 0 to 1.

    k(a, b) = matern_variance * Matern52(|(a - b) / lengthscales|)
            + linear * sum_d (a_d - 1/2)(b_d - 1/2) / lengthscale_d^2
            + curved * sum_d bends(a_d) . bends(b_d) / lengthscale_d^2
            + shared * (sum_d shapes(a_d) / lengthscale_d) . (sum_d shapes(b_d) / lengthscale_d)
            + own * [a = b]
            + level

The linear and curved parts let a few runs reveal a trend in many inputs. The shared part is one curve common to all
inputs, for when they are of a kind. The `own` part is what a setting has to itself: unlike noise, it is the same in
every run of that setting.

An input that marks an option is 0 in the runs of all the others. Its only trend is a_d b_d: the option's main effect.

The noise of two runs on one seed has the correlation seed_level + seed_shape * Matern52 (Pearce, Poloczek and Branke
2022), so that what they share cancels in their difference.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from kembo._arrays import Indices, Mask, Matrix, Vector
from kembo.gp.design import setting_keys

_WAVES = 5
_FREQUENCIES, _OWN_FREQUENCIES = 160, 32  # of a function that is drawn from the prior


def matern(a: Matrix, b: Matrix) -> tuple[Matrix, Matrix]:
    """The correlations of scaled inputs, and -6/5 of their derivative by the squared distance. It takes stacks."""
    distance = a @ (-10 * b).mT
    distance += 5 * np.vecdot(a, a)[..., None]
    distance += 5 * np.vecdot(b, b)[..., None, :]
    np.sqrt(np.abs(distance, out=distance), out=distance)
    decay = np.exp(-distance)  # the rest is done in place, since passes over a large matrix are what takes the time
    slope = distance * decay
    distance *= slope
    slope += decay
    distance /= 3
    distance += slope
    return distance, slope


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


def trend_features(level: float, weighed: Matrix, common: Matrix) -> Matrix:
    """One row a point: a constant, each input's own shapes, and each shape summed over the inputs."""
    count = weighed.shape[-1]
    own = weighed.reshape(len(weighed) * weighed.shape[1], count)
    return np.concatenate([np.full((1, count), level**0.5), own, common.sum(axis=1)]).T


@dataclass(frozen=True)
class LearnedKernel:
    """Variances are in units of `spread` squared, about the prior mean `centre`."""

    lengthscales: Vector
    matern_variance: float
    linear: float
    curved: float
    noise: float = 1.0
    centre: float = 0.0
    spread: float = 1.0
    level: float = 1.0
    shared: float = 0.0
    own: float = 0.0
    seed_level: float = 0.25  # until runs have shared seeds
    seed_shape: float = 0.25
    marks: Mask | None = None  # which inputs mark options
    slopes: Vector | float = 1.0  # multiplies the standard deviation of each input's linear part

    @property
    def local_variance(self) -> float:
        return self.matern_variance + self.own

    def scaled(self, inputs: Matrix) -> Matrix:
        return (inputs - 0.5) / self.lengthscales

    def local_part(self, a: Matrix, b: Matrix) -> Matrix:
        """The Matérn part and each setting's own, which no finite features give."""
        found = matern(self.scaled(a), self.scaled(b))[0]
        found *= self.matern_variance
        if self.own:
            found[setting_keys(a)[:, None] == setting_keys(b)] += self.own
        return found

    def weighed(self, shapes: Matrix) -> tuple[Matrix, Matrix]:
        """The shapes times their prior standard deviations: in each input's own trend, and in the shared one."""
        scaled = shapes / self.lengthscales[:, None]
        own, common = scaled * np.sqrt([self.linear] + [self.curved] * _WAVES)[:, None, None], scaled * self.shared**0.5
        if self.marks is not None and self.marks.any():
            own[1:, self.marks] = common[:, self.marks] = 0
            own[0] += (self.marks * 0.5 * self.linear**0.5 / self.lengthscales)[:, None]
            own[0] *= np.reshape(self.slopes, (-1, 1))
        return own, common

    def trends(self, inputs: Matrix) -> Matrix:
        """Features whose inner products give the rest of the kernel."""
        return trend_features(self.level, *self.weighed(trend_shapes(inputs)))

    def noise_correlation(self, correlation: Matrix, blocks: Indices) -> Matrix:
        """Between rows, given their Matérn correlation and their blocks. It takes stacks."""
        shared = (blocks[..., None] == blocks[..., None, :]) * (self.seed_level + self.seed_shape * correlation)
        return shared + (1 - self.seed_level - self.seed_shape) * np.eye(blocks.shape[-1])

    def prior_paths(self, count: int, rng: np.random.Generator) -> Callable[[Matrix], Matrix]:
        """Functions drawn from the prior, one a column, by random Fourier features (Rahimi and Recht 2007).

        What many runs leave in doubt is the rare high frequencies, so those are oversampled and weighed down. A
        setting's own effect is a wave too short for two settings to share.
        """
        places = (np.arange(_FREQUENCIES) + rng.random()) / _FREQUENCIES
        speeds = np.r_[np.sqrt(5 / chdtri(5, 1 - places**3 - 1e-14)), np.full(_OWN_FREQUENCIES, 1e3)]
        frequencies = rng.normal(size=(len(self.lengthscales), len(speeds))) * speeds
        shares = np.r_[
            self.matern_variance * places**2 / (places @ places), [self.own / _OWN_FREQUENCIES] * _OWN_FREQUENCIES
        ]
        waves = np.sqrt(shares)[:, None] * rng.normal(size=(2, len(speeds), count))
        slopes = rng.normal(size=(self.trends(frequencies.T[:1]).shape[1], count))

        def paths(inputs: Matrix) -> Matrix:
            phases = self.scaled(inputs) @ frequencies
            phases[:, _FREQUENCIES:] = np.outer(setting_keys(inputs) % 65521, frequencies[0, _FREQUENCIES:]) % (
                2 * np.pi
            )
            phases = phases.astype(np.float32)  # whose sines take a tenth of the time
            return np.cos(phases) @ waves[0] + np.sin(phases) @ waves[1] + self.trends(inputs) @ slopes

        return paths
