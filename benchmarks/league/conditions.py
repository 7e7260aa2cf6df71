"""What it is worth to tell a study of conditions that it cannot choose, and what it costs if they do not matter.

    python benchmarks/league/conditions.py [--first 0] [--repeats 40] [--workers 2]

A recipe of three controls has a random smooth effect with unit sd, and the noise is 0.3. Where the conditions matter,
the humidity and a batch of three add about nine times that variance, and the humidity also moves the best recipe. Both
are known before each of 40 runs. Regret is for one new set of conditions, as is the interval if the study was told.
"""

import numpy as np
from playing import control, mean_and_error, options, results
from problems import closed_form, random_function

import kembo

SPACE = {f"u{i}": kembo.Real(0.0, 1.0) for i in range(3)}
CONTEXT = {"humidity": kembo.Real(20, 80), "batch": kembo.Choice(["a", "b", "c"])}
BUDGET, NOISE = 40, 0.3


def conditioned(name, repeat):
    matter, told = name.startswith("matter"), name.endswith("told")
    rng = np.random.default_rng(repeat)
    recipe, shift = (random_function(rng, len(SPACE), 0.5) for _ in range(2))
    batches = dict(zip("abc", 1.5 * rng.normal(size=3), strict=True))

    def mean(u, humidity, batch):
        wet = (humidity - 50) / 30
        return recipe(u) + matter * (4 * wet + 1.5 * wet**2 + batches[batch] + 0.3 * wet * shift(u))

    def weather():
        return {"humidity": rng.uniform(20, 80), "batch": "abc"[rng.integers(3)]}

    study = kembo.Study(SPACE, direction="maximize", context=CONTEXT if told else None, seed=repeat)
    for _ in range(BUDGET):
        now = weather()
        trial = study.ask(context=now if told else None)
        study.tell(trial, mean(control(trial.params), **now) + NOISE * rng.normal())
    now = weather()
    best = study.recommend(context=now if told else None)
    problem, found = closed_form(len(SPACE), BUDGET, None, None, lambda u: mean(u, **now)), control(best.params)
    return [problem.regret(found), float(best.lower <= problem.value(found) <= best.upper)]


if __name__ == "__main__":
    parser = options(__doc__, repeats=40)
    args = parser.parse_args()
    for name in ("matter_told", "matter_hidden", "idle_told", "idle_hidden"):
        rows = results(conditioned, name, range(args.first, args.first + args.repeats), args.workers)
        regrets, held = np.transpose(rows)
        print(f"{name:14} regret {mean_and_error(regrets)}   held {held.mean():.0%}", flush=True)
