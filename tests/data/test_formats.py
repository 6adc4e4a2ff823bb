"""Workbooks, Parquet, RDF and tables in memory."""

import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from reed_jax import Vocabulary, read_triples
from reed_jax.errors import InputError
from tests.data.samples import FACTS, HEADER, ROWS, rows_of, write

FRAME = pd.DataFrame(ROWS, columns=HEADER)


def workbook(folder, **sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(folder / "graph.xlsx")
    return folder / "graph.xlsx"


@pytest.mark.parametrize(
    "source",
    [
        ROWS,
        [HEADER, *ROWS],
        np.array(ROWS, object),
        FRAME,
        FRAME.iloc[:, ::-1].assign(extra=[[1]] * len(ROWS)),
        FRAME.astype({"head": "category", "tail": "string", "label": "boolean"}),
        FRAME.astype({"label": float}),
        FRAME.set_axis(list("wxyz"), axis=1),
        pd.DataFrame(ROWS),
        FRAME.to_dict("records"),
    ],
)
def test_tables_in_memory(source):
    assert rows_of(source) == ROWS


def test_first_row_in_memory_is_data():
    rows = [("h", "r", "t"), ("head", "part of", "body")]
    assert rows_of(rows) == rows_of(iter(rows)) == rows_of(np.array(rows)) == rows
    assert rows_of(np.array([[0, 1, 2], [1, 1, 3]])) == [("0", "1", "2"), ("1", "1", "3")]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (("a", "r", "b"), "Row 1 is 'a'"),
        ([("a", "r", "b"), ("a", None, "b")], "row 2.*no relation"),
        ([("a",), ("a", "r", "b")], "row 1.*no relation"),
        ([("\ud800", "r", "b")], "not valid Unicode"),
        (7, "from a int"),
        ([], "no triples"),
        (pd.DataFrame(), "no triples"),
        ("umsl", "Did you mean 'umls'"),
    ],
)
def test_wrong_source(source, message):
    with pytest.raises(InputError, match=message):
        read_triples(source)


def test_ids_mark_unknown_names():
    ids = read_triples(FACTS[:2]).ids(Vocabulary(("7", "NA", "007"), ("same as",)))
    assert ids.dtype == np.int32
    assert ids.tolist() == [[1, -1, -1], [2, 0, 0]]


def test_parquet_with_an_index(tmp_path):
    FRAME.set_axis([5, 3, 9, 1, 0, 2]).to_parquet(tmp_path / "graph.pq")
    assert rows_of(tmp_path / "graph.pq") == ROWS


@pytest.mark.parametrize("header", [[HEADER], []])
def test_workbook_with_title_margin_and_notes(tmp_path, header):
    rows = [("My graph",), (), *[(None, *row) for row in header + ROWS]]
    path = workbook(tmp_path, notes=[("Read me",)], data=rows)
    assert rows_of(path) == ROWS
    assert read_triples(path).lines[0] == 3 + len(header)


def test_two_sheets_of_triples_need_a_choice(tmp_path):
    path = workbook(tmp_path, old=[HEADER, ROWS[0]], new=[HEADER, *ROWS])
    with pytest.raises(InputError, match="--sheet"):
        read_triples(path)
    with pytest.raises(InputError, match="Did you mean 'new'"):
        read_triples(path, sheet="neww")
    assert rows_of(path, sheet="new") == ROWS


def test_workbook_cells_are_read_as_shown(tmp_path):
    book = openpyxl.load_workbook(workbook(tmp_path, data=[HEADER, (7, "=r", 7.0, "=1=1")]))
    book["data"]["A2"].number_format = "000"
    book.save(tmp_path / "draft.xlsx")
    # A spreadsheet saves each formula's value with it; openpyxl does not.
    with (
        zipfile.ZipFile(tmp_path / "draft.xlsx") as draft,
        zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as saved,
    ):
        for name in draft.namelist():
            saved.writestr(name, draft.read(name).replace(b"<f>1=1</f>", b"<f>1=1</f><v>1</v>"))
    assert rows_of(tmp_path / "saved.xlsx") == [("007", "=r", "7", True)]


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_truncated_binary_file(tmp_path, suffix):
    whole = FRAME.to_parquet() if suffix == ".parquet" else workbook(tmp_path).read_bytes()
    with pytest.raises(InputError, match="not a whole"):
        read_triples(write(tmp_path, whole[:-50], "cut" + suffix))


INTEGER = "^^<http://www.w3.org/2001/XMLSchema#integer>"
NTRIPLES = f"""# a comment
<urn:a> <urn:knows> _:b1 .
_:b1 <urn:name> "Zo\\u00EB B"@fr .

<urn:a> <urn:code> "007"{INTEGER} .
<urn:a> <urn:code> "urn:a" .
<urn:a> <urn:code> "urn:a" .
"""
TURTLE = f"""@prefix : <urn:> .
:a :knows _:x . _:x :name "Zoë B"@fr .
:a :code "007"{INTEGER}, "urn:a" ;
   :code "urn:a" .
"""


@pytest.mark.parametrize(("name", "content"), [("g.nt", NTRIPLES), ("g.ttl", TURTLE)])
def test_rdf_keeps_order_repeats_and_literals(tmp_path, name, content):
    assert rows_of(write(tmp_path, content, name)) == [
        ("urn:a", "urn:knows", "_:b1"),
        ("_:b1", "urn:name", '"Zoë B"@fr'),
        ("urn:a", "urn:code", f'"007"{INTEGER}'),
        *[("urn:a", "urn:code", '"urn:a"')] * 2,
    ]
    line = content.count("\n") + 1
    with pytest.raises(InputError, match=f"{name}, line {line}"):
        read_triples(write(tmp_path, content + "<urn:a> <urn:b> .\n", name))
