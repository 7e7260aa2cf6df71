"""Tune an (s, S) inventory rule: when stock falls below s, order up to S.

The simulator is SimOpt's. Install it with `pip install ".[examples]"`.
"""

from mrg32k3a.rust import MRG32k3a
from simopt.models.sscont import SSCont

import kembo

SPACE = {"s": kembo.Int(10, 1500, step=10), "S": kembo.Int(20, 3000, step=10)}
ORDERS_SOMETHING = kembo.LinearConstraint({"S": 1, "s": -1}, at_least=10)


def operate(params, seed):
    model = SSCont({name: float(level) for name, level in params.items()})
    model.before_replicate([MRG32k3a(s_ss_sss_index=[0, stream, seed]) for stream in range(model.n_rngs)])
    responses = model.replicate()[0]
    costs = {kind: responses[f"avg_{kind}_costs"] for kind in ("backorder", "order", "holding")}
    return kembo.Outcome(sum(costs.values()), state=costs)


def main(budget=100):
    study = kembo.Study(SPACE, direction="minimize", constraints=[ORDERS_SOMETHING], seed=0)
    study.optimize(operate, budget=budget)
    print(study.recommend())
    print(study.recommend(objective=kembo.CVaR(tail=0.1)))  # another question, and no new runs
    return study.recommend().params


if __name__ == "__main__":
    main()
