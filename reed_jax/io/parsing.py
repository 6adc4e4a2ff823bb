"""Turns rows of cells, from any format, into a table of triples."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reed_jax.errors import InputError
from reed_jax.io.cells import FORMULA, Cells, Row, is_blank
from reed_jax.io.columns import Layout, LayoutFinder
from reed_jax.io.entity_types import settle_types
from reed_jax.io.labels import Labels
from reed_jax.io.rdf import term_name
from reed_jax.io.rivals import check_rivals
from reed_jax.io.triple_table import FALSE, ROLES, TRUE, UNLABELLED, Reading, TripleTable, encode
from reed_jax.options.data import ReadOptions
from reed_jax.records import Vocabulary

_SAMPLE_ROWS = 500
_OF_NO_ROWS = Layout(dict.fromkeys(ROLES, 0), {}, [], 0, 0, [])


def read_cells(cells: Cells, reading: Reading, options: ReadOptions) -> TripleTable:
    filled = cells.filled_from(0)
    sample = [cells.row(i) for i in np.flatnonzero(filled)[:_SAMPLE_ROWS]]
    layout = LayoutFinder(cells, sample, reading, options).find() if sample else _OF_NO_ROWS
    for column, (line, cause) in reading.not_names.items():
        if column in layout.columns.values() and line >= layout.first_line:
            raise InputError(f"{reading.at(line)}: {cause}")
    rows = _data_rows(cells, filled & (cells.lines >= layout.first_line), layout, reading)
    table = _table(cells, rows, layout, reading, options)
    check_rivals(table, layout.rivals, layout.header, options)
    table = settle_types(table, options.typed_names)
    # SPARQL names its columns ?like ?this, and fills them with RDF terms.
    is_sparql = all(str(reading.how.get("columns", {}).get(r)).startswith("?") for r in ROLES)
    has_terms = is_sparql if options.rdf_terms is None else options.rdf_terms
    return table.renamed(term_name) if has_terms else table


def _data_rows(cells: Cells, keep: np.ndarray, layout: Layout, reading: Reading) -> np.ndarray:
    """Leaves out nodes, comments and repeats of the header, and rejects a misshapen row."""

    def skip(rows: np.ndarray | list[int], kind: str) -> None:
        if len(rows):
            keep[rows] = False
            first = cells.lines[rows[0]]
            reading.notes.append(f"Skipped {len(rows):,} {kind}, the first on line {first}.")

    blank = np.stack([is_blank(cells.column(layout.columns[role])) for role in ROLES], axis=1)
    if reading.how.get("convention", "").startswith("APOC"):
        skip(np.flatnonzero(keep & blank.all(axis=1)), "rows of nodes")
    odd = np.flatnonzero(keep & (blank.any(axis=1) | cells.filled_from(layout.width)))
    for i in odd:
        row = cells.row(i)
        if not (reading.format == "text" and row.cells[0].startswith("#") and blank[i].any()):
            raise _misshapen(row, blank[i], layout.width, reading)
    skip(odd, "comment lines")
    if reading.format in ("text", "xlsx") and (head := layout.columns["head"]) < len(layout.header):
        alike = np.flatnonzero(keep & pc.equal(cells.column(head), layout.header[head]).to_numpy())
        skip(
            [i for i in alike.tolist() if cells.row(i).cells == layout.header],
            "repeats of the header",
        )
    return keep


def _misshapen(row: Row, blank: np.ndarray, width: int, reading: Reading) -> InputError:
    place, delimiter = reading.at(row.line), reading.how.get("delimiter")
    shown = f"{str(row.cells)[:200]}{f', split at {delimiter},' if delimiter else ''}"
    if blank.any():
        hint = "; if it was misread, see --delimiter, --columns and --skip-lines"
        return InputError(
            f"{place}: {shown} has no {ROLES[blank.argmax()]}. Complete or remove the row"
            f"{hint if delimiter else ''}."
        )
    return InputError(
        f"{place}: {shown} has {len(row.cells)} cells, where {width} were expected. Put quotes"
        " around a name that holds the delimiter, or describe every column with a header or"
        " --columns."
    )


def _table(
    cells: Cells, rows: np.ndarray, layout: Layout, reading: Reading, options: ReadOptions
) -> TripleTable:
    lines, columns = cells.lines[rows], layout.columns
    reading.rows = len(lines)
    # Only a text file with a header can have been written for a spreadsheet.
    is_guarded = reading.format == "text" and layout.header and options.quotes is not False

    def text(column: int) -> pa.ChunkedArray:
        found = cells.column(column).filter(rows)
        if reading.how.get("trim", options.trim):
            found = pc.utf8_trim_whitespace(found)
        if is_guarded and pc.any(pc.starts_with(found, "'")).as_py():
            found = pc.replace_substring_regex(found, rf"(?s)^'({FORMULA.pattern}.*)", r"\1")
        return found

    def place(row: int) -> str:
        return reading.at(lines[row])

    words = Labels(options.label_words, options.columns)
    labels = np.full(len(lines), TRUE if "negated" in columns else UNLABELLED, np.int8)
    if "label" in columns:
        labels = words.read(text(columns["label"]), place)
    if "negated" in columns:
        labels[words.read_negated(text(columns["negated"]), place) & (labels == TRUE)] = FALSE
    extras = {name: text(column) for name, column in layout.extras.items()}
    margins = [n for n in extras if re.fullmatch(r"column_\d+", n) and is_blank(extras[n]).all()]
    entities, ends = encode(text(columns["head"]).chunks + text(columns["tail"]).chunks)
    relations, types = encode(text(columns["relation"]).chunks)
    return TripleTable(
        Vocabulary(entities, relations),
        np.stack([ends[: len(lines)], types, ends[len(lines) :]], axis=1),
        labels,
        lines,
        origins=np.zeros(len(lines), np.int8),
        readings=(reading,),
        has_labels="label" in columns or "negated" in columns,
        splits=words.read_splits(text(columns["split"]), place) if "split" in columns else None,
        extras={name: found for name, found in extras.items() if name not in margins},
    )
