"""A small graph with awkward names, and helpers to write and compare it."""

import csv
import io
import re
import shlex

from reed_jax import ReadOptions, read_triples
from reed_jax.data.triple_sets import labelled_rows
from reed_jax.options import Parser, add_flags, given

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


def true(rows):
    return [(*row, True) for row in rows]


def as_trained_on(source, **options):
    return rows_of(labelled_rows(read_triples(source, **options), ReadOptions())[0])


def advised(message):
    """Each `--columns` in a message, as a shell and the command's own parser would take it."""
    value = r"(?:'[^']*'|[\w,=./]*\w)"
    parser = Parser()
    add_flags(parser, ReadOptions)
    found = re.findall(rf"--columns {value}(?: --label-words {value})?", message)
    return [given(vars(parser.parse_args(shlex.split(each))), ReadOptions) for each in found]


def named(dataset, part):
    entities, relations = dataset.vocabulary
    rows = zip(part.triples.tolist(), part.labels.tolist(), strict=True)
    return [(entities[h], relations[r], entities[t], label) for (h, r, t), label in rows]
