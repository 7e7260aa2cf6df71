import math
import pickle

import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution, IntDistribution

import kembo
from kembo.integrations.optuna import KemboSampler, pareto_front, recommend, report_state

SETS_CONSTRAINTS = hasattr(optuna.Trial, "set_constraint")
GRID = np.linspace(0, 1, 11).tolist()


@pytest.fixture(autouse=True)
def few_members(monkeypatch):
    """These tests are of what reaches the model. Its full posterior would take nearly all of their time."""
    monkeypatch.setattr("kembo.gp.process._KERNELS", [(100, 4, 1)])


def noise(trial, scale=0.01):
    return np.random.default_rng(trial.number).normal(0, scale)


def shortfall(trial):
    return [0.6 - trial.params["x"] + noise(trial)]


def filled(rows, *, directions=("minimize",), ranges=None, **settings):
    """A study of finished trials. A row holds x, the values, and perhaps the excesses and the state."""
    study = optuna.create_study(directions=directions, sampler=KemboSampler(seed=0, **settings))

    def add(x, values, excesses=(), state=None):
        trial = optuna.trial.create_trial(
            params={"x": x},
            distributions={"x": ranges or FloatDistribution(0, 1)},
            values=values,
            system_attrs={"constraints": excesses},
            user_attrs={"kembo:state": state},
        )
        study.add_trial(trial)

    for row in rows:
        add(*row)
    return study


def test_the_search_settles_just_inside_optunas_constraint_set_in_this_releases_way():
    def objective(trial):
        x = trial.suggest_float("x", 0, 1)
        if SETS_CONSTRAINTS:
            trial.set_constraint("short", *shortfall(trial))
        return x - noise(trial)

    sampler = KemboSampler(constraints_func=None if SETS_CONSTRAINTS else shortfall, seed=0)
    study = optuna.create_study(sampler=pickle.loads(pickle.dumps(sampler)))
    study.optimize(objective, n_trials=14)
    best = recommend(study)
    assert np.median([trial.params["x"] for trial in study.trials[-6:]]) == pytest.approx(0.6, abs=0.05)
    assert 0.6 <= best.params["x"] < 0.68 and best.feasible_probability >= 0.9
    assert (best.runs, best.failures) == (14, 0)
    assert best.constraints[0].estimate == pytest.approx(0.6 - best.params["x"], abs=0.02)
    assert (best.best_draw, best.best_draw_params) == (study.best_value, study.best_params)


def test_a_constraints_func_is_stored_as_optunas_samplers_store_it():
    study = optuna.create_study(sampler=KemboSampler(constraints_func=lambda _: np.array([-1, 2])))
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=1)
    study.tell(study.ask(), state=optuna.trial.TrialState.FAIL)
    assert [trial.system_attrs.get("constraints") for trial in study.trials] == [[-1, 2], None]


@pytest.mark.parametrize(("given", "cause"), [(0.5, "a sequence"), ([math.nan], "NaN"), (["1"], "must be a number")])
def test_a_bad_constraints_func_is_named_and_its_trial_is_kept_but_not_trusted(given, cause):
    study = optuna.create_study(sampler=KemboSampler(constraints_func=lambda _: given))
    with pytest.raises((TypeError, ValueError), match=cause):
        study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=1)
    assert study.trials[0].value == study.trials[0].params["x"]
    with pytest.raises(kembo.NotReady, match="meet the constraints"):
        recommend(study)


@pytest.mark.parametrize(
    "excesses",
    [
        lambda x: [max(0.45 - x, 0)],
        lambda x: [1 if x < 0.45 else -1],
        lambda x: [0.45 - x] if x < 0.45 else [],
        lambda x: [0.45 - x if x < 0.45 else -math.inf],
        lambda x: [math.inf if x < 0.45 else -x],
    ],
    ids=["clipped", "flag", "only when broken", "minus infinity", "infinity"],
)
def test_a_constraint_that_only_passes_or_fails_is_kept(excesses):
    best = recommend(filled((x, [x], excesses(x)) for x in GRID))
    assert (best.params["x"], best.failures) == (0.5, 5) and best.feasible_probability >= 0.9


def test_a_budget_may_be_spent_exactly():
    best = recommend(filled([(n, [-n], [n - 7]) for n in range(11)], ranges=IntDistribution(0, 10)))
    assert best.params == {"x": 7} and best.constraints[0].constraint.at_most == 0


