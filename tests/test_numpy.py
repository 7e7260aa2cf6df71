"""NumPy's masked arrays and error state, as users' code has them."""

import numpy as np
import pytest
from scipy import stats

import kembo

GAPPY = np.ma.masked_equal([1.0, -9999.0], -9999)


def test_a_masked_value_fails_its_trial(make_study):
    study = make_study()
    study.tell(study.ask(), GAPPY[1:].mean())
    study.tell(study.ask(), np.ma.array(3.0, mask=True))
    study.tell(study.ask(), np.ma.array(3.0))
    study.optimize(lambda params, seed: GAPPY[1], budget=4)
    assert study.table().status.tolist() == ["failed", "failed", "done", "failed"]


@pytest.mark.parametrize("state", [GAPPY, list(GAPPY), {"x0": GAPPY[0], "x1": GAPPY[1]}])
def test_a_masked_entry_of_a_state_is_missing(make_study, state):
    study = make_study()
    study.tell(study.ask(), 2.0, state=state)
    assert study.table()[["x0", "x1"]].fillna(-1).to_numpy().tolist() == [[1, -1]]


def test_a_masked_cell_of_a_table_is_blank(make_study):
    study = make_study()
    study.add_table({"x": [0.1, 0.2], "y": [3, 4], "w": GAPPY}, value="y", state=["w"])
    assert study.table().w.fillna(-1).tolist() == [1, -1]


def test_masked_data_is_never_read_as_its_fill_value():
    prior = {"a": stats.uniform(0, 1)}
    posterior = kembo.infer(lambda params, seed: [GAPPY[0], 2], prior, GAPPY, budget=10)
    assert list(posterior.for_arviz(1)["observed_data"]) == ["x0"]
    with pytest.raises(kembo.KeepsFailing, match="x1 was nan"):
        kembo.infer(lambda params, seed: GAPPY, prior, [1, 2], budget=10)
    with pytest.raises(ValueError, match="finite"):
        kembo.Mean().evaluate(GAPPY)


def test_a_study_finishes_under_the_users_error_state_which_stands():
    def simulate(params, seed):
        assert set(np.geterr().values()) == {"raise"}
        return np.sin(40 * params["x"]) + np.random.default_rng(seed).normal(0, 0.01)

    study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", seed=0)
    with np.errstate(all="raise"):
        study.optimize(simulate, budget=30)
        found = study.recommend()
        far = kembo.kernels.SquaredExponential(0.01)([0.0], [1.0])
        assert set(np.geterr().values()) == {"raise"}
    assert (found, found.runs, far.item()) == (study.recommend(), 30, 0)


@pytest.mark.parametrize("method", [None, kembo.inference.KELFI()])
def test_an_inference_finishes_under_the_users_error_state_which_stands(method):
    def simulate(params, seed):
        assert set(np.geterr().values()) == {"raise"}
        return [params["a"] + np.random.default_rng(seed).normal(0, 0.05)]

    with np.errstate(all="raise"):
        posterior = kembo.infer(simulate, {"a": stats.norm(0, 1)}, [0.5], budget=60, method=method, seed=0)
        assert posterior.summary()["mean"]["a"] == pytest.approx(0.5, abs=0.1)
        assert posterior.log_density({"a": 0.5}) > posterior.log_density({"a": 3.0})
        assert posterior.check(simulate, draws=10, seed=0).runs.item() == 10
    assert set(posterior.table().status) == {"done"}
