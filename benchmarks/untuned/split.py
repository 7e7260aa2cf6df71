"""The two halves. Alike problems are paired, and a seeded coin sends one of each pair to each half.

The pairs and the seed were fixed before any method was scored. Changing either spoils the held-out half.
"""

import random

PAIRS = (
    ("dual_sourcing", "parameter_estimation"),  # simulators with two controls and steep walls
    ("dynamic_news", "network"),  # simulators with ten controls
    ("revenue", "tables"),  # integers under heavy noise
    ("ambulance", "facility"),  # real controls under heavy noise
    ("queue_tail", "iron_ore_tail"),  # tails of simulators
    ("camel_tail", "styblinski_tail"),  # tails of functions whose inputs are disturbed
    ("branin", "hartmann3"),  # few controls, heavy noise
    ("hartmann6", "rosenbrock"),  # smooth, mild noise
    ("ackley", "michalewicz"),  # rugged
    ("levy", "griewank"),  # twenty controls
)


def _halves() -> dict[str, list[str]]:
    coin = random.Random(0)
    tossed = [pair if coin.random() < 0.5 else pair[::-1] for pair in PAIRS]
    return {"tuning": [pair[0] for pair in tossed], "held-out": [pair[1] for pair in tossed]}


HALVES = _halves()
HALF_OF = {name: half for half, names in HALVES.items() for name in names}


def expand(words: list[str]) -> list[str]:
    """The problems that these names of halves and of problems stand for."""
    return list(dict.fromkeys(name for word in words for name in HALVES.get(word, [word])))
