"""Reads one file, or one table in memory, whatever its format."""

import itertools
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from reed_jax.errors import InputError
from reed_jax.io.cells import Cells, cells_of, frame_cells, has_names, parquet_cells, row_cells
from reed_jax.io.delimited import read_delimited
from reed_jax.io.headers import is_spelt_out, names_a_triple
from reed_jax.io.json_files import json_cells
from reed_jax.io.parsing import read_cells
from reed_jax.io.text import read_lines
from reed_jax.io.triple_table import RDF_FORMATS, Reading, TripleTable
from reed_jax.options.data import ReadOptions

_BY_MAGIC = {b"PK\x03\x04": "xlsx", b"PAR1": "parquet"}
_BY_SUFFIX = {
    **{"nt": "n-triples", "ntriples": "n-triples", "nq": "n-quads", "nquads": "n-quads"},
    **{"ttl": "turtle", "parquet": "parquet", "jsonl": "jsonl", "ndjson": "jsonl", "json": "jsonl"},
}
_UNREAD = ("xls", "ods", "jsonld", "xml", "rdf", "owl", "trig", "npy", "pkl")
_START_LINES = 10_000
_JSON_START = re.compile(r'\s*\{\s*"[^"\n]*"\s*:')
_RDF_START = re.compile(
    r"(?:\s*+#.*+)*+\s*+(?:(?:@prefix|PREFIX) +\w*: *<|<\S+>\s<\S+>\s.*\s\.\s*\n)"
)
_SPARQL_HEADER = re.compile(r"\?\w+(\t\?\w+){2,}[\r\n]")


def _format(path: Path) -> str:
    """Binary formats are told by content, since people rename files; RDF by its suffix."""
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Save its content to a file first.")
    with path.open("rb") as file:
        magic = file.read(64)
    suffixes = [s for s in path.name.lower().split(".")[1:] if s not in ("gz", "bz2", "xz", "zst")]
    suffix = suffixes[-1] if suffixes else ""
    if magic[:4] in _BY_MAGIC and b"\0" in magic and suffix != "ods":
        return _BY_MAGIC[magic[:4]]
    if suffix in _UNREAD:
        raise InputError(
            f"{path}: .{suffix} files are not supported. Save it as CSV, TSV, xlsx, Parquet,"
            " JSON Lines, N-Triples, N-Quads or Turtle."
        )
    return _BY_SUFFIX.get(suffix, "text")


def read_file(
    path: Path, options: ReadOptions, partition: Mapping[str, str] | None = None
) -> TripleTable:
    """`partition` is the columns that a Parquet file leaves to the names of its folders."""
    return read_cells(*open_cells(path, options, partition))


def open_cells(
    path: Path, options: ReadOptions, partition: Mapping[str, str] | None = None
) -> tuple[Cells, Reading, ReadOptions]:
    """A file's rows of cells, and the options together with what its format settles."""
    reading = Reading(str(path), _format(path))
    if reading.format == "parquet":
        return parquet_cells(path, partition or {}), reading, options.replace(header=True)
    if reading.format == "xlsx":
        from reed_jax.io.workbooks import workbook_cells

        return workbook_cells(path, reading, options), reading, options
    lines = read_lines(path, reading, options.encoding, options.skip_lines)
    start = "".join(lines[options.skip_lines : options.skip_lines + _START_LINES])
    if reading.format in RDF_FORMATS:
        from reed_jax.io.rdf import rdf_rows

        columns = "head,relation,tail" + (",graph" if reading.format == "n-quads" else "")
        fixed = ReadOptions(header=False, columns=columns)
        return cells_of(rdf_rows(lines, reading)), reading, fixed
    if reading.format == "jsonl" or (_JSON_START.match(start) and not options.delimiter):
        reading.format = "jsonl"
        cells = json_cells(lines, reading)
        return cells, reading, options.replace(header=bool(cells.row(0).cells) or options.header)
    if _RDF_START.match(start) and not (options.columns or options.delimiter):
        raise InputError(f"{path} looks like RDF. Give it the suffix .nt, .nq or .ttl.")
    if _SPARQL_HEADER.match(start) and options.header is None:
        options = options.replace(header=True)
    has_terms = _SPARQL_HEADER.match(start) if options.rdf_terms is None else options.rdf_terms
    # A literal's quotes belong to it, unless a spreadsheet has since put its own around them.
    if has_terms and options.quotes is None and "\t" in start and '\t"""' not in start:
        options = options.replace(quotes=False)
    return read_delimited(lines, reading, options), reading, options


def read_memory(source: Any, options: ReadOptions) -> TripleTable:
    """A DataFrame, or rows: sequences, dictionaries or the rows of an array."""
    if isinstance(source, np.ndarray):
        source = pd.DataFrame(source) if source.dtype.names or source.ndim == 2 else source.tolist()
    if isinstance(source, pd.DataFrame):
        reading = Reading("triples", "frame" if has_names(source) else "rows")
        header = has_names(source) or _is_header(list(source[:1].to_numpy()), options)
        return read_cells(frame_cells(source), reading, options.replace(header=header))
    if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
        raise InputError(
            f"Cannot read triples from a {type(source).__name__}. Give a path, the name of a data"
            " set, a DataFrame, or rows of (head, relation, tail)."
        )
    rows = iter(source)
    first = list(itertools.islice(rows, 1))
    if first and isinstance(first[0], Mapping):
        return read_memory(pd.DataFrame([*first, *rows], dtype=object), options)
    options = options.replace(header=_is_header(first, options))
    return read_cells(row_cells(itertools.chain(first, rows)), Reading("triples", "rows"), options)


def _is_header(first: list[Any], options: ReadOptions) -> bool:
    """In memory a first row is data, unless it spells out the columns: ("h", "r", "t") is data."""
    if options.header is not None:
        return options.header
    row = first[0] if first and isinstance(first[0], Iterable) else []
    return names_a_triple([cell for cell in row if isinstance(cell, str) and is_spelt_out(cell)])
