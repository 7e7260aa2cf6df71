import numpy as np
import pytest

from kembo import Candidates, Study
from kembo.space import Space


def table(count):
    x, y = np.random.default_rng(0).random((2, count))
    return {"name": [f"compound {number}" for number in range(count)], "x": x, "y": y}


def test_a_label_is_hidden_from_the_default_model_but_not_from_the_certified_rules():
    columns = table(30)
    named, plain = Space(Candidates(columns)), Space(Candidates({name: columns[name] for name in "xy"}))
    assert np.array_equal(named.unit(named.grid), plain.unit(plain.grid))
    assert np.ptp(named.quantiles(named.grid)[:, 0]) == 0
    assert np.array_equal(named.natural(named.grid), np.hstack([np.eye(30), plain.grid]))
    path = named.path(named.grid[7], "name", 5)
    assert len(path) == 5 and 7 in path[:, 0]


def test_a_study_learns_from_the_columns_that_describe_a_named_row():
    study = Study(Candidates(table(2000)), direction="minimize", seed=0)
    for _ in range(14):
        trial = study.ask()
        study.tell(trial, (trial.params["x"] - 0.3) ** 2 + (trial.params["y"] - 0.8) ** 2)
    best = study.recommend().params
    assert np.hypot(best["x"] - 0.3, best["y"] - 0.8) < 0.05


@pytest.mark.parametrize("count", [6, 1500])
def test_names_that_nothing_else_tells_apart_stay_distinct_in_few_columns(count):
    space = Space(Candidates({"name": table(count)["name"], "family": np.arange(count) % 2}))
    unit = space.unit(space.grid[::2][:50])
    distances = np.linalg.norm(unit[:, None] - unit, axis=2)[np.triu_indices(len(unit), 1)]
    assert unit.shape[1] < 100 and distances == pytest.approx(1, abs=0.3)


def test_a_column_that_became_constant_keeps_its_scale():
    earlier = Space(Candidates({"dose": [0.001, 0.003, 0.005], "t": [1, 2, 3]}))
    space = Space(Candidates({"dose": [0.003] * 3, "t": [1, 2, 3]})).after(earlier)
    assert space.unit(earlier.grid) == pytest.approx(earlier.unit(earlier.grid))
    assert space.faults(earlier.grid[0]) == [(("dose",), "0.001 is not its only setting, 0.003")]


def test_a_column_that_lost_its_only_text_still_encodes_it():
    earlier, definition = Space(Candidates({"salt": ["none", 1, 2]})), Candidates({"salt": [1, 2]})
    space = Space(definition).after(earlier)
    assert space.decode(space.encode({"salt": "none"})) == {"salt": "none"}
    assert [space.decode(point)["salt"] for point in space.grid] == [1, 2]
    assert Space(definition).after(space).retired == {"salt": ["none"]}
