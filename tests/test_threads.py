import os
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import scipy.linalg  # noqa: F401
from threadpoolctl import ThreadpoolController, threadpool_limits

from kembo import _threads
from kembo._threads import one_thread

BLAS = ThreadpoolController().select(user_api="blas")
pytestmark = pytest.mark.skipif(not BLAS.info(), reason="this BLAS has no limit to set")


def counts():
    return {library["num_threads"] for library in BLAS.info()}


def set_for_good(count):
    """From a thread that then ends, since threadpoolctl reserves OpenBLAS for whichever sets it."""
    with ThreadPoolExecutor(1) as brief:
        brief.submit(BLAS.limit, limits=count).result()


@pytest.fixture
def two_threads():
    before = max(counts())
    set_for_good(2)
    assert counts() == {2}
    yield
    set_for_good(before)


def test_the_limit_lasts_until_the_last_thread_is_done_and_is_then_lifted(two_threads):
    block = one_thread()
    with ThreadPoolExecutor(1) as other:
        with one_thread():
            other.submit(block.__enter__).result()
        during = other.submit(counts).result()
        other.submit(block.__exit__).result()
    assert (during, counts()) == ({1}, {2})


def test_other_threads_can_set_limits_afterwards(two_threads):
    def limited():
        with threadpool_limits(1, user_api="blas"):
            return counts()

    with one_thread():
        pass
    with ThreadPoolExecutor(1) as other:
        assert other.submit(limited).result() == {1}


def test_accelerate_is_held_to_one_thread_and_then_let_go(monkeypatch):
    modes = [0]  # Apple's number for many threads; 1 is for a single one
    apple = SimpleNamespace(BLASGetThreading=lambda: modes[-1], BLASSetThreading=modes.append)
    monkeypatch.setattr(_threads, "ctypes", SimpleNamespace(CDLL=lambda path: apple))
    monkeypatch.setattr(_threads, "_libraries", _threads._libraries.__wrapped__)
    with one_thread(), one_thread():
        assert modes == [0, 1]
    assert modes == [0, 1, 0]


def test_workers_give_accelerate_and_numba_openmps_limit_and_keep_the_users_own(make_study, monkeypatch):
    names = ["VECLIB_MAXIMUM_THREADS", "NUMBA_NUM_THREADS", "MKL_NUM_THREADS"]
    for name in names:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "3,1")
    monkeypatch.setenv("MKL_NUM_THREADS", "5")
    study = make_study()
    study.optimize(lambda params, seed: int("".join(os.environ[name] for name in names)), budget=1, workers=2)
    assert study.table().value.tolist() == [335]
