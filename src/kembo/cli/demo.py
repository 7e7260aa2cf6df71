"""`kembo demo`: the best setting for mean cost and for the worst 10%, checked on fresh runs."""

from typing import Any

import numpy as np

from kembo.cli import inventory
from kembo.cli.terminal import say, say_table
from kembo.objectives import CVaR, Mean, Objective
from kembo.runs.trials import Outcome
from kembo.study.study import Study

RUNS = 100  # for each objective
FRESH_RUNS = 2_000
OBJECTIVES: dict[str, Objective] = {"mean cost": Mean(), "worst 10%": CVaR(tail=0.1)}


def demo() -> None:
    say("A shop orders order_size units whenever its stock falls to reorder_at. Demand and delivery")
    say("times are random, so a quarter's cost (storage, orders and lost sales) differs in every run.")
    say(f"Searching for the lowest mean cost, then for the lowest mean of the worst 10%: {RUNS} runs each.")
    study = search(seed=0)
    rows: list[list[object]] = [["Best for", "Setting", "Measure", "Estimate", "90% interval", "Fresh runs"]]
    checks = []
    for aim, objective in OBJECTIVES.items():
        params = study.recommend(objective=objective).params
        checks.append(fresh_check(params))
        for measure, measured in OBJECTIVES.items():
            found = study.predict([params], objective=measured)
            lead = [aim, ", ".join(map(str, params.values()))] if measure == "mean cost" else ["", ""]
            interval = f"{found.lower[0]:,.0f} to {found.upper[0]:,.0f}"
            rows.append([*lead, measure, f"{found.estimate[0]:,.0f}", interval, f"{checks[-1][measure]:,.0f}"])
    say()
    say_table(rows)
    say()
    say(f"Setting is {', '.join(inventory.SPACE)}. The estimates come from the search's {2 * RUNS} runs alone;")
    say(f"the last column comes from {FRESH_RUNS:,} new runs of each setting.")
    mean, tail = (checks[1][measure] / checks[0][measure] - 1 for measure in OBJECTIVES)
    say(f"On those, the second setting changes the mean cost by {mean:+.0%} and the worst 10% by {tail:+.0%}.")


def search(*, seed: int) -> Study:
    """Search for each objective in turn. Every study starts from the runs of the one before."""
    runs: list[tuple[dict[str, Any], Outcome]] = []
    for number, objective in enumerate(OBJECTIVES.values()):
        study = Study(inventory.SPACE, direction="minimize", objective=objective, seed=2 * seed + number)
        for params, outcome in runs:
            study.add(params, outcome)

        def simulate(params: dict[str, Any], seed: int) -> Outcome:
            runs.append((params, inventory.simulate(params, seed)))
            return runs[-1][1]

        study.optimize(simulate, budget=RUNS)
    return study


def fresh_check(params: dict[str, Any]) -> dict[str, float]:
    """Trials' seeds are below 2**31, so none of these was used in the search."""
    costs = np.array([inventory.simulate(params, 2**31 + run).value for run in range(FRESH_RUNS)])
    return {name: objective.evaluate(costs, direction="minimize") for name, objective in OBJECTIVES.items()}
