import json
import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from kembo.cli import main


@dataclass
class Finished:
    code: int
    out: str
    err: str


@pytest.fixture
def kembo(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in an empty folder, and checks its exit code."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr("kembo.cli.commands.init.secrets", SimpleNamespace(randbelow=lambda _: 1))  # a new file's seed
    monkeypatch.delenv("KEMBO_TRACEBACK", raising=False)

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["kembo", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        finished = Finished(exit.value.code or 0, *capsys.readouterr())
        assert finished.code == code, finished.err
        assert code == 3 or "every run failed" in finished.err or "Traceback" not in finished.err  # a simulator's
        return finished

    return run


@pytest.fixture
def shown(kembo):
    return lambda path="s.toml": json.loads(kembo("show", path, "--json").out)


@pytest.fixture
def study_file(kembo):
    """Writes a study of x from 0 to 1, with more text after it."""

    def write(more="", path="s.toml"):
        head = 'format = 1\ndirection = "minimize"\nseed = 1\n[space]\nx = { type = "real", low = 0, high = 1 }\n'
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(head + more, encoding="utf-8")
        return Path(path)

    return write
