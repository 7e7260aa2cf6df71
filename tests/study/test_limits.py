import numpy as np
import pytest

import kembo
from kembo.study import limits


def test_too_many_options_are_refused_before_there_is_a_file(make_study, path):
    make_study({"compound": kembo.Choice(range(5_000))})
    with pytest.raises(ValueError, match="'compound' has 10,000 options, and the limit is 5,000"):
        make_study({"compound": kembo.Choice(range(10_000))}, path=path)
    assert not path.exists()


def test_too_wide_a_state_is_refused_but_costs_a_run_no_value(make_study):
    study, wide = make_study(), np.ones(25_000)
    with pytest.raises(ValueError, match="25,000 numbers, and the limit is 10,000"):
        study.add({"x": 0.5}, 1.0, state=wide)
    with pytest.warns(UserWarning, match="without its state.*the limit is 10,000"):
        study.optimize(lambda params, seed: kembo.Outcome(2.0, state=wide), budget=1)
    assert study.table()[["value"]].to_numpy().tolist() == [[2]]
    study.add({"x": 0.5}, 1.0, state=wide[:10_000])
    assert study.table().x9999[1] == 1


def test_a_file_from_before_the_limits_opens_whole_and_goes_on(path, monkeypatch):
    def study(options):
        return kembo.Study({"c": kembo.Choice(range(options))}, direction="minimize", path=path)

    study(5).add({"c": 4}, 1.0, state=[1, 2, 3])
    monkeypatch.setattr(limits, "MOST_OPTIONS", 2)
    monkeypatch.setattr(limits, "WIDEST_STATE", 2)
    for opened in (kembo.Study.open(path), study(5)):
        opened.tell(opened.ask(), 2.0, state=[4, 5, 6])
    assert kembo.Study.open(path).table().x2.tolist() == [3, 6, 6]
    with pytest.raises(ValueError, match="6 options"):
        study(6)
