"""The demo's simulator: a shop that reorders one product, with random demand and delivery times."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kembo.runs.trials import Outcome
from kembo.space import Int

SPACE = {"reorder_at": Int(0, 600, step=10), "order_size": Int(40, 600, step=10)}
_DAYS = 90
_HOLDING_COST = 0.1  # for a unit, for a night
_ORDER_COST = 100.0
_LOST_SALE_COST = 10.0


def simulate(params: Mapping[str, Any], seed: int) -> Outcome:
    """The cost of a quarter. About 20 units sell a day; an order takes about 4 days, but one in 12 is held up."""
    rng = np.random.default_rng(seed)
    demands = rng.poisson(rng.gamma(4, 5, _DAYS)).tolist()
    lead_times = (1 + rng.poisson(3, _DAYS) + (rng.random(_DAYS) < 1 / 12) * rng.integers(6, 14, _DAYS)).tolist()
    reorder_at, order_size = params["reorder_at"], params["order_size"]
    stock, on_order, held, lost, orders = reorder_at + order_size // 2, 0, 0, 0, 0
    arrivals: dict[int, int] = {}
    for day, demand in enumerate(demands):
        delivered = arrivals.pop(day, 0)
        stock, on_order = stock + delivered, on_order - delivered
        sold = min(stock, demand)
        stock, lost = stock - sold, lost + demand - sold
        held += stock
        if stock + on_order <= reorder_at:
            due = day + lead_times[day]
            arrivals[due] = arrivals.get(due, 0) + order_size
            on_order, orders = on_order + order_size, orders + 1
    cost = _HOLDING_COST * held + _ORDER_COST * orders + _LOST_SALE_COST * lost
    return Outcome(cost, state={"mean_stock": held / _DAYS, "orders": orders, "lost_sales": lost})
