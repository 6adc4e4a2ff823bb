"""Sets of triples, and the way between their ids and their names."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from reed_jax.data.merging import distinct
from reed_jax.data.sources import read_source
from reed_jax.errors import InputError, LabelError
from reed_jax.io.triple_table import ROLES, UNLABELLED, TripleTable
from reed_jax.options.data import ReadOptions
from reed_jax.records import Labelled, Vocabulary, among


def labels_in(triples: np.ndarray, labelled: Labelled) -> pd.arrays.BooleanArray:
    """The label that each triple has in `labelled`, or a missing value."""
    true = among(triples, labelled.positives)
    return pd.arrays.BooleanArray(true, ~among(triples, labelled.triples))


def joint_vocabulary(vocabularies: Iterable[Vocabulary]) -> Vocabulary:
    """All the names, sorted."""
    kinds = zip(*vocabularies, strict=True)
    return Vocabulary(*(tuple(sorted(set().union(*names))) for names in kinds))


def compacted(vocabulary: Vocabulary, triples: np.ndarray) -> tuple[Vocabulary, np.ndarray]:
    """The names that `triples` use, in their order, and `triples` as ids among those."""
    kept, ids = [], np.empty(triples.shape, np.int32)
    for names, columns in zip(vocabulary, ([0, 2], [1]), strict=True):
        used = np.bincount(triples[:, columns].ravel(), minlength=len(names)) > 0
        ids[:, columns] = (np.cumsum(used) - 1)[triples[:, columns]]
        kept.append(tuple(names[i] for i in np.flatnonzero(used)))
    return Vocabulary(*kept), ids


def named(vocabulary: Vocabulary, triples: np.ndarray, **columns: Any) -> pd.DataFrame:
    """A table of head, relation and tail by name, then `columns`."""
    names = [np.array(kind, object) for kind in vocabulary]
    return pd.DataFrame({r: names[i % 2][triples[:, i]] for i, r in enumerate(ROLES)} | columns)


def name_rows(vocabulary: Vocabulary, triples: np.ndarray) -> tuple[tuple[str, str, str], ...]:
    entities, relations = vocabulary
    return tuple((entities[h], relations[r], entities[t]) for h, r, t in triples.tolist())


def ids_of(rows: Sequence[Sequence[str]], vocabulary: Vocabulary) -> np.ndarray:
    """int32 [n, 3], with -1 for a name that `vocabulary` lacks."""
    ids = [{name: i for i, name in enumerate(kind)} for kind in vocabulary]
    found = [[ids[i % 2].get(name, -1) for i, name in enumerate(row)] for row in rows]
    return np.array(found, np.int32).reshape(-1, 3)


def read_ignoring_labels(source: Any, options: ReadOptions) -> TripleTable:
    """For a caller that reads no label: a label column may then hold anything."""
    try:
        return read_source(source, options)
    except LabelError:
        # Asking for no labels at once would switch off some of the reader's checks of a layout.
        if options.columns is not None and "=" not in options.columns:
            raise
    columns = ",".join(filter(None, [options.columns, "label=none"]))
    return read_source(source, options.replace(columns=columns))


def labelled_rows(table: TripleTable, options: ReadOptions) -> tuple[TripleTable, int]:
    """The distinct labelled triples, and how many are blank. Without labels, all are facts."""
    for reading in table.readings:
        if column := reading.how.get("possible_labels"):
            raise InputError(
                f"{reading.source}: say whether column {column!r} holds labels, with --columns "
                f"label={column} or --columns label=none."
            )
    merged = distinct(table.as_facts(), options.conflicts, "first").table
    blank = merged.labels == UNLABELLED
    if blank.all():
        raise InputError(f"{table.readings[0].source} has no labelled triple. Fill in its labels.")
    return merged.take(~blank), int(blank.sum())
