"""Play methods on a family of problems, keep what they played, and show their regret."""

import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

import kembo
from kembo.objectives import Objective

ROUNDS = 500
ADAPTIVE_ROUNDS = 150  # it refits a model for each suggestion, which costs about a hundred times as much
SCALES = {"certified": 1.0, "× 0.1": 0.1, "× 0.01": 0.01}
DRAWN = {width: "Certified width" if scale == 1 else f"Width {width} (uncertified)" for width, scale in SCALES.items()}
COLOURS = {
    "Uniform": "#777777",
    "Adaptive": "#000000",
    **dict.fromkeys(["GPUCB", "IGPUCB"], "#d55e00"),
    **dict.fromkeys(["CMEUCB", "PhasedElimination"], "#009e73"),
    **dict.fromkeys(["ImprovedCMEUCB", "CVaRUCB"], "#0072b2"),
    "MeanVarianceUCB": "#cc79a7",
}


@dataclass(frozen=True)
class Method:
    name: str
    width: str
    objective: Objective  # what it aims at; it is scored on its panel's objective
    policy: Callable | None  # from a problem to a policy; None plays uniformly


@dataclass(frozen=True)
class Panel:
    title: str
    objective: Objective
    methods: list[Method]


def baselines(objective):
    return [
        Method("Uniform", "", kembo.Mean(), None),
        Method("Adaptive", "", objective, lambda problem: kembo.policies.Adaptive()),
    ]


class Player:
    """A study of a problem, driven through ask and tell."""

    def __init__(self, problem, policy, objective, seed):
        rows = [{f"u{axis}": cell for axis, cell in enumerate(row)} for row in problem.controls.tolist()]
        self.problem, self.rng = problem, np.random.default_rng(seed)
        self.indices = {tuple(row.values()): index for index, row in enumerate(rows)}
        space = kembo.Candidates(rows)
        self.study = kembo.Study(space, direction="maximize", objective=objective, policy=policy, seed=seed)

    def play(self, rounds):
        """The index of the control played in each round."""
        played = []
        for _ in range(rounds):
            trial = self.study.ask()
            played.append(self.indices[tuple(trial.params.values())])
            self.study.tell(trial, self.problem.draw(played[-1], self.rng))
        return played


def _play(method, problem, seed, rounds):
    if method.policy is None:
        return np.random.default_rng(seed).integers(len(problem.controls), size=rounds)
    rounds = min(rounds, ADAPTIVE_ROUNDS) if method.name == "Adaptive" else rounds
    return Player(problem, method.policy(problem), method.objective, seed).play(rounds)


def regrets(panels, problems, *, rounds, chosen, cache):
    """R_n / n by panel title, then (name, width), then problem and round.

    The chosen methods are played afresh. Others are read from the cache, or left out.
    """
    found, fresh = {panel.title: {} for panel in panels}, set()
    cache.mkdir(parents=True, exist_ok=True)
    for panel in panels:
        truths = np.array([problem.truth(panel.objective) for problem in problems])
        for method in panel.methods:
            label = f"{method.name} {method.width} {method.objective}"
            path = cache / (re.sub(r"[^\w.]+", "-", label) + ".npy")
            if method.name in chosen and path not in fresh:
                start = time.process_time()
                np.save(path, [_play(method, problem, seed, rounds) for seed, problem in enumerate(problems)])
                fresh.add(path)
                print(f"{label}: {time.process_time() - start:.1f} s", file=sys.stderr)
            if path.exists():
                gaps = truths.max(axis=1, keepdims=True) - np.take_along_axis(truths, np.load(path), axis=1)
                found[panel.title][method.name, method.width] = gaps.cumsum(axis=1) / np.arange(1, gaps.shape[1] + 1)
    return found


def table(found, rounds):
    """Markdown: the mean and sd over problems, after Adaptive's rounds and after all of them."""
    stops = sorted({min(ADAPTIVE_ROUNDS, rounds), rounds})
    # Each panel's own UCB rule shares a row.
    shared = dict.fromkeys(["CVaRUCB", "MeanVarianceUCB"], "CVaRUCB or MeanVarianceUCB")
    cells = {}
    for title, curves in found.items():
        for (name, width), curve in curves.items():
            for stop in stops:
                if stop <= curve.shape[1]:
                    row, last = cells.setdefault((stop, shared.get(name, name), width), {}), curve[:, stop - 1]
                    row[title] = f"{last.mean():.2f} ± {last.std(ddof=1):.2f}"
    early = ("", "× 0.1", "× 0.01")  # the shorter horizon is there for comparing with Adaptive
    rows = [
        [str(stop), name, width, *(row.get(title, "") for title in found)]
        for (stop, name, width), row in sorted(cells.items(), key=lambda item: -item[0][0])
        if stop == rounds or width in early
    ]
    return markdown(["Rounds", "Method", "Width", *found], rows)


def markdown(header, rows):
    return "\n".join("| " + " | ".join(row) + " |" for row in (header, ["---"] * len(header), *rows))


def draw(found, path):
    shape = (1, len(DRAWN)) if len(found) == 1 else (len(DRAWN), len(found))
    figure = Figure(figsize=(max(3.2 * shape[1], 9), 2.8 * shape[0] + 0.6), layout="constrained")
    grid, lines = figure.subplots(*shape, sharex=True, sharey=len(found) == 1).reshape(len(DRAWN), -1), {}
    for column, (title, curves) in zip(grid.T, found.items(), strict=True):
        for axes, (shown, caption) in zip(column, DRAWN.items(), strict=True):
            for (name, width), curve in curves.items():
                if width in ("", shown):
                    rounds, mean, sd = np.arange(1, curve.shape[1] + 1), curve.mean(axis=0), curve.std(axis=0, ddof=1)
                    (lines[name],) = axes.plot(rounds, mean, color=COLOURS[name], linestyle="-" if width else "--")
                    axes.fill_between(rounds, mean - sd, mean + sd, color=COLOURS[name], alpha=0.12, linewidth=0)
            axes.set_title(caption if len(found) == 1 else f"{title}\n{caption}", fontsize=10)
            axes.spines[["top", "right"]].set_visible(False)
            axes.set_xlabel("Round" if axes.get_subplotspec().is_last_row() else "")
        top = max(axes.get_ylim()[1] for axes in column)
        for axes in column:
            axes.set_ylim(0, top)
    figure.supylabel("Mean regret per round, ± 1 sd", fontsize=10)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(lines), frameon=False)
    figure.savefig(path, dpi=110)
