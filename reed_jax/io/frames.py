"""Cells from tables that have typed columns: Parquet files, DataFrames, arrays and lists."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from reed_jax.errors import InputError
from reed_jax.io import limits
from reed_jax.io.cells import BATCH, ROW, Cells, cell_text, cells_of
from reed_jax.io.triple_table import TEXT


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
                limits.check_unpacked(path, unpacked, path.stat().st_size)
        return _under_names([*names, *constants], batches)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file ({error}). Copy it again.") from error
