"""Warnings that point at the user's code."""

import sys
import warnings
from types import FrameType


def _is_ours(frame: FrameType) -> bool:
    """In kembo, or in the NumPy decorator that wraps its calls. A dataclass's `__init__` has a module but no file."""
    return frame.f_globals.get("__name__", "").startswith(("kembo.", "numpy."))


def warn(message: str) -> None:
    """Warn at the user's own line, however deep in kembo the cause was found."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and _is_ours(frame):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
