"""Signs that the simulator cannot reproduce the observed statistics."""

from typing import TYPE_CHECKING

import numpy as np

from kembo._arrays import Matrix, own_errstate
from kembo._warn import warn
from kembo.inference.rows import central_interval, succeeded

if TYPE_CHECKING:
    import pandas as pd

ADVICE = "the posterior is an extrapolation; widen the prior, run more simulations, or check the simulator"


@own_errstate()
def warn_if_beyond(observed: dict[str, float], statistics: Matrix) -> None:
    """A value just past the extreme of n runs is chance, one time in n; so there is a margin."""
    done = statistics[succeeded(statistics)]
    least, low, middle, high, most = np.quantile(done, [0, 0.05, 0.5, 0.95, 1], axis=0)
    target, slack = np.array(list(observed.values())), 3 / np.log(len(done) + 2)
    below = target < least - np.maximum(slack * (middle - low), low - least) - 1e-9 * np.abs(least)
    above = target > most + np.maximum(slack * (high - middle), most - high) + 1e-9 * np.abs(most)
    faults = [
        f"{name} is {target[column]:.6g}, against {least[column]:.6g} to {most[column]:.6g}"
        for column, name in enumerate(observed)
        if below[column] or above[column]
    ]
    if faults:
        listed = "; ".join(faults[:3]) + (f"; and {len(faults) - 3} more" if len(faults) > 3 else "")
        warn(f"the observed data lie beyond anything simulated ({listed}), so {ADVICE}")


@own_errstate()
def predictive_table(observed: dict[str, float], statistics: Matrix, level: float) -> "pd.DataFrame":
    import pandas as pd

    done, target = statistics[succeeded(statistics)], np.array(list(observed.values()))
    rarer = np.minimum((done <= target).sum(axis=0), (done >= target).sum(axis=0))
    p_values = np.minimum(2 * (rarer + 1) / (len(done) + 1), 1)
    columns = {"observed": target, **central_interval(done, level), "p_value": p_values, "runs": len(done)}
    return pd.DataFrame(columns, index=list(observed))
