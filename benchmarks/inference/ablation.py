"""What each view of raw data adds to the learned summaries: the raw tasks are fitted again without it.

python benchmarks/inference/ablation.py [VIEW ...]
"""

import sys
from collections import Counter
from unittest.mock import patch

import numpy as np
import posteriors
import raw_data

from kembo.inference.summaries import learning
from kembo.inference.summaries.features import features

RAW = ("ma2_raw", "iid_raw", "changepoint", "oscillator_raw", "oscillator_wide")
TASKS = {name: posteriors.TASKS[name] for name in RAW} | raw_data.TASKS
FAMILIES = ("distribution", "dependence", "spread", "peaks")


def without(family):
    return lambda *arguments: {name: each for name, each in features(*arguments).items() if name != family}


STAND_INS = {
    "nothing": ("features", features),
    **{family: ("features", without(family)) for family in FAMILIES},
    "logarithms": ("_logs", lambda statistics, count: statistics),
    "scores": ("_scores", lambda design, scaled: np.zeros((len(scaled), 1))),
}

if __name__ == "__main__":
    for view in sys.argv[1:] or STAND_INS:
        with patch.object(learning, *STAND_INS[view]):
            verdicts = posteriors.score(TASKS, posteriors.REFERENCE | raw_data.REFERENCE)
        print(f"without {view}:", dict(Counter(verdict for verdict, _ in verdicts)), flush=True)
