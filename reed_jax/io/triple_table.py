"""The rows of a source as they were read: in input order, with nothing merged."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from reed_jax.errors import InputError
from reed_jax.records import SPLITS, Dataset, Vocabulary, triple_keys

TRUE, FALSE, UNLABELLED = 1, 0, -1
ROLES = ("head", "relation", "tail")
SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), 0),
    **dict.fromkeys(("valid", "validation", "val", "dev"), 1),
    **dict.fromkeys(("test", "testing"), 2),
}
NUMBERED_BLANK = re.compile(r"_:b[0-9]+")
# The RDF syntaxes in which a blank node may have no label, so that each file's are numbered.
NUMBERING_FORMATS = ("turtle", "trig", "rdf/xml", "json-ld")
RDF_FORMATS = ("n-triples", "n-quads", *NUMBERING_FORMATS)
ONLY_RELATION = "linked to"  # of an edge list
TEXT = pa.large_string()
_LINE_FORMATS = ("text", "jsonl", "n-triples", "n-quads")


@dataclasses.dataclass
class Reading:
    """How one file, or one table in memory, was read. The readers fill it in as they go."""

    source: str
    format: str = "text"
    rows: int = 0
    # Compression, encoding, delimiter, quotes, sheet, header line, columns: whichever apply.
    how: dict[str, Any] = dataclasses.field(default_factory=dict)
    # Whatever was skipped, changed or guessed.
    notes: list[str] = dataclasses.field(default_factory=list)
    # What the user must answer before the rows can be taken as facts.
    open_question: str | None = None
    # By column: the last line whose cell cannot serve as a name or a label, and why.
    not_names: dict[int, tuple[int, str]] = dataclasses.field(default_factory=dict)
    # Whether its folder shows that the columns are in the usual order.
    trusts_order: bool = False

    def at(self, line: int) -> str:
        return f"{self.source}, {'line' if self.format in _LINE_FORMATS else 'row'} {max(line, 1)}"

    def columns_used(self) -> str:
        """Which columns were read as what, and which were left."""

        def shown(name: str | int) -> str:
            return repr(name) if isinstance(name, str) else f"column {name}"

        used = [f"{shown(name)} as {role}" for role, name in self.how["columns"].items()]
        left = [shown(name) for name in self.how["ignored_columns"]]
        return f"used {', '.join(used)}; left {', '.join(left) or 'no column'}."


@dataclasses.dataclass(frozen=True, eq=False)
class TripleTable:
    """Rows of triples, with the place that each came from.

    Without a label column `has_labels` is false and every row is UNLABELLED; `as_facts` makes such
    rows true. The files of a folder that have no label column hold facts.
    """

    vocabulary: Vocabulary  # sorted, unless the source gives ids
    triples: np.ndarray  # int32 [n, 3], ids in `vocabulary`
    labels: np.ndarray  # int8 [n]: TRUE, FALSE or UNLABELLED
    lines: np.ndarray  # int64 [n], from 1
    origins: np.ndarray  # [n], index into `readings`
    readings: tuple[Reading, ...]
    has_labels: bool
    splits: np.ndarray | None = None  # int8 [n], index into SPLITS
    gives_ids: bool = False
    entity_features: np.ndarray | None = None
    relation_features: np.ndarray | None = None
    # The source's other columns, by name and in its order: text, with "" for a blank.
    extras: dict[str, pa.ChunkedArray] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: np.ndarray) -> "TripleTable":
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return dataclasses.replace(
            self,
            extras={name: cells.take(rows) for name, cells in self.extras.items()},
            triples=self.triples[rows],
            labels=self.labels[rows],
            lines=self.lines[rows],
            origins=self.origins[rows],
            splits=None if self.splits is None else self.splits[rows],
        )

    def as_facts(self) -> "TripleTable":
        """Labels every row true if there is no label column. Blank labels stay blank."""
        return self if self.has_labels else self.labelled_as(np.full(len(self), TRUE))

    def labelled_as(self, labels: np.ndarray) -> "TripleTable":
        return dataclasses.replace(self, labels=labels.astype(np.int8), has_labels=True)

    def keys(self) -> np.ndarray:
        """int64 [n], equal where the triples are equal."""
        entities, relations = map(len, self.vocabulary)
        if entities**2 * relations >= 2**63:
            raise InputError(
                f"{self.readings[0].source} has {entities:,} entities and {relations:,} relations,"
                " too many to index. Check with --columns that the relations are the right column."
            )
        return triple_keys(self.triples, entities, relations)

    def ids(self, vocabulary: Vocabulary) -> np.ndarray:
        """int32 [n, 3]: the rows as ids in another vocabulary, with -1 for names that it lacks."""
        entities, relations = map(_positions, self.vocabulary, vocabulary)
        return _renumbered(self.triples, entities, relations)

    def compacted(self) -> "TripleTable":
        """Forgets the names that no row uses."""
        if self.gives_ids:
            return self
        vocabulary, triples = compacted(self.vocabulary, self.triples)
        return dataclasses.replace(self, vocabulary=vocabulary, triples=triples)

    def with_entities(self, names: tuple[str, ...], ends: np.ndarray) -> "TripleTable":
        """`ends` are the heads and then the tails, as places among `names`."""
        triples = np.stack([ends[: len(self)], self.triples[:, 1], ends[len(self) :]], axis=1)
        vocabulary = self.vocabulary._replace(entities=names)
        return dataclasses.replace(self, vocabulary=vocabulary, triples=triples)

    def renamed(self, rename: Callable[[str], str]) -> "TripleTable":
        """The same rows with each name changed, and the vocabulary sorted again."""
        entities, relations = (encode([pa.array(map(rename, n), TEXT)]) for n in self.vocabulary)
        triples = _renumbered(self.triples, entities[1], relations[1])
        vocabulary = Vocabulary(entities[0], relations[0])
        return dataclasses.replace(self, vocabulary=vocabulary, triples=triples)

    def names(self, row: int) -> tuple[str, str, str]:
        entities, relations = self.vocabulary
        head, relation, tail = self.triples[row]
        return entities[head], relations[relation], entities[tail]

    def where(self, row: int) -> str:
        """The file and line of a row, for a message."""
        return self.readings[self.origins[row]].at(self.lines[row])

    def frame(self) -> pd.DataFrame:
        """head, relation, tail, label (nullable boolean), line and any split, then the extras."""
        entities, relations = (np.array(names, object) for names in self.vocabulary)
        heads, types, tails = self.triples.T
        columns: dict[str, Any] = {
            "head": entities[heads],
            "relation": relations[types],
            "tail": entities[tails],
            "label": pd.arrays.BooleanArray(self.labels == TRUE, self.labels == UNLABELLED),
            "line": self.lines,
        }
        if self.splits is not None:
            columns["split"] = np.array(SPLITS, object)[self.splits]
        return with_extras(pd.DataFrame(columns), self.extras)


def with_extras(frame: pd.DataFrame, extras: dict[str, pa.ChunkedArray]) -> pd.DataFrame:
    """`frame`, then the columns that ride along. One whose name is taken becomes input_NAME."""
    taken = {name.casefold() for name in frame.columns}
    columns = {}
    for name, cells in extras.items():
        title = name
        while title.casefold() in taken or (title != name and title in extras):
            title = f"input_{title}"
        taken.add(title.casefold())
        columns[title] = cells.to_numpy(zero_copy_only=False)
    return pd.concat([frame, pd.DataFrame(columns, frame.index)], axis=1) if columns else frame


def compacted(vocabulary: Vocabulary, triples: np.ndarray) -> tuple[Vocabulary, np.ndarray]:
    """The names that `triples` use, in their order, and `triples` as ids among those."""
    used = [np.zeros(len(names), bool) for names in vocabulary]
    used[0][triples[:, ::2]] = True
    used[1][triples[:, 1]] = True
    if all(mask.all() for mask in used):
        return vocabulary, triples.astype(np.int32, copy=False)
    kept = (tuple(itertools.compress(*each)) for each in zip(vocabulary, used, strict=True))
    return Vocabulary(*kept), _renumbered(triples, *(np.cumsum(mask) - 1 for mask in used))


def _positions(names: Sequence[str], known: Sequence[str]) -> np.ndarray:
    """A name that is not known may be one typed with a space around it, or encoded otherwise.

    Unicode has two ways to write é, and macOS prefers the rarer.
    """
    texts = [pa.array(names, TEXT), pa.array(known, TEXT)]
    found = pc.index_in(texts[0], value_set=texts[1])
    if found.null_count:
        texts = [pc.utf8_normalize(pc.utf8_trim_whitespace(each), "NFD") for each in texts]
        found = pc.coalesce(found, pc.index_in(texts[0], value_set=texts[1]))
    return found.fill_null(-1).to_numpy()


def _renumbered(triples: np.ndarray, entities: np.ndarray, relations: np.ndarray) -> np.ndarray:
    heads, types, tails = triples.T
    return np.stack([entities[heads], relations[types], entities[tails]], axis=1, dtype=np.int32)


def encode(chunks: list[pa.Array]) -> tuple[tuple[str, ...], np.ndarray]:
    """The sorted distinct names, and each name's place among them."""
    encoded = pa.chunked_array(chunks, TEXT).dictionary_encode()
    if not len(encoded):
        return (), np.zeros(0, np.int32)
    names = encoded.chunks[-1].dictionary
    order = pc.sort_indices(names).to_numpy()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    ids = np.concatenate([ranks[chunk.indices.to_numpy()] for chunk in encoded.chunks])
    return tuple(names.take(order).to_pylist()), ids


def table_of(dataset: Dataset) -> TripleTable:
    """The triples of a loaded data set, generated negatives included."""
    triples, labels = dataset.full
    sizes = [dataset.train.size, dataset.valid.size, dataset.test.size]
    return TripleTable(
        dataset.vocabulary,
        triples,
        labels.astype(np.int8),
        lines=np.arange(1, len(labels) + 1),
        origins=np.zeros(len(labels), np.int8),
        readings=(Reading(dataset.name, "dataset", len(labels)),),
        has_labels=True,
        splits=np.repeat(np.arange(3, dtype=np.int8), sizes),
        gives_ids=True,
        entity_features=dataset.entity_features,
        relation_features=dataset.relation_features,
    )


def with_own_blanks(table: TripleTable, scope: str) -> TripleTable:
    """Each file numbers its blank nodes from 1, so two files must be kept apart."""
    if table.readings[0].format not in NUMBERING_FORMATS:
        return table
    return table.renamed(lambda n: f"{n}-{scope}" if NUMBERED_BLANK.fullmatch(n) else n)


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
