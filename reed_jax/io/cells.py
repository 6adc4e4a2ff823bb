"""Rows of text cells: the one form into which every file format is turned."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reed_jax.errors import InputError
from reed_jax.io.triple_table import TEXT

BATCH = 50_000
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


class Block(NamedTuple):
    """Consecutive rows, which may differ in length."""

    cells: pa.Array  # list<large_string> [n], without nulls
    lines: np.ndarray  # int64 [n]

    def take(self, keep: np.ndarray) -> "Block":
        return self if keep.all() else Block(self.cells.filter(keep), self.lines[keep])

    def row(self, index: int | np.integer) -> Row:
        """Without the blank cells at its end."""
        cells = self.cells[index].as_py()
        while cells and not cells[-1].strip():
            cells.pop()
        return Row(int(self.lines[index]), cells)

    def column(self, index: int) -> pa.Array:
        """Blank where a row is too short."""
        offsets = self.cells.offsets.to_numpy()
        places = offsets[:-1] + index
        return self.cells.values.take(pa.array(places, mask=places >= offsets[1:])).fill_null("")

    def widths(self) -> np.ndarray:
        """The length of each row up to its last cell that is not blank."""
        offsets = self.cells.offsets.to_numpy()
        offsets = offsets - offsets[0]
        ends = np.append(0, np.flatnonzero(~is_blank(self.cells.flatten())) + 1)
        last = ends[np.searchsorted(ends, offsets[1:], side="right") - 1]
        return np.maximum(last - offsets[:-1], 0)


def unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text) else text


def flags(array: pa.Array) -> np.ndarray:
    return array.to_numpy(zero_copy_only=False)


def is_blank(cells: pa.Array) -> np.ndarray:
    return flags(pc.equal(cells, "")) | flags(pc.utf8_is_space(cells))


def blocks_of(rows: Iterable[tuple[int, Sequence[str]]]) -> Iterator[Block]:
    """From (line, cells) pairs."""
    rows = iter(rows)
    while batch := list(itertools.islice(rows, BATCH)):
        try:
            cells = pa.array([cells for _, cells in batch], pa.list_(TEXT))
        except UnicodeEncodeError as error:
            raise InputError(f"{error.object!a} is not valid Unicode. Correct the name.") from error
        yield Block(cells, np.array([line for line, _ in batch], np.int64))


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
