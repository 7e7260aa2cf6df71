import numpy as np
import pandas as pd
import pytest

import kembo
from kembo.study.study import snapshot, tell_table
from kembo.tables import write_sheet


def seeds_of(study):
    with snapshot(study) as now:
        return now.history.seeds.tolist()


@pytest.mark.parametrize("labels", [[0, 1], ["north", "North 2"], [2**63 + 1, 2**63 + 2], [-1, 0.5], ["1.1", "1.10"]])
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_rows_with_one_label_share_a_seed_and_come_back(make_study, tmp_path, labels, suffix):
    study, table = make_study(), {"x": [0.1, 0.1, 0.2, 0.2, 0.3, 0.4], "value": [1.1, 2.2, 3.3, 4.4, 5.5, 6.6]}
    study.tell(study.ask(), 0)
    assert study.add_table(table | {"seed": [*labels, *labels, None, None]}, value="value") == 6
    seeds = seeds_of(study)
    assert seeds[1:3] == seeds[3:5] and len(set(seeds)) == 5
    assert list(map(str, study.table().seed[1:3])) == list(map(str, labels)) and study.table().seed[5:].isna().all()
    with snapshot(study) as now:
        write_sheet(path := tmp_path / f"all.{suffix}", now.sheet(range(7), value="value"))
    assert tell_table(study, path, value="value", state=(), repeats=None, correct=False) == {"known": 7}
    assert study.add_table(study.table(), value="value") == 0
    (copy := make_study(seed=1)).add_table(path, value="value")
    assert seeds_of(copy)[:5] == seeds[:5]


def test_a_number_is_the_same_seed_however_it_is_spelled_and_whoever_ran_it(make_study, tmp_path):
    study = make_study()
    study.tell(study.ask(seed=1234), 0)
    (tmp_path / "lab.csv").write_text('x,value,Seed\n0.1,1,1234\n0.2,2,1234.0\n0.3,3,"1,234"\n0.4,4, 01234\n')
    study.add_table(tmp_path / "lab.csv", value="value")
    assert seeds_of(study) == [1234] * 5


def test_an_average_over_several_seeds_has_none(make_study):
    study = make_study()
    study.add_table({"x": [0, 0, 1], "value": [1, 2, 3], "seed": [1, 2, 1]}, value="value", repeats="average")
    assert study.table().seed.tolist() == [pd.NA, 1]


def test_options_that_met_the_same_seeds_elsewhere_are_compared_in_pairs(path):
    rng, study = (
        np.random.default_rng(0),
        kembo.Study({"plan": kembo.Choice(list("abcd"))}, direction="minimize", path=path),
    )
    rows = [
        {"plan": plan, "seed": f"week {week}", "cost": 0.3 * rank + luck + 0.2 * rng.normal()}
        for week, luck in enumerate(3 * rng.normal(size=30))
        for rank, plan in enumerate("cadb")
    ]
    study.add_table(rows, value="cost")
    assert kembo.Study.open(path).compare({"plan": "c"}, {"plan": "a"}).upper < 0
