"""Turns rows of cells, from any format, into a table of triples."""

import collections
import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reed_jax.errors import InputError
from reed_jax.io.cells import FORMULA, Block, Row, flags, is_blank
from reed_jax.io.columns import Layout, LayoutFinder
from reed_jax.io.entity_types import settle_types
from reed_jax.io.labels import Labels
from reed_jax.io.rivals import check_rivals
from reed_jax.io.triple_table import (
    FALSE,
    ROLES,
    TEXT,
    TRUE,
    UNLABELLED,
    Reading,
    TripleTable,
    encode_names,
)
from reed_jax.options.data import ReadOptions

_SAMPLE_ROWS = 500


def read_cells(blocks: Iterable[Block], reading: Reading, options: ReadOptions) -> TripleTable:
    least_width = 0
    if reading.format == "xlsx":  # no delimiter can have split a cell, so a far one is a note
        blocks = list(blocks)
        least_width = max((int(block.widths().max()) for block in blocks), default=0)
    sample, blocks = _peek(block.take(block.widths() > 0) for block in blocks)
    if not sample:
        return _Collector(Layout({}, {}, [], 0, 0, []), reading, options).table()
    layout = LayoutFinder(sample, reading, options).find(least_width)
    for column, (line, cause) in reading.not_names.items():
        if column in layout.columns.values() and line >= layout.first_line:
            raise InputError(f"{reading.at(line)}: {cause}")
    collector = _Collector(layout, reading, options)
    for block in blocks:
        collector.add(block)
    table = collector.table()
    check_rivals(table, layout.rivals, layout.header, options)
    return settle_types(table, options.typed_names)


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
        self._layout = layout
        self._reading = reading
        self._labels = Labels(options.label_words, options.columns)
        self._trim = reading.how.get("trim", options.trim)
        # Only a text file with a header can have been written for a spreadsheet.
        self._guarded = reading.format == "text" and layout.header and options.quotes is not False
        self._chunks: dict[str, list[Any]] = collections.defaultdict(list)
        self._extras: dict[str, list[pa.Array]] = {name: [] for name in layout.extras}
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
        for name, column in self._layout.extras.items():
            self._extras[name].append(self._names(block.column(column)))
        labels = np.full(len(block.lines), TRUE if "negated" in cells else UNLABELLED, np.int8)
        if "label" in cells:
            labels = self._labels.read(cells["label"], place)
        if "negated" in cells:
            labels[self._labels.read_negated(cells["negated"], place) & (labels == TRUE)] = FALSE
        self._chunks["label"].append(labels)
        if "split" in cells:
            self._chunks["split"].append(self._labels.read_splits(cells["split"], place))

    def _data_rows(self, block: Block, cells: dict[str, pa.Array]) -> np.ndarray:
        """Leaves out comments, nodes and repeats of the header, and rejects a misshapen row."""
        layout, keep = self._layout, np.ones(len(block.lines), bool)
        blank = np.stack([is_blank(cells[role]) for role in ROLES], axis=1)
        if self._reading.how.get("convention", "").startswith("APOC") and blank.all(axis=1).any():
            keep[blank.all(axis=1)] = False
            self._skipped["rows of nodes"] += block.lines[~keep].tolist()
        for i in np.flatnonzero(keep & (blank.any(axis=1) | (block.widths() > layout.width))):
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
        extras = {name: pa.chunked_array(cells, TEXT) for name, cells in self._extras.items()}
        for name in [name for name in extras if re.fullmatch(r"column_\d+", name)]:
            if not pc.any(pc.not_equal(extras[name], "")).as_py():  # a margin
                del extras[name]
        vocabulary, triples = encode_names(*(chunks.pop(role, []) for role in ROLES))
        pa.default_memory_pool().release_unused()  # about the size of the file
        return TripleTable(
            vocabulary,
            triples,
            labels=np.concatenate([np.zeros(0, np.int8), *chunks["label"]]),
            lines=np.concatenate([np.zeros(0, np.int64), *chunks["line"]]),
            origins=np.zeros(size, np.int8),
            readings=(reading,),
            has_labels="label" in columns or "negated" in columns,
            extras=extras,
            splits=np.concatenate(chunks["split"]) if "split" in columns else None,
        )
