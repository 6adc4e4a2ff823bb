"""Sets of triples, and the way between their ids and their names."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from reed_jax.data.merging import distinct
from reed_jax.data.sources import read_source
from reed_jax.errors import InputError
from reed_jax.io.triple_table import (
    NUMBERED_BLANK,
    NUMBERING_FORMATS,
    ROLES,
    UNLABELLED,
    TripleTable,
    with_own_blanks,
)
from reed_jax.options.data import IgnoringLabels, ReadOptions
from reed_jax.records import Dataset, Labelled, Vocabulary, among


def labels_in(triples: np.ndarray, labelled: Labelled) -> pd.arrays.BooleanArray:
    """The label that each triple has in `labelled`, or a missing value."""
    true = among(triples, labelled.positives)
    return pd.arrays.BooleanArray(true, ~among(triples, labelled.triples))


def joint_vocabulary(vocabularies: Iterable[Vocabulary]) -> Vocabulary:
    """All the names, sorted."""
    kinds = zip(*vocabularies, strict=True)
    return Vocabulary(*(tuple(sorted(set().union(*names))) for names in kinds))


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
    return read_source(source, IgnoringLabels(**options.as_dict()))


def apart_from(graph: TripleTable, candidates: TripleTable) -> TripleTable:
    """`graph`, with no numbered blank node that could be taken for one of the candidates'."""
    is_same = graph.readings[0].source == candidates.readings[0].source
    if is_same or not any(map(NUMBERED_BLANK.fullmatch, candidates.vocabulary.entities)):
        return graph
    return with_own_blanks(graph, "graph")


def ids_for(table: TripleTable, dataset: Dataset) -> np.ndarray:
    """int32 [n, 3]: the rows as ids of `dataset`, with -1 for a name that it lacks.

    A file of Turtle, or the like, numbers its blank nodes from 1. They are the data set's own only
    if it has every triple about them.
    """
    ids = table.ids(dataset.vocabulary)
    if table.readings[0].format in NUMBERING_FORMATS:
        is_blank = np.array([bool(NUMBERED_BLANK.fullmatch(n)) for n in table.vocabulary.entities])
        blanks = is_blank[table.triples[:, ::2]]
        if not among(ids[blanks.any(axis=1)], dataset.full.triples).all():
            ids[:, ::2][blanks] = -1
    return ids


def labelled_rows(
    table: TripleTable, options: ReadOptions, leaks: str = "first"
) -> tuple[TripleTable, int]:
    """The distinct labelled triples, and how many are blank. Without labels, all are facts."""
    for reading in table.readings:
        if reading.open_question:
            raise InputError(f"{reading.source}: {reading.open_question}")
    merged = distinct(table.as_facts(), options.conflicts, leaks).table
    blank = merged.labels == UNLABELLED
    if blank.all():
        raise InputError(
            f"{table.readings[0].source} has no labelled triple. Fill in the label column or "
            "remove it."
        )
    return merged.take(~blank), int(blank.sum())
