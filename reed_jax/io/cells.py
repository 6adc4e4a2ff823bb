"""Rows of text cells: the one form into which every file and table in memory is turned."""

import contextlib
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reed_jax.errors import InputError
from reed_jax.io.text import check_unpacked
from reed_jax.io.triple_table import TEXT

BATCH = 50_000
ROW = pa.list_(TEXT)
# What a formula that failed leaves in its cell, in English, German, French and Spanish.
ERROR_CELL = re.compile(
    "#(?:N/A|NV|N/D|(?:REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|ERROR|BEZUG|WERT|ZAHL|VALEUR|NOMBRE"
    r"|¡REF|¡VALOR|¡DIV/0)!|(?:NAME|NOM|¿NOMBRE)\?)$"
)
# What a spreadsheet would not keep as text, and a comment. In a text file an apostrophe is put
# before it; names that have apostrophes there get one more, so that reading can take one off.
FORMULA = re.compile(rf"'*(?:[=+\-@\t\r]|# |{ERROR_CELL.pattern})")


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


def _as_text(column: pa.Array | pd.Series) -> pa.Array:
    """Arrow converts whole columns, but not mixed or nested ones, and writes floats as 1e+10."""
    with contextlib.suppress(pa.ArrowException, OverflowError):
        array = pa.table({"cells": column})[0]
        if not pa.types.is_floating(array.type):
            return array.cast(TEXT).combine_chunks().fill_null("")
    return pa.array([cell_text(value) for value in column.tolist()], TEXT)


def _as_rows(columns: Sequence[Any]) -> pa.Array:
    width, size = len(columns), len(columns[0])
    by_column = pa.concat_arrays([_as_text(column) for column in columns])
    by_row = by_column.take(np.arange(width * size).reshape(width, size).T.ravel())
    return pa.FixedSizeListArray.from_arrays(by_row, width).cast(ROW)


def _under_names(names: Iterable[Any], batches: Iterable[pa.Array]) -> Cells:
    """The names are row 0."""
    rows = pa.chunked_array([pa.array([list(map(str, names))], ROW), *batches])
    return Cells(rows, np.arange(len(rows)))


def has_names(frame: pd.DataFrame) -> bool:
    return any(isinstance(name, str) for name in frame.columns)


def frame_cells(frame: pd.DataFrame) -> Cells:
    starts = range(0, 0 if frame.empty else len(frame), BATCH)
    batches = ([column for _, column in frame.iloc[i : i + BATCH].items()] for i in starts)
    return _under_names(frame.columns if has_names(frame) else [], map(_as_rows, batches))


def row_cells(rows: Iterable[Any]) -> Cells:
    def cells(number: int, row: Any) -> list[str]:
        if isinstance(row, str | bytes) or not isinstance(row, Sequence | np.ndarray):
            raise InputError(
                f"Row {number} is {row!r}, but must be a sequence: (head, relation, tail) and"
                " perhaps a label. Put even a single triple in a list."
            )
        return [cell_text(value) for value in row]

    return cells_of((number, cells(number, row)) for number, row in enumerate(rows, 1))


def parquet_cells(path: Path, partition: Mapping[str, str]) -> Cells:
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            names = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
            constants = {k: v for k, v in partition.items() if k not in names}
            # Parquet stores a repeated name once, so its real size shows only as it is read.
            batches, unpacked = [], 0
            for batch in file.iter_batches(8192, columns=names):
                repeated = (pa.repeat(value, len(batch)) for value in constants.values())
                batches.append(_as_rows([*batch.columns, *repeated]))
                unpacked += batches[-1].nbytes
                check_unpacked(path, unpacked, path.stat().st_size)
        return _under_names([*names, *constants], batches)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file ({error}). Copy it again.") from error
