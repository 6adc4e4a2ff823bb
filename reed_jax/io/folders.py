"""Folders of splits: by name (CoDEx and most benchmarks), or by id (ReED's authors, OpenKE)."""

import dataclasses
import itertools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from reed_jax.errors import InputError
from reed_jax.io.features import read_features
from reed_jax.io.formats import read_file
from reed_jax.io.text import numbered_lines, read_text
from reed_jax.io.triple_table import (
    FALSE,
    ROLES,
    SPLIT_WORDS,
    TRUE,
    Reading,
    TripleTable,
    join_splits,
)
from reed_jax.options.data import ReadOptions
from reed_jax.records import Vocabulary

_SPLIT_FILE = re.compile(
    rf"(?:.*[_.-])??(?P<split>{'|'.join(SPLIT_WORDS)})(?P<openke>2id)?"
    r"(?:[_.-](?:(?P<false>neg|negatives?)|pos|positives?|triples))?"
    r"(?:\.(?:txt|tsv|csv|tab|xlsx|parquet|nt|ttl))?(?:\.(?:gz|bz2|xz))?",
    re.IGNORECASE,
)
_ID_FILES = ("entity2id.txt", "relation2id.txt")
_NUMBER = re.compile(r"-?[0-9]{1,18}")


class _SplitFile(NamedTuple):
    split: int
    false: bool
    openke: bool
    path: Path


def read_folder(folder: Path, options: ReadOptions) -> TripleTable:
    """Rows come split by split; in a split, the file of facts precedes the file of negatives."""
    files, others = _split_files(folder)
    tables = [_read_split(file, options) for file in files]
    vocabulary = None
    if files[0].openke or _holds_ids(folder, files[0], tables[0]):
        vocabulary = Vocabulary(*(_read_names(folder / name, options) for name in _ID_FILES))
        tables = [_as_ids(table, vocabulary) for table in tables]
    table = join_splits([(f.split, t) for f, t in zip(files, tables, strict=True)], vocabulary)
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


def _split_files(folder: Path) -> tuple[list[_SplitFile], list[str]]:
    """The files to read, and the names of others that seem to belong to a split."""
    paths = [p for p in sorted(folder.iterdir()) if p.is_file() and p.name[0] not in ".~"]
    files = sorted(
        _SplitFile(SPLIT_WORDS[m["split"].lower()], bool(m["false"]), bool(m["openke"]), path)
        for path in paths
        if (m := _SPLIT_FILE.fullmatch(path.name))
    )
    if any(file.openke for file in files):
        files = [file for file in files if file.openke]
    if not files or files[0][:2] != (0, False):
        raise InputError(
            f"{folder} has no training file, such as train.txt, train_pos.txt or train2id.txt."
            " Add one, or give the path of a file."
        )
    for first, second in itertools.pairwise(files):
        if first[:2] == second[:2]:
            raise InputError(f"{first.path} and {second.path} are the same split. Keep one.")
    for file in files:
        if all(other.false for other in files if other.split == file.split):
            raise InputError(f"{file.path} has no file of facts beside it. Add it, even if empty.")
    unread = sorted(set(paths) - {file.path for file in files})
    return files, [p.name for p in unread if re.search("|".join(SPLIT_WORDS), p.name.lower())]


def _read_split(file: _SplitFile, options: ReadOptions) -> TripleTable:
    if file.openke:
        return _read_counted(file.path, options)
    table = read_file(file.path, options)
    if not file.false:
        return table
    for row in np.flatnonzero(table.labels == TRUE)[:1]:
        raise InputError(f"{table.where(row)}: a file of negatives labels this true. Move the row.")
    return table if table.has_labels else table.labelled_as(np.full(len(table), FALSE))


def _read_counted(path: Path, options: ReadOptions) -> TripleTable:
    """OpenKE's form: a count, then head, tail, relation."""
    lines = numbered_lines(read_text(path, Reading(str(path)), options.encoding))
    first = next((line.strip() for _, line in lines if line.strip()), "")
    if not _NUMBER.fullmatch(first):
        raise InputError(f"{path}, line 1: OpenKE's layout starts with the number of triples.")
    layout = {"columns": options.columns or "head,tail,relation", "delimiter": "space"}
    table = read_file(path, options.replace(skip_lines=1, header=False, **layout))
    _check_count(path, int(first), len(table))
    return table


def _check_count(path: Path, stated: int, found: int) -> None:
    if stated != found:
        raise InputError(
            f"{path}, line 1: the count is {stated}, but {found} rows follow. The file may be cut"
            " short; if it is whole, correct the count."
        )


def _holds_ids(folder: Path, file: _SplitFile, train: TripleTable) -> bool:
    """Many benchmarks ship entity2id.txt beside triples of names, whose relations are words."""
    if not any((folder / name).exists() for name in _ID_FILES):
        return False
    authors = file.path.name.lower().startswith("train_pos")
    return authors or all(map(_NUMBER.fullmatch, train.vocabulary.relations))


def _read_names(path: Path, options: ReadOptions) -> tuple[str, ...]:
    """Lines of name and id, in any order, perhaps after a count."""
    if not path.exists():
        raise InputError(f"{path} is missing. Triples of ids need it: lines of name, tab, id.")
    reading = Reading(str(path))
    numbered = numbered_lines(read_text(path, reading, options.encoding))
    lines = [(number, line.rstrip()) for number, line in numbered if line.strip()]
    if lines and _NUMBER.fullmatch(lines[0][1]):
        _check_count(path, int(lines.pop(0)[1]), len(lines))
    names: dict[int, str] = {}
    seen = set()
    for number, line in lines:
        name, _, text = line.rpartition("\t" if "\t" in line else " ")
        if not name or not _NUMBER.fullmatch(text.strip()):
            raise InputError(f"{reading.at(number)}: expected name, tab, id, but found {line!r}.")
        if name in seen or int(text) in names or not 0 <= int(text) < len(lines):
            raise InputError(
                f"{reading.at(number)}: {name!r} has id {text}, but each name and each id from 0"
                f" to {len(lines) - 1} must occur exactly once."
            )
        seen.add(name)
        names[int(text)] = name
    return tuple(names[i] for i in range(len(names)))


def _as_ids(table: TripleTable, vocabulary: Vocabulary) -> TripleTable:
    """Takes the cells as ids, and rejects those that a JAX gather would silently clamp."""
    numbers = [
        np.array([int(name) if _NUMBER.fullmatch(name.strip()) else -1 for name in names], np.int64)
        for names in table.vocabulary
    ]
    ids = np.stack([numbers[i % 2][table.triples[:, i]] for i in range(3)], axis=1)
    sizes = [len(vocabulary[i % 2]) for i in range(3)]
    for row, i in np.argwhere((ids < 0) | (ids >= np.array(sizes)))[:1]:
        raise InputError(
            f"{table.where(row)}: the {ROLES[i]} id {table.names(row)[i]!r} is out of range;"
            f" {_ID_FILES[i % 2]} has ids 0 to {sizes[i] - 1}. Correct the id or add it there."
        )
    return dataclasses.replace(table, vocabulary=vocabulary, triples=ids.astype(np.int32))


def _features(folder: Path, kind: str, rows: int, meaning: str) -> np.ndarray | None:
    paths = sorted(p for p in folder.glob(f"{kind}_feats*") if p.suffix in (".npy", ".pt"))
    if len({path.stem for path in paths}) > 1:
        raise InputError(f"{folder} has {', '.join(p.name for p in paths)}. Keep one of them.")
    return read_features(paths[0], rows, meaning) if paths else None
