"""How much should a newsvendor order? Far less for a safe worst case than for the best average.

The simulator is SimOpt's. Install it with `pip install ".[examples]"`.
"""

from mrg32k3a.rust import MRG32k3a
from simopt.models.cntnv import CntNV

import kembo


def sell(params, seed):
    model = CntNV({"order_quantity": params["order"]})
    model.before_replicate([MRG32k3a(s_ss_sss_index=[0, stream, seed]) for stream in range(model.n_rngs)])
    return model.replicate()[0]["profit"]


def main(budget=300, seed=0):
    orders = []
    for objective in (kembo.CVaR(tail=0.1), kembo.Mean()):
        study = kembo.Study({"order": kembo.Real(0.01, 0.5)}, direction="maximize", objective=objective, seed=seed)
        study.optimize(sell, budget=budget)
        print(best := study.recommend())
        orders.append(best.params["order"])
    return orders


if __name__ == "__main__":
    main()
