"""Controls, their limits, and their encoding as arrays."""

from kembo.space.candidates import Candidates, records
from kembo.space.constraints import CardinalityConstraint, ControlConstraint, ExpressionConstraint, LinearConstraint
from kembo.space.encoding import RESERVED_NAMES, Space
from kembo.space.parameters import Choice, Int, Parameter, Real

__all__ = [
    "RESERVED_NAMES",
    "Candidates",
    "CardinalityConstraint",
    "Choice",
    "ControlConstraint",
    "ExpressionConstraint",
    "Int",
    "LinearConstraint",
    "Parameter",
    "Real",
    "Space",
    "records",
]
