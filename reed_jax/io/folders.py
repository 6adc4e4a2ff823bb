"""Reads a folder: splits by name or by id, shards of one table, or a KGX bundle."""

import dataclasses
from pathlib import Path

import numpy as np

from reed_jax.errors import InputError
from reed_jax.io.features import read_features
from reed_jax.io.folder_files import DataFile, data_files, partition_of
from reed_jax.io.formats import read_file
from reed_jax.io.id_files import LIBKGE, NAME_THEN_ID, NUMBER, as_ids, check_count, read_names
from reed_jax.io.joining import join_files
from reed_jax.io.rdf import with_own_blanks
from reed_jax.io.text import read_lines
from reed_jax.io.triple_table import FALSE, TRUE, Reading, TripleTable
from reed_jax.options.data import ReadOptions
from reed_jax.records import Vocabulary

_RELATION_LAST = "head,tail,relation"


def read_folder(folder: Path, options: ReadOptions) -> TripleTable:
    """Rows come split by split; in a split, the file of facts precedes the file of negatives."""
    files, others = data_files(folder)
    tables = [_read_split(file, folder, options) for file in files]
    if options.columns is None and _has_relations_last(folder, tables[0], options):
        return read_folder(folder, options.replace(columns=_RELATION_LAST))
    tables[1:] = [with_own_blanks(table, f"file{i}") for i, table in enumerate(tables[1:], 2)]
    vocabulary = None
    if id_files := _id_files(folder, files[0], tables[0]):
        vocabulary = Vocabulary(*(read_names(folder / name, options) for name in id_files))
        tables = [as_ids(table, vocabulary, id_files) for table in tables]
    table = join_files(tables, [file.split for file in files], vocabulary)
    if others:
        table.readings[0].notes.append(f"Did not read {', '.join(others)} in the same folder.")
    if vocabulary is None:
        return table
    entities, relations = map(len, vocabulary)
    with_inverses = "the relations, their inverses and the self-loop"
    return dataclasses.replace(
        table,
        entity_features=_features(folder, "ent", entities, "one per entity"),
        relation_features=_features(folder, "rel", 2 * relations + 1, with_inverses),
    )


def _read_split(file: DataFile, folder: Path, options: ReadOptions) -> TripleTable:
    if file.openke:
        return _read_counted(file.path, options)
    table = read_file(file.path, options, partition_of(file.path, folder))
    if not file.false:
        return table
    if (table.labels == TRUE).any():
        place = table.where(int(np.argmax(table.labels == TRUE)))
        raise InputError(f"{place}: a file of negatives labels this true. Move the row.")
    return table if table.has_labels else table.labelled_as(np.full(len(table), FALSE))


def _read_counted(path: Path, options: ReadOptions) -> TripleTable:
    """OpenKE's form: a count, then head, tail, relation and perhaps a label."""
    lines = read_lines(path, Reading(str(path)), options.encoding)
    rows = (line.split() for line in lines if line.strip())
    count, first = " ".join(next(rows, [])), next(rows, [])
    if not NUMBER.fullmatch(count):
        raise InputError(f"{path}, line 1: OpenKE's layout starts with the number of triples.")
    labelled = len(first) > 3 and first[3] in ("1", "0", "-1")
    columns = options.columns or (f"{_RELATION_LAST},label" if labelled else _RELATION_LAST)
    layout = options.replace(skip_lines=1, header=False, columns=columns, delimiter="space")
    table = read_file(path, layout)
    check_count(path, int(count), len(table))
    return table


def _has_relations_last(folder: Path, train: TripleTable, options: ReadOptions) -> bool:
    """DGL-KE allows either order, and its list of relations shows which column holds their ids."""
    path, ids = folder / "relations.dict", train.vocabulary.relations
    if not path.is_file() or train.has_labels or not all(map(NUMBER.fullmatch, ids)):
        return False
    lines = read_lines(path, Reading(str(path)), options.encoding)
    count = sum(bool(line.strip()) for line in lines)
    return len(np.unique(train.triples[:, 2])) <= count < len(ids)


def _id_files(folder: Path, file: DataFile, train: TripleTable) -> tuple[str, str] | None:
    """Many benchmarks ship entity2id.txt beside triples of names, whose relations are words."""
    if file.path.suffix == ".del":
        return LIBKGE
    has_names = any((folder / name).exists() for name in NAME_THEN_ID)
    authors = file.path.name.lower().startswith("train_pos")
    numbered = authors or all(map(NUMBER.fullmatch, train.vocabulary.relations))
    return NAME_THEN_ID if file.openke or (has_names and numbered) else None


def _features(folder: Path, kind: str, rows: int, meaning: str) -> np.ndarray | None:
    paths = sorted(p for p in folder.glob(f"{kind}_feats*") if p.suffix in (".npy", ".pt"))
    if len({path.stem for path in paths}) > 1:
        raise InputError(f"{folder} has {', '.join(p.name for p in paths)}. Keep one of them.")
    return read_features(paths[0], rows, meaning) if paths else None
