import runpy
from pathlib import Path

import numpy as np
import pytest


def example(name, needs):
    pytest.importorskip(needs)
    return runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))


def test_the_newsvendor_orders_less_for_a_safe_tail_than_for_the_mean():
    main = example("newsvendor", "simopt")["main"]
    safe, average = np.median([main(seed=seed) for seed in range(3)], axis=0)
    assert safe == pytest.approx(0.05, abs=0.02) and average == pytest.approx(0.19, abs=0.04)


def test_the_inventory_rule_costs_little_more_than_the_best_known():
    inventory = example("inventory", "simopt")

    def cost(params):
        return np.mean([inventory["operate"](params, seed).value for seed in range(100)])

    assert cost(inventory["main"]()) < 1.05 * cost({"s": 619, "S": 722})


def test_the_roster_is_cheaper_than_todays_and_meets_the_service_level_on_other_days():
    staffing = example("staffing", "ciw")
    rosters = [staffing["main"](budget=40, fresh_runs=10, seed=seed) for seed in range(3)]
    assert all((each.runs, each.difference.verdict) == (10, "better") for each in rosters)
    found = sorted(rosters, key=lambda each: each.estimate)[1]
    assert found.estimate < 2400  # today's costs 2,816
    late = [staffing["work_a_day"](found.params, seed).state["late"] for seed in range(40)]
    assert np.mean(np.array(late) > 0.2) <= 0.2  # twice the limit, since 40 days are few


def test_the_pendulum_swings_up():
    assert example("pendulum", "gymnasium")["main"]() > -500  # a typical policy in this space scores -1,390
