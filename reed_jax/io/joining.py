"""Joins the tables of a folder's files into one."""

import numpy as np
import pyarrow as pa

from reed_jax.io.triple_table import TEXT, TripleTable, encode
from reed_jax.records import Vocabulary


def join_files(
    tables: list[TripleTable], splits: list[int | None], vocabulary: Vocabulary | None = None
) -> TripleTable:
    """Joins the tables of single files, each with the split that its name gives it, if any.

    A `vocabulary` is one that they share already.
    """
    if vocabulary is None:
        every = zip(*(table.vocabulary for table in tables), strict=True)
        joint = Vocabulary(*(encode([pa.array(n, TEXT) for n in names])[0] for names in every))
        triples = [table.ids(joint) for table in tables]
    else:
        joint, triples = vocabulary, [table.triples for table in tables]
    sizes = [len(table) for table in tables]
    has_labels = splits[0] is not None or any(table.has_labels for table in tables)
    row_splits = None
    if splits[0] is not None:
        row_splits = np.repeat(np.array(splits, np.int8), sizes)
    elif all(table.splits is not None for table in tables if len(table)):
        row_splits = np.concatenate([np.zeros(0, np.int8), *(t.splits for t in tables if len(t))])
    return TripleTable(
        joint,
        np.concatenate(triples),
        np.concatenate([(table.as_facts() if has_labels else table).labels for table in tables]),
        np.concatenate([table.lines for table in tables]),
        origins=np.repeat(np.arange(len(tables), dtype=np.int32), sizes),
        readings=tuple(table.readings[0] for table in tables),
        has_labels=has_labels,
        splits=row_splits,
        gives_ids=vocabulary is not None,
        extras=_joined_extras(tables),
    )


def _joined_extras(tables: list[TripleTable]) -> dict[str, pa.ChunkedArray]:
    def chunks(table: TripleTable, name: str) -> list[pa.Array]:
        if name in table.extras:
            return table.extras[name].chunks
        return [pa.repeat(pa.scalar("", TEXT), len(table))]

    names = dict.fromkeys(name for table in tables for name in table.extras)
    return {n: pa.chunked_array([c for t in tables for c in chunks(t, n)], TEXT) for n in names}
