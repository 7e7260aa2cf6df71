"""The manual's code runs as printed: each page in order, in an empty folder."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import kembo
from kembo.cli.study_file import StudyFile

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND_LINE = ROOT / "docs" / "command-line.md"


def blocks(page, language):
    """Each fenced block in this language, with the number of lines above it."""
    text = page.read_text(encoding="utf-8")
    found = re.finditer(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return [(text.count("\n", 0, match.start(1)), match[1]) for match in found]


def run(command, folder):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    finished = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, encoding="utf-8", timeout=600
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_a_pages_python_runs(page, tmp_path):
    if "import ciw" in page.read_text(encoding="utf-8"):
        pytest.importorskip("ciw")
    source = ""
    for above, code in blocks(page, "python"):  # padded, so that a traceback gives the page's own line numbers
        source += "\n" * (above - source.count("\n")) + code
    (tmp_path / "page.py").write_text(source, encoding="utf-8")
    run([sys.executable, "page.py"], tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="the commands are for a POSIX shell")
def test_the_command_line_pages_commands_work(tmp_path):
    script = "".join(code for _, code in blocks(COMMAND_LINE, "sh") if "benchmarks/" not in code)
    run(["sh", "-ec", script], tmp_path)
    assert kembo.Study.open(tmp_path / "lab.db").table().status.value_counts().to_dict() == {"done": 5, "pending": 8}
    assert (tmp_path / "report.html").stat().st_size
    found = json.loads(run(["kembo", "show", "sim.toml", "--json"], tmp_path))
    assert (found["counts"]["done"], found["confirmation"]["verdict"]) == (40, "better")
    page = COMMAND_LINE.read_text(encoding="utf-8")
    keys = [*found, *found["recommendation"], *found["baseline"], *found["confirmation"]]
    assert [key for key in keys if f"`{key}`" not in page] == []


def test_the_command_line_pages_study_files_are_valid(tmp_path):
    objectives = [kembo.CVaR(tail=0.1), kembo.WorstCase(kembo.Mean())]
    for (_, text), objective in zip(blocks(COMMAND_LINE, "toml"), objectives, strict=True):
        (tmp_path / "study.toml").write_text(text, encoding="utf-8")
        assert StudyFile(tmp_path / "study.toml").open(create=False).objective == objective


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