def test_a_noisy_count_is_held_to_zero_on_average():
    rows = [(n, [-n], [n - 7 + extra]) for n in range(11) for extra in (0, 0, 1)]
    assert recommend(filled(rows, ranges=IntDistribution(0, 10))).params == {"x": 6}


def test_a_setting_whose_own_trial_broke_a_constraint_is_passed_over():
    wiggles = np.random.default_rng(0).normal(-0.25, 0.1, 11)
    rows = [(x, [x], [excess if x else 0.001]) for x, excess in zip(GRID, wiggles.tolist(), strict=True)]
    assert recommend(filled(rows), level=0.7).params == {"x": 0.1}


@pytest.mark.parametrize("subject", ["name", "function", "function of an array"])
def test_a_limit_on_the_state_holds_beside_optunas_and_sees_only_the_users_state(subject):
    def waste(state):
        return sum(state.values()) if subject == "function" else state.sum()

    limit = kembo.OutcomeConstraint(kembo.Mean(of="waste" if subject == "name" else waste), at_most=0.35)
    rows = [(x, [x], [0.25 - x], [1 - x] if "array" in subject else {"waste": 1 - x}) for x in GRID]
    best = recommend(filled(rows, constraints=[limit]))
    assert best.params == {"x": GRID[7]} and best.constraints[0].constraint == limit
    assert [each.estimate for each in best.constraints] == pytest.approx([0.3, -0.45], abs=0.02)


def test_the_search_heeds_a_limit_on_the_value():
    floor = kembo.OutcomeConstraint(kembo.Mean(), at_least=0.4)
    study = filled([(x, [x]) for x in np.linspace(0, 1, 8).tolist()], constraints=[floor])
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=7)
    assert np.median([trial.value for trial in study.trials[-7:]]) == pytest.approx(0.4, abs=0.03)


def test_a_limit_on_a_state_that_is_not_reported_says_so():
    limits = [kembo.OutcomeConstraint(kembo.Mean(of="wate"), at_most=1)]
    with pytest.warns(UserWarning, match="call report_state"), pytest.raises(kembo.NotReady, match="mean of wate"):
        recommend(filled([(x, [x], [-1 - x]) for x in GRID], constraints=limits))
    with pytest.raises(ValueError, match="'wate', but the state holds 'waste'"):
        recommend(filled([(x, [x], [], {"waste": x}) for x in GRID], constraints=limits))


def test_a_branch_that_meets_the_limits_beats_a_cheaper_one_that_does_not():
    def objective(trial):
        cheap = trial.number % 2
        x = trial.suggest_float("cheap" if cheap else "dear", 0, 1)
        report_state(trial, {"waste": 5 * cheap + x})
        return x - 10 * cheap

    study = optuna.create_study(sampler=optuna.samplers.RandomSampler(seed=0))
    study.optimize(objective, n_trials=12)
    study.sampler = KemboSampler(constraints=[kembo.OutcomeConstraint(kembo.Mean(of="waste"), at_most=2)])
    assert list(recommend(study).params) == ["dear"]


def test_the_search_finds_the_front_of_two_directions():
    def objective(trial):
        x, y = trial.suggest_float("x", 0, 1), trial.suggest_float("y", 0, 1)
        return x + y + noise(trial), math.sqrt(x) - y

    study = optuna.create_study(directions=["minimize", "maximize"], sampler=KemboSampler(seed=0))
    study.optimize(objective, n_trials=16)
    front = pareto_front(study)
    assert np.median([trial.params["y"] for trial in study.trials[-6:]]) < 0.05
    xs = [each.params["x"] for each in front]
    assert len(front) >= 4 and xs == sorted(xs) and xs[-1] - xs[0] > 0.3
    assert [each.estimates[1].estimate for each in front] == pytest.approx(
        [math.sqrt(each.params["x"]) - each.params["y"] for each in front], abs=0.1
    )


def test_each_of_four_values_has_its_own_direction_and_the_front_keeps_to_the_limits():
    rows = [(x, [x, x, 1 - x, x * x], [0.25 - x]) for x in GRID * 2] + [(1.0, [0, 9, math.inf, 0], [-1])]
    ceiling = kembo.OutcomeConstraint(kembo.Mean(of="values_2"), at_least=0.25)
    study = filled(rows, directions=["minimize", "maximize", "maximize", "minimize"], constraints=[ceiling])
    assert [each.params["x"] for each in pareto_front(study)] == GRID[3:8]
    best = recommend(study, objective=kembo.Mean(of="values_1"))
    assert (best.params["x"], best.direction, best.failures) == (GRID[7], "maximize", 1)
    with pytest.raises(ValueError, match="say which to go by"):
        recommend(study)
    with pytest.raises(ValueError, match="of='values_0' or of='values_1'"):
        recommend(study, objective=kembo.CVaR(tail=0.1))
    with pytest.raises(ValueError, match="a direction= of its own"):
        recommend(study, objective=kembo.Mean(of="waste"))


