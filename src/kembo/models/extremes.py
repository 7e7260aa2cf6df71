"""Results that a location and a scale cannot describe: stand-ins, ties and far outliers."""

import numpy as np

from kembo._arrays import Mask, Matrix, Vector
from kembo.models.hyperparameters import Hyperparameters
from kembo.models.kernel import SAME
from kembo.models.learning import KernelPrior
from kembo.models.location import MEDIAN_SIZE
from kembo.models.regression import Regression
from kembo.models.support import NATURAL_CEILINGS

_STAND_IN = 1e12  # times the rest: no simulator spans that, and beside it they would be rounded away
# A power of ten, or a row of nines, needs less to be known for one.
_ROUND_STAND_IN, _ROUND_GAP, _ROUNDNESS = 999_999_999, 1e6, 1e-8
_OFF_THE_CHART = 1e4  # times the spread of the rest: beside it, a regression or a plot would show them as flat
_FEWEST_FOR_A_GAP, _FEWEST_TO_SCREEN = 6, 16
_TIED_SHARE, _FEWEST_TIED = 0.25, 3
_SUSPECT, _ALARM, _FAR = 2.5, 3.2, 4.5  # robust standard deviations
_PASSES = 3
_MODEL_DOUBT = 4  # times the variance of a prediction, since a misfit must not pass for an outlier
# The end of a long tail belongs to the body. Outliers are set apart if they are of one size, or else huge.
_FEWEST_ALIKE, _APART = 4, 8.0  # runs, and robust standard deviations
_MOSTLY, _ALIKE = 0.8, 0.3  # this share of them must be within this share of their median size
_HUGE = 10  # ranges of all the other results


def _past_a_gap(sizes: Vector, ratio: float, fewest: int) -> Mask:
    """The sizes above the first gap of this ratio that leaves more than `fewest` below it."""
    ordered = np.sort(sizes)[fewest:]
    gaps = np.flatnonzero((ordered[1:] / ratio > ordered[:-1]) & (ordered[:-1] > 0))
    return sizes > ordered[gaps[0]] if len(gaps) else np.zeros(len(sizes), dtype=bool)


