"""Find the concrete with the least carbon that is strong enough, by replaying a table of real mixes.

    python benchmarks/league/concrete.py boxcrete_data.csv [--strength PSI ...] [--repeats 10] [--budget 30]

The table is that of facebookresearch/SustainableConcrete (Meta, MIT licence), less its mortars. A run gives a mix's
global warming potential and the 28-day strength, in psi, of one of its specimens, drawn at random. A mix is truly
strong enough if its specimens' mean is. Neither method is told a mix's carbon before it runs the mix.
"""

import argparse

import numpy as np
import pandas as pd

import kembo

INGREDIENTS = ("Cement", "Fly Ash", "Slag", "Water", "HRWR", "Fine Aggregate", "Coarse Aggregates")
CONTROLS = ["Material Source", "Temp (C)", *(f"{name} (kg/m3)" for name in INGREDIENTS)]
SPECIMENS = [f"Strength{number} (psi)" for number in (1, 2, 3)]


class Mixes:
    """Rows with the same recipe are one mix, with all of their specimens."""

    def __init__(self, path):
        table = pd.read_csv(path).query("Time == 28 and `Mortar or Concrete` == 'Concrete'")
        tested = table.melt([*CONTROLS, "GWP"], SPECIMENS, value_name="strength").dropna()
        mixes = tested.groupby(CONTROLS).agg(carbon=("GWP", "mean"), specimens=("strength", list))
        self.recipes = mixes.index.to_frame(index=False).to_dict("records")
        self.carbon, self.specimens = mixes.carbon.to_numpy(), mixes.specimens.tolist()
        self.strength = np.array([np.mean(each) for each in self.specimens])

    def run(self, recipe, seed):
        mix = self.recipes.index(recipe)
        strength = np.random.default_rng(seed).choice(self.specimens[mix])
        return kembo.Outcome(self.carbon[mix], state={"strength": strength})


def study_of(mixes, required, seed):
    limit = kembo.OutcomeConstraint(kembo.Mean(of="strength"), at_least=required)
    return kembo.Study(kembo.Candidates(mixes.recipes), direction="minimize", constraints=[limit], seed=seed)


def with_kembo(mixes, required, budget, seed):
    study = study_of(mixes, required, seed)
    study.optimize(mixes.run, budget=budget, progress=False)
    return mixes.recipes.index(study.recommend().params)


def with_random(mixes, required, budget, seed):
    """Different mixes at random. The answer has the least carbon of those whose specimen passed, or the strongest."""
    rng = np.random.default_rng(seed)
    tried = rng.permutation(len(mixes.recipes))[:budget]
    seen = np.array([mixes.run(mixes.recipes[mix], rng).state["strength"] for mix in tried])
    return tried[np.lexsort([mixes.carbon[tried], np.maximum(required - seen, 0)])[0]]


def report(mixes, required, budget, repeats):
    strong = mixes.strength >= required
    if not strong.any():
        print(f"No mix reaches {required:g} psi; the strongest has {mixes.strength.max():.0f}.")
        return
    least = mixes.carbon[strong].min()
    print(f"{strong.sum()} of {len(strong)} mixes reach {required:g} psi; the least carbon among them is {least:g}.")
    for method in (with_kembo, with_random):
        found = np.array([method(mixes, required, budget, seed) for seed in range(repeats)])
        carbon = mixes.carbon[found[strong[found]]]
        print(
            f"  {method.__name__.removeprefix('with_'):6} strong enough in {len(carbon)} of {repeats}, "
            f"the best in {np.sum(carbon == least)}; "
            f"their carbon averages {pd.Series(carbon).mean():.0f} ± {pd.Series(carbon).sem():.0f}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("table")
    parser.add_argument("--strength", type=float, nargs="+", default=[4000, 6000, 8000, 10000, 12000])
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--budget", type=int, default=30)
    args = parser.parse_args()
    mixes = Mixes(args.table)
    for required in args.strength:
        report(mixes, required, args.budget, args.repeats)
