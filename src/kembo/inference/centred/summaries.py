"""Make simulated statistics fit to model. Every function takes them with the observed ones as the last row."""

import numpy as np
from scipy.special import ndtri

from kembo._arrays import Indices, Matrix, Vector
from kembo.inference.centred.trends import excess, lines_and_probes


def normal_scores(columns: Matrix) -> Matrix:
    from scipy.stats import rankdata

    return ndtri((rankdata(columns, axis=0) - 0.5) / len(columns))


def is_lattice(column: Vector) -> bool:
    """Whether many values repeat, as counts do, and not just a few point masses among continuous values."""
    levels, counts = np.unique(column, return_counts=True)
    whole = len(levels) > 1 and np.all(levels == np.round(levels)) and np.diff(levels).min() == 1
    return bool(whole or (counts > 1).sum() >= max(2, 0.2 * len(levels)))


def _distinct(statistics: Matrix) -> Indices:
    """The columns that vary, and are neither a monotone function of an earlier one nor a sum of several."""
    simulated = statistics[:-1]
    varying = np.flatnonzero(simulated.max(axis=0) > simulated.min(axis=0))
    if not len(varying):
        return varying
    ranks = normal_scores(simulated[:, varying])
    ranks = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0)
    twins = np.abs(ranks.T @ ranks / len(ranks)) > 1 - 1e-10
    varying = varying[~np.triu(twins, 1).any(axis=0)]
    if len(varying) >= len(simulated) - 1:
        return varying
    scaled = standardised(statistics[:, varying])[:-1]
    scaled = (scaled - scaled.mean(axis=0)) / scaled.std(axis=0)
    return varying[np.abs(np.diagonal(np.linalg.qr(scaled, mode="r"))) > 1e-6 * np.sqrt(len(scaled))]


def standardised(statistics: Matrix) -> Matrix:
    offsets = statistics - np.median(statistics[:-1], axis=0)
    sizes = np.abs(offsets[:-1]).mean(axis=0)
    return np.clip(offsets / np.where(sizes > 0, sizes, 1), -1e6, 1e6)


def _jittered(statistics: Matrix, rng: np.random.Generator) -> Matrix:
    """Spread each simulated count over its cell, so that the density at the observed one is its probability."""
    spread = statistics.copy()
    for column in spread.T:
        if is_lattice(column[:-1]):
            column[:-1] += np.diff(np.unique(column[:-1])).min() * rng.uniform(-0.5, 0.5, len(column) - 1)
    return spread


def _informative(inputs: Matrix, statistics: Matrix) -> Matrix:
    """The columns whose level or spread depends on the inputs, and those that share their noise."""
    ranks = normal_scores(statistics)[:-1]
    curves = lines_and_probes(inputs)
    chance = 0.2 * np.sqrt(2 * np.log(statistics.shape[1])) + 0.5
    useful = np.array([max(excess(curves, each - each.mean()) for each in (x, np.abs(x))) > chance for x in ranks.T])
    if not useful.any():
        return statistics
    trends = np.column_stack([np.ones(len(inputs)), inputs, inputs**2])
    errors = ranks - trends @ np.linalg.lstsq(trends, ranks)[0]
    useful[~useful] = [excess(errors[:, useful], each) > chance + 0.5 for each in errors[:, ~useful].T]
    return statistics[:, useful]


def _as_a_sample(statistics: Matrix) -> Matrix:
    """Features that would serve if the statistics were repeats of one measurement, or a noisy series."""
    ordered, steps = np.sort(statistics, axis=1), np.abs(np.diff(statistics, axis=1))
    spreads = np.column_stack([statistics.std(axis=1), steps.mean(axis=1)])
    spreads = np.log(spreads + 1e-6 * spreads.mean(axis=0) + 1e-300)
    return standardised(np.column_stack([statistics.mean(axis=1), ordered[:, ordered.shape[1] // 2], spreads]))


def _compressed(inputs: Matrix, statistics: Matrix, most: int) -> Matrix:
    """At most `most` combinations of the statistics: those that best predict the inputs and their squares.

    A run's own combination is left out of the fit that makes it, or the runs would look more telling than the
    observation is.
    """
    ranks = standardised(statistics)
    ranks = np.where(np.abs(ranks[:-1]).max(axis=0) > 8, normal_scores(statistics), ranks)
    centred = inputs - inputs.mean(axis=0)
    first, second = np.triu_indices(inputs.shape[1])
    squares = centred[:, first] * centred[:, second]
    squares -= squares.mean(axis=0)
    squares -= centred @ np.linalg.lstsq(centred, squares)[0]
    targets = np.hstack([centred, squares])
    targets /= targets.std(axis=0) + 1e-300
    errors, predictions = np.full(targets.shape[1], np.inf), np.zeros((len(statistics), targets.shape[1]))
    sample = _as_a_sample(standardised(statistics))
    for features in (ranks, np.hstack([ranks, np.abs(ranks)]), sample, np.hstack([ranks, sample])):
        features = features - features[:-1].mean(axis=0)
        left, sizes, right = np.linalg.svd(features[:-1], full_matrices=False)
        loads = left.T @ targets
        for ridge in len(inputs) * np.geomspace(1e-6, 10, 15):
            shares = sizes**2 / (sizes**2 + ridge)
            leverages = np.minimum(left**2 @ shares + 1 / len(inputs), 1 - 1e-9)
            missed = (targets - left @ (shares[:, None] * loads)) / (1 - leverages)[:, None]
            at_observed = features[-1] @ right.T @ ((sizes / (sizes**2 + ridge))[:, None] * loads)
            better = (missed**2).mean(axis=0) < errors
            errors[better] = (missed**2).mean(axis=0)[better]
            predictions[:, better] = np.vstack([targets - missed, at_observed])[:, better]
    errors[: inputs.shape[1]] -= 0.25  # the inputs themselves come first, unless they cannot be predicted
    chosen: list[int] = []
    for index in np.argsort(errors):
        links = np.corrcoef(predictions[:-1, [*chosen, index]].T) if chosen else np.ones((1, 1))
        if not chosen or (errors[index] < 0.9 and len(chosen) < most and np.linalg.eigvalsh(links)[0] > 0.02):
            chosen.append(index)
    return predictions[:, chosen]


def summarised(inputs: Matrix, statistics: Matrix, rng: np.random.Generator) -> Matrix:
    """A few continuous columns that keep what the statistics say about the inputs."""
    columns, width = _jittered(statistics[:, _distinct(statistics)], rng), inputs.shape[1]
    most = min(max(12, 2 * width), max(len(inputs) // 6, width))
    if columns.shape[1] > most:
        columns = _informative(inputs, columns)
    if columns.shape[1] > most:
        columns = _compressed(inputs, columns, most)
    return columns
