import os

import pytest

from kembo._files import whole_file


def test_a_write_that_fails_leaves_the_old_file_and_names_it(tmp_path):
    report = tmp_path / "report.html"
    report.write_text("good")
    with pytest.raises(OSError, match="No space.*report.html"), whole_file(report, overwrite=True) as file:
        file.write(b"half")
        raise OSError(28, "No space left on device")
    assert (list(tmp_path.iterdir()), report.read_text()) == ([report], "good")


def test_a_file_that_appears_meanwhile_is_not_overwritten(tmp_path):
    sheet = tmp_path / "next.csv"
    with pytest.raises(FileExistsError), whole_file(sheet, overwrite=False):
        sheet.write_text("results")
    assert (list(tmp_path.iterdir()), sheet.read_text()) == ([sheet], "results")


@pytest.mark.skipif(os.name != "posix", reason="links and modes are POSIX's")
def test_an_overwritten_file_keeps_its_links_and_its_mode(tmp_path):
    report, link = tmp_path / "report.html", tmp_path / "latest.html"
    report.touch(0o600)
    link.symlink_to(report)
    with whole_file(link, overwrite=True) as file:
        file.write(b"new")
    assert (link.is_symlink(), report.read_text(), report.stat().st_mode & 0o777) == (True, "new", 0o600)
