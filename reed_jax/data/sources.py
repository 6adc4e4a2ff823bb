"""Sends each kind of source to its reader."""

import contextlib
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Unpack

from reed_jax.data.known_datasets import KNOWN_NAMES, locate
from reed_jax.errors import InputError
from reed_jax.io.doubts import doubts
from reed_jax.io.folders import data_files, is_archive, read_archive, read_folder
from reed_jax.io.formats import read_file, read_memory
from reed_jax.io.ownership import paths_among
from reed_jax.io.triple_table import TripleTable, table_of
from reed_jax.options.data import ReadOptions, SplitOptions
from reed_jax.options.declare import given, suggestion
from reed_jax.options.keywords import ReadKeywords
from reed_jax.records import Dataset

_LOG = logging.getLogger("reed_jax")


def read_triples(source: Any, **options: Unpack[ReadKeywords]) -> TripleTable:
    """Every data row of a known name, file, folder, list of rows, array or DataFrame.

    Rows stay in input order and nothing is merged; see `distinct`. `options` are fields of
    `ReadOptions`.
    """
    return read_source(source, ReadOptions().replace(**options))


def parse_options(options: Mapping[str, Any]) -> tuple[ReadOptions, SplitOptions]:
    known = ReadOptions().as_dict() | SplitOptions().as_dict()
    if unknown := sorted(options.keys() - known.keys()):
        raise InputError(f"There is no data option {unknown[0]!r}. {suggestion(unknown[0], known)}")
    return ReadOptions(**given(options, ReadOptions)), SplitOptions(**given(options, SplitOptions))


def source_name(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return Path(os.path.abspath(source)).name
    if isinstance(source, TripleTable):
        return Path(source.readings[0].source).name
    return source.name if isinstance(source, Dataset) else "triples"


def read_source(source: Any, options: ReadOptions) -> TripleTable:
    """Reads, then tells the user what the readers skipped, changed or guessed."""
    if isinstance(source, TripleTable):
        return source
    if isinstance(source, Dataset):
        return table_of(source)
    if isinstance(source, str) and source in KNOWN_NAMES:
        if os.path.exists(source):
            _LOG.warning("Reading the data set %s. For the path, write ./%s.", source, source)
        table = _read_path(locate(source), type(options)())
    elif isinstance(source, str | os.PathLike):
        table = _read_path(source, options)
    else:
        table = read_memory(source, options)
    table.readings[0].notes += doubts(table, options.trim)
    for reading in table.readings:
        for note in reading.notes:
            _LOG.warning("%s: %s", reading.source, note)
    if not len(table):
        raise InputError(
            f"{table.readings[0].source} holds no triples. Each row needs a head, a relation and"
            " a tail."
        )
    layouts = {r.columns_used(): r.source for r in reversed(table.readings) if r.rows}
    for columns, file in reversed(layouts.items()):
        is_only = len(layouts) == 1 and isinstance(source, str | os.PathLike)
        _LOG.info("%s: %s", os.fspath(source) if is_only else file, columns)
    return table


def input_files(*sources: Any) -> list[Path]:
    """The files that reading `sources` reads, which no output may replace."""
    files = []
    for source in sources:
        if isinstance(source, TripleTable):
            files += [Path(reading.source) for reading in source.readings]
        for path in paths_among(source):
            files.append(path)
            if path.is_dir():
                with contextlib.suppress(InputError, OSError):  # reading it will report that
                    files += [file.path for file in data_files(path)[0]]
    return files


def _read_path(source: str | os.PathLike[str], options: ReadOptions) -> TripleTable:
    path = Path(os.path.expanduser(source))
    try:
        if not os.fspath(source) or not path.exists():
            raise InputError(
                f"There is no file, folder or data set {os.fspath(source)!r}. Give a path or a"
                f" name. {suggestion(path.name, KNOWN_NAMES)}"
            )
        if path.is_dir():
            return read_folder(path, options)
        return read_archive(path, options) if is_archive(path) else read_file(path, options)
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"Cannot read {error.filename or path}: {cause}.") from error
