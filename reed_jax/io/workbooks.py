"""Reads and writes xlsx workbooks. Import it late: openpyxl is slow to load."""

import contextlib
import datetime
import itertools
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import openpyxl
import pandas as pd
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils import get_column_letter

from reed_jax.errors import InputError
from reed_jax.io.cells import Cells, cell_text, cells_of
from reed_jax.io.headers import names_a_triple, names_two_ends
from reed_jax.io.text import check_unpacked
from reed_jax.io.triple_table import Reading
from reed_jax.options.data import ReadOptions
from reed_jax.options.declare import suggestion

_COMPUTES = re.compile(r"\b[A-Z]{1,3}\$?[0-9]+\b|\w\(|&")  # a reference, a call or a join
_NO_VALUE = (
    "has no saved value. Open the workbook in a spreadsheet and save it or, if this is a name,"
    " format the cell as text."
)
_IS_ERROR = "is an error of the spreadsheet, and no name or label. Correct or remove such rows."
_DAMAGE = (zipfile.BadZipFile, zlib.error, KeyError, IndexError, SyntaxError, TypeError, ValueError)
# XML cannot hold these characters, so xlsx spells them _xHHHH_, and escapes an underscore likewise.
_CODE = "x(00[01][0-9A-F]|005F|FFF[EF])"
_TO_ESCAPE = re.compile(f"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?={_CODE})")
_ESCAPED = re.compile(f"_{_CODE}_")


def workbook_cells(path: Path, reading: Reading, options: ReadOptions) -> Cells:
    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked(path, sum(e.file_size for e in archive.infolist()), path.stat().st_size)
        with warnings.catch_warnings(action="ignore"), _opened(path, cached=False) as book:
            reading.how["sheet"] = title = _choose_sheet(book, reading, options.sheet)
            rows = enumerate(_rows(path, book[title], reading), 1)
            return cells_of(itertools.islice(rows, options.skip_lines, None))
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{path} is not a whole xlsx workbook. Save it again as xlsx or CSV."
        ) from error


@contextlib.contextmanager
def _opened(path: Path, *, cached: bool) -> Iterator[Any]:
    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True, data_only=cached)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state too few rows
        yield book


def _choose_sheet(book: Any, reading: Reading, wanted: str | None) -> str:
    """The one asked for, or the only one that can hold triples."""
    titles = [sheet.title for sheet in book.worksheets]
    if wanted is not None:
        if wanted not in titles:
            raise InputError(
                f"{reading.source} has no sheet {wanted!r}. {suggestion(wanted, titles)}"
            )
        return wanted
    tops = {}
    for title in titles:
        rows = itertools.islice(book[title].iter_rows(values_only=True), 100)
        tops[title] = [cells for row in rows if (cells := [str(v) for v in row if v is not None])]
    wide = [title for title in titles if any(len(row) >= 3 for row in tops[title])]
    headed = [title for title in wide if any(map(names_a_triple, tops[title]))]
    headed = headed or [title for title in titles if any(map(names_two_ends, tops[title][:5]))]
    filled = [title for title in titles if tops[title]]
    chosen, *rivals = headed or wide or filled[:1] or titles[:1]
    if rivals:
        raise InputError(
            f"{reading.source} has triples on the sheets {[chosen, *rivals]}. Choose one with"
            " --sheet."
        )
    if others := [title for title in filled if title != chosen]:
        reading.notes.append(f"Read the sheet {chosen!r}, not {others}; --sheet picks another.")
    return chosen


def _rows(path: Path, sheet: Any, reading: Reading) -> Iterator[list[str]]:
    """A formula gives the value saved with it. Without one, =word is a name, but =A1 is not."""
    with contextlib.ExitStack() as stack:
        saved = None
        for number, row in enumerate(sheet.iter_rows()):
            if saved is None and any(cell.data_type == "f" for cell in row):
                book = stack.enter_context(_opened(path, cached=True))
                saved = itertools.islice(book[sheet.title].iter_rows(), number, None)
            values = row if saved is None else next(saved)
            cells = [_shown(cell, value) for cell, value in zip(row, values, strict=True)]
            for i, text in enumerate(cells):
                if values[i].data_type == "e":
                    reading.not_names[i] = (number + 1, f"{text} {_IS_ERROR}")
                elif row[i].data_type == "f" and values[i].value is None and _COMPUTES.search(text):
                    reading.not_names[i] = (number + 1, f"the formula {text} {_NO_VALUE}")
            yield cells


def _shown(cell: Any, saved: Any) -> str:
    if saved.value is None and saved.data_type == "str":  # a formula that gave ""
        return ""
    value = cell.value if saved.value is None else saved.value
    if isinstance(value, str):
        return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if type(value) is int and set(cell.number_format) == {"0"}:  # 7 formatted as 007
        return str(value).zfill(len(cell.number_format))
    return cell_text(value)


def write_workbook(frame: pd.DataFrame, path: Path) -> None:
    """Text is stored and formatted as text, so neither =A1 nor 007 is ever converted."""
    rows = [list(map(str, frame.columns))]
    rows += frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    rows = [[_storable(value) for value in row] for row in rows]
    book = openpyxl.Workbook(write_only=True)
    sheet = book.create_sheet("triples")
    sheet.freeze_panes = "A2"
    for number, column in enumerate(zip(*rows[:1000], strict=True), 1):
        width = min(max(len(str(value)) for value in column) + 3, 60)
        sheet.column_dimensions[get_column_letter(number)].width = width
    for row in rows:
        sheet.append([_text_cell(sheet, v) if isinstance(v, str) else v for v in row])
    book.save(path)


def _storable(value: Any) -> Any:
    if isinstance(value, str):
        return _TO_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
    return str(value) if value in (float("inf"), float("-inf")) else value


def _text_cell(sheet: Any, text: str) -> Any:
    cell = WriteOnlyCell(sheet, text)
    cell.data_type, cell.number_format = "s", "@"
    return cell
