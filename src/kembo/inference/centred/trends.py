"""A score test for whether some numbers depend on the inputs. It is far quicker than learning a kernel."""

import numpy as np

from kembo._arrays import Matrix, Vector


def probes(inputs: Matrix) -> Matrix:
    """Curves to test for: waves along each input, and the products of two inputs."""
    waves = np.cos(np.pi * inputs[:, :, None] * np.arange(1, 9)).reshape(len(inputs), -1)
    first, second = np.triu_indices(inputs.shape[1])
    return np.hstack([waves, (inputs[:, first] - 0.5) * (inputs[:, second] - 0.5)])


def lines_and_probes(inputs: Matrix) -> Matrix:
    """The inputs and their probes, each with a mean of zero."""
    curves = np.hstack([inputs, probes(inputs)])
    return curves - curves.mean(axis=0)


def excess(curves: Matrix, errors: Vector) -> float:
    """By how many standard errors the errors follow the best of these curves, beyond what chance would give."""
    scores = np.abs(errors @ curves) / np.sqrt(errors**2 @ curves**2 + 1e-300)
    return float(scores.max() - np.sqrt(2 * np.log(2 * curves.shape[1])))
