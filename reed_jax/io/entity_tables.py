"""Reads the tables that describe entities: their features, and their readable names."""

import logging
import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from reed_jax.errors import InputError
from reed_jax.io.cells import ERROR_CELL, Row, frame_cells, unguarded
from reed_jax.io.folders import is_archive
from reed_jax.io.formats import open_cells
from reed_jax.io.ownership import as_path
from reed_jax.io.triple_table import Reading
from reed_jax.options.data import ReadOptions

_LOG = logging.getLogger("reed_jax")
_SAMPLE_ROWS = 500
_DECIMAL_COMMA = re.compile(r"\s*[-+\N{MINUS SIGN}]?[0-9]+,[0-9]+([eE][-+]?[0-9]+)?\s*")
_NAME_TITLES = ("name", "label")


def read_entity_features(
    source: Any, entities: tuple[str, ...], *, complete: bool = True
) -> np.ndarray:
    """float32 [entities, width], from a file or a DataFrame. Rows with other names are left.

    Unless it must be `complete`, an entity without a row gets NaN.
    """
    reading, rows = _rows(source, "--entity-features", set(entities))
    ids = {name: i for i, name in enumerate(entities)}
    if reading.format == "text":  # as `write_table` puts a name that looks like a formula
        ids |= {f"'{name}": i for name, i in ids.items() if unguarded(f"'{name}") == name}
    # Under a blank title stand the names themselves, or else row numbers or a margin.
    has_index = bool(rows) and not rows[0].cell(0) and rows[0].cell(1) != "0"
    has_index = has_index and any(row.cell(1) in ids for row in rows[:_SAMPLE_ROWS])
    has_margin = not any(row.cell(0) for row in rows[:_SAMPLE_ROWS])
    start = int(has_index or has_margin)
    column = _name_column(rows[:_SAMPLE_ROWS], ids, start)
    has_commas = reading.how.get("delimiter") == "semicolon" and any(
        _DECIMAL_COMMA.fullmatch(cell) for row in rows for cell in row.cells
    )
    vectors: dict[int, np.ndarray] = {}
    width = 0
    for row in rows:
        name = row.cells[column] if row.cells[column:] else ""
        name = name if name in ids else name.strip()
        numbers = row.cells[start:column] + row.cells[column + 1 :]
        if name not in ids or (row is rows[0] and _is_header(row, numbers)):
            continue
        vector = _vector(numbers, reading.at(row.line), has_commas)
        width = width or len(vector)
        if len(vector) != width:
            raise InputError(
                f"{reading.at(row.line)} has {len(vector)} numbers, and earlier rows have {width}."
                " Complete the shorter rows."
            )
        if not np.array_equal(vectors.setdefault(ids[name], vector), vector):
            raise InputError(f"{reading.at(row.line)}: {name!r} has two rows. Keep one.")
    missing = [name for i, name in enumerate(entities) if i not in vectors]
    if missing and complete:
        raise InputError(
            f"{reading.source} has no row for {len(missing):,} of the {len(entities):,} entities,"
            f" such as {missing[0]!r}. Give each a row: its name, and then its numbers."
        )
    _LOG.info(
        "%s: used column %d as entity, and %d numbers as its features.",
        reading.source,
        column + 1,
        width,
    )
    blank = np.full(width, np.nan, np.float32)
    return np.stack([vectors.get(i, blank) for i in range(len(entities))])


def _rows(source: Any, flag: str, ids: Collection[str]) -> tuple[Reading, list[Row]]:
    """The rows of the file or DataFrame that was given as `flag`."""
    if isinstance(source, pd.DataFrame):
        frame = source if isinstance(source.index, pd.RangeIndex) else source.reset_index()
        cells, reading = frame_cells(frame), Reading(flag, "frame")
    elif not as_path(source).is_file():
        raise InputError(f"There is no file {str(source)!r}. Correct {flag}.")
    elif is_archive(as_path(source)):
        raise InputError(f"{flag} takes one table. Unpack {source} first.")
    else:
        try:
            cells, reading, _ = open_cells(as_path(source), ReadOptions())
        except OSError as error:
            raise InputError(f"Cannot read {flag} {source}: {error.strerror}.") from error
        except InputError as error:
            advice = f"No option reaches the file of {flag}, so save it as CSV in UTF-8."
            raise InputError(f"{error} {advice}" if "--" in str(error) else str(error)) from error
    rows = [cells.row(i) for i in np.flatnonzero(cells.filled_from(0))]
    is_one_object = reading.format == "jsonl" and [row.line > 0 for row in rows] == [False, True]
    if is_one_object and any(key in ids for key in rows[0].cells):
        pairs = zip(rows[0].cells, rows[1].cells, strict=False)  # from each id to its value
        rows = [Row(rows[1].line, list(pair)) for pair in pairs]
    return reading, rows


