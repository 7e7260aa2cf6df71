"""Replay a table of real experiments as a finite set: kembo beside the peers and random choice.

    python benchmarks/league/replay.py TABLE.csv [--repeats 10] [--budget 50]

The last column is maximised. A run returns one of the setting's recorded results at random, and a setting's true
value is their mean. The docs use the crossed-barrel table of Gongora et al. (2020), from PV-Lab/Benchmarking.
"""

import argparse

import numpy as np
import optuna
import pandas as pd
import peers
import torch
from botorch.acquisition import qLogNoisyExpectedImprovement
from botorch.sampling import SobolQMCNormalSampler
from playing import mean_and_error

import kembo


def with_kembo(settings, run, budget, seed):
    study = kembo.Study(kembo.Candidates(settings), direction="maximize", seed=seed)
    rows = settings.to_dict("records")
    study.optimize(lambda params, _: run(rows.index(params)), budget=budget, progress=False)
    return rows.index(study.recommend().params)


def unit(settings):
    return ((settings - settings.min()) / (settings.max() - settings.min())).to_numpy()


def best_by_model(settings, rows, values):
    points = unit(settings)
    return int(np.argmin(np.abs(points - peers._recommend(list(points[rows]), values)).sum(axis=1)))


def with_optuna(settings, run, budget, seed):
    """Optuna has no finite sets. It chooses each control's level, and the nearest row of the table is run."""
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.GPSampler(seed=seed))
    levels, rows, values = settings.rank(method="dense"), [], []
    for _ in range(budget):
        trial = study.ask()
        asked = [trial.suggest_int(name, 1, int(levels[name].max())) for name in levels]
        rows.append(int(np.argmin((((levels - asked) / levels.max()) ** 2).sum(axis=1))))
        values.append(run(rows[-1]))
        study.tell(trial, values[-1])
    return best_by_model(settings, rows, values)


def with_botorch(settings, run, budget, seed):
    torch.manual_seed(seed)
    points, model = unit(settings), None
    rows = list(np.random.default_rng(seed).choice(len(points), 10, replace=False))
    values = [run(row) for row in rows]
    while len(rows) < budget:
        model = peers._fit(points[rows], values, reuse=model if len(rows) % 5 else None)
        gain = qLogNoisyExpectedImprovement(model, model.train_inputs[0], SobolQMCNormalSampler(torch.Size([128])))
        with torch.no_grad():
            rows.append(int(gain(torch.tensor(points)[:, None]).argmax()))
        values.append(run(rows[-1]))
    return best_by_model(settings, rows, values)


def with_random(settings, run, budget, seed):
    rows = np.random.default_rng(seed).choice(len(settings), budget, replace=False)
    return best_by_model(settings, rows, [run(row) for row in rows])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table")
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--budget", type=int, default=50)
    args = parser.parse_args()
    table = pd.read_csv(args.table)
    recorded = table.groupby(list(table.columns[:-1]))[table.columns[-1]].agg(list)
    settings, truth = recorded.index.to_frame(index=False), recorded.map(np.mean).to_numpy()
    for method in (with_kembo, with_random, with_optuna, with_botorch):
        regrets = []
        for seed in range(args.repeats):
            rng = np.random.default_rng([seed, 1])
            row = method(settings, lambda row, rng=rng: float(rng.choice(recorded.iloc[row])), args.budget, seed)
            regrets.append((truth.max() - truth[row]) / (truth.max() - np.median(truth)))
        print(f"{method.__name__.removeprefix('with_'):8} {mean_and_error(regrets)}", flush=True)
