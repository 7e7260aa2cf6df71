"""Answers under limits, fronts, comparisons and conditions, on problems whose truth is known."""

import numpy as np
import pytest
from scipy.stats import norm

import kembo
from kembo import Mean, OutcomeConstraint, Probability

LINE = {"x": kembo.Real(0, 1)}


def line(*limits, runs=40, **options):
    """The cost is x, and the waste 1 - x."""
    study, rng = (
        kembo.Study(LINE, direction="minimize", constraints=limits, seed=0, **options),
        np.random.default_rng(0),
    )
    for x in np.linspace(0, 1, runs):
        study.add({"x": x}, x + 0.05 * rng.normal(), state={"waste": 1 - x + 0.05 * rng.normal()})
    return study


@pytest.mark.parametrize(
    ("limit", "edge"),
    [
        (OutcomeConstraint(Mean(of="waste"), at_most=0.4), 0.6),
        (OutcomeConstraint(Mean(), at_least=0.3, at_most=0.9), 0.3),
        (OutcomeConstraint(Probability(above=0.4, of="waste"), at_most=0.1), 0.6 + 0.05 * norm.ppf(0.9)),
        (OutcomeConstraint(kembo.CVaR(tail=0.2, of="waste"), at_most=0.4), 0.6 + 0.05 * norm.pdf(norm.ppf(0.2)) / 0.2),
    ],
    ids=["mean", "both sides", "chance", "tail"],
)
def test_the_answer_lies_just_inside_its_limit(limit, edge):
    best = line(limit, runs=50).recommend()
    assert edge < best.params["x"] < edge + 0.1
    assert 0.9 <= best.feasible_probability <= min(each.probability for each in best.constraints)
    assert best.remaining_gain == pytest.approx(best.params["x"] - edge + 0.02, abs=0.04)


@pytest.mark.parametrize(
    "objective",
    [kembo.CVaR(tail=0.2), kembo.Quantile(level=0.8), Probability(above=0.65), kembo.MeanVariance(aversion=1)],
    ids=str,
)
def test_any_objective_may_have_a_limit(objective):
    best = line(OutcomeConstraint(Mean(of="waste"), at_most=0.4), objective=objective).recommend()
    assert 0.6 < best.params["x"] < 0.7


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        ([OutcomeConstraint(Mean(of="waste"), at_most=-1)], "no tried setting comes near mean of waste at most -1"),
        ([OutcomeConstraint(Mean(of=of), at_most=0.2) for of in ("waste", None)], "seem to contradict each other"),
    ],
)
def test_limits_that_cannot_be_met_are_named(limits, words):
    best = line(*limits, runs=20).recommend()
    assert best.feasible_probability < 0.05
    assert "no setting is known to meet the limits" in str(best) and words in str(best)
    assert "sure that no" not in str(best)


def test_a_limit_on_a_state_that_is_never_reported_loses_no_run():
    with pytest.warns(UserWarning, match="gave no 'wsate'"):
        study = line(OutcomeConstraint(Mean(of="wsate"), at_most=1), runs=8)
    with pytest.raises(ValueError, match="'wsate', but the state holds 'waste'"):
        study.recommend()
    assert len(study.table()) == 8


@pytest.mark.filterwarnings("ignore")
def test_a_search_spends_its_runs_at_the_limit_and_proves_a_setting_there():
    def simulate(params, seed):
        x, y = params.values()
        return kembo.Outcome(x + y, state={"cover": x * y + 0.03 * np.random.default_rng(seed).normal()})

    limit = OutcomeConstraint(Mean(of="cover"), at_least=0.25)

    def search(seed):
        study = kembo.Study({**LINE, "y": kembo.Real(0, 1)}, direction="minimize", constraints=[limit], seed=seed)
        study.optimize(simulate, budget=30, progress=False)
        (x, y), late = study.recommend().params.values(), study.table()[-12:]
        return x * y, x + y, np.median(np.abs(late.x * late.y - 0.25))

    covers, costs, gaps = np.transpose([search(seed) for seed in range(5)])
    assert np.sum(covers >= 0.25) >= 4 and np.median(costs) < 1.07 and np.median(gaps) < 0.04