@pytest.mark.filterwarnings("ignore:.*experimental")
@pytest.mark.parametrize(("state", "name"), [(None, "gain"), ({"cost": 0}, "values_1")])
def test_values_go_by_their_metric_names_unless_a_state_has_one_and_always_by_position(state, name):
    cap = kembo.OutcomeConstraint(kembo.Mean(of="values_0"), at_most=0.65)
    study = filled([(x, [x, 2 * x], [], state) for x in GRID], directions=["minimize", "maximize"], constraints=[cap])
    study.set_metric_names(["cost", "gain"])
    for of in {name, "values_1"}:
        best = recommend(study, objective=kembo.Mean(of=of))
        assert (best.params["x"], best.objective.of, best.direction) == (GRID[6], name, "maximize")


def test_a_study_of_one_direction_has_a_front_for_any_two_measures():
    study = filled([(x, [x], [], {"waste": (x - 0.4) ** 2}) for x in GRID])
    front = pareto_front(study, objectives=[kembo.Mean(), kembo.Mean(of="waste")])
    assert [each.params["x"] for each in front] == GRID[:5]
    with pytest.raises(ValueError, match="at least two objectives"):
        pareto_front(study)


RULE = kembo.policies.IGPUCB(
    control_kernel=kembo.kernels.Matern(0.2), control_ridge=1, delta=0.1, mean_norm=1, value_noise=0.1
)


@pytest.mark.parametrize(
    ("directions", "settings", "cause"),
    [
        (5, {}, "up to 4 directions"),
        (3, {"objective": [kembo.Mean(), kembo.Mean()]}, "a list of as many objectives"),
        (2, {"objective": kembo.Mean(of="waste")}, "a list of as many objectives"),
        (2, {"constraints": [kembo.OutcomeConstraint(kembo.Mean(), at_most=1)]}, "say which value"),
        (2, {"policy": RULE}, "no rule for several objectives"),
        (1, {"policy": RULE, "constraints": [kembo.OutcomeConstraint(kembo.Mean(), at_most=1)]}, "no rule for an"),
    ],
)
def test_a_study_that_cannot_be_served_is_refused_before_its_first_run(directions, settings, cause):
    study = optuna.create_study(directions=["minimize"] * directions, sampler=KemboSampler(**settings))
    with pytest.raises(ValueError, match=cause):
        study.ask().suggest_float("x", 0, 1)


def test_a_constraint_on_the_controls_is_pointed_to_optunas_own():
    with pytest.raises(TypeError, match="use constraints_func"):
        KemboSampler(constraints=[kembo.LinearConstraint({"x": 1}, at_most=1)])


def test_a_certified_rule_takes_a_broken_constraint_for_a_failure():
    best = recommend(filled([(x, [x], [0.45 - x]) for x in GRID], policy=RULE))
    assert best.params["x"] >= 0.5 and (best.failures, best.kind) == (5, "certified")


def test_a_target_is_minimised_whatever_optuna_s_direction_and_is_remembered():
    window = kembo.OutcomeConstraint(kembo.Probability(between=(0.2, 0.4)), at_least=0.8)
    sampler, storage = (
        KemboSampler(objective=kembo.Target(0.3), constraints=[window], seed=0),
        optuna.storages.InMemoryStorage(),
    )
    study = optuna.create_study(direction="maximize", sampler=sampler, storage=storage)
    study.optimize(lambda trial: trial.suggest_float("x", 0, 1) + noise(trial), n_trials=24)
    best = recommend(optuna.load_study(study_name=study.study_name, storage=storage))
    assert (best.objective, best.constraints[0].constraint) == (kembo.Target(0.3), window)
    assert (best.params["x"], best.best_draw) == pytest.approx((0.3, 0.3), abs=0.03)


def test_a_worst_case_is_refused_since_optuna_has_no_scenarios():
    study = optuna.create_study(sampler=KemboSampler(objective=kembo.WorstCase(kembo.Mean())))
    with pytest.raises(ValueError, match="with scenarios="):
        study.optimize(lambda trial: trial.suggest_float("x", 0, 1), n_trials=1)
