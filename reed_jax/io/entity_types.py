"""Ids that are unique only within a type, as in Neo4j's id spaces and OGB's tables."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reed_jax.errors import InputError
from reed_jax.io.headers import plain, word_of
from reed_jax.io.triple_table import TEXT, TripleTable, encode

_ID_SPACE = re.compile(r":(?:START|END)_ID\((.+)\)", re.IGNORECASE)


def _types(table: TripleTable, role: str) -> tuple[pa.ChunkedArray, str | None] | None:
    """The type of each row's head or tail, and the column that holds it, if one does."""
    title = str(table.readings[0].how.get("columns", {}).get(role))
    if space := _ID_SPACE.search(title):
        return pa.chunked_array([pa.repeat(pa.scalar(space[1], TEXT), len(table))]), None
    word = word_of(title)
    for name, cells in table.extras.items():
        if plain(name) in (f"{role}type", f"{word.stem if word else role}type"):
            return cells, name
    return None


def settle_types(table: TripleTable, typed_names: bool) -> TripleTable:
    """Puts each entity's type before its name if asked to, and else notes ids that types share."""
    reading = table.readings[0]
    heads, tails = _types(table, "head"), _types(table, "tail")
    if heads is None or tails is None:
        if typed_names and len(table):
            raise InputError(
                f"{reading.source}: --typed-names needs the columns head_type and tail_type, or"
                " Neo4j's id spaces. Add them, or leave the option out."
            )
        return table
    names = table.vocabulary.entities
    if typed_names:
        ends = [
            pc.binary_join_element_wise(
                types, pa.array(names, TEXT).take(ids), pa.scalar(":", TEXT)
            )
            for (types, _), ids in zip((heads, tails), table.triples.T[::2], strict=True)
        ]
        for role, (_, column) in (("head type", heads), ("tail type", tails)):
            if column is not None:
                del table.extras[column]
                reading.how["ignored_columns"].remove(column)
                reading.how["columns"][role] = column
        return table.with_entities(*encode(ends[0].chunks + ends[1].chunks))
    kinds, kind_ids = encode(heads[0].chunks + tails[0].chunks)
    ids = table.triples.T[::2].ravel().astype(np.int64)
    kinds_of_id = np.bincount(np.unique(ids * len(kinds) + kind_ids) // max(len(kinds), 1))
    # A word with two types is usually one thing, but a number is not.
    shared = [
        names[i] for i in np.flatnonzero(kinds_of_id > 1) if names[i].isdecimal() or not heads[1]
    ]
    if shared:
        reading.notes.append(
            f"{len(shared):,} ids, such as {shared[0]!r}, have more than one type, and each was"
            " read as one entity. --typed-names keeps them apart; give it for every file alike."
        )
    return table
