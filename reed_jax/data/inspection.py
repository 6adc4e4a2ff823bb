"""Describes a source as it is, before anything is merged, generated or split."""

from typing import Any

import numpy as np

from reed_jax.data.merging import Repeats
from reed_jax.data.sources import parse_options, read_source, source_name
from reed_jax.io.triple_table import FALSE, TRUE, UNLABELLED, TripleTable
from reed_jax.records import SPLITS


def inspect(source: Any, **options: Any) -> dict[str, Any]:
    """Counts what a source holds and says how it was read, as a dictionary ready for JSON.

    `positives`, `negatives` and `unlabelled` count distinct triples. A triple with both labels is
    among the `conflicts`, and in neither count unless the option `conflicts` gives it a label.
    `duplicates` counts rows that repeat a triple, and `leaks` triples that are in two splits.
    """
    reading, _ = parse_options(options)
    table = read_source(source, reading)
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
        "examples": {
            "duplicates": repeats.examples(repeats.repeated),
            "conflicts": repeats.examples(conflicts),
            "leaks": repeats.examples(repeats.leaks),
        },
        **_split_counts(repeats.table),
        "entity_features": _width(table.entity_features),
        "relation_features": _width(table.relation_features),
        "files": [
            {"source": r.source, "format": r.format, "rows": r.rows, **r.how, "notes": r.notes}
            for r in table.readings
        ],
    }


def _label_counts(labels: np.ndarray) -> dict[str, int]:
    kinds = {"positives": TRUE, "negatives": FALSE, "unlabelled": UNLABELLED}
    return {kind: int((labels == label).sum()) for kind, label in kinds.items()}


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
