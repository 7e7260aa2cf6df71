"""While kembo computes, keep BLAS to one thread and NumPy to its default error state."""

from functools import cache
from typing import Any

from kembo._arrays import own_errstate


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy brings its own BLAS, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class one_thread:
    """The matrices are small, so more threads only wait on each other; they would also change the rounding.

    threadpoolctl's own limiter describes every library on each entry, which is a fifth of a certified rule's round.
    """

    def __enter__(self) -> None:
        self._errstate = own_errstate()
        self._errstate.__enter__()
        counts = ((library, library.num_threads) for library in _libraries())
        self._changed = [(library, count) for library, count in counts if count != 1]
        for library, _ in self._changed:
            library.set_num_threads(1)

    def __exit__(self, *exception: object) -> None:
        for library, count in self._changed:
            library.set_num_threads(count)
        self._errstate.__exit__(None, None, None)
