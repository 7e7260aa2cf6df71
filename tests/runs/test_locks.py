import errno
import os
import shutil
import sqlite3
import subprocess
import sys

import pytest

import kembo
from kembo.runs import locks

posix = pytest.mark.skipif(sys.platform == "win32", reason="fork, flock and the umask are POSIX's")


def in_a_child(question):
    """The answer, true or false, of another process."""
    if not (child := os.fork()):
        code = 2
        try:
            code = int(question())
        finally:
            os._exit(code)
    return {0: False, 1: True}[os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])]


def test_processes_that_take_one_lock_at_once_take_turns(tmp_path, launch):
    source = """
        import pathlib, time
        from kembo.runs import locks

        count = pathlib.Path("count")
        pathlib.Path(__file__ + ".ready").touch()
        while len(list(pathlib.Path().glob("*.ready"))) < 3:
            time.sleep(0.001)
        for _ in range(150):
            locks.is_held(pathlib.Path("lock"))
            with locks.holding(pathlib.Path("lock"), patience=600):
                count.write_text(str(int(count.read_text()) + 1))
        """
    (tmp_path / "count").write_text("0")
    assert [each.communicate()[1] for each in [launch(source) for _ in range(3)]] == [""] * 3
    assert (tmp_path / "count").read_text() == "450"


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows denies access to a file that is being removed")
def test_a_denial_that_passes_is_waited_out_and_one_that_lasts_is_raised(tmp_path, monkeypatch):
    def denying(*arguments, real=os.open):
        if next(denials, False):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(*arguments)

    monkeypatch.setattr(os, "open", denying)
    denials = iter([True] * 5)
    with locks.holding(tmp_path / "lock") as held:
        assert held
    denials = iter([True] * 1000)
    with pytest.raises(PermissionError), locks.holding(tmp_path / "lock", patience=600):
        pass


def test_a_lease_outlasts_a_simulator_that_copies_the_studys_folder(make_study, path, tmp_path_factory):
    def simulate(params, seed):
        shutil.copytree(path.parent, tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
        (lease,) = path.parent.glob("*-running-*")
        return subprocess.check_output([sys.executable, "-c", question, lease], text=True) == "True\n"

    question = "import pathlib, sys; from kembo.runs import locks; print(locks.is_held(pathlib.Path(sys.argv[1])))"
    study = make_study(path=path)
    study.optimize(simulate, budget=1)
    assert study.table().value.tolist() == [1]


@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="only root can act as a second user")
@pytest.mark.parametrize("umask", [0o022, 0o077])
def test_a_second_user_sees_a_lock_and_waits_for_it(tmp_path, monkeypatch, umask):
    def as_another_user():
        os.setgid(65534)
        os.setuid(65534)
        with locks.holding(lock) as taken:
            pass
        return not taken and locks.is_held(lock)

    tmp_path.chmod(0o777)
    monkeypatch.chdir(tmp_path)  # the folders above are closed to others
    lock, before = (tmp_path / "lock").relative_to(tmp_path), os.umask(umask)
    try:
        with locks.holding(lock):
            assert in_a_child(as_another_user) and lock.exists()
    finally:
        os.umask(before)


@posix
def test_a_new_study_is_as_writable_as_the_umask_allows(make_study, path):
    before = os.umask(0o002)
    try:
        make_study(path=path)
    finally:
        os.umask(before)
    assert path.stat().st_mode & 0o777 == 0o664


@posix
def test_a_forked_worker_does_not_keep_a_dead_runners_lease(path, launch):
    process = launch(
        """
        import os, signal, time, kembo

        def simulate(params, seed):
            if not os.fork():
                print("forked", flush=True)
                time.sleep(600)
            os.kill(os.getpid(), signal.SIGKILL)

        kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", path="study.db").optimize(simulate, budget=1)
        """
    )
    assert process.stdout.readline() == "forked\n"
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    (lease,) = path.parent.glob("*-running-*")
    assert not locks.is_held(lease)
    study = kembo.Study.open(path)
    study.optimize(lambda params, seed: 2.0, budget=1)
    assert study.table().value.tolist() == [2]


@posix
@pytest.mark.parametrize("number", [errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_named_and_nothing_is_left_on_it(make_study, path, monkeypatch, number):
    def flock(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.raises(kembo.StorageError, match="has no file locks.*local disk"):
        make_study(path=path)
    assert not list(path.parent.iterdir())


@posix
@pytest.mark.parametrize("code", [sqlite3.SQLITE_IOERR_LOCK, sqlite3.SQLITE_BUSY])
def test_a_study_moved_to_a_file_system_without_locks_names_it(make_study, path, monkeypatch, code):
    def refuse(*_, **__):
        error = sqlite3.OperationalError("disk I/O error")
        error.sqlite_errorcode = code
        raise error

    def flock(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    make_study(path=path)
    monkeypatch.setattr("sqlite3.connect", refuse)
    monkeypatch.setattr("fcntl.flock", flock)
    with pytest.raises(kembo.StorageError, match="has no file locks"):
        kembo.Study.open(path)
