"""Standard test functions, as costs on rows of points in their usual boxes."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Surface = Callable[[np.ndarray], np.ndarray]  # rows of points -> one number a row


@dataclass(frozen=True)
class Function:
    cost: Surface
    box: list[tuple[float, float]]
    minimiser: list[float]


def _ackley(x: np.ndarray) -> np.ndarray:
    return 20 + np.e - 20 * np.exp(-0.2 * np.sqrt((x**2).mean(1))) - np.exp(np.cos(2 * np.pi * x).mean(1))


def _branin(x: np.ndarray) -> np.ndarray:
    a, b = x.T
    return (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2 + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10


def _six_hump_camel(x: np.ndarray) -> np.ndarray:
    a, b = x.T
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + 4 * (b**2 - 1) * b**2


def _griewank(x: np.ndarray) -> np.ndarray:
    return 1 + (x**2).sum(1) / 4000 - np.cos(x / np.sqrt(np.arange(1, x.shape[1] + 1))).prod(1)


def _hartmann(sharpness: list[list[float]], centres: list[list[int]]) -> Surface:
    """Four Gaussian wells, with centres in ten-thousandths."""
    rates, places, depths = np.array(sharpness), np.array(centres) / 1e4, np.array([1.0, 1.2, 3.0, 3.2])
    return lambda x: -np.exp(-(rates * (x[:, None] - places) ** 2).sum(2)) @ depths


def _levy(x: np.ndarray) -> np.ndarray:
    w = 1 + (x - 1) / 4
    inner = ((w[:, :-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:, :-1] + 1) ** 2)).sum(1)
    return np.sin(np.pi * w[:, 0]) ** 2 + inner + (w[:, -1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[:, -1]) ** 2)


def _michalewicz(x: np.ndarray) -> np.ndarray:
    return -(np.sin(x) * np.sin(np.arange(1, x.shape[1] + 1) * x**2 / np.pi) ** 20).sum(1)


def _rosenbrock(x: np.ndarray) -> np.ndarray:
    return (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (x[:, :-1] - 1) ** 2).sum(1)


def _styblinski_tang(x: np.ndarray) -> np.ndarray:
    return (x**4 - 16 * x**2 + 5 * x).sum(1) / 2


ACKLEY = Function(_ackley, [(-32.768, 32.768)] * 5, [0.0] * 5)
BRANIN = Function(_branin, [(-5, 10), (0, 15)], [np.pi, 2.275])
CAMEL = Function(_six_hump_camel, [(-2, 2), (-1, 1)], [0.0898, -0.7126])
GRIEWANK = Function(_griewank, [(-600, 600)] * 20, [0.0] * 20)
HARTMANN3 = Function(
    _hartmann(
        [[3, 10, 30], [0.1, 10, 35], [3, 10, 30], [0.1, 10, 35]],
        [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
    ),
    [(0, 1)] * 3,
    [0.114614, 0.555649, 0.852547],
)
HARTMANN6 = Function(
    _hartmann(
        [[10, 3, 17, 3.5, 1.7, 8], [0.05, 10, 17, 0.1, 8, 14], [3, 3.5, 1.7, 10, 17, 8], [17, 8, 0.05, 10, 0.1, 14]],
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ],
    ),
    [(0, 1)] * 6,
    [0.20169, 0.150011, 0.476874, 0.275332, 0.311652, 0.6573],
)
LEVY = Function(_levy, [(-10, 10)] * 20, [1.0] * 20)
MICHALEWICZ = Function(_michalewicz, [(0, np.pi)] * 5, [2.202906, 1.570796, 1.284992, 1.923058, 1.720470])
ROSENBROCK = Function(_rosenbrock, [(-2.048, 2.048)] * 4, [1.0] * 4)
STYBLINSKI_TANG = Function(_styblinski_tang, [(-5, 5)] * 3, [-2.903534] * 3)
