"""What is written comes back unchanged, stays text in a spreadsheet and replaces nothing."""

import csv
import tempfile
from pathlib import Path

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reed_jax import write_table
from reed_jax.errors import InputError
from tests.data.samples import HEADER, ROWS, rows_of

AWKWARD = [
    "NA",
    "null",
    "007",
    "7",
    "1e5",
    "TRUE",
    "#N/A",
    "# a",
    "=A1",
    "'=A1",
    "-1",
    "@x",
    "_x000D_",
]
NAMES = st.one_of(
    st.sampled_from(AWKWARD),
    st.text("a'\"=+-,;| \t\r\n#\\é東", min_size=1, max_size=6),
    st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff"), min_size=1, max_size=6),
).filter(str.strip)
TABLES = st.lists(st.tuples(NAMES, NAMES, NAMES, st.none() | st.booleans()), min_size=1, max_size=6)


def frame_of(rows):
    return pd.DataFrame(rows, columns=HEADER).astype({"label": "boolean"})


@pytest.mark.parametrize("labelled", [True, False])
@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".xlsx", ".parquet", ".jsonl"])
@settings(deadline=None, derandomize=True, max_examples=40)
@given(TABLES)
def test_write_then_read(suffix, labelled, rows):
    width = 3 + labelled
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table" + suffix)
        write_table(frame_of(rows).iloc[:, :width], path)
        assert rows_of(path) == [row[:width] for row in rows]


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    frame = pd.DataFrame({"head": ["=1+1", "+a", "-b", "@c", "007"], "score": [-1.5] * 5})
    write_table(frame, tmp_path / "t.csv")
    write_table(frame, tmp_path / "t.xlsx")
    rows = list(csv.reader((tmp_path / "t.csv").read_text().splitlines()))[1:]
    assert rows == [[name, "-1.5"] for name in ("'=1+1", "'+a", "'-b", "'@c", "007")]
    cells = list(openpyxl.load_workbook(tmp_path / "t.xlsx").active.iter_rows(min_row=2))
    assert [(name.value, name.data_type) for name, _ in cells] == [(n, "s") for n in frame["head"]]
    assert [score.value for _, score in cells] == [-1.5] * 5


def test_a_file_is_replaced_only_on_request(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        write_table(frame_of(ROWS), path)
    assert path.read_text() == "mine"
    write_table(frame_of(ROWS), path, overwrite=True)
    assert rows_of(path) == ROWS


def test_a_file_that_appears_during_the_write_survives(tmp_path, monkeypatch):
    path = tmp_path / "t.csv"
    monkeypatch.setattr("os.fsync", lambda _: path.write_text("mine"))
    with pytest.raises(InputError, match="already exists"):
        write_table(frame_of(ROWS), path)
    assert path.read_text() == "mine"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "t.xlsx"
    path.write_text("mine")
    with pytest.raises(InputError, match="characters a cell"):
        write_table(frame_of([("a" * 40_000, "r", "b", True)]), path, overwrite=True)
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("t.xlsx", "mine")]


def test_unknown_suffix(tmp_path):
    with pytest.raises(InputError, match=r"\.csv, \.tsv"):
        write_table(frame_of(ROWS), tmp_path / "t.doc")
