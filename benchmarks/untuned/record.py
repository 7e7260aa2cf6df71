"""Score methods on the stored repeats, and store each repeat as it ends. Run it again to resume.

    python benchmarks/untuned/record.py optuna pybads ax              peers, one after another, on both halves
    python benchmarks/untuned/record.py kembo-LABEL --on held-out     the importable kembo, under this label

It takes one repeat of every problem before the next, so that partial scores are even. It prints no regrets, so
that the held-out half stays unseen. Record a method in one process at a time.
"""

import argparse
import sys
import traceback
from itertools import product

from catalogue import tail_of
from runs import run_kembo, run_peer
from split import HALF_OF, HALVES, expand
from stored import PEERS, REPEATS, load, replicates_for, save


def record(method: str, names: list[str], repeats: int) -> int:
    """Fill in the missing results, and count those that raised. They stay missing, for the next run to retry."""
    failures, is_peer = 0, method in PEERS
    for repeat, name in product(range(repeats), names):
        for replicates in replicates_for(tail_of(name)) if is_peer else (1,):
            if repeat in load(method, name, replicates):
                continue
            label = f"{method} {name} x{replicates} repeat {repeat}"
            try:
                result = run_peer(method, name, repeat, replicates) if is_peer else run_kembo(name, repeat)
            except ImportError:
                raise
            except Exception:  # one failed fit should not end hours of other runs
                failures += 1
                print(f"{label}: FAILED\n{traceback.format_exc()}", flush=True)
            else:
                save(method, name, replicates, repeat, result)
                print(f"{label}: {result['cpu_seconds']} s", flush=True)
    return failures


def method_name(word: str) -> str:
    if word not in PEERS and not word.startswith("kembo-"):
        raise argparse.ArgumentTypeError(f"a method is kembo-LABEL or one of {', '.join(PEERS)}; got {word}")
    return word


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("methods", nargs="+", type=method_name, metavar="METHOD")
    parser.add_argument("--on", nargs="+", choices=[*HALVES, *HALF_OF], default=list(HALVES), metavar="HALF_OR_PROBLEM")
    parser.add_argument("--repeats", type=int, default=REPEATS)
    args = parser.parse_args()
    if failed := sum(record(method, expand(args.on), args.repeats) for method in args.methods):
        sys.exit(f"{failed} runs failed and are not stored")
