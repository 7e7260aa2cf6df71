"""Risk-aware optimisation and inference for simulators and experiments with random results."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kembo import bounds, inference, kernels, policies, report
    from kembo.embedding.exact import ConditionalMeanEmbedding
    from kembo.errors import Failed, KeepsFailing, NotReady, StorageError
    from kembo.inference import infer
    from kembo.objectives import CVaR, Mean, MeanVariance, Probability, Quantile, Target, WorstCase
    from kembo.outcome_constraints import OutcomeConstraint
    from kembo.runs.censored import Censored
    from kembo.runs.trials import Outcome, Trial
    from kembo.space import Candidates, CardinalityConstraint, Choice, ExpressionConstraint, Int, LinearConstraint, Real
    from kembo.study.confirmation import Confirmation, Measurement
    from kembo.study.recommendation import (
        Comparison,
        ConstraintEstimate,
        Estimate,
        Prediction,
        Recommendation,
        ScenarioEstimate,
        TradeOff,
    )
    from kembo.study.selection import Selection
    from kembo.study.study import Study

    __version__: str

__all__ = [
    "CVaR",
    "Candidates",
    "CardinalityConstraint",
    "Censored",
    "Choice",
    "Comparison",
    "ConditionalMeanEmbedding",
    "Confirmation",
    "ConstraintEstimate",
    "Estimate",
    "ExpressionConstraint",
    "Failed",
    "Int",
    "KeepsFailing",
    "LinearConstraint",
    "Mean",
    "MeanVariance",
    "Measurement",
    "NotReady",
    "Outcome",
    "OutcomeConstraint",
    "Prediction",
    "Probability",
    "Quantile",
    "Real",
    "Recommendation",
    "ScenarioEstimate",
    "Selection",
    "StorageError",
    "Study",
    "Target",
    "TradeOff",
    "Trial",
    "WorstCase",
    "bounds",
    "infer",
    "inference",
    "kernels",
    "policies",
    "report",
]

# Names load on first use, so that the command line and worker processes start without SciPy.
_SUBMODULES = ("bounds", "inference", "kernels", "policies", "report")
_HOMES = {
    "embedding.exact": ("ConditionalMeanEmbedding",),
    "errors": ("Failed", "KeepsFailing", "NotReady", "StorageError"),
    "inference": ("infer",),
    "objectives": ("CVaR", "Mean", "MeanVariance", "Probability", "Quantile", "Target", "WorstCase"),
    "space": (
        "Candidates",
        "CardinalityConstraint",
        "Choice",
        "ExpressionConstraint",
        "Int",
        "LinearConstraint",
        "Real",
    ),
    "study.confirmation": ("Confirmation", "Measurement"),
    "study.recommendation": (
        "Comparison",
        "ConstraintEstimate",
        "Estimate",
        "Prediction",
        "Recommendation",
        "ScenarioEstimate",
        "TradeOff",
    ),
    "outcome_constraints": ("OutcomeConstraint",),
    "study.selection": ("Selection",),
    "study.study": ("Study",),
    "runs.censored": ("Censored",),
    "runs.trials": ("Outcome", "Trial"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return import_module(f"kembo.{name}")
        if name == "__version__":
            return import_module("importlib.metadata").version("kembo")
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"kembo.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'kembo' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
