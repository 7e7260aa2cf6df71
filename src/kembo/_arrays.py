"""Names for array types, which differ only in what they tell the reader, and how kembo uses NumPy."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Vector: TypeAlias = NDArray[np.float64]
Matrix: TypeAlias = NDArray[np.float64]  # one point a row, unless a docstring says otherwise
Mask: TypeAlias = NDArray[np.bool_]
Indices: TypeAlias = NDArray[np.intp]

# What a model's first inputs are, as blocks of so many columns. Any later input is a range. A choice is its "options",
# or else its "descriptors" and what they leave out, the "rest".
Block: TypeAlias = Literal["range", "options", "descriptors", "rest"]
Layout: TypeAlias = tuple[tuple[Block, int], ...]


def own_errstate() -> np.errstate:
    """NumPy's defaults, whatever the user gave `np.seterr`: a kernel's far tail is meant to underflow.

    Use it as a block or a decorator, and never round a call of the user's simulator.
    """
    return np.errstate(divide="warn", over="warn", under="ignore", invalid="warn")


def unmasked(values: Any, dtype: type = float) -> NDArray[Any]:
    """A copy with NaN for whatever is masked. `np.array` would expose the number under the mask."""
    if isinstance(values, np.ndarray) and not isinstance(values, np.ma.MaskedArray):
        return np.array(values, dtype=dtype)
    ma: Any = np.ma  # which only some releases of NumPy give types
    return np.array(ma.asarray(values, dtype=dtype).filled(np.nan))
