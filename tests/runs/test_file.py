import json
import os
import shutil
import sqlite3
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path, PureWindowsPath

import pytest
from scipy import stats

import kembo
from kembo.errors import StorageError
from kembo.runs import file
from kembo.runs.file import FileStore

RELEASED = Path(__file__).parents[1] / "study"

SPACE = {"x": kembo.Real(0, 1)}


def filled(path, count=3):
    study = kembo.Study(SPACE, direction="minimize", seed=0, path=path)
    for number in range(count):
        study.add({"x": number / count}, 1000.5 + number)
    return study


def execute(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def test_a_format_1_file_opens_and_goes_on(path):
    """The fixture was written by kembo 0.1.0. Never write it again."""
    shutil.copy(RELEASED / "format1.sqlite", path)
    study = kembo.Study.open(path)
    assert study.space == {
        "stock": kembo.Int(10, 200, step=10),
        "rate": kembo.Real(1e-3, 1.0, log=True),
        "mode": kembo.Choice([None, 0, True, "NA"]),
    }
    assert (study.direction, study.objective, study.seed) == ("minimize", kembo.CVaR(tail=0.1), 7)
    assert study._space.constraints == (kembo.LinearConstraint({"stock": 1, "rate": 10}, at_most=190),)
    table = study.table()
    assert table.status.tolist() == ["done", "done", "failed", "cancelled", "pending", "done", "done", "done"]
    assert table.value.dropna().tolist() == [1.5, 2.5, 0.1, 4.0, 4.0]
    assert table.stock[:6].tolist() == [10, 30, 30, 40, 50, 60]
    assert list(map(repr, table["mode"][:4])) == ["None", "0", "True", "'NA'"]
    assert (table.late[0], table.reason[2]) == (3, "clogged")
    study.optimize(lambda params, seed: 5.0, budget=6)
    assert kembo.Study.open(path).table().value[8] == 5


@pytest.mark.filterwarnings("error:.*was made with another")
def test_a_format_1_inference_opens_and_goes_on(path):
    """The fixture was written by kembo 0.1.0, with this simulator. Never write it again."""

    def simulate(params, seed):
        if params["rate"] > 0.8:
            raise kembo.Failed("extinct")
        return {"count": 10 * params["rate"] + seed % 7 / 7}

    shutil.copy(RELEASED / "format1-inference.sqlite", path)
    problem = {"rate": stats.uniform()}, {"count": 4.5}
    saved = kembo.infer(None, *problem, budget=0, seed=3, path=path).table()
    done = saved[saved.status == "done"]
    assert (len(saved), set(saved.reason)) == (40, {"", "extinct"})
    assert done["count"].tolist() == [simulate(row, row["seed"])["count"] for row in done.to_dict("records")]
    longer = kembo.infer(simulate, *problem, budget=45, path=path).table()
    assert len(longer) == 45 and longer[:40].equals(saved)


def test_the_file_is_json_rows_with_the_documented_checksum(path):
    filled(path)
    checksum, events = 0, []
    for body, stored in execute(path, "SELECT body, checksum FROM events ORDER BY position"):
        checksum = zlib.crc32(body.encode(), checksum)
        assert stored == checksum
        events.append(json.loads(body))
    assert [event["value"] for event in events if event["kind"] == "tell"] == [1000.5, 1001.5, 1002.5]
    assert execute(path, "PRAGMA user_version") == [(1,)]


def test_a_plain_copy_of_an_open_study_holds_everything(path, tmp_path):
    study = filled(path)
    study.optimize(lambda params, seed: 1.0, budget=1)
    assert list(tmp_path.iterdir()) == [path]
    assert kembo.Study.open(shutil.copy(path, tmp_path / "copy.db")).table().equals(study.table())


def replaced(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new))


def with_a_later_argument(path):
    store = FileStore(path)
    store.describe(store.description() | {"stopping": 0.1})


