"""Keep BLAS to one thread while kembo computes."""

from contextlib import AbstractContextManager
from functools import cache
from typing import Any


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (SciPy brings its own BLAS, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_thread() -> AbstractContextManager[Any]:
    """The matrices are small, so more threads only wait on each other; they would also change the rounding."""
    return _controller().limit(limits=1, user_api="blas")
