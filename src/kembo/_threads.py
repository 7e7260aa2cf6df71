"""While kembo computes, keep BLAS to one thread and NumPy to its default error state."""

import ctypes
import os
import threading
from contextlib import suppress
from functools import cache
from typing import Any

from kembo._arrays import own_errstate


class _Accelerate:
    """Apple's BLAS, which threadpoolctl does not know. From macOS 15, a thread can turn its threading off and on."""

    internal_api = "accelerate"

    def __init__(self) -> None:
        library = ctypes.CDLL("/System/Library/Frameworks/Accelerate.framework/Accelerate")
        self._is_single, self._set_single = library.BLASGetThreading, library.BLASSetThreading

    @property
    def num_threads(self) -> int:
        return 1 if self._is_single() else 0  # as many as it likes

    def set_num_threads(self, count: int) -> None:
        self._set_single(int(count == 1))


@cache
def _libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  (SciPy brings its own BLAS, which must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    found = ThreadpoolController().select(user_api="blas").lib_controllers
    with suppress(OSError, AttributeError):  # on another system, or an earlier macOS
        found.append(_Accelerate())
    return found


def _is_per_thread(library: Any) -> bool:
    return library.internal_api in ("mkl", "accelerate") or getattr(library, "threading_layer", None) == "openmp"


def _limit(library: Any, count: int) -> None:
    library.set_num_threads(count)
    # threadpoolctl reserves OpenBLAS for the thread that last set it, and silently ignores all others.
    if hasattr(library, "clear_controlling_thread"):
        library.clear_controlling_thread()


class _Shared:
    """The limits that are the whole process's, which must last until the last thread has left its block."""

    def __init__(self) -> None:
        self.counts: dict[Any, int] = {}  # to put back, by library
        self.forget_threads()

    def forget_threads(self) -> None:
        self.lock = threading.Lock()
        self.blocks: set[object] = set()


_SHARED = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_SHARED.forget_threads)


class one_thread:
    """The matrices are small, so more threads only wait on each other; they would also change the rounding.

    threadpoolctl's own limiter describes every library on each entry, which is a fifth of a certified rule's round.
    """

    def __enter__(self) -> None:
        self._counts: dict[Any, int] = {}  # of the libraries whose limit is this thread's alone
        with _SHARED.lock:
            for library in _libraries():
                if (count := library.num_threads) != 1:
                    (self._counts if _is_per_thread(library) else _SHARED.counts)[library] = count
                    _limit(library, 1)
            _SHARED.blocks.add(self)
        self._errstate = own_errstate()
        self._errstate.__enter__()

    def __exit__(self, *exception: object) -> None:
        with _SHARED.lock:
            _SHARED.blocks.discard(self)
            if not _SHARED.blocks:
                self._counts |= _SHARED.counts
                _SHARED.counts.clear()
            for library, count in self._counts.items():
                _limit(library, count)
        self._errstate.__exit__(None, None, None)