SPOILERS = {
    "newer": (lambda path: execute(path, "PRAGMA user_version = 3"), "format 3, from a newer kembo"),
    "a later argument": (with_a_later_argument, "uses stopping, from a newer kembo"),
    "text": (lambda path: path.write_text("x,value\n0.5,1\n"), "not a kembo study"),
    "one byte": (lambda path: path.write_text("\n"), "not a kembo study"),
    "another database": (lambda path: (path.unlink(), execute(path, "CREATE TABLE t (a)")), "not a kembo study"),
    "an empty database": (lambda path: (path.unlink(), execute(path, "VACUUM")), "not a kembo study"),
    "cut at a page": (lambda path: path.write_bytes(path.read_bytes()[:-4096]), "damaged"),
    "cut in a page": (lambda path: path.write_bytes(path.read_bytes()[:-100]), "damaged"),
    "zeroed": (lambda path: path.write_bytes(path.read_bytes()[:-4096] + bytes(4096)), "damaged"),
    "one digit": (lambda path: replaced(path, b"1001.5", b"1007.5"), "damaged"),
    "its direction": (lambda path: replaced(path, b"minimize", b"maximize"), "damaged"),
    "a lost row": (lambda path: execute(path, "DELETE FROM events WHERE position = 1"), "damaged"),
    "a lost table": (lambda path: execute(path, "DROP TABLE events"), "damaged"),
    "an inference": (lambda path: (path.unlink(), FileStore(path, kind="inference").create({})), "kembo.infer"),
}


