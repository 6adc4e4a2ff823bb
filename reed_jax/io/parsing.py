"""Turns rows of cells, from any format, into a table of triples."""

import collections
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reed_jax.errors import InputError
from reed_jax.io.cells import FORMULA, Block, Row, flags, is_blank
from reed_jax.io.columns import Layout, LayoutFinder
from reed_jax.io.labels import Labels, read_splits
from reed_jax.io.triple_table import ROLES, UNLABELLED, Reading, TripleTable, encode_names
from reed_jax.options.data import ReadOptions

_SAMPLE_ROWS = 500


def read_cells(blocks: Iterable[Block], reading: Reading, options: ReadOptions) -> TripleTable:
    sample, blocks = _peek(block.take(block.widths() > 0) for block in blocks)
    if not sample:
        return _Collector(Layout({}, 0, 0, []), reading, options).table()
    collector = _Collector(LayoutFinder(sample, reading, options).find(), reading, options)
    for block in blocks:
        collector.add(block)
    return collector.table()


def _peek(blocks: Iterator[Block]) -> tuple[list[Row], Iterator[Block]]:
    """The first rows, and all the blocks again."""
    sample: list[Row] = []
    seen = []
    for block in blocks:
        seen.append(block)
        sample += map(block.row, range(min(len(block.lines), _SAMPLE_ROWS - len(sample))))
        if len(sample) == _SAMPLE_ROWS:
            break
    return sample, itertools.chain(seen, blocks)


class _Collector:
    """Checks each block, and keeps its columns as Arrow chunks until all names are known."""

    def __init__(self, layout: Layout, reading: Reading, options: ReadOptions) -> None:
        self._layout, self._reading = layout, reading
        self._labels = Labels(options.label_words)
        self._trim = reading.how.get("trim", options.trim)
        # Only a text file with a header can have been written for a spreadsheet.
        self._guarded = reading.format == "text" and layout.header and options.quotes is not False
        self._chunks: dict[str, list[Any]] = collections.defaultdict(list)
        self._skipped: dict[str, list[int]] = collections.defaultdict(list)

    def add(self, block: Block) -> None:
        block = block.take(block.lines >= self._layout.first_line)
        cells = {role: block.column(i) for role, i in self._layout.columns.items()}
        keep = self._data_rows(block, cells)
        if not keep.all():
            block, cells = block.take(keep), {role: c.filter(keep) for role, c in cells.items()}

        def place(row: int) -> str:
            return self._reading.at(block.lines[row])

        self._chunks["line"].append(block.lines)
        for role in ROLES:
            self._chunks[role].append(self._names(cells[role]))
        if "label" in cells:
            self._chunks["label"].append(self._labels.read(cells["label"], place))
        if "split" in cells:
            self._chunks["split"].append(read_splits(cells["split"], place))

    def _data_rows(self, block: Block, cells: dict[str, pa.Array]) -> np.ndarray:
        """Leaves out comments and repeats of the header, and rejects rows of the wrong shape."""
        layout, keep = self._layout, np.ones(len(block.lines), bool)
        blank = np.stack([is_blank(cells[role]) for role in ROLES], axis=1)
        for i in np.flatnonzero(blank.any(axis=1) | (block.widths() > layout.width)):
            row = block.row(i)
            comment = row.cells[0].startswith("#") and blank[i].any()
            if not comment or self._reading.format != "text":
                raise self._misshapen(row, blank[i])
            keep[i] = False
            self._skipped["comment lines"].append(row.line)
        if self._reading.format in ("text", "xlsx") and layout.columns["head"] < len(layout.header):
            title = layout.header[layout.columns["head"]]
            for i in np.flatnonzero(flags(pc.equal(cells["head"], title))):
                if block.row(i).cells == layout.header:
                    keep[i] = False
                    self._skipped["repeats of the header"].append(int(block.lines[i]))
        return keep

    def _misshapen(self, row: Row, blank: np.ndarray) -> InputError:
        place, delimiter = self._reading.at(row.line), self._reading.how.get("delimiter")
        shown = f"{str(row.cells)[:200]}{f', split at {delimiter},' if delimiter else ''}"
        if blank.any():
            hint = "; if it was misread, see --delimiter, --columns and --skip-lines"
            return InputError(
                f"{place}: {shown} has no {ROLES[blank.argmax()]}. Complete or remove the row"
                f"{hint if delimiter else ''}."
            )
        return InputError(
            f"{place}: {shown} has {len(row.cells)} cells, where {self._layout.width} were"
            " expected. Put quotes around a name that holds the delimiter, or describe every column"
            " with a header or --columns."
        )

    def _names(self, cells: pa.Array) -> pa.Array:
        if self._trim:
            cells = pc.utf8_trim_whitespace(cells)
        if self._guarded and flags(pc.starts_with(cells, "'")).any():
            cells = pc.replace_substring_regex(cells, rf"(?s)^'({FORMULA.pattern}.*)", r"\1")
        return cells

    def table(self) -> TripleTable:
        chunks, reading, columns = self._chunks, self._reading, self._layout.columns
        for kind, lines in self._skipped.items():
            reading.notes.append(f"Skipped {len(lines):,} {kind}, the first on line {lines[0]}.")
        reading.rows = size = sum(map(len, chunks["line"]))
        unlabelled = np.full(size, UNLABELLED, np.int8)
        vocabulary, triples = encode_names(*(chunks.pop(role, []) for role in ROLES))
        pa.default_memory_pool().release_unused()  # about the size of the file
        return TripleTable(
            vocabulary,
            triples,
            labels=np.concatenate(chunks["label"]) if "label" in columns else unlabelled,
            lines=np.concatenate([np.zeros(0, np.int64), *chunks["line"]]),
            origins=np.zeros(size, np.int8),
            readings=(reading,),
            has_labels="label" in columns,
            splits=np.concatenate(chunks["split"]) if "split" in columns else None,
        )
