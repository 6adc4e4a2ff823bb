"""Describes a source as it is, before anything is merged, generated or split."""

from typing import Any, Unpack

import numpy as np

from reed_jax.data.merging import Repeats
from reed_jax.data.reverses import reversed_in
from reed_jax.data.sources import parse_options, read_source, source_name
from reed_jax.io.entity_tables import read_entity_features
from reed_jax.io.triple_table import FALSE, TRUE, UNLABELLED, TripleTable
from reed_jax.options.keywords import DataKeywords
from reed_jax.records import SPLITS


def inspect(
    source: Any, *, entity_features: Any = None, **options: Unpack[DataKeywords]
) -> dict[str, Any]:
    """Counts what a source holds and says how it was read, as a dictionary ready for JSON.

    `positives`, `negatives` and `unlabelled` count distinct triples. A triple with both labels is
    among the `conflicts`, and in neither count unless the option `conflicts` gives it a label.
    `duplicates` counts rows that repeat a triple, and `leaks` triples that are in two splits.
    `reversed` counts the facts whose reverse is a fact too, and `reversed_in_training` the held-out
    facts whose reverse is in the source's training split, if it has one.
    """
    reading, _ = parse_options(options)
    table = read_source(source, reading)
    features = table.entity_features
    if entity_features is not None:
        features = read_entity_features(entity_features, table.vocabulary.entities)
    repeats = Repeats(table.as_facts())
    labels = repeats.table.labels[repeats.rows]
    conflicts = repeats.conflicts
    labels[conflicts] = TRUE if reading.conflicts == "true" else FALSE
    counted = ~conflicts | (reading.conflicts in ("true", "false"))
    return {
        "name": source_name(source),
        "rows": len(table),
        "entities": len(table.vocabulary.entities),
        "relations": len(table.vocabulary.relations),
        **_label_counts(labels[counted]),
        "has_labels": table.has_labels,
        "duplicates": repeats.duplicates,
        "conflicts": int(conflicts.sum()),
        "leaks": int(repeats.leaks.sum()),
        **_reverse_counts(table, repeats.rows[counted & (labels == TRUE)]),
        "examples": {
            "duplicates": repeats.examples(repeats.repeated),
            "conflicts": repeats.examples(conflicts),
            "leaks": repeats.examples(repeats.leaks),
        },
        **_split_counts(repeats.table),
        "entity_features": _width(features),
        "relation_features": _width(table.relation_features),
        "files": [
            {"source": r.source, "format": r.format, "rows": r.rows, **r.how, "notes": r.notes}
            for r in table.readings
        ],
    }


def _label_counts(labels: np.ndarray) -> dict[str, int]:
    kinds = {"positives": TRUE, "negatives": FALSE, "unlabelled": UNLABELLED}
    return {kind: int((labels == label).sum()) for kind, label in kinds.items()}


def _reverse_counts(table: TripleTable, rows: np.ndarray) -> dict[str, int | None]:
    """`rows` stand for the distinct facts."""
    facts, in_training = table.triples[rows], None
    if table.splits is not None and table.splits.any():
        held_out = table.splits[rows] > 0
        in_training = int(reversed_in(facts[held_out], facts[~held_out], facts).sum())
    return {
        "reversed": int(reversed_in(facts, facts, facts).sum()),
        "reversed_in_training": in_training,
    }


def _split_counts(table: TripleTable) -> dict[str, Any]:
    """Rows by split and label, and the entities that are held out but never trained on."""
    if table.splits is None:
        return {"splits": None, "entities_not_in_train": None}
    held_out = np.zeros(len(table.vocabulary.entities), bool)
    held_out[table.triples[table.splits > 0, ::2]] = True
    held_out[table.triples[table.splits == 0, ::2]] = False
    rows = {name: _label_counts(table.labels[table.splits == i]) for i, name in enumerate(SPLITS)}
    return {"splits": rows, "entities_not_in_train": int(held_out.sum())}


def _width(features: np.ndarray | None) -> int | None:
    return None if features is None else features.shape[1]
