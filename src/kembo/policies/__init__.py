"""Ways to choose the next controls."""

from kembo.policies.adaptive import Adaptive

__all__ = ["Adaptive"]
