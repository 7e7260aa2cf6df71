"""What the runs of other campaigns are worth to one, and in which units.

Each other campaign has a Gaussian process f of its own. The named one's results are then taken to be

    y = offset + scale * (likeness * f(u) + sqrt(1 - likeness^2) * g(u) + noise)

where g is an unrelated function with the same kernel (Kennedy and O'Hagan 2000). A campaign that is alike is restated
in the named one's units, and one that is not is set aside. The output's model learns what differences remain.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from kembo._arrays import Indices, Layout, Mask, Matrix, Vector
from kembo.gp import priors
from kembo.gp.design import Design
from kembo.gp.process import Learner
from kembo.gp.regression import Regression
from kembo.models.extremes import off_the_chart, standardised
from kembo.models.runs import Doubt, Runs
from kembo.models.settings import Settings

_LIKENESSES = (0.0, 0.6, 0.8, 0.95)
_MOST_RUNS = 132  # of each campaign, by which they are compared
_FEWEST_RUNS = 3  # that show a campaign's units


class Relation(NamedTuple):
    offset: float = 0.0
    scale: float = 1.0
    is_alike: bool = True
    noise: float = 0.0  # the standard deviation of one of the named campaign's results


def borrowed(runs: Runs, campaigns: Indices, named: int, inputs: Matrix, settings: Settings) -> tuple[Runs, Mask]:
    """The runs in the named campaign's units, and which of them are unlike it.

    The `inputs` must not tell campaigns apart. Until the named one has a run, the latest stands for it.
    """
    own, unlike = campaigns == named, np.zeros(len(runs), dtype=bool)
    if own.all() or len(np.unique(runs.values)) <= 2:  # a yes or a no has no units
        return runs, unlike
    anchor = own if own.any() else campaigns == campaigns[-1]
    values, sides, doubt = runs.values.copy(), runs.sides.copy(), runs.doubt
    mine = _some(runs, anchor)
    if not own.any():
        doubt = Doubt(values[mine].mean(), values[mine].std() / len(np.unique(campaigns)), 0.0)
    for campaign in np.unique(campaigns[~own]):
        theirs, against = _some(runs, rows := campaigns == campaign), mine[:0] if np.any(rows & anchor) else mine
        if len(theirs) < _FEWEST_RUNS or not np.ptp(values[theirs]):
            continue
        found = relation(inputs[theirs], values[theirs], inputs[against], values[against], runs.layout, settings)
        values[rows], sides[rows] = found.offset + found.scale * values[rows], np.sign(found.scale) * sides[rows]
        unlike[rows] = not found.is_alike
        # Restated runs would seem to confirm the very level and scale that were read off the named campaign's few.
        if own.any() and found.is_alike and (found.offset, found.scale) != (0, 1):
            doubt = Doubt(values[mine].mean(), found.noise / len(mine) ** 0.5, max(2 * len(mine) - 2, 2) ** -0.5)
    return replace(runs, values=values, bounds=values, sides=sides, doubt=doubt), unlike


def _some(runs: Runs, among: Mask) -> Indices:
    rows = np.flatnonzero(among)
    rows = rows[~off_the_chart(runs.values[rows])]
    return rows[:: len(rows) // _MOST_RUNS + 1]


def relation(
    inputs: Matrix, values: Vector, own_inputs: Matrix, own: Vector, layout: Layout, settings: Settings
) -> Relation:
    """From another campaign's results to the named one's `own`. Units are the same unless the runs show otherwise."""
    targets, centre, spread = standardised(values)
    fit, count = _fitted(inputs.tobytes(), targets.round(9).tobytes(), layout), len(own)
    # Runs that cannot predict each other have nothing to teach, and would pass the others' signal off as noise.
    signal = -len(targets) / 2 * np.log(np.mean((targets - fit.leave_one_out) ** 2) + 1e-9)
    is_blank = len(targets) >= settings.fewest_to_dismiss and signal < settings.least_signal
    if not count:
        return Relation(is_alike=not is_blank)
    own_centre = float(own.mean())
    scaled = (own - own_centre) / spread
    fits = np.array([_likeliest(fit, own_inputs, scaled, likeness) for likeness in _LIKENESSES])
    fits[:, 2, 0] -= settings.reversal
    # Units that the runs choose, less what that freedom costs. Few runs of either campaign say little of them.
    gains = (fits[:, 1:, 0] - fits[:, :1, 0]) * (len(targets) - 1) / (len(targets) + count - 2) - settings.other_units
    costed = fits[:, :1, 0] + np.column_stack([np.zeros(len(fits)), gains])
    free = fits[..., 0].max(axis=1)
    evidence = logsumexp(free[1:]) - np.log(len(free) - 1) - free[0]
    likeness, units = np.unravel_index(np.argmax(costed[1:]), costed[1:].shape)
    _, inverse_scale, level, error = fits[1 + likeness, units]
    scale = 1 / inverse_scale
    offset = own_centre - scale * (centre - spread * level)
    is_moved = units or abs(offset) > spread * (settings.small_offset + 2 * error)
    is_alike = evidence > (settings.unlike / 2 if is_blank else -settings.unlike)
    return Relation(offset if is_moved else 0.0, scale, is_alike, abs(scale) * spread * fit.noise[0] ** 0.5)


@lru_cache(maxsize=64)
def _fitted(inputs: bytes, targets: bytes, layout: Layout) -> Regression:
    """A finished campaign is asked about at every step."""
    standard = np.frombuffer(targets)
    design = Design.of(np.frombuffer(inputs).reshape(len(standard), -1), layout=layout)
    return Learner(_MOST_RUNS).fit("campaign", design, standard, priors.LOCATION).regression


def _likeliest(fit: Regression, inputs: Matrix, values: Vector, likeness: float) -> Matrix:
    """If t * values - level follows the fit at this likeness: the log likelihood, t, the level and its error.

    There is a row for t = 1, and for the likeliest positive and negative t, which solve a quadratic.
    """
    kernel, count = replace(fit.kernel, level=0.0), len(values)
    mean, _, covariance = fit.predict(inputs, count)
    unrelated = kernel.local_part(inputs, inputs) + (trends := kernel.trends(inputs)) @ trends.T
    covariance = likeness**2 * covariance + (1 - likeness**2) * unrelated + fit.noise[0] * np.eye(count)
    mean, precision = kernel.centre + likeness * (mean - kernel.centre), np.linalg.inv(covariance)
    weights = precision.sum(axis=0)
    precision -= np.outer(weights, weights) / weights.sum()  # which leaves the level free
    square, cross = values @ precision @ values, values @ precision @ mean
    root = np.sqrt(cross**2 + 4 * np.maximum(square, 0) * (count - 1))
    factors = np.r_[1, (cross + np.array([root, -root])) / (2 * square)] if np.ptp(values) else np.ones(3)
    errors = np.outer(factors, values) - mean
    likelihoods = (count - 1) * np.log(np.abs(factors)) - np.vecdot(errors @ precision, errors) / 2
    likelihoods -= (np.linalg.slogdet(covariance)[1] + np.log(weights.sum())) / 2
    return np.column_stack([likelihoods, factors, errors @ weights / weights.sum(), np.full(3, weights.sum() ** -0.5)])
