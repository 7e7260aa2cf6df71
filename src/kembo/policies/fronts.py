"""Trade-offs between rewards: rows are settings, columns are objectives, and larger is better."""

import numpy as np

from kembo._arrays import Indices, Matrix, Vector

_LONGEST_LIST = 10
_CORNER = 0.1  # how far short of the front's worst reward the hypervolume starts, in ranges of all the rewards
_PROBES = 8192


def undominated(rewards: Matrix) -> Indices:
    """The rows that no other matches on every objective, best first by the first. Of equal rows, one is kept."""
    order, kept = np.lexsort(-rewards.T[::-1]), []
    while len(order):
        kept.append(order[0])
        order = order[np.any(rewards[order] > rewards[order[0]], axis=1)]
    return np.array(kept, dtype=np.intp)


def best_first(rewards: Matrix, count: int) -> Indices:
    """About this many rows, by peeling off one front after another."""
    if rewards.shape[1] == 1:
        return np.argsort(-rewards[:, 0], kind="stable")[:count]
    left, found = np.arange(len(rewards)), np.empty(0, dtype=np.intp)
    while len(left) and len(found) < count:
        front = undominated(rewards[left])
        room = np.unique(np.linspace(0, len(front) - 1, count - len(found)).round().astype(int))
        left, found = np.delete(left, front), np.r_[found, left[front[room]]]
    return found


def corner_of(rewards: Matrix, front: Matrix) -> Vector:
    """The reference point of the hypervolume."""
    return front.min(axis=0) - _CORNER * np.ptp(rewards, axis=0) - 1e-9


def shortlist(rewards: Matrix, count: int = _LONGEST_LIST) -> Indices:
    """At most this many undominated rows: the best on each objective, then those that add most hypervolume."""
    rows = undominated(rewards)
    if len(rows) <= count:
        return rows
    front = rewards[rows]
    corner, width = corner_of(front, front), rewards.shape[1]
    probes = corner + (front.max(axis=0) - corner) * np.random.default_rng(0).random((_PROBES, width))
    covers = np.all(front[:, None] >= probes, axis=2)
    chosen = np.isin(np.arange(len(rows)), front.argmax(axis=0))
    while chosen.sum() < count:
        gains = covers[:, ~covers[chosen].any(axis=0)].sum(axis=1)
        chosen[np.argmax(np.where(chosen, -1, gains))] = True
    return rows[chosen]
