import re

import pytest

from kembo.cli import inventory
from kembo.cli.commands import demo


def test_the_shop_has_a_real_trade_off_between_mean_cost_worst_cost_and_shortages():
    lean, safe, full = (demo.fresh_check({"reorder_at": level, "order_size": 160}) for level in (160, 250, 300))
    assert lean["mean cost"] < 0.95 * safe["mean cost"]
    assert safe["worst 10%"] < 0.95 * min(lean["worst 10%"], full["worst 10%"])
    assert full["shortages"] < demo.MOST_SHORTAGES < safe["shortages"]


def test_the_demo_prints_estimates_beside_fresh_runs_of_the_settings_that_it_found(kembo, monkeypatch):
    monkeypatch.setattr(demo, "RUNS", 10)
    monkeypatch.setattr(demo, "FRESH_RUNS", 50)
    said = kembo("demo").out
    rows = re.findall(r"(\d+), (\d+) +mean cost +(\S+) +(\S+) to (\S+) +(\S+)\n.*\n +shortages .* (\d+)%\n", said)
    assert len(rows) == 3
    for row in rows:
        level, size, estimate, lower, upper, fresh, short = (int(cell.replace(",", "")) for cell in row)
        runs = [inventory.simulate({"reorder_at": level, "order_size": size}, 2**31 + i) for i in range(50)]
        assert lower <= estimate <= upper
        assert fresh == pytest.approx(sum(run.value for run in runs) / 50, abs=0.5)
        assert short == 2 * sum(run.state["lost_sales"] > 0 for run in runs)
    assert ("keeps to the limit" if short <= 10 else "breaks the limit") in said