def stand_ins(values: Vector) -> Mask:
    """Which values, such as 1e50, can only mean that the run gave no result."""
    sizes, fewest = np.abs(values), min(len(values) // 4, 2)
    if sizes.max(initial=0) < _ROUND_STAND_IN:
        return np.zeros(len(sizes), dtype=bool)
    exponents = np.log10(np.maximum(sizes, 1))
    is_round = (sizes >= _ROUND_STAND_IN) & (np.abs(exponents - exponents.round()) < _ROUNDNESS)
    found = is_round & _past_a_gap(sizes, _ROUND_GAP, fewest)
    return found | (_past_a_gap(sizes, _STAND_IN, fewest) & (sizes >= _STAND_IN))


def without_stand_ins(table: Matrix) -> Matrix:
    """With NaN in their place, column by column."""
    table = table.copy()
    for column in np.flatnonzero(np.any(np.abs(table) >= _ROUND_STAND_IN, axis=0)):
        known = np.flatnonzero(~np.isnan(table[:, column]))
        table[known[stand_ins(table[known, column])], column] = np.nan
    return table


def off_the_chart(values: Vector) -> Mask:
    """Which values dwarf the differences between all the others."""
    if len(values) < _FEWEST_FOR_A_GAP:
        return stand_ins(values)
    middle = np.quantile(values, 0.5, method="lower")
    return _past_a_gap(np.abs(values / 2 - middle / 2), _OFF_THE_CHART, len(values) // 2) | stand_ins(values)


def spike(controls: Matrix, values: Vector) -> float | None:
    """The value that so many settings gave exactly that its chance needs a model of its own.

    It is most of the results, or a fair share of them at a natural bound, such as zero.
    """
    if np.unique(values, return_counts=True)[1].max() < _FEWEST_TIED:
        return None
    settings = (controls / SAME).round()
    results = np.unique(np.column_stack([settings, values]), axis=0)[:, -1]  # repeats without noise count once
    distinct, counts = np.unique(results, return_counts=True)
    at_bound = np.zeros(len(distinct), dtype=bool)
    at_bound[0], at_bound[-1] = distinct[0] == 0, distinct[-1] in NATURAL_CEILINGS
    counts = counts * (counts >= _FEWEST_TIED) * (counts > np.where(at_bound, _TIED_SHARE, 0.5) * len(results))
    return float(distinct[np.argmax(counts)]) if counts.any() else None


def sides_off_the_chart(values: Vector) -> Vector:
    """+1 or -1 for each run that is off the chart above or below, and otherwise 0."""
    return np.sign(values - np.median(values)) * off_the_chart(values)


def outliers(hyperparameters: Hyperparameters, controls: Matrix, values: Vector, prior: KernelPrior) -> Vector:
    """The same, and for each run that lies far from what its neighbours give."""
    sides = sides_off_the_chart(values)
    rest = sides == 0
    if rest.sum() >= _FEWEST_TO_SCREEN and np.ptp(values[rest]):
        sides[rest] = _screen(hyperparameters, controls[rest], standardised(values[rest])[0], prior)
    return sides


def standardised(values: Vector, *, otherwise: float = 1.0) -> tuple[Vector, float, float]:
    """The values in standard units, with their centre and spread, which is `otherwise` if they are equal."""
    centre, span = float(np.median(values)), float(np.ptp(values))
    spread = span * float(np.std((values - centre) / span)) if span else otherwise
    return (values - centre) / spread, centre, spread


def _screen(hyperparameters: Hyperparameters, controls: Matrix, values: Vector, prior: KernelPrior) -> Vector:
    """Outliers mask each other, so all suspects are set aside, and then judged by a fit to the other runs."""
    pilot = hyperparameters.fit("screening", controls, values, prior)
    scores = _robust_scores(values - pilot.leave_one_out, pilot.noise + pilot.leave_one_out_variance)
    if scores.max() < _ALARM:
        return np.zeros(len(values))
    # On this scale the far end of a steep slope is no outlier, while a disaster among ordinary runs still is.
    unit = np.ptp(np.quantile(values, [0.1, 0.9])) or 1.0
    squeezed = np.arcsinh(values / unit)
    for attempt in range(_PASSES):
        trusted = scores < _SUSPECT
        core = hyperparameters.fit(f"core {attempt}", controls[trusted], squeezed[trusted], prior, like="screening")
        means, variances = left_out(core, controls, trusted)
        errors = squeezed - means
        scores = _robust_scores(errors, core.noise[0] + variances)
        if scores[trusted].max() < _FAR:
            break
    far = (scores > _FAR) & (errors**2 > _FAR**2 * _MODEL_DOUBT * variances)
    sides, offsets = np.sign(errors) * far, np.abs(values - unit * np.sinh(means))
    for side in (-1, 1):
        if not (these := sides == side).any():
            continue
        middle = np.median(offsets[these])
        near = offsets[(np.sign(errors) == side) & (scores > _FAR)] / middle
        alike = these.sum() >= _FEWEST_ALIKE and np.median(scores[these]) > _APART
        alike = alike and np.mean(np.abs(near - 1) < _ALIKE) >= _MOSTLY
        # A lone surprise where no other run has been is a discovery.
        contradicted = these.sum() > 1 or np.any(variances[these] < core.noise[0])
        if not (alike or (middle > _HUGE * np.ptp(values[~far]) and contradicted)):
            sides[these] = 0
    return sides


def _robust_scores(errors: Vector, variances: Vector) -> Vector:
    """Distances from the median error, since outliers on one side drag the fit away from all the other runs."""
    sizes = np.abs(errors - np.median(errors)) / np.sqrt(variances)
    return sizes * MEDIAN_SIZE / (np.median(sizes) + 1e-12)


def left_out(regression: Regression, inputs: Matrix, used: Mask) -> tuple[Vector, Vector]:
    """The mean and variance at each run without that run, for a regression of the `used` ones."""
    means, variances = np.empty((2, len(inputs)))
    means[used], variances[used] = regression.leave_one_out, regression.leave_one_out_variance
    if not used.all():
        means[~used], variances[~used] = regression.predict(inputs[~used])
    return means, variances
