"""Rerun the papers' experiments and the certified rules' timings.

    python benchmarks/papers/run.py                                  everything
    python benchmarks/papers/run.py toy lognormal --methods Adaptive  one method; the rest come from the cache

Tables are printed, and figures saved in benchmarks/cache/papers/. With --update-docs, both go into docs/theory.md.
"""

import argparse
import os
import re
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
DOCS = HERE.parents[1] / "docs"
EXPERIMENTS = ("toy", "lognormal", "speed", "likelihood-free")


def update_docs(name, table):
    page = DOCS / "theory.md"
    between = rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
    page.write_text(re.sub(between, lambda _: f"\n{table}\n\n", page.read_text("utf-8"), count=1), "utf-8")


def main():
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS"):
        os.environ[name] = "1"  # before NumPy loads
    import comparison
    import lognormal
    import toy

    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiments", nargs="*", help=f"any of {', '.join(EXPERIMENTS)}; the default is all")
    parser.add_argument("--methods", nargs="*", choices=list(comparison.COLOURS), help="play only these afresh")
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="small sizes, and no likelihood-free experiment")
    size.add_argument("--update-docs", action="store_true")
    options = parser.parse_args()
    if unknown := set(options.experiments) - set(EXPERIMENTS):
        parser.error(f"no experiment is called {', '.join(unknown)}; choose from {', '.join(EXPERIMENTS)}")
    experiments = options.experiments or EXPERIMENTS
    chosen = comparison.COLOURS if options.methods is None else options.methods
    cache = HERE.parent / "cache" / ("papers-quick" if options.quick else "papers")
    count, rounds = (2, 25) if options.quick else (10, comparison.ROUNDS)

    def show(name, table):
        print(f"\n{name}\n\n{table}\n", flush=True)
        if options.update_docs:
            update_docs(name, table)

    for name, problem, panels in (("toy", toy.Toy, toy.panels), ("lognormal", lognormal.Lognormal, lognormal.panels)):
        if name in experiments:
            problems = [problem(seed) for seed in range(count)]
            found = comparison.regrets(panels(), problems, rounds=rounds, chosen=chosen, cache=cache / name)
            if not all(found.values()):
                parser.error(f"nothing is cached for {name}; run it once without --methods")
            comparison.draw(found, (DOCS / "images" if options.update_docs else cache) / f"theory-{name}.png")
            show(name, comparison.table(found, rounds))
    if "speed" in experiments:
        import speed

        show("speed", comparison.markdown(["Run", "Measured"], speed.rows(quick=options.quick)))
    if "likelihood-free" in experiments and not options.quick and (HERE / "likelihood_free.py").exists():
        import likelihood_free

        del sys.argv[1:]  # these options are not its own
        likelihood_free.main()


if __name__ == "__main__":
    main()
