"""Cells from tables that have typed columns: Parquet files, DataFrames, arrays and lists."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from reed_jax.errors import InputError
from reed_jax.io import limits
from reed_jax.io.cells import BATCH, Block, blocks_of, cell_text
from reed_jax.io.triple_table import TEXT


def _as_text(column: pa.Array | pd.Series) -> pa.Array:
    """Arrow converts whole columns, but not mixed or nested ones, and writes floats as 1e+10."""
    with contextlib.suppress(pa.ArrowException, OverflowError):
        array = pa.table({"cells": column})[0]
        if not pa.types.is_floating(array.type):
            return array.cast(TEXT).combine_chunks().fill_null("")
    return pa.array([cell_text(value) for value in column.tolist()], TEXT)


def _column_blocks(names: Sequence[Any], batches: Iterable[Sequence[Any]]) -> Iterator[Block]:
    """The names as row 0, if there are any, then each batch of columns as rows."""
    yield from blocks_of([(0, [str(name) for name in names])])
    first = 1
    for columns in batches:
        width, size = len(columns), len(columns[0])
        by_column = pa.concat_arrays([_as_text(column) for column in columns])
        by_row = by_column.take(np.arange(width * size).reshape(width, size).T.ravel())
        offsets = np.arange(size + 1, dtype=np.int32) * width
        yield Block(pa.ListArray.from_arrays(offsets, by_row), np.arange(first, first + size))
        first += size


def has_names(frame: pd.DataFrame) -> bool:
    return any(isinstance(name, str) for name in frame.columns)


def frame_blocks(frame: pd.DataFrame) -> Iterator[Block]:
    starts = range(0, 0 if frame.empty else len(frame), BATCH)
    batches = ([column for _, column in frame.iloc[i : i + BATCH].items()] for i in starts)
    return _column_blocks(list(frame.columns) if has_names(frame) else [], batches)


def row_blocks(rows: Iterable[Any]) -> Iterator[Block]:
    def cells(number: int, row: Any) -> list[str]:
        if isinstance(row, str | bytes) or not isinstance(row, Sequence | np.ndarray):
            raise InputError(
                f"Row {number} is {row!r}, but must be a sequence: (head, relation, tail) and"
                " perhaps a label. Put even a single triple in a list."
            )
        return [cell_text(value) for value in row]

    return blocks_of((number, cells(number, row)) for number, row in enumerate(rows, 1))


def parquet_blocks(path: Path, partition: Mapping[str, str]) -> Iterator[Block]:
    try:
        with pq.ParquetFile(path) as file:
            names = [n for n in file.schema_arrow.names if not n.startswith("__index_level_")]
            # Parquet stores a repeated name once, so its real size shows only as it is read.
            unpacked = 0
            constants = {k: v for k, v in partition.items() if k not in names}
            batches = (
                [*batch.columns, *(pa.repeat(value, len(batch)) for value in constants.values())]
                for batch in file.iter_batches(8192, columns=names)
            )
            for block in _column_blocks([*names, *constants], batches):
                unpacked += block.cells.nbytes
                limits.check_unpacked(path, unpacked, path.stat().st_size)
                yield block
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a whole Parquet file ({error}). Copy it again.") from error
