"""Writes a table so that people can open it in a spreadsheet and `read_triples` can read it."""

import csv
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from reed_jax.errors import InputError
from reed_jax.io.atomic import check_folder, staged_folder
from reed_jax.io.cells import FORMULA
from reed_jax.io.ownership import PathLike, as_path


def _guarded(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and FORMULA.match(value) else value


def _write_delimited(frame: pd.DataFrame, path: Path, delimiter: str) -> None:
    """If any text needs quotes, all text gets them, which leaves a reader nothing to guess."""
    frame = frame.rename(columns=_guarded)
    texts: set[str] = set()
    for i, (_, column) in enumerate(frame.items()):
        if not pd.api.types.is_numeric_dtype(column):
            values = [_guarded(value) for value in column.tolist()]
            frame.isetitem(i, pd.array(values, object))
            texts.update(value for value in values if isinstance(value, str))
    for text in (text for text in texts if "\0" in text):
        raise InputError(f"{text!r} holds a zero byte. Write .parquet instead.")
    awkward = re.compile(rf'["\r\n\t\ufeff{delimiter}]|^\s|\s$')
    quoting: Any = csv.QUOTE_NONNUMERIC if any(map(awkward.search, texts)) else csv.QUOTE_MINIMAL
    # Excel takes a CSV file without a byte-order mark for a legacy encoding.
    marked = delimiter == "," and not all(text.isascii() for text in texts)
    with path.open("w", encoding="utf-8-sig" if marked else "utf-8", newline="") as file:
        frame.to_csv(file, sep=delimiter, index=False, quoting=quoting, lineterminator="\n")


def _write_xlsx(frame: pd.DataFrame, path: Path) -> None:
    from reed_jax.io.workbooks import write_workbook

    write_workbook(frame, path)


_WRITERS: dict[str, Callable[[pd.DataFrame, Path], Any]] = {
    ".csv": functools.partial(_write_delimited, delimiter=","),
    ".tsv": functools.partial(_write_delimited, delimiter="\t"),
    ".xlsx": _write_xlsx,
    ".parquet": lambda frame, path: frame.to_parquet(path, index=False),
}


def check_target(path: PathLike, *, overwrite: bool = False) -> Path:
    """Raises what `write_table` would about `path`, so that a caller can ask before long work."""
    target = as_path(path)
    if target.suffix.lower() not in _WRITERS:
        raise InputError(f"Cannot write a table to {target}. Name a {', '.join(_WRITERS)} file.")
    check_folder(target.parent, [target.name], overwrite=overwrite)
    return target


def write_table(frame: pd.DataFrame, path: PathLike, *, overwrite: bool = False) -> None:
    """Writes csv, tsv, xlsx or parquet, by suffix. The file appears whole or not at all.

    In csv and tsv, text that a spreadsheet would run as a formula gets an apostrophe before it,
    which `read_triples` takes off. Only xlsx keeps 007 from becoming 7 in a spreadsheet.
    """
    target = check_target(path, overwrite=overwrite)
    with staged_folder(target.parent, [target.name], overwrite=overwrite) as draft:
        _WRITERS[target.suffix.lower()](frame, draft / target.name)
