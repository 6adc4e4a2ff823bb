"""Reads a table of ids with readable names and, perhaps, descriptions."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

import pandas as pd

from reed_jax.errors import InputError
from reed_jax.io.cells import unguarded
from reed_jax.io.entity_features import cell_rows

_LOG = logging.getLogger("reed_jax")
_NAME_TITLES = ("name", "label")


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
    reading, rows = cell_rows(source, "--names")
    wanted = set(ids)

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
        texts = [unguarded(cell).strip() for cell in others if cell.strip()]
        if texts and (key := as_id(row.cell(column))) is not None:
            names.setdefault(key, texts)  # later rows are usually aliases
    if not names:
        raise InputError(
            f"{reading.source} names none of the entities or relations. Give each a row: its id "
            "as in the triples, then its name."
        )
    _LOG.info("%s: used column %d as the ids. Named: %d.", reading.source, column + 1, len(names))
    return names
