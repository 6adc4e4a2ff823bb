"""A small graph with awkward names, and helpers to write and compare it."""

import csv
import io

from reed_jax import read_triples

ROWS = [
    ("NA", "borders", "null", True),
    ("007", "same as", "7", False),
    ("Zoë", "borders", "São Paulo", True),
    ("nan", "likes", "007", None),
    ("7", "likes", "NA", False),
    ("São Paulo", "same as", "nan", True),
]
FACTS = [row[:3] for row in ROWS]
HEADER = ("head", "relation", "tail", "label")


def spelt(true="1", false="0"):
    return [(*row[:3], {True: true, False: false, None: ""}[row[3]]) for row in ROWS]


def text(rows, delimiter=",", end="\n", **dialect):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, lineterminator=end, **dialect).writerows(rows)
    return out.getvalue()


def write(folder, content, name="graph.txt"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def rows_of(source, **options):
    """Tuples like those of ROWS or, without a label column, of FACTS."""
    table = read_triples(source, **options)
    labels = [{1: True, 0: False, -1: None}[label] for label in table.labels.tolist()]
    names = [table.names(row) for row in range(len(table))]
    return [(*n, x) for n, x in zip(names, labels, strict=True)] if table.has_labels else names


def named(dataset, part):
    entities, relations = dataset.vocabulary
    rows = zip(part.triples.tolist(), part.labels.tolist(), strict=True)
    return [(entities[h], relations[r], entities[t], label) for (h, r, t), label in rows]
