"""A limit on the size of files stands in for a full disk."""

import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

resource = pytest.importorskip("resource", reason="Windows has no limit on a file's size to set")


@pytest.fixture(autouse=True)
def no_bytecode(monkeypatch):
    """Under the limit, an import would leave a cut .pyc that breaks every later one."""
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents():
    return {path: path.read_bytes() for path in Path().iterdir()}


def test_init_writes_all_or_nothing(kembo):
    with room_for(100):
        said = kembo("init", "new.toml", "--minimize", code=2).err
    assert "new.toml: File too large" in said and not contents()


@pytest.mark.parametrize("name", ["all.csv", "all.xlsx"])
def test_a_sheet_is_written_whole_or_not_at_all(kembo, study_file, name):
    kembo("ask", study_file(), "-n", 5)
    before = contents()
    with room_for(100):
        said = kembo("show", "s.toml", "--table", name, code=2).err
    assert f"{name}: File too large" in said and contents() == before


def test_a_good_report_outlasts_a_full_disk(kembo, study_file):
    kembo("show", study_file(), "--html", "report.html")
    before = contents()
    with room_for(100):
        said = kembo("show", "s.toml", "--html", "report.html", code=2).err
    assert "report.html: File too large" in said and contents() == before
