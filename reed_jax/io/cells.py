"""Rows of text cells: the one form into which every file format is turned."""

import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reed_jax.errors import InputError
from reed_jax.io.triple_table import TEXT

BATCH = 50_000
ROW = pa.list_(TEXT)
# What a spreadsheet would run as a formula. In a text file an apostrophe is put before it; names
# that already have apostrophes there get one more, so that reading can always take one off.
FORMULA = re.compile(r"'*[=+\-@\t\r]")


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        return [cell.strip() for cell in self.cells if cell.strip()]

    def cell(self, column: int) -> str:
        return self.cells[column].strip() if column < len(self.cells) else ""


class Cells(NamedTuple):
    """All the rows of a source, which may differ in length."""

    rows: pa.ChunkedArray  # list<large_string> [n], without nulls
    lines: np.ndarray  # int64 [n]

    def row(self, index: int | np.integer) -> Row:
        """Without the blank cells at its end."""
        cells = self.rows[index].as_py()
        while cells and not cells[-1].strip():
            cells.pop()
        return Row(int(self.lines[index]), cells)

    def column(self, index: int) -> pa.ChunkedArray:
        """Blank where a row is too short."""
        cells = pc.list_slice(self.rows, index, index + 1, return_fixed_size_list=True)
        return pc.list_flatten(cells).fill_null("")

    def filled_from(self, column: int) -> np.ndarray:
        """Which rows have a cell that is not blank in this column or a later one."""
        if not pc.any(pc.greater(pc.list_value_length(self.rows), column)).as_py():
            return np.zeros(len(self.lines), bool)
        rest = pc.list_slice(self.rows, column) if column else self.rows
        return ~is_blank(pc.binary_join(rest, pa.scalar("", TEXT)))


def cells_of(rows: Iterable[tuple[int, Sequence[str]]]) -> Cells:
    """From (line, cells) pairs."""
    rows, chunks, lines = iter(rows), [], []
    while batch := list(itertools.islice(rows, BATCH)):
        try:
            chunks.append(pa.array([cells for _, cells in batch], ROW))
        except UnicodeEncodeError as error:
            raise InputError(f"{error.object!a} is not valid Unicode. Correct the name.") from error
        lines += [line for line, _ in batch]
    return Cells(pa.chunked_array(chunks, ROW), np.array(lines, np.int64))


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def is_blank(cells: pa.ChunkedArray) -> np.ndarray:
    return pc.or_(pc.equal(cells, ""), pc.utf8_is_space(cells)).to_numpy()


def cell_text(value: object) -> str:
    """A typed value as its user sees it: 7.0 is 7, and a missing value is blank."""
    if isinstance(value, np.ndarray):
        return str(value.tolist())
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(value).removesuffix(".0")
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return "" if value is None or value is pd.NA or value is pd.NaT else str(value)
