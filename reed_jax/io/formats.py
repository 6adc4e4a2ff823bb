"""Reads one file, or one table in memory, whatever its format."""

import itertools
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from reed_jax.errors import InputError
from reed_jax.io.cells import Cells, cells_of, frame_cells, has_names, parquet_cells, row_cells
from reed_jax.io.delimited import read_delimited
from reed_jax.io.documents import graphml_cells, json_cells, json_values, parse_xml
from reed_jax.io.headers import is_spelt_out, names_a_triple, names_two_ends
from reed_jax.io.parsing import read_cells
from reed_jax.io.text import read_lines, within_limits
from reed_jax.io.triple_table import RDF_FORMATS, Reading, TripleTable
from reed_jax.options.data import ReadOptions

_BY_MAGIC = {b"PK\x03\x04": "xlsx", b"PAR1": "parquet"}
_BY_SUFFIX = {
    **{"nt": "n-triples", "ntriples": "n-triples", "nq": "n-quads", "nquads": "n-quads"},
    **dict.fromkeys(("ttl", "n3", "owl"), "turtle"),
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    **dict.fromkeys(("xml", "rdf", "graphml"), "xml"),
    **{"trig": "trig", "jsonld": "json-ld", "parquet": "parquet"},
}
_UNREAD = ("xls", "ods", "npy", "pkl")
_START_LINES = 10_000
_JSON_START = re.compile(r'\s*(?:```\w*\s*)?(?:(?:\[\s*)?\{\s*"[^"\n]*"\s*:|\[\s*\[\s*")')
_JSON_LD_KEY = re.compile(r'"@(?:context|graph|id)"\s*:')
_XML_START = re.compile(r"\s*<(?:\?xml|!--|!DOCTYPE|graphml|[\w:.-]+\s+[\w:.-]+\s*=)")
_TURTLE_START = re.compile(r"(?:\s*+#.*+)*+\s*+(?:@prefix|PREFIX) +\w*: *<")
_N_TRIPLES_START = re.compile(r"(?:\s*+#.*+)*+\s*+<\S+>\s<\S+>\s.*\s\.\s*\n")
_SPARQL_HEADER = re.compile(r"\?\w+(\t\?\w+)+[\r\n]")
_RDF = "{http://www.w3.org/1999/02/22-rdf-syntax-ns#}"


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
            f"{path}: .{suffix} files are not supported. Save it as CSV, xlsx or Parquet."
        )
    return _BY_SUFFIX.get(suffix, "text")


def _text_format(start: str, by_suffix: str, options: ReadOptions) -> str:
    """Where a suffix stands for several syntaxes, as .owl and .json do, the start decides."""
    if by_suffix == "text" and options.delimiter:
        return "text"
    if _XML_START.match(start):
        return "xml"
    if by_suffix == "json" or (_JSON_START.match(start) and by_suffix != "json-ld"):
        return "json-ld" if _JSON_LD_KEY.search(start) else "json"
    if by_suffix in ("text", "xml") and not options.columns:
        if _TURTLE_START.match(start):
            return "turtle"
        if _N_TRIPLES_START.match(start):
            return "n-quads"
    return by_suffix


def read_file(
    path: Path,
    options: ReadOptions,
    partition: Mapping[str, str] | None = None,
    trusts_order: bool = False,
) -> TripleTable:
    """`partition` is the columns that a Parquet file leaves to the names of its folders."""
    cells, reading, options = open_cells(path, options, partition)
    reading.trusts_order = trusts_order
    return read_cells(cells, reading, options)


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
    reading.format = _text_format(start, reading.format, options)
    if reading.format == "json":
        cells = json_cells("".join(lines), reading)
        return cells, reading, options.replace(header=bool(cells.row(0).cells) or options.header)
    if reading.format == "xml":
        root = parse_xml("".join(lines), reading)
        if root.tag.endswith("graphml"):
            return graphml_cells(root, reading), reading, options.replace(header=True)
        reading.format, lines = "rdf/xml", [_plain_rdf_xml(root, reading)]
    if reading.format in RDF_FORMATS:
        return _rdf_cells(lines, reading)
    if _SPARQL_HEADER.match(start) and options.header is None:
        options = options.replace(header=True)
    has_terms = _SPARQL_HEADER.match(start) if options.rdf_terms is None else options.rdf_terms
    # A literal's quotes belong to it, unless a spreadsheet has since put its own around them.
    if has_terms and options.quotes is None and "\t" in start and '\t"""' not in start:
        options = options.replace(quotes=False)
    return read_delimited(lines, reading, options), reading, options


def _plain_rdf_xml(root: ElementTree.Element, reading: Reading) -> str:
    """The RDF parser would expand entities without limit, and accept a file that was cut short."""
    if not any(name.startswith(_RDF) for name in (root.tag, *root.attrib)):
        raise InputError(
            f"{reading.source} is XML, but neither RDF/XML nor GraphML. Save it as one of those, or"
            " as Turtle or CSV."
        )
    try:
        return ElementTree.tostring(root, "unicode")
    except RecursionError as error:
        raise InputError(f"{reading.source} is nested too deeply. Save it as Turtle.") from error


def _rdf_cells(lines: list[str], reading: Reading) -> tuple[Cells, Reading, ReadOptions]:
    from reed_jax.io.rdf import rdf_rows

    if reading.format == "json-ld":  # the RDF parser has no limit on nesting, as this one has
        values = [value for _, value in json_values("".join(lines), reading)]
        lines = [json.dumps(values[0] if len(values) == 1 else values)]
    cells = cells_of(within_limits(rdf_rows(lines, reading), reading))
    graph = ",graph" if cells.filled_from(3).any() else ""
    return cells, reading, ReadOptions(header=False, columns=f"head,relation,tail{graph}")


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
    words = [cell if isinstance(cell, str) and is_spelt_out(cell) else "" for cell in row]
    return names_a_triple(words) or names_two_ends(words[:2])