@pytest.mark.parametrize("name", SPOILERS)
def test_a_file_that_cannot_be_trusted_is_explained_and_left_untouched(path, name):
    spoil, words = SPOILERS[name]
    filled(path)
    spoil(path)
    before = path.read_bytes()
    for opener in (kembo.Study.open, lambda path: kembo.Study(SPACE, direction="minimize", path=path)):
        with pytest.raises(ValueError, match=words):
            opener(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_study_is_not_opened_as_an_inference(path):
    filled(path)
    with pytest.raises(ValueError, match="kembo.Study.open"):
        FileStore(path, kind="inference").create({})


def test_a_path_that_holds_no_study_is_an_error_that_creates_nothing(tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        kembo.Study.open(tmp_path / "missing.db")
    with pytest.raises(FileNotFoundError, match="no folder"):
        filled(tmp_path / "missing" / "study.db")
    with pytest.raises(IsADirectoryError):
        filled(tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_emptied_file_becomes_a_study_with_a_warning(path):
    path.touch()
    with pytest.warns(UserWarning, match="study.db was empty.*backup"):
        filled(path)
    assert len(kembo.Study.open(path).table()) == 3


@pytest.mark.filterwarnings("error")
def test_studies_that_start_one_file_together_do_not_take_it_for_emptied(path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(filled, [path] * 8, [1] * 8))
    assert len(kembo.Study.open(path).table()) == 8


def test_every_write_asks_for_the_flush_that_macos_needs(path, monkeypatch):
    class Watched(sqlite3.Connection):
        def executemany(self, *arguments):
            flushes.extend(self.execute("PRAGMA fullfsync").fetchone())
            return super().executemany(*arguments)

    flushes = []
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=Watched))
    filled(path)
    assert flushes == [1] * 4


def test_a_windows_path_is_spelled_as_sqlite_requires(path):
    assert file.address(PureWindowsPath(r"C:\my lab\s.db")) == "file:///C:/my%20lab/s.db?mode=rw"
    assert file.address(PureWindowsPath(r"\\server\share\s.db")) == "file:////server/share/s.db?mode=rw"
    filled(path)
    share = PureWindowsPath(f"/{path.as_posix()}")  # POSIX reads the two slashes as one
    with closing(sqlite3.connect(file.address(share), uri=True)) as connection:
        assert connection.execute("SELECT count(*) FROM events").fetchone() == (6,)


def test_a_folder_that_has_gone_is_a_storage_error(tmp_path):
    (tmp_path / "lab").mkdir()
    study = filled(tmp_path / "lab" / "study.db")
    shutil.rmtree(tmp_path / "lab")
    with pytest.raises(StorageError, match="must exist"):
        study.ask()


@pytest.mark.parametrize(
    "name", ["50% of #1 [a]" + ("?" if os.name == "posix" else "") + "mode=ro.db", ":memory:", "étude 'ü'.db"]
)
def test_any_name_is_just_a_file_even_after_a_change_of_folder(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    study = filled(name)
    monkeypatch.chdir(tmp_path.parent)
    study.optimize(lambda params, seed: 1.0, budget=1)
    assert [each.name for each in tmp_path.iterdir()] == [name]
    assert len(kembo.Study.open(tmp_path / name).table()) == 4


def test_a_file_removed_or_replaced_while_in_use_is_noticed(path):
    study = filled(path)
    path.unlink()
    with pytest.raises(StorageError, match="must exist"):
        study.ask()
    filled(path, count=4)
    with pytest.raises(StorageError, match="replaced"):
        study.ask()


def test_a_lock_held_too_long_is_explained_and_the_call_can_be_repeated(path, monkeypatch):
    study = filled(path)
    trial = study.ask()
    monkeypatch.setattr(file, "LOCK_PATIENCE", 0.05)
    with closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM events").fetchall()
        with pytest.raises(StorageError, match="locked"):
            study.tell(trial, 1.0)
    study.tell(trial, 2.0)
    assert kembo.Study.open(path).table().value[3] == 2


def test_a_full_disk_is_explained_and_loses_nothing(path, monkeypatch):
    study, connect = filled(path), sqlite3.connect

    def cramped(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.execute("PRAGMA max_page_count = 5")
        return connection

    acknowledged = 3
    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", cramped)
        with pytest.raises(StorageError, match="disk is full"):
            while True:
                study.add({"x": 0.5}, acknowledged)
                acknowledged += 1
        assert len(study.table()) == len(kembo.Study.open(path).table()) == acknowledged
    study.add({"x": 0.5}, acknowledged)
    assert kembo.Study.open(path).table().value[3:].tolist() == list(range(3, acknowledged + 1))


def test_a_file_size_limit_during_optimize_reports_the_result_in_hand(path, launch):
    pytest.importorskip("resource", reason="Windows has no limit on a file's size to set")
    process = launch(
        """
        import resource, kembo

        def simulate(params, seed):
            if len(study._ledger.asks) == 3:
                resource.setrlimit(resource.RLIMIT_FSIZE, (5000, resource.RLIM_INFINITY))
            return 1.25

        study = kembo.Study({"x": kembo.Real(0, 1)}, direction="minimize", path="study.db")
        study.optimize(simulate, budget=5)
        """
    )
    errors = process.communicate()[1]
    assert "disk is full" in errors and "Not recorded: tell(2, 1.25" in errors
    study = kembo.Study.open(path)
    assert study.table().status.tolist() == ["done", "done", "pending"]
    study.optimize(lambda params, seed: 2.0, budget=4, same_simulator=True)
    assert study.table().value.tolist() == [1.25, 1.25, 2, 2]


def test_keys_that_the_ledger_does_not_know_survive(path):
    ledger = filled(path)._ledger
    ledger.commit(lambda: [ledger.ask_event({"x": 0.5}, "import") | {"source": ["sheet", 4]}])
    assert kembo.Study.open(path)._ledger.asks[3]["source"] == ["sheet", 4]


@pytest.mark.parametrize(
    "name",
    [
        "study (Ann's conflicted copy 2025-03-01).db",
        "study (In Konflikt stehende Kopie von Jan).db",
        "study.sync-conflict-20250301-101500-ABCDEFG.db",
        "study_conflict-20250301-101500.db",
        "study-LAPTOP-7.db",
        "study (1).db",
        "study 2.db",
        "study.db (conflicted copy)",
    ],
)
def test_a_conflicted_copy_with_results_of_its_own_is_named_and_left_untouched(path, name):
    study, copy = filled(path), path.with_name(name)
    other = kembo.Study.open(shutil.copy(path, copy))
    study.add({"x": 0.1}, 1.0)
    for value in (2.0, 3.0):
        other.add({"x": 0.2}, value)
    before = copy.read_bytes()
    with pytest.warns(UserWarning, match="lacks 2 results.*sync service") as caught:
        assert len(kembo.Study.open(path).table()) == 4
    assert repr(name) in str(caught[0].message) and copy.read_bytes() == before


@pytest.mark.filterwarnings("error")
def test_a_backup_or_another_study_is_not_taken_for_a_conflicted_copy(path):
    study = filled(path)
    shutil.copy(path, path.with_name("study-backup.db"))
    study.add({"x": 0.1}, 1.0)
    filled(path.with_name("study-b.db"), count=0).add({"x": 0.9}, 5.0)
    path.with_name("study (notes).db").write_text("not a database")
    assert len(kembo.Study.open(path).table()) == 4
