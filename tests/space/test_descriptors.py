import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import pdist

import kembo
from kembo import Choice
from kembo.gp import priors
from kembo.gp.design import Design
from kembo.gp.process import Learner
from kembo.space import Space

NAMES = [f"ligand {number}" for number in range(40)]
RNG = np.random.default_rng(0)
TRAITS = RNG.normal(size=(40, 3))
TABLE = pd.DataFrame((TRAITS @ RNG.normal(size=(3, 36)) + 0.1 * RNG.normal(size=(40, 36))), index=NAMES)
SMALL = {"a": {"mass": 1.0, "size": 5.0}, "b": {"mass": 2.0, "size": None}, "c": {"mass": 4.0, "size": 3.0}}


def unit(choice):
    return Space({"x": choice}).unit(np.arange(len(choice.options), dtype=float)[:, None])


def test_every_form_of_table_is_matched_to_the_options_by_name():
    frame = pd.DataFrame(SMALL | {"spare": {"mass": 0, "size": 0}}).T.iloc[::-1]
    for table in (SMALL, frame, frame.reset_index(names="name"), list(SMALL.values())):
        assert Choice(["a", "b", "c"], descriptors=table).descriptors == SMALL
    assert Choice([2, 1], descriptors={1: [3, 4], 2: [5, 6]}).descriptors == {2: {"1": 5, "2": 6}, 1: {"1": 3, "2": 4}}
    assert Choice(["a", "b", "c"], descriptors=SMALL) != Choice(["a", "b", "c"])


@pytest.mark.parametrize(
    "table, message",
    [
        ({"a": [1]}, "no row for the option 'b'"),
        (pd.DataFrame({"mass": [1, 2]}), "no row for the option 'a'"),
        (pd.DataFrame({"mass": [1, 2, 3]}, index=list("aba")), "'a' twice"),
        ({"a": {"mass": 1}, "b": {"size": 1}}, "descriptors of 'b': missing 'mass'"),
        ({"a": {"mass": 1}, "b": {"mass": "heavy"}}, "'mass' of 'b' must be a number"),
        ({"a": [1], "b": [np.inf]}, "must be finite"),
        ({"a": [], "b": []}, "at least one"),
        ("table.csv", "must be a DataFrame"),
    ],
)
def test_a_bad_table_names_its_fault(table, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Choice(["a", "b"], descriptors=table)


def test_correlated_descriptors_count_once_whatever_their_units():
    choice = Choice(NAMES, descriptors=TABLE)
    assert Space({"x": choice}).layout == (("descriptors", 3), ("rest", 40))
    rescaled = (TABLE * np.geomspace(1e-100, 1e200, 36)).assign(constant=7)
    assert pdist(unit(Choice(NAMES, descriptors=rescaled))) == pytest.approx(pdist(unit(choice)))


def test_options_with_the_same_descriptors_are_still_told_apart():
    assert pdist(unit(Choice(list("abc"), descriptors={"a": 1, "b": 1, "c": 2}))).min() >= 0.99
    assert np.array_equal(unit(Choice(list("abc"), descriptors=dict.fromkeys("abc", 1))), unit(Choice(list("abc"))))


def test_descriptors_predict_the_options_that_were_never_run():
    effects = TRAITS[:, 0] - 0.5 * TRAITS[:, 1]
    study = kembo.Study({"x": Choice(NAMES, descriptors=TABLE)}, direction="maximize", seed=0)
    for name, effect in zip(NAMES[:16], effects, strict=False):
        study.add({"x": name}, effect)
    assert np.corrcoef(study.predict({"x": NAMES[16:]}).estimate, effects[16:])[0, 1] > 0.9


@pytest.mark.parametrize("descriptors", [None, TABLE], ids=["none", "useless"])
def test_the_likeliest_kernel_is_not_sure_of_options_that_nothing_predicts(descriptors):
    space, scores = Space({"x": Choice(NAMES, descriptors=descriptors), "y": Choice(range(10))}), []
    for rng in map(np.random.default_rng, range(6)):
        inputs = space.unit(points := space.sample(rng, 120))
        values = rng.normal(size=40)[points[:, 0].astype(int)] + rng.normal(size=10)[points[:, 1].astype(int)]
        design = Design.of(inputs[:20], layout=space.layout)
        fit = Learner(20).fit("location", design, values[:20], priors.LOCATION).regression
        mean, variance, _ = fit.predict(inputs[20:])
        scores.append((values[20:] - mean) / np.sqrt(variance + fit.noise[0]))
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.5


def test_a_file_keeps_descriptors_and_the_runs_of_an_option_that_is_dropped(tmp_path):
    path, choice = tmp_path / "study.db", Choice(["a", "b", "c"], descriptors=SMALL)
    study = kembo.Study({"x": choice}, direction="maximize", path=path)
    for value, name in enumerate("abcabc"):
        study.add({"x": name}, value)
    assert kembo.Study.open(path).space == {"x": choice}
    study = kembo.Study({"x": Choice(["a", "b"], descriptors=SMALL)}, direction="maximize", path=path)
    assert study.recommend().params == {"x": "b"} and study.ask().params["x"] != "c"