def _name_column(rows: list[Row], ids: dict[str, int], start: int) -> int:
    """The column with the most entities, and of equals the first."""
    columns = range(start, max((len(row.cells) for row in rows), default=0))
    return max(columns, key=lambda i: len({row.cell(i) for row in rows} & ids.keys()), default=0)


def _is_header(row: Row, numbers: list[str]) -> bool:
    """An entity may be called `name`, like the header's first cell."""
    first = "".join(numbers[:1]).strip().lower()
    return row.line == 0 or (first[:1].isalpha() and first not in ("nan", "inf"))


def _vector(cells: list[str], place: str, has_commas: bool) -> np.ndarray:
    """Where a file has decimal commas, 12.000 may be twelve thousand."""
    if len(cells) == 1 and cells[0].startswith("["):  # a column of lists
        cells = cells[0].strip("[]").split(",")
    elif has_commas:
        if pointed := [cell for cell in cells if "." in cell]:
            raise InputError(
                f"{place}: {pointed[0]!r} has a point, but other numbers have a decimal comma."
                " Save the numbers without a mark between thousands."
            )
        cells = [cell.replace(",", ".") for cell in cells]
    try:
        with np.errstate(over="ignore"):
            vector = np.array([cell.replace("\N{MINUS SIGN}", "-") for cell in cells], np.float32)
        if not cells or not np.isfinite(vector).all():
            raise ValueError("a number is missing or not finite")
    except ValueError as error:
        raise InputError(
            f"{place}: {error}. But for the name, every cell must be a number such as -1.5."
        ) from error
    return vector


def _texts(value: Any) -> list[str]:
    """A mapping's value is a name, or a list of a name and descriptions."""
    values = value if isinstance(value, list | tuple) else [value]
    return [str(x).strip() for x in values if not pd.isna(x) and str(x).strip()]


def read_names(source: Any, ids: Collection[str]) -> dict[str, list[str]]:
    """For each of `ids` that the table has: the cells after it that are not blank, its name first.

    `source` is a file, a DataFrame, a mapping from id to name, or None.
    """
    if source is None:
        return {}
    if isinstance(source, Mapping):
        texts_of = {str(key): _texts(value) for key, value in source.items()}
        return {key: texts for key, texts in texts_of.items() if texts}
    wanted = set(ids)
    reading, rows = _rows(source, "--names", wanted)

    def as_id(cell: str) -> str | None:
        return next((x for x in (cell, cell.strip(), unguarded(cell)) if x in wanted), None)

    width = max((len(row.cells) for row in rows), default=0)
    found = [len({as_id(row.cell(i)) for row in rows} - {None}) for i in range(width)]
    column = found.index(max(found)) if found else 0
    # Untitled names stand before the ids only if nothing follows them.
    order = list(range(column + 1, width) or range(column))
    titles = [cell.strip().casefold() for cell in rows[0].cells] if rows else []
    titled = [i for i, title in enumerate(titles) if title in _NAME_TITLES and i != column]
    if titled and as_id(rows[0].cell(column)) is None:
        order = list(dict.fromkeys([titled[0], *order]))
    names: dict[str, list[str]] = {}
    for row in rows:
        others = (row.cell(i) for i in order)
        texts = [unguarded(cell).strip() for cell in others if cell and not ERROR_CELL.match(cell)]
        if texts and (key := as_id(row.cell(column))) is not None:
            names.setdefault(key, texts)  # later rows are usually aliases
    if not names:
        raise InputError(
            f"{reading.source} names none of the entities or relations. Give each a row: its id "
            "as in the triples, then its name."
        )
    _LOG.info("%s: used column %d as the ids. Named: %d.", reading.source, column + 1, len(names))
    return names
