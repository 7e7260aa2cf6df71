"""scikit-learn's default MLPClassifier, step for step, without the overhead that takes most of its time.

It makes the same random draws and the same arithmetic. `verify` checks that the weights come out the same.
"""

import warnings
from itertools import pairwise

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.neural_network import MLPClassifier

BATCH, DECAY, TOLERANCE, PATIENCE = 200, 1e-4, 1e-4, 10


def layers(flat, sizes):
    """Views of one vector: each layer's weights, and each layer's biases."""
    shapes = list(pairwise(sizes))
    parts = np.split(flat, np.cumsum([*(rows * columns for rows, columns in shapes), *sizes[1:-1]]))
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)], parts[len(shapes) :]


class LeanClassifier(ClassifierMixin, BaseEstimator):
    def __init__(self, hidden_layer_sizes, *, max_iter, random_state):
        self.hidden_layer_sizes, self.max_iter, self.random_state = hidden_layer_sizes, max_iter, random_state

    def fit(self, points, labels):
        rng, sizes = np.random.RandomState(self.random_state), [points.shape[1], *self.hidden_layer_sizes, 1]
        decayed = sum(rows * columns for rows, columns in pairwise(sizes))
        flat, slope, mean, square = np.zeros((4, decayed + sum(sizes[1:])), dtype=np.float32)
        (self.coefs_, self.intercepts_), slopes = layers(flat, sizes), layers(slope, sizes)
        for weights, biases in zip(self.coefs_, self.intercepts_, strict=True):
            bound = np.sqrt(6 / sum(weights.shape))
            weights[:], biases[:] = rng.uniform(-bound, bound, weights.shape), rng.uniform(-bound, bound, len(biases))
        order, step, best, stalled, self.classes_ = np.arange(len(points)), 0, np.inf, 0, np.arange(2)
        for self.n_iter_ in range(1, self.max_iter + 1):  # noqa: B020
            order = order[rng.permutation(len(order))]
            shuffled, truths = points[order], labels[order, None].astype(np.float32)
            chances, penalty = np.empty_like(truths), 0.0
            for start in range(0, len(order), BATCH):
                rows = slice(start, start + BATCH)
                *inputs, chances[rows] = self._forward(shuffled[rows])
                penalty += DECAY / 2 * float(flat[:decayed] @ flat[:decayed])
                errors = chances[rows] - truths[rows]
                for layer in reversed(range(len(inputs))):
                    np.matmul(inputs[layer].T, errors, out=slopes[0][layer])
                    errors.sum(axis=0, out=slopes[1][layer])
                    if layer:
                        errors = np.dot(errors, self.coefs_[layer].T)
                        errors *= inputs[layer] != 0
                slope[:decayed] += DECAY * flat[:decayed]
                slope /= len(errors)
                step += 1
                mean = 0.9 * mean + (1 - 0.9) * slope
                square = 0.999 * square + (1 - 0.999) * slope**2
                flat += -(1e-3 * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)) * mean / (np.sqrt(square) + 1e-8)
            chances = chances.clip(np.finfo(np.float32).eps, 1 - np.finfo(np.float32).eps).astype(float)
            loss = (penalty - np.log(np.where(truths, chances, 1 - chances)).sum()) / len(order)
            best, stalled = min(best, loss), stalled + 1 if loss > best - TOLERANCE else 0
            if stalled > PATIENCE:
                break
        return self

    def _forward(self, points):
        outputs = [points]
        for weights, biases in zip(self.coefs_, self.intercepts_, strict=True):
            sums = outputs[-1] @ weights
            sums += biases
            outputs.append(expit(sums) if len(biases) == 1 else np.maximum(sums, np.float32(0), out=sums))
        return outputs

    def predict(self, points):
        return (self._forward(points)[-1][:, 0] > 0.5).astype(int)


def verify():
    """Raise unless both stop at the same pass with the same weights: once cut short, and once left to converge."""
    rng = np.random.default_rng(0)
    for width, passes in ((10, 10), (2, 10_000)):
        points, labels = rng.standard_normal((4000, width), dtype=np.float32), np.arange(4000) % 2
        points[:, 0] += 0.3 * labels
        with warnings.catch_warnings(action="ignore"):
            ours, theirs = (
                kind((10 * width,) * 2, max_iter=passes, random_state=1).fit(points, labels)
                for kind in (LeanClassifier, MLPClassifier)
            )
        if ours.n_iter_ != theirs.n_iter_ or not all(map(np.array_equal, ours.coefs_, theirs.coefs_)):
            raise SystemExit("the lean classifier differs from this scikit-learn's; run without --lean")
