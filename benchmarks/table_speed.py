"""The CPU time of eight suggestions from a lab table, start-up included, against Optuna's GPSampler.

python benchmarks/table_speed.py AgNP_dataset.csv [--repeats 3]

The table is the silver nanoparticle data of Mekki-Berrada et al. (2021), as published in the GitHub repository
PV-Lab/Benchmarking: 3,295 readings at 164 settings. Optuna's side needs `optuna>=5` and `torch`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

SHARES = ["QAgNO3(%)", "Qpva(%)", "Qtsc(%)", "Qseed(%)"]
RANGES = {  # low, high, step
    "QAgNO3(%)": (4.5, 43.0, 0.5),
    "Qpva(%)": (9.5, 40.5, 0.5),
    "Qtsc(%)": (0.5, 30.5, 0.5),
    "Qseed(%)": (0.5, 19.5, 0.5),
    "Qtot(uL/min)": (200.0, 990.0, 10.0),
}
MOST = 90.0  # for the sum of the shares
BATCH = 8


def study_file(seed: int) -> str:
    lines = ["format = 1", 'direction = "minimize"', f"seed = {seed}"]
    lines += ["[table]", 'value = "loss"', 'repeats = "average"', "[space]"]
    for name, (low, high, step) in RANGES.items():
        lines.append(f'"{name}" = {{ type = "real", low = {low}, high = {high}, step = {step} }}')
    weights = ", ".join(f'"{name}" = 1' for name in SHARES)
    return "\n".join([*lines, "[[constraints]]", f"weights = {{ {weights} }}", f"at_most = {MOST}"])


def optuna_side(seed: int, constrained: bool) -> None:
    """Optuna refuses past runs that are off the grid, so they are rounded to it. It is given them averaged."""
    import optuna

    ranges = {name: optuna.distributions.FloatDistribution(*r[:2], step=r[2]) for name, r in RANGES.items()}
    study = optuna.create_study(sampler=optuna.samplers.GPSampler(seed=seed))
    for row in json.loads(Path("runs.json").read_text()):
        params = {name: low + step * round((row[name] - low) / step) for name, (low, _, step) in RANGES.items()}
        excess = {"sum": sum(params[name] for name in SHARES) - MOST} if constrained else None
        study.add_trial(
            optuna.trial.create_trial(params=params, distributions=ranges, value=row["loss"], constraints=excess)
        )
    print(json.dumps([study.ask(ranges).params for _ in range(BATCH)]))


def timed(folder: str, *arguments: object) -> tuple[float, str]:
    """The CPU seconds and the output of a new Python process, held to one thread."""
    limits = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
    command, before = [sys.executable, *map(str, arguments)], sum(os.times()[2:4])
    done = subprocess.run(command, cwd=folder, env=os.environ | limits, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return sum(os.times()[2:4]) - before, done.stdout


def feasible(rows: list[dict[str, float]]) -> int:
    """How many different suggestions obey the bounds, the steps and the sum."""
    allowed = [
        tuple(row[name] for name in RANGES)
        for row in rows
        if sum(row[name] for name in SHARES) <= MOST
        and all(
            low <= row[name] <= high and (row[name] - low) % step == 0 for name, (low, high, step) in RANGES.items()
        )
    ]
    return len(set(allowed))


def compare(table: Path, repeats: int) -> None:
    import pandas as pd

    runs = pd.read_csv(table).groupby(list(RANGES), as_index=False).mean()
    seconds: dict[str, list[float]] = {}
    counts: dict[str, int] = {}

    def record(name: str, spent: float, rows: list[dict[str, float]] | None = None) -> None:
        seconds.setdefault(name, []).append(spent)
        if rows is not None:
            counts[name] = counts.get(name, 0) + feasible(rows)

    for seed in range(repeats):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "s.toml").write_text(study_file(seed))
            runs.to_json(Path(folder, "runs.json"), orient="records")
            record("kembo tell", timed(folder, "-m", "kembo", "tell", "s.toml", table)[0])
            spent, _ = timed(folder, "-m", "kembo", "ask", "s.toml", "-n", BATCH, "--out", "next.xlsx")
            record("kembo ask", spent, pd.read_excel(Path(folder, "next.xlsx")).to_dict("records"))
            for name, mode in (("Optuna", "constrained"), ("Optuna, not told of the sum", "free")):
                spent, output = timed(folder, Path(__file__).resolve(), "--optuna", seed, mode)
                record(name, spent, json.loads(output))
    print(f"{len(runs)} settings; median CPU seconds of {repeats} runs")
    ours = statistics.median(seconds["kembo ask"])
    for name, times in seconds.items():
        line = f"{name:28} {statistics.median(times):6.2f}"
        if name in counts:
            line += f"  {counts[name]}/{BATCH * repeats} feasible and distinct"
        if name.startswith("Optuna"):
            line += f"  kembo ask takes {ours / statistics.median(times):.2f} of this"
        print(line)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--optuna"]:
        optuna_side(int(sys.argv[2]), sys.argv[3] == "constrained")
    else:
        parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
        parser.add_argument("table", type=Path)
        parser.add_argument("--repeats", type=int, default=3)
        options = parser.parse_args()
        compare(options.table.resolve(), options.repeats)
