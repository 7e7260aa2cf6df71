"""SimOpt's models at their default factors, each with a box of controls. Rewards are maximised.

SimOpt leaves most controls unbounded, so the boxes are ours. Constraints are met by construction, as not every
peer takes them. The state is whatever else the model reports.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import neighbours  # noqa: F401
import numpy as np
from problems import Draw, replicate, sample_objective
from simopt.models.ambulance import Ambulance
from simopt.models.dualsourcing import DualSourcing
from simopt.models.dynamnews import DynamNews
from simopt.models.facilitysizing import FacilitySize
from simopt.models.ironore import IronOre
from simopt.models.mm1queue import MM1Queue
from simopt.models.network import Network
from simopt.models.paramesti import ParameterEstimation
from simopt.models.rmitd import RMITD
from simopt.models.tableallocation import TableAllocation

Output = tuple[list[float] | None, float]  # the state and the reward


@dataclass(frozen=True)
class Simulator:
    run: Callable[[list[Any], int], Output]  # (setting, seed), with the setting in the model's units
    box: list[tuple[float, float]]  # a control whose bounds are ints is an integer
    budget: int
    draws: int  # the true objective is taken over the seeds below this
    tail: float | None = field(default=None, kw_only=True)

    @property
    def integers(self) -> dict[int, tuple[int, int]]:
        return {index: (int(low), int(high)) for index, (low, high) in enumerate(self.box) if isinstance(low, int)}

    def setting(self, control: np.ndarray) -> list[Any]:
        """A point of the unit cube in the model's units."""
        low, high = np.array(self.box, dtype=float).T
        numbers, integers = (low + np.clip(control, 0, 1) * (high - low)).tolist(), self.integers
        return [round(number) if index in integers else number for index, number in enumerate(numbers)]

    def simulate(self, control: np.ndarray, seed: int) -> Draw:
        state, reward = self.run(self.setting(control), seed)
        return None if state is None else np.array(state, dtype=float), float(reward)

    def rewards(self, control: np.ndarray, draws: int) -> np.ndarray:
        setting = self.setting(control)
        return np.array([self.run(setting, seed)[1] for seed in range(draws)], dtype=float)

    def value(self, control: np.ndarray) -> float:
        return sample_objective(self.rewards(control, self.draws), self.tail)


def dual_sourcing(levels: list[int], seed: int) -> Output:
    out = replicate(DualSourcing({"order_level_exp": levels[0], "order_level_reg": levels[1]}), seed)
    costs = [out[f"average_{kind}_cost"] for kind in ("ordering", "penalty", "holding")]
    return costs, -sum(costs)


def dynamic_news(stock: list[int], seed: int) -> Output:
    out = replicate(DynamNews({"init_level": stock}), seed)
    return [out["n_prod_stockout"], out["n_missed_orders"], out["fill_rate"]], out["profit"]


def network(weights: list[float], seed: int) -> Output:
    shares = [weight / sum(weights) for weight in weights]
    return None, -replicate(Network({"process_prob": shares}), seed)["total_cost"]


def parameter_estimation(shapes: list[float], seed: int) -> Output:
    try:
        return None, replicate(ParameterEstimation({"x": shapes}), seed)["loglik"]
    except OverflowError:  # SimOpt takes the log of the gamma function, which rarely overflows far from the optimum
        return parameter_estimation(shapes, seed + 2**40)


def revenue(units: list[int], seed: int) -> Output:
    """The controls are the units added for each period, which keeps the reservations nested."""
    factors = {"initial_inventory": sum(units), "reservation_qtys": [units[1] + units[2], units[2]]}
    return None, replicate(RMITD(factors), seed)["revenue"]


def tables(wanted: list[int], seed: int) -> Output:
    """Tables for eight, six and four are laid in turn while the 80 seats last. Tables for two take the rest."""
    seats, counts = 80, []
    for size, count in zip((8, 6, 4), wanted, strict=True):
        counts.append(min(count, seats // size))
        seats -= size * counts[-1]
    out = replicate(TableAllocation({"num_tables": [seats // 2, *reversed(counts)]}), seed)
    return [out["service_rate"]], out["total_revenue"]


def ambulance(places: list[float], seed: int) -> Output:
    return None, -replicate(Ambulance({"variable_locs": places}), seed)["avg_response_time"]


def facility(capacities: list[float], seed: int) -> Output:
    """The third facility takes the rest of FACSIZE-2's budget of 500. The reward is 1 if none runs out."""
    out = replicate(FacilitySize({"capacity": [*capacities, 500 - sum(capacities)]}), seed)
    return [out["n_fac_stockout"], out["n_cut"]], 1 - out["stockout_flag"]


def queue(rate: list[float], seed: int) -> Output:
    """With the run length and the cost of service of the problem MM1-1."""
    out = replicate(MM1Queue({"mu": rate[0], "warmup": 50, "people": 200}), seed)
    state = [out["avg_sojourn_time"], out["avg_waiting_time"], out["frac_cust_wait"]]
    return state, -(out["avg_sojourn_time"] + 0.1 * rate[0] ** 2)


def iron_ore(rule: list[Any], seed: int) -> Output:
    names = ("price_prod", "inven_stop", "price_stop", "price_sell")
    out = replicate(IronOre(dict(zip(names, rule, strict=True))), seed)
    return [out["frac_producing"], out["mean_stock"]], out["total_profit"]


SIMULATORS = {
    "dual_sourcing": Simulator(dual_sourcing, [(30, 90), (60, 160)], budget=40, draws=96),
    "parameter_estimation": Simulator(parameter_estimation, [(0.1, 10.0)] * 2, budget=40, draws=4000),
    "dynamic_news": Simulator(dynamic_news, [(0, 10)] * 10, budget=60, draws=16),
    "network": Simulator(network, [(0.001, 1.0)] * 10, budget=60, draws=96),
    "revenue": Simulator(revenue, [(1, 100)] * 3, budget=60, draws=16000),
    "tables": Simulator(tables, [(0, 10)] * 3, budget=50, draws=1200),
    "ambulance": Simulator(ambulance, [(0.0, 20.0)] * 4, budget=60, draws=400),
    "facility": Simulator(facility, [(0.0, 250.0)] * 2, budget=60, draws=8000),
    "queue_tail": Simulator(queue, [(1.5, 6.0)], budget=80, draws=1200, tail=0.1),
    "iron_ore_tail": Simulator(
        iron_ore, [(50.0, 150.0), (1, 10000), (50.0, 150.0), (50.0, 150.0)], budget=80, draws=1200, tail=0.2
    ),
}
