"""What only the default policy can do is refused by name, with the remedy, and at no cost to the study."""

import pytest

import kembo

RULES = ["cme", "improved", "known", "gp", "igp", "cvar", "mv", "phased cvar", "phased mv"]
EXTRAS = {
    "an OutcomeConstraint": {"constraints": [kembo.OutcomeConstraint(kembo.Mean(of="x"), at_most=0.9)]},
    "several objectives": {"objective": [kembo.Mean(), kembo.Mean(of="x")]},
    "context": {"context": {"humidity": kembo.Real(0, 1)}},
}


@pytest.mark.parametrize("extra", EXTRAS)
@pytest.mark.parametrize("name", RULES)
def test_every_rule_refuses_before_there_is_a_file(problem, name, extra, tmp_path):
    policy, objective = problem.rule(name)
    settings = {"direction": "maximize", "objective": objective, "policy": policy} | EXTRAS[extra]
    with pytest.raises(ValueError, match=f"^{type(policy).__name__} has no rule for {extra}; .*Adaptive"):
        kembo.Study(problem.space, **settings, path=tmp_path / "study.db")
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:the .* has changed")
@pytest.mark.parametrize("extra", EXTRAS)
def test_a_file_that_remembers_a_rule_is_unchanged_and_the_remedy_works(problem, extra, tmp_path):
    path, (policy, _) = tmp_path / "study.db", problem.rule("igp")
    problem.play(kembo.Study(problem.space, direction="maximize", policy=policy, path=path), policy, 3)
    settings = {"direction": "maximize", "path": path} | EXTRAS[extra]
    with pytest.raises(ValueError, match=rf"IGPUCB has no rule for {extra}; .*policy=kembo.policies.Adaptive\(\)"):
        kembo.Study(problem.space, **settings)
    kept = kembo.Study.open(path)
    assert (kept.objective, kept.constraints, kept.context) == (kembo.Mean(), (), {})
    assert kept.recommend().kind == "certified"
    assert len(kembo.Study(problem.space, **settings, policy=kembo.policies.Adaptive()).table()) == 3


CALLS = {
    "fixed=": lambda study: study.ask(fixed={"u": 0.0}),
    "compare": lambda study: study.compare({"u": 0.0}, {"u": 1.0}),
    "pareto_front": lambda study: study.pareto_front(objectives=[kembo.Mean(), kembo.Mean(of="x")]),
    "tolerance": lambda study: study.optimize(lambda params, seed: 0.0, budget=9, tolerance=0.1),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("name", ["improved", "phased cvar"])
def test_a_call_that_needs_the_default_policy_says_so_and_records_nothing(problem, name, call):
    study, policy = problem.study(name)
    problem.play(study, policy, 3)
    with pytest.raises(ValueError, match=f"^{call} needs .*the default policy"):
        CALLS[call](study)
    assert len(study.table()) == 3


def test_a_constraint_on_the_controls_is_kept(problem):
    policy, _ = problem.rule("igp")
    limit = kembo.LinearConstraint({"u": 1}, at_most=0.4)
    study = kembo.Study({"u": kembo.Real(0, 1)}, direction="maximize", policy=policy, constraints=[limit], seed=0)
    assert problem.play(study, policy, 8)[0].max() <= 0.4
