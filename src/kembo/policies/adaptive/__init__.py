"""The default policy."""

from kembo.policies.adaptive.policy import Adaptive

__all__ = ["Adaptive"]
