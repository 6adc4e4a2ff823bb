"""Reads a table of ids with readable names and, perhaps, descriptions."""

import logging
from collections.abc import Collection, Mapping
from typing import Any

from reed_jax.errors import InputError
from reed_jax.io.cells import unguarded
from reed_jax.io.entity_features import cell_rows

_LOG = logging.getLogger("reed_jax")


def read_names(source: Any, ids: Collection[str]) -> dict[str, list[str]]:
    """For each of `ids` that the table has: the cells after it that are not blank, its name first.

    `source` is a file, a DataFrame, a mapping from id to name, or None.
    """
    if source is None:
        return {}
    if isinstance(source, Mapping):
        return {str(key): [str(name)] for key, name in source.items()}
    reading, rows = cell_rows(source, "--names")
    wanted = set(ids)

    def as_id(cell: str) -> str | None:
        return next((x for x in (cell, cell.strip(), unguarded(cell)) if x in wanted), None)

    width = max((len(row.cells) for row in rows), default=0)
    found = [len({as_id(row.cell(i)) for row in rows} - {None}) for i in range(width)]
    column = found.index(max(found)) if found else 0
    names: dict[str, list[str]] = {}
    for row in rows:
        # The names stand before the ids only if nothing follows them.
        others = row.cells[column + 1 :] if column + 1 < width else row.cells[:column]
        texts = [unguarded(cell).strip() for cell in others if cell.strip()]
        if texts and (key := as_id(row.cell(column))) is not None:
            names[key] = texts
    if not names:
        raise InputError(
            f"{reading.source} names none of the entities or relations. Give each a row: its id "
            "as in the triples, then its name."
        )
    _LOG.info("%s: used column %d as the ids of %d names.", reading.source, column + 1, len(names))
    return names