def test_a_finished_study_gives_the_front_of_other_measures_within_its_limit():
    study = line(OutcomeConstraint(Mean(of="waste"), at_most=0.6))
    front = study.pareto_front(objectives=[Mean(), Mean(of="waste")])
    xs = np.array([each.params["x"] for each in front])
    assert len(front) == 10 and np.all(np.diff(xs) > 0) and 0.4 < xs[0] < 0.5 and xs[-1] > 0.9
    assert [each.estimates[1].estimate for each in front] == pytest.approx(1 - xs, abs=0.05)


def test_a_search_for_two_objectives_spreads_along_their_front():
    def simulate(params, seed):
        (x, y), noise = params.values(), 0.02 * np.random.default_rng(seed).normal(size=2)
        loss = 3 * (y - 0.7) ** 2
        return kembo.Outcome(x + loss + noise[0], state={"purity": x**0.5 - loss + noise[1]})

    objectives = [Mean(), Mean(of="purity", direction="maximize")]
    study = kembo.Study({**LINE, "y": kembo.Real(0, 1)}, direction="minimize", objective=objectives, seed=0)
    study.optimize(simulate, budget=28, progress=False)
    xs, ys = np.transpose([list(each.params.values()) for each in study.pareto_front()])
    assert len(xs) >= 8 and np.abs(ys - 0.7).max() < 0.15 and np.diff(np.r_[0, np.sort(xs), 1]).max() < 0.25


def test_neighbours_are_compared_more_surely_than_either_is_known():
    study, (first, second) = line(), ({"x": 0.50}, {"x": 0.52})
    found, each = study.compare(first, second), study.predict([first, second])
    assert found.lower < -0.02 < found.upper and found.probability_better > 0.95
    assert found.upper - found.lower < (each.upper - each.lower).min() / 2
    assert study.compare(first, first).probability_better == 0.5


def test_a_dry_day_is_not_credited_to_the_recipe():
    """The worse recipe was mostly run on dry days, which are better for both."""
    space, rng = {"recipe": kembo.Choice(["old", "new"])}, np.random.default_rng(0)
    study = kembo.Study(space, direction="maximize", context={"humidity": kembo.Real(0, 100)}, seed=0)
    for recipe, base, low in [("old", 50, 0), ("new", 55, 40)] * 15:
        humidity = low + 60 * rng.random()
        study.add({"recipe": recipe}, base - 0.4 * humidity + rng.normal(), context={"humidity": humidity})
    given, across, seen = study.recommend(context={"humidity": 55}), study.recommend(), study.table().humidity
    assert given.params == across.params == {"recipe": "new"}
    assert given.estimate == pytest.approx(55 - 0.4 * 55, abs=1)
    assert across.estimate == pytest.approx(55 - 0.4 * seen.mean(), abs=1.5)
    worst = study.predict([given.params], objective=kembo.CVaR(tail=0.2))
    assert worst.estimate[0] == pytest.approx(55 - 0.4 * seen.nlargest(6).mean(), abs=2)


def test_a_condition_declared_with_equal_bounds_is_learned_like_any_other():
    study = kembo.Study(LINE, direction="minimize", context={"heat": kembo.Real(20, 20)}, seed=0)
    for index, x in enumerate(np.linspace(0, 1, 12)):
        heat = 20 + 5 * (index % 2)
        study.add({"x": x}, x + heat, context={"heat": heat})
    found = study.predict([{"x": 0.5, "heat": 20}, {"x": 0.5, "heat": 25}])
    assert found.estimate == pytest.approx([20.5, 25.5], abs=0.2)


def test_a_row_of_a_table_keeps_what_its_columns_do_not_explain():
    """Rows differ at random about a trend, and repeats show that this is no noise."""
    rng, rows = np.random.default_rng(0), [{"x": x} for x in np.linspace(0, 1, 200)]
    truth = 3 * np.linspace(0, 1, 200) + rng.normal(size=200)
    study = kembo.Study(kembo.Candidates(rows), direction="maximize", seed=0)
    for row in [*range(60), *range(0, 200, 20), *range(0, 200, 20)]:
        study.add(rows[row], truth[row] + 0.1 * rng.normal())
    tried, untried = study.predict(rows[:60]), study.predict(rows[61:])
    assert tried.estimate == pytest.approx(truth[:60], abs=0.35)
    assert np.mean((untried.lower < truth[61:]) & (truth[61:] < untried.upper)) > 0.8
