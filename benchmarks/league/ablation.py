"""What each of the default's rules gains, on practice tasks.

    ./dev bench ablation [BENCH ...] [--first 5000] [--scale 1]

Each task is played twice: without a random half of its bench's rules, and without the other half. A regression of the
differences then gives every rule the precision of all the pairs.

"Without" is the regret without the rule over that with it: a geometric mean, and its standard error. Above 1, the rule
pays. "Held" is the change without it, in points, in how often the 90% interval held the truth. It takes about an hour
of CPU, and resumes. `--scale 4` plays four times the tasks, which halves the errors.
"""

import warnings
import zlib
from dataclasses import replace
from math import inf

import numpy as np
import risks
import systems
import wide
from league import judge
from playing import options, play, results
from problems import PROBLEMS

from kembo.models.settings import Settings
from kembo.policies import Adaptive

# The settings that switch each rule off.
RULES = {
    "warp": {"warp_widths": ()},
    "no_noise": {"no_noise": 0, "little_noise": 0, "tie_evidence": inf, "noise_tests": 0, "rough": 0},
    "central_start": {"inwards": 0, "centre_from": inf},
    "exploration": {"exploration": 1, "repeats": 1},
    "best_guesses": {"best_guesses": 0},
    "gaps": {"gap_runs": 0},
    "local_doubt": {"local_doubt": 0},
    "merit": {"merit": 0.5},
    "uneven_noise": {"weighing": False},
    "skew": {"clear_skew": inf},
    "embedding": {"fewest_to_tilt": inf},
    "state": {"state_coordinates": 0},
    "joint_moves": {"joint_moves": 0},
    "late_exploration": {"late_exploration": Settings.exploration},
    "plausible": {"plausible": inf},
    "shared_seeds": {"least_luck": inf},
}
# A bench's problems, the tasks of each, and the rules that are meant for them.
BENCHES = {
    "wide": (["short"], 720, list(RULES)[:8]),
    "smooth": (["stateless"], 120, ["exploration"]),
    "tails": (list(risks.LAWS), 30, ["uneven_noise", "skew"]),
    "shapes": (["shape"], 60, ["embedding"]),
    "state": (["latent", "activity_network", "inventory"], 12, ["state"]),
    "network": (["activity_network"], 24, ["joint_moves"]),
    "systems": (list(systems.SYSTEMS), 6, ["plausible", "shared_seeds", "late_exploration"]),
}


def outcome(bench, name, repeat):
    """The logarithm of the regret, and whether the answer held."""
    if bench == "wide":
        regret, _, held = wide.play("kembo", wide.task(name, repeat))
        return np.log(regret + wide.FLOOR), held
    if bench == "systems":
        row = systems.play("kembo", systems.SYSTEMS[name](), repeat)
        return np.log(systems.regret([row], *systems.read(systems.SCORES)[name]["reference"])), row[2]
    problem = PROBLEMS[name](repeat) if name in PROBLEMS else risks.risk(name, repeat)
    *_, study = play(problem, repeat)
    regret, held = judge(problem, study.recommend()).values()
    return np.log(regret + 0.01), held


def ablated(label, repeat):
    """For each rule, 1 if the first play lacks it and -1 if the second does. Then the differences of their outcomes."""
    warnings.simplefilter("ignore")
    bench, name = label.split(":")
    rules, outcomes = np.array(BENCHES[bench][2]), []
    signs = np.random.default_rng([repeat, zlib.crc32(name.encode())]).choice([-1, 1], len(rules))
    for lacking in (rules[signs > 0], rules[signs < 0]):
        Adaptive._settings = replace(Settings(), **{key: off for rule in lacking for key, off in RULES[rule].items()})
        outcomes.append(outcome(bench, name, repeat))
    return [*signs.tolist(), *np.subtract(*outcomes, dtype=float).tolist()]


if __name__ == "__main__":
    parser = options(__doc__, BENCHES)
    parser.add_argument("--scale", type=int, default=1)
    parser.set_defaults(first=5000)
    args = parser.parse_args()
    for bench in args.names:
        names, count, rules = BENCHES[bench]
        repeats = range(args.first, args.first + args.scale * count)
        rows = [row for name in names for row in results(ablated, f"{bench}:{name}", repeats, args.workers)]
        signs, changes = np.hsplit(np.array(rows), [len(rules)])
        effects, squares, *_ = np.linalg.lstsq(signs, changes)
        errors = np.sqrt(np.outer(np.linalg.inv(signs.T @ signs).diagonal(), squares / (len(rows) - len(rules))))
        for rule, (regret, held), (error, held_error) in zip(rules, effects, errors, strict=True):
            print(
                f"{rule:14} {bench:8} {len(rows):4} tasks   without {np.exp(regret):.2f} ± {error:.0%}"
                f"   held {100 * held:+.0f} ± {100 * held_error:.0f}",
                flush=True,
            )
