import re

import pytest

from kembo.cli import demo, inventory


def test_the_shop_has_a_real_trade_off_between_mean_and_worst_cost():
    lean, safe = (demo.fresh_check({"reorder_at": level, "order_size": 160}) for level in (160, 260))
    assert lean["mean cost"] < 0.95 * safe["mean cost"]
    assert safe["worst 10%"] < 0.95 * lean["worst 10%"]


def test_the_demo_prints_estimates_beside_fresh_runs_of_the_settings_that_it_found(kembo, monkeypatch):
    monkeypatch.setattr(demo, "RUNS", 15)
    monkeypatch.setattr(demo, "FRESH_RUNS", 50)
    rows = re.findall(r"(\d+), (\d+) +mean cost +(\S+) +(\S+) to (\S+) +(\S+)", kembo("demo").out)
    assert len(rows) == 2
    for row in rows:
        level, size, estimate, lower, upper, fresh = (int(cell.replace(",", "")) for cell in row)
        costs = [inventory.simulate({"reorder_at": level, "order_size": size}, 2**31 + i).value for i in range(50)]
        assert lower <= estimate <= upper
        assert fresh == pytest.approx(sum(costs) / 50, abs=0.5)
