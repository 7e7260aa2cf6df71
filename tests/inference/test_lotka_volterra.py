import runpy
from pathlib import Path


def test_the_example_recovers_the_rates_and_reproduces_the_statistics():
    summary, check = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "lotka_volterra.py"))["main"]()
    assert summary.sd.max() < 0.2  # the prior's is 2
    assert ((summary["mean"] - summary.truth).abs() / summary.sd).max() < 3
    assert check.p_value.min() > 0.02
