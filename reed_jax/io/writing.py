"""Writes a table so that people can open it in a spreadsheet and `read_triples` can read it."""

import csv
import json
import logging
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reed_jax.errors import InputError
from reed_jax.io.atomic import check_folder, staged_folder
from reed_jax.io.cells import FORMULA, cell_text
from reed_jax.io.headers import roles_in
from reed_jax.io.labels import Labels, negates
from reed_jax.io.ownership import PathLike, as_path
from reed_jax.io.triple_table import ROLES, TEXT, TRUE, TripleTable

_LOG = logging.getLogger("reed_jax")
RDF_SUFFIXES = (".nt", ".ttl")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".parquet", ".jsonl", ".ndjson")
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL = 1_048_576, 16_384, 32_767
_NEGATIVE_NUMBER = re.compile(r"-[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?")


def _guarded(value: Any, *, is_name: bool = True) -> Any:
    if not isinstance(value, str) or not FORMULA.match(value):
        return value
    return f"'{value}" if is_name or not _NEGATIVE_NUMBER.fullmatch(value) else value


def delimited_text(frame: pd.DataFrame, delimiter: str) -> str:
    """If any text needs quotes, all text gets them, which leaves a reader nothing to guess."""
    frame = frame.rename(columns=_guarded)
    texts = set(map(str, frame.columns))
    for i, (title, column) in enumerate(frame.items()):
        if not pd.api.types.is_numeric_dtype(column):
            is_name = title in (*ROLES, "entity")
            values = [_guarded(value, is_name=is_name) for value in column.tolist()]
            frame.isetitem(i, pd.array(values, object))
            texts.update(value for value in values if isinstance(value, str))
    if unfit := [text for text in texts if "\0" in text]:
        raise InputError(f"{unfit[0]!r} holds a zero byte. Write .parquet instead.")
    awkward = re.compile(rf'["\r\n\t\ufeff{delimiter}]|^\s|\s$')
    quoting: Any = csv.QUOTE_NONNUMERIC if any(map(awkward.search, texts)) else csv.QUOTE_MINIMAL
    return frame.to_csv(sep=delimiter, index=False, quoting=quoting, lineterminator="\n")


def records_of(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """The rows in Python's own types, with None for a missing value."""
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def _write_json_lines(frame: pd.DataFrame, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        for record in records_of(frame.replace({math.inf: "inf", -math.inf: "-inf"})):
            file.write(json.dumps(record, ensure_ascii=False, default=str) + "\n")


def _true_rows(frame: pd.DataFrame) -> np.ndarray:
    """RDF can only assert, so a row that is false, negated or undecided must stay out."""
    if not set(ROLES) <= set(frame.columns):
        raise InputError("RDF needs the columns head, relation and tail. Write .csv instead.")
    judges = [name for name in ("accepted", "verdict", "label") if name in frame]
    # A column that rode along is text, so it never outranks a result.
    judge = min(judges, key=lambda name: not pd.api.types.is_bool_dtype(frame[name]), default=None)
    true = np.ones(len(frame), bool)
    if judge:
        cells = pa.chunked_array([list(map(cell_text, frame[judge]))], TEXT)
        true = Labels(None).read(cells, lambda row: f"Column {judge!r}, row {row + 1}") == TRUE
    if judge == "verdict" and "known" in frame:
        true &= np.array([cell_text(label) != "false" for label in frame["known"]], bool)
    negated = roles_in([str(name).removeprefix("input_") for name in frame]).get("negated")
    if negated is not None and judge != "accepted":  # a certified set must stay whole
        true &= np.array([not negates(cell_text(cell)) for cell in frame.iloc[:, negated]], bool)
    if not true.all():
        _LOG.info("RDF holds only true triples. Other rows left out: %s.", f"{(~true).sum():,}")
    return true


def write_draft(frame: pd.DataFrame, path: Path, base: str | None = None) -> None:
    """Writes in the format of the suffix, and not atomically: for a folder that is being staged."""
    suffix = path.suffix.lower()
    if suffix in (".csv", ".tsv"):
        text = delimited_text(frame, "," if suffix == ".csv" else "\t")
        # Excel takes a CSV file without a byte-order mark for a legacy encoding.
        marked = suffix == ".csv" and not text.isascii()
        path.write_text(text, "utf-8-sig" if marked else "utf-8", newline="")
    elif suffix == ".xlsx":
        from reed_jax.io.workbooks import write_workbook

        texts = frame.select_dtypes(exclude=["number", "bool", "boolean"]).to_numpy().flat
        longest = max((len(text) for text in texts if isinstance(text, str)), default=0)
        _check_room(path, len(frame), len(frame.columns), longest)
        write_workbook(frame, path)
    elif suffix == ".parquet":
        frame.to_parquet(path, index=False)
    elif suffix in RDF_SUFFIXES:
        from reed_jax.io.rdf import write_rdf

        write_rdf(frame[_true_rows(frame)], path, base)
    else:
        _write_json_lines(frame, path)


def check_fits(path: Path, rows: int, source: TripleTable | None) -> None:
    """Before the work: refuses a worksheet too small for these many rows of `source`'s cells."""
    if source is None or path.suffix.lower() != ".xlsx":
        return _check_room(path, rows, len(ROLES), 0)
    lengths = [max(map(len, names)) for names in source.vocabulary]
    lengths += [pc.max(pc.utf8_length(cells)).as_py() or 0 for cells in source.extras.values()]
    return _check_room(path, rows, len(ROLES) + len(source.extras), max(lengths))


def _check_room(path: Path, rows: int, columns: int, longest: int) -> None:
    """Refuses a table too large for the format of `path`. `longest` is a cell's characters."""
    sizes = {
        "rows": (rows, _SHEET_ROWS - 1),
        "columns": (columns, _SHEET_COLUMNS),
        "characters a cell": (longest, _SHEET_CELL),
    }
    for unit, (size, limit) in sizes.items():
        if size > limit and path.suffix.lower() == ".xlsx":
            raise InputError(
                f"A worksheet holds {limit:,} {unit}, but {path.name} needs {size:,}. Write .csv"
                " or .parquet instead."
            )


def check_base(base: str | None) -> None:
    if base is not None:
        from reed_jax.io.rdf import check_iri_start

        check_iri_start(base)


def check_target(
    path: PathLike,
    *,
    overwrite: bool = False,
    inputs: Sequence[Path] = (),
    base: str | None = None,
    suffixes: Sequence[str] = (*TABLE_SUFFIXES, *RDF_SUFFIXES),
) -> Path:
    """Raises what `write_table` would about `path`, so that a caller can ask before long work."""
    target = as_path(path)
    if target.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write this table to {target}. Name a {', '.join(suffixes)} file.")
    check_base(base)
    check_folder(target.parent, [target.name], overwrite=overwrite, inputs=inputs)
    return target


def write_table(
    frame: pd.DataFrame, path: PathLike, *, overwrite: bool = False, base: str | None = None
) -> None:
    """Writes csv, tsv, xlsx, parquet, jsonl, nt or ttl, by suffix: whole or not at all.

    In csv and tsv, text that a spreadsheet would run as a formula gets an apostrophe before it,
    which `read_triples` takes off. Only xlsx keeps 007 from becoming 7 in a spreadsheet.

    nt and ttl hold the triples alone, and only those that the column `accepted`, `verdict` or
    `label` calls true. `base` is the IRI to put before each name that is not one.
    """
    target = check_target(path, overwrite=overwrite, base=base)
    with staged_folder(target.parent, [target.name], overwrite=overwrite) as draft:
        write_draft(frame, draft / target.name, base)
