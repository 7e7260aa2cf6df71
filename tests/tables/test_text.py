"""Every sheet that kembo writes can be told, whatever text it holds."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import kembo
from kembo.space import RESERVED_NAMES
from kembo.study.study import snapshot, tell_table
from kembo.tables import files, write_sheet

FORMATS = ["csv", "tsv", "xlsx"]
PIECES = [
    *"\0\x1b\x1c\x85\u2028\ud800\udfff\ufffe\uffff\ufeff\r\n\t ,;\"'=+-@\\_aA1.é😀",
    "id",
    "seed",
    "_x000D_",
    "nan",
]
texts = st.lists(st.sampled_from(PIECES) | st.characters(), max_size=5).map("".join)
names = texts.filter(lambda name: name.strip() and name.strip().casefold() not in RESERVED_NAMES)


def written(study, path):
    with snapshot(study) as now:
        write_sheet(path, now.sheet(range(len(now.history)), value="value"))
    return path


def tell(study, path, state=()):
    return tell_table(study, path, value="value", state=state, repeats=None, correct=False)


@pytest.mark.parametrize("suffix", FORMATS)
@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(control=names, options=st.lists(texts, min_size=1, max_size=4, unique=True), state=texts, reason=texts)
@example(control="x", options=["a"], state="w", reason="nul \0, half \ud800, none \uffff")
@example(control="x", options=["a"], state="w", reason="long " * 30_000)
@example(control="_id", options=["\0", "\ud800", "\uffff", "\u2028", " "], state="\0", reason="")
def test_any_text_survives_a_sheet(suffix, control, options, state, reason):
    def asked(settings):
        study = kembo.Study({control: kembo.Choice(options)}, direction="minimize", seed=0)
        return study, [study.ask(params={control: option}) for option in settings]

    study, (failed, *told) = asked([options[0], *options])
    study.fail(failed, reason)
    for trial in told:
        study.tell(trial, trial.id, state={state: 0.5})
    twin = asked([options[0]] * (len(options) + 1))[0]  # only the sheet can give it the options
    with tempfile.TemporaryDirectory() as folder:
        sheet = written(study, Path(folder, f"all.{suffix}"))
        assert tell(study, sheet) == {"known": len(options) + 1}
        tell(twin, sheet, state=[state])
    with snapshot(study) as one, snapshot(twin) as other:
        assert other.history.state_names == (state,)
        for part in ("points", "status", "values", "states"):
            np.testing.assert_array_equal(getattr(one.history, part), getattr(other.history, part))
        said, heard = ("".join(filter(str.isalnum, each.reasons[0])) for each in (one, other))
        assert heard.startswith(said[:10_000])


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_sheet_with_thousands_of_states_can_be_told(make_study, tmp_path, suffix):
    study = make_study()
    study.tell(study.ask(), 1.0, state=np.arange(2_000))
    assert tell(study, written(study, tmp_path / f"all.{suffix}")) == {"known": 1}


def test_a_sheet_too_large_to_tell_says_so_when_it_is_written(make_study, tmp_path, monkeypatch):
    study = make_study()
    study.ask_batch(3)
    monkeypatch.setattr(files, "MAX_ROWS", 2)
    with pytest.warns(UserWarning, match="too large to be told.*more than 2 rows"):
        assert len(written(study, tmp_path / "all.csv").read_text().splitlines()) == 4


def test_an_option_that_a_cell_would_cut_is_refused(make_study, tmp_path):
    study = make_study({"gene": kembo.Choice(["ACGT" * 10_000])})
    study.ask()
    with pytest.raises(ValueError, match="at most 32,767 characters; shorten 'ACGT"):
        written(study, tmp_path / "all.xlsx")
    assert not list(tmp_path.iterdir())
