"""Every prior on a kernel. Each belief is log-normal, and given as (median, sd of the logarithm)."""

from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from kembo._arrays import Block, Indices, Layout, Mask, Vector

LogNormal: TypeAlias = tuple[float, float]


class BlockPrior(NamedTuple):
    """The lengthscales of a choice's columns move together. Free ones would fit a few runs exactly, and be sure."""

    ratio: float  # of their median to a range's
    together: float  # the sd of the logarithm that they share
    apart: float  # and that of each one's own
    slope: float  # the sd of their linear parts over a range's, where `main_effects` are looked for


# With descriptors, the runs decide how much they explain: either block can fade, and leave the other.
BLOCKS: dict[Block, BlockPrior] = {
    "options": BlockPrior(1.3, 0.4, 0.3, 3),
    "descriptors": BlockPrior(2.5, 0.7, 0.5, 6),
    "rest": BlockPrior(1.5, 0.5, 0.3, 3),
}


class InputPrior(NamedTuple):
    """For each input: its block's number, its log lengthscale's median and two sds, and its part in the trends."""

    block: Indices
    median: Vector
    together: Vector
    apart: Vector
    marks: Mask
    slopes: Vector


@dataclass(frozen=True)
class KernelPrior:
    """Variances refer to the centre and spread in `fixed_units`, or else to the targets' own.

    Without `noise`, the runs' variances are known. Without `shared` or `own`, the kernel has no such part.
    """

    lengthscale: LogNormal = (0.4, 0.8)  # the typical one, over the square root of the number of controls
    lengthscale_scatter: float = 0.7  # sd of each input's log lengthscale about the typical one
    matern_variance: LogNormal = (0.6, 1.5)
    linear: LogNormal = (0.3, 2.0)
    curved: LogNormal = (0.1, 2.0)
    noise: LogNormal | None = (0.1, 2.5)
    shared: LogNormal | None = None
    own: LogNormal | None = None
    fixed_units: tuple[float, float] | None = None
    level: float = 1.0  # the variance of a constant
    landmarks: int = 60  # the features that such a function needs, once runs are too many for an exact fit
    main_effects: bool = False  # whether an option is expected to add about as much, whatever the other controls

    def of_inputs(self, layout: Layout, count: int) -> InputPrior:
        """A choice counts as one control, however many columns it has."""
        layout += (("range", 1),) * (count - sum(width for _, width in layout))
        block = np.repeat(np.arange(len(layout)), [width for _, width in layout])
        kinds, plain = np.array([kind for kind, _ in layout]), BlockPrior(1.0, 0.0, self.lengthscale_scatter, 1.0)
        ratio, together, apart, slopes = np.array([BLOCKS.get(kind, plain) for kind, _ in layout])[block].T
        median = np.log(self.lengthscale[0] * np.sum(kinds != "rest") ** 0.5 * ratio)
        slopes = slopes if self.main_effects else np.ones(count)
        return InputPrior(block, median, together, apart, np.isin(kinds, ["options", "rest"])[block], slopes)

    @property
    def variances(self) -> dict[str, LogNormal]:
        names = ("matern_variance", "linear", "curved", "noise", "shared", "own")
        return {name: belief for name in names if (belief := getattr(self, name))}

    def units(self, targets: Vector) -> tuple[float, float]:
        return self.fixed_units or (float(targets.mean()), float(targets.std()) if np.ptp(targets) else 1.0)


# Against a run's own noise. A seed may decide nothing, as in a lab, or nearly everything.
SEED_ODDS = {"seed_level": (0.5, 4.0), "seed_shape": (0.5, 4.0)}

STATISTIC = KernelPrior()  # of a simulator, in an inference

# A short lengthscale and weak trends: a search that starts out smooth writes off regions that it has barely seen.
LOCATION = KernelPrior(
    (0.25, 0.7),
    0.7,
    (0.8, 1.2),
    (0.07, 1.5),
    (0.03, 2),
    (0.3, 1.7),
    (0.1, 2),
    level=10,
    landmarks=200,
    main_effects=True,
)
# Few functions are as smooth as a kernel. Once a setting has been repeated, its own effect can be told from noise.
REPEATED = replace(LOCATION, own=(0.003, 2.0))
ROUGH = replace(LOCATION, own=(0.05, 2.0))
EXACT = replace(ROUGH, noise=(1e-7, 0.1), own=(0.01, 3.0))

# In units of the log scale. Sizes are so skewed that a free kernel would thread itself through the largest ones.
SPREAD = KernelPrior((0.4, 0.4), 0.5, (0.2, 1.3), (0.1, 1.3), (0.01, 1.0), None, fixed_units=(0, 1))
# One side's scale is set by rare large errors, which can be far commoner in one place than in another.
SIDE = KernelPrior((0.45, 0.3), 0.5, (1.5, 0.6), (2.0, 1.2), (0.075, 1.0), None, fixed_units=(0, 1))
LOG_SIZES = KernelPrior((0.45, 0.5), 0.5, (0.3, 1), (0.15, 1), (0.02, 1), (0.7, 0.5))

# The amplitude is small, so the shape is pooled until the runs object. The lengthscale is short, since a shape often
# switches between two regimes, and a smooth kernel would be too sure of the places in between.
SHAPE = KernelPrior((0.3, 0.4), 0.5, (0.15, 1.0), (0.1, 1.2), (0.002, 1.0), None, fixed_units=(0, 1))

# In probits. A crash, or a failed test, is usually a matter of where the controls are, so its chance changes steeply.
CHANCE = KernelPrior((0.4, 0.4), 0.6, (0.15, 1.4), (0.15, 2.0), (0.01, 1.3), None, fixed_units=(0, 1))
STEEP_CHANCE = replace(CHANCE, matern_variance=(0.6, 1.4), linear=(3.0, 2.0), landmarks=120, shared=(0.6, 2.0))

# A state is a smooth function of the controls, and the value depends on few of the state's directions.
STATE = KernelPrior((0.6, 0.8), 0.7, (0.2, 2), (0.5, 1.2), (0.05, 2), shared=(2, 2), landmarks=120)
VALUE_BY_STATE = KernelPrior((0.3, 0.8), 1.2, (0.3, 2.5), (0.5, 2), (0.03, 2.5), (0.03, 3))
