"""A study depends on its log alone, so reopening it changes nothing."""

import math
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

import kembo
from kembo import policies
from kembo.kernels import Matern, SquaredExponential

GRID = {"x": kembo.Real(0, 1, step=0.125), "kind": kembo.Choice([None, "b"])}
LINE = {"x": kembo.Real(0, 1)}
RULE = {"control_kernel": Matern(0.3), "control_ridge": 0.5, "delta": 0.1, "width_scale": 0.5}
STATE = {"state_kernel": SquaredExponential(0.3), "state_ridge": 1.0, "value_noise": 0.1, "value_norm": 1.0}
TAIL = {"value_range": (-2, 2), "shortfall_norm": 1.0}


def squared(state):
    return state["level"] ** 2


def case(policy, objective=None, space=GRID):
    return {"policy": policy, "objective": objective or kembo.Mean(), "space": space}


CASES = {
    "Adaptive": case(policies.Adaptive(), space=LINE),
    "Adaptive, CVaR": case(policies.Adaptive(), kembo.CVaR(tail=0.2)),
    "CMEUCB": case(policies.CMEUCB(**RULE, **STATE, embedding_norm=1.0)),
    "ImprovedCMEUCB": case(policies.ImprovedCMEUCB(**RULE, **STATE, embedding_norm=1.0)),
    "ImprovedCMEUCB, Fourier": case(
        policies.ImprovedCMEUCB(**RULE, **STATE, embedding_norm=1.0, features=policies.Fourier(16))
    ),
    "KnownFunctionUCB": case(policies.KnownFunctionUCB(**RULE, embedding_norm=1.0), kembo.Mean(of=squared)),
    "GPUCB": case(policies.GPUCB(**RULE, value_norm=1.0, embedding_norm=1.0, value_noise=0.1)),
    "IGPUCB, continuous": case(policies.IGPUCB(**RULE, mean_norm=1.0, value_noise=0.1), space=LINE),
    "CVaRUCB": case(policies.CVaRUCB(**RULE, **TAIL), kembo.CVaR(tail=0.2)),
    "MeanVarianceUCB": case(
        policies.MeanVarianceUCB(**RULE, value_range=(-2, 2), mean_norm=1.0, square_norm=1.0),
        kembo.MeanVariance(aversion=0.5),
    ),
    "PhasedElimination": case(policies.PhasedElimination(**RULE, **TAIL), kembo.CVaR(tail=0.2)),
}


def simulate(trial):
    level = trial.params["x"] + np.random.default_rng(trial.seed).normal(0, 0.1)
    return kembo.Outcome(math.sin(4 * level), state={"level": level})


def pair(name, path):
    return (kembo.Study(**CASES[name], direction="maximize", seed=5, path=where) for where in (None, path))


@pytest.mark.parametrize("name", CASES)
def test_reopening_between_every_call_changes_no_proposal(name, path):
    steady, _ = pair(name, path)
    of = CASES[name]["objective"].of
    for _ in range(16):
        trial = steady.ask()
        assert kembo.Study.open(path, of=of).ask() == trial
        steady.tell(trial, simulate(trial))
        kembo.Study.open(path, of=of).tell(trial.id, simulate(trial))
    reopened = kembo.Study.open(path, of=of)
    assert reopened._definition.policy == CASES[name]["policy"]
    assert reopened.recommend() == steady.recommend()
    assert steady.table().x.nunique() > 3


def test_a_policy_is_kept_when_none_is_given_and_a_new_one_is_pointed_out(path):
    list(pair("GPUCB", path))
    assert kembo.Study(GRID, direction="maximize", path=path)._definition.policy == CASES["GPUCB"]["policy"]
    with pytest.warns(UserWarning, match="policy .* has changed"):
        kembo.Study(GRID, direction="maximize", policy=policies.Adaptive(), path=path)
    assert kembo.Study.open(path)._definition.policy == policies.Adaptive()


def proposal(study):
    try:
        return study.ask()
    except kembo.NotReady:
        return None


class Twins(RuleBasedStateMachine):
    """One study stays in memory, one is reopened at any time, and a plain list says what both must hold."""

    picks = st.integers(0, 1000)

    def __init__(self, name, results):
        super().__init__()
        self.folder, self.results = tempfile.TemporaryDirectory(), results
        self.path = Path(self.folder.name, "study.db")
        self.steady, self.durable = pair(name, self.path)
        self.expected = []  # each trial's status and value

    def teardown(self):
        self.folder.cleanup()

    @initialize()
    def start(self):
        """Enough results for the policy to depend on them."""
        for _ in range(self.results):
            self.ask()
            self.tell(0, math.sin(len(self.expected)))

    @rule()
    def ask(self):
        trial = proposal(self.steady)
        assert proposal(self.durable) == trial
        if trial:
            assert trial.id == len(self.expected)
            self.expected.append(("pending", None))

    def end(self, pick, ending, call):
        pending = [id for id, (status, _) in enumerate(self.expected) if status == "pending"]
        id = pending[pick % len(pending)] if pending and pick % 4 < 3 else pick % len(self.expected)
        for study in (self.steady, self.durable):
            if self.expected[id] in (("pending", None), ending):
                call(study, id)
            else:
                with pytest.raises(ValueError, match="retract"):
                    call(study, id)
        if self.expected[id][0] == "pending":
            self.expected[id] = ending

    @rule(pick=picks, value=st.sampled_from([-1.0, 0.0, 0.3, 1.0]))
    def tell(self, pick, value):
        self.end(pick, ("done", value), lambda study, id: study.tell(id, value, state={"level": value / 2}))

    @rule(pick=picks)
    def fail(self, pick):
        self.end(pick, ("failed", None), lambda study, id: study.fail(id, "why"))

    @rule(pick=picks)
    def cancel(self, pick):
        self.end(pick, ("cancelled", None), lambda study, id: study.cancel(id))

    @rule(pick=picks)
    def retract(self, pick):
        id = pick % len(self.expected)
        self.steady.retract(id)
        self.durable.retract(id)
        self.expected[id] = ("pending", None)

    @rule()
    def reopen(self):
        self.durable = kembo.Study.open(self.path)

    @invariant()
    def both_hold_what_was_recorded(self):
        table = self.durable.table()
        assert table.equals(self.steady.table())
        values = [None if math.isnan(value) else value for value in table.value]
        assert list(zip(table.status, values, strict=True)) == self.expected


@pytest.mark.parametrize(
    ("name", "results"), [("Adaptive", 11), ("ImprovedCMEUCB", 2), ("CVaRUCB", 2), ("PhasedElimination", 2)]
)
def test_calls_and_reopenings_in_any_order_match_a_study_that_never_closed(name, results):
    options = settings(max_examples=4, stateful_step_count=30, deadline=None, derandomize=True)
    run_state_machine_as_test(lambda: Twins(name, results), settings=options)
