"""Reduce a state of any width, with any gaps, to a few directions worth modelling."""

import numpy as np

from kembo._arrays import Matrix, Vector

_WIDEST = 10  # states up to this wide are kept whole
_MOST_COMPARED = 256  # columns compared with each other, at a cost of their number squared
_BEST_COLUMNS, _COMPONENTS = 5, 3
_WEAKEST = 0.25  # the least merit of a column that is kept, beside the best
_DUPLICATE = 0.9999  # a correlation
_REACH = 10  # times the range of the middle 80%, past which an outlier is reined in
_RIDGE = 0.1


def to_unit(states: Matrix) -> Matrix:
    """Each column scaled to span 0 to 1, with wild outliers reined in so that they cannot squash the rest."""
    low, high = np.quantile(states, [0.1, 0.9], axis=0)
    reach = np.where(high > low, _REACH * (high - low), np.inf)
    states = np.clip(states, low - reach, high + reach)
    return (states - states.min(axis=0)) / np.maximum(np.ptp(states, axis=0), 1e-300)


def project(states: Matrix, directions: Matrix) -> Matrix:
    """states @ directions, missing only where a column that the direction uses is missing."""
    missing = np.isnan(states)
    return np.where(missing @ (directions != 0), np.nan, np.where(missing, 0, states) @ directions)


def _predictability(controls: Matrix, columns: Matrix) -> Vector:
    """The share of each standardised column's variance that a ridge fit predicts for held-out runs."""
    controls = controls[:, np.ptp(controls, axis=0) > 0]
    features = np.hstack([controls - 0.5, (controls - 0.5) ** 2 - 1 / 12, np.ones((len(controls), 1))])
    inverse = np.linalg.solve(features.T @ features + _RIDGE * np.eye(features.shape[1]), features.T)
    leverage = np.einsum("ij,ji->i", features, inverse)
    errors = (columns - features @ (inverse @ columns)) / (1 - leverage)[:, None]
    return 1 - np.mean(errors**2, axis=0)


def _merit(controls: Matrix, values: Vector, columns: Matrix) -> Vector:
    """A state can only help if the controls move it, or if it moves with the value."""
    return np.maximum(_predictability(controls, columns), ((values - values.mean()) @ columns / len(columns)) ** 2)


def directions(controls: Matrix, values: Vector, states: Matrix) -> Matrix:
    """One direction a column. Constant, duplicated and mostly missing states get no weight."""
    seen = ~np.isnan(states)
    counts = seen.sum(axis=0)
    varied = np.max(states, axis=0, where=seen, initial=-np.inf) > np.min(states, axis=0, where=seen, initial=np.inf)
    usable = np.flatnonzero(varied & (counts >= counts.max() / 2))
    if not len(usable):
        return np.zeros((states.shape[1], 0))
    rows = seen[:, usable].any(axis=1)
    known = states[np.ix_(rows, usable)]
    spreads = np.nanstd(known, axis=0)
    columns = np.nan_to_num((known - np.nanmean(known, axis=0)) / spreads)
    if len(usable) > _MOST_COMPARED:
        kept = np.sort(np.argsort(-_merit(controls[rows], values[rows], columns), kind="stable")[:_MOST_COMPARED])
        usable, spreads, columns = usable[kept], spreads[kept], columns[:, kept]
    likeness = np.abs(np.atleast_2d(np.corrcoef(columns.T)))
    distinct = ~np.any(np.tril(likeness > _DUPLICATE, -1), axis=1)
    usable, spreads, columns = usable[distinct], spreads[distinct], columns[:, distinct]
    found = np.eye(len(usable))
    if len(usable) > _WIDEST:
        merit = _merit(controls[rows], values[rows], columns)
        weights = np.where(merit > _WEAKEST * merit.max(), merit, 0)
        best = np.argsort(-merit, kind="stable")[: min(_BEST_COLUMNS, np.count_nonzero(weights))]
        found = found[:, best]
        if np.count_nonzero(weights) > _BEST_COLUMNS:
            components = np.linalg.svd(columns * weights, full_matrices=False)[2][:_COMPONENTS]
            found = np.hstack([found, (components * weights).T])
    placed = np.zeros((states.shape[1], found.shape[1]))
    placed[usable] = found / spreads[:, None]
    return placed
