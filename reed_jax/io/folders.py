"""Reads a folder, or an archive of one: splits by name or by id, shards, or a KGX bundle."""

import dataclasses
import itertools
import lzma
import re
import shutil
import tarfile
import tempfile
import urllib.parse
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np

from reed_jax.errors import InputError
from reed_jax.io.formats import read_file
from reed_jax.io.id_files import (
    LIBKGE,
    NAME_THEN_ID,
    NUMBER,
    as_ids,
    check_count,
    read_features,
    read_names,
)
from reed_jax.io.text import check_unpacked, read_lines
from reed_jax.io.triple_table import (
    FALSE,
    SPLIT_WORDS,
    TRUE,
    Reading,
    TripleTable,
    join_files,
    with_own_blanks,
)
from reed_jax.options.data import ReadOptions
from reed_jax.records import Vocabulary

_SPLIT = rf"(?P<split>{'|'.join(SPLIT_WORDS)})"
_PACKED = r"(?:\.(?:gz|bz2|xz|zst))?"
_LESS_USUAL = "del|json|jsonl|ndjson|nq|jsonld|trig|rdf|owl|graphml"
_TABLE = rf"\.(?:txt|tsv|csv|tab|xlsx|parquet|nt|ttl|{_LESS_USUAL}){_PACKED}"
_SPLIT_FILE = re.compile(
    rf"(?:.*[_.-])??{_SPLIT}(?P<openke>2id)?"
    r"(?:[_.-](?:(?P<false>neg|negatives?)|pos|positives?|triples))?"
    r"(?:-(?P<shard>[0-9]+)-of-(?P<shards>[0-9]+)(?:-[0-9a-f]+)?)?"
    rf"(?:{_TABLE}|{_PACKED})",
    re.IGNORECASE,
)
_SPLIT_FOLDER = re.compile(rf"(?:split=)?{_SPLIT}(?:\.parquet)?", re.IGNORECASE)
# What Spark, Arrow and the Hugging Face Hub call the pieces of one table.
_PART = re.compile(rf"part[-.].*{_TABLE}|(?:data[-_]|[0-9a-f]{{32}}-)?[0-9]+\.parquet")
_SECOND_CHOICE = re.compile(rf"\.(?:{_LESS_USUAL}|zst)\b", re.IGNORECASE)
_EDGES = re.compile(rf"(?:.*[_.-])?edges{_TABLE}", re.IGNORECASE)  # KGX; its nodes are not needed
_RELATION_LAST = "head,tail,relation"
_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
# zipfile raises RuntimeError for a password and for an unknown compression.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


class DataFile(NamedTuple):
    split: int | None
    false: bool  # a file of negatives
    path: Path
    openke: bool = False
    shards: int = 1  # how many files share the split, or 0 if their names do not say


def is_data_folder(name: str) -> bool:
    """Whether a folder of this name is a piece of the data set that holds it."""
    return name == "data" or "=" in name or bool(_SPLIT_FOLDER.fullmatch(name))


def is_part(name: str) -> bool:
    return bool(_PART.fullmatch(name))


def partition_of(path: Path, folder: Path) -> dict[str, str]:
    """The columns that folders such as relation=likes stand for."""
    pairs = (part.partition("=") for part in path.relative_to(folder).parts[:-1] if "=" in part)
    return {key: urllib.parse.unquote(value) for key, _, value in pairs}


def _paths(folder: Path, *, deep: bool) -> Iterator[Path]:
    for path in sorted(folder.iterdir()):
        if path.is_file() and path.name[0] not in ".~":
            yield path
        elif deep and path.is_dir() and not path.is_symlink() and is_data_folder(path.name):
            yield from _paths(path, deep=True)


def _with_split(path: Path, folder: Path) -> DataFile | None:
    if named := _SPLIT_FILE.fullmatch(path.name):
        split, shards = SPLIT_WORDS[named["split"].lower()], int(named["shards"] or 1)
        return DataFile(split, bool(named["false"]), path, bool(named["openke"]), shards)
    for part in path.relative_to(folder).parts[:-1] if is_part(path.name) else ():
        if named := _SPLIT_FOLDER.fullmatch(part):
            return DataFile(SPLIT_WORDS[named["split"].lower()], False, path, shards=0)
    return None


def _split_files(paths: list[Path], folder: Path) -> list[DataFile]:
    """Of two forms of one data set, OpenKE's ids come first, then whole files of names."""
    files = sorted(file for path in paths if (file := _with_split(path, folder)))
    openke = [file for file in files if file.openke]
    whole = [f for f in files if f.shards == 1 and not _SECOND_CHOICE.search(f.path.name)]
    taken = {file[:2] for file in whole}
    usual = [file for file in files if file[:2] not in taken or file in whole]
    return openke or usual


def data_files(folder: Path) -> tuple[list[DataFile], list[str]]:
    """The files to read, in order, and the names of others that may hold triples too."""
    for deep in (False, True):
        paths = list(_paths(folder, deep=deep))
        files = _split_files(paths, folder)
        if files and files[0][:2] == (0, False):
            _check_splits(files)
            unread = [p.name for p in paths if p not in {file.path for file in files}]
            return files, [n for n in unread if re.search("|".join(SPLIT_WORDS), n.lower())]
    for pattern in (_EDGES, _PART):
        if not files and (found := [path for path in paths if pattern.fullmatch(path.name)]):
            unread = [p.name for p in paths if p not in found and re.search(f"{_TABLE}$", p.name)]
            return [DataFile(None, False, path) for path in found], unread
    raise InputError(
        f"{folder} has no training file, such as train.txt, train_pos.txt or train2id.txt, no KGX"
        " edges.tsv and no part-*.parquet. Add one, or give the path of a file."
    )


def _check_splits(files: list[DataFile]) -> None:
    for _, group in itertools.groupby(files, lambda file: file[:2]):
        first, *others = group
        if others and any(f.shards != first.shards or f.shards == 1 for f in others):
            raise InputError(f"{first.path} and {others[-1].path} are the same split. Keep one.")
        if first.shards and 1 + len(others) != first.shards:
            raise InputError(
                f"{first.path} is one of {first.shards} shards, but there are {1 + len(others)}."
                " Copy the folder again."
            )
        if all(other.false for other in files if other.split == first.split):
            raise InputError(f"{first.path} has no file of facts beside it. Add it, even if empty.")


def read_folder(folder: Path, options: ReadOptions) -> TripleTable:
    """Rows come split by split; in a split, the file of facts precedes the file of negatives."""
    files, others = data_files(folder)
    if options.columns is None and _has_relations_last(folder, files[0], options):
        options = options.replace(columns=_RELATION_LAST)
    # A layout with ids has a fixed order. Otherwise the first file, the largest, shows it.
    has_ids = files[0].path.suffix == ".del" or _is_authors(files[0])
    tables = [_read_split(files[0], folder, options, has_ids)]
    how = tables[0].readings[0].how
    is_in_order = how.get("header_line", 0) is None and "relation" in how["columns"]
    for i, file in enumerate(files[1:], 2):
        tables.append(with_own_blanks(_read_split(file, folder, options, is_in_order), f"file{i}"))
    edge_lists = [table for table in tables if table and "relation" in table.readings[0].how]
    if edge_lists and len(edge_lists) < sum(map(bool, tables)):
        raise InputError(
            f"{edge_lists[0].where(0)} has no relation, and the other files have one. Add it."
        )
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


def _read_split(
    file: DataFile, folder: Path, options: ReadOptions, trusts_order: bool
) -> TripleTable:
    if file.openke:
        return _read_counted(file.path, options)
    table = read_file(file.path, options, partition_of(file.path, folder), trusts_order)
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


def _has_relations_last(folder: Path, file: DataFile, options: ReadOptions) -> bool:
    """DGL-KE allows either order, and its list of relations shows which column holds their ids."""
    path = folder / "relations.dict"
    if not path.is_file():
        return False
    train = _read_split(file, folder, options, trusts_order=True)
    ids = train.vocabulary.relations
    if train.has_labels or not all(map(NUMBER.fullmatch, ids)):
        return False
    lines = read_lines(path, Reading(str(path)), options.encoding)
    count = sum(bool(line.strip()) for line in lines)
    return len(np.unique(train.triples[:, 2])) <= count < len(ids)


def _is_authors(file: DataFile) -> bool:
    return file.path.name.lower().startswith("train_pos")


def _id_files(folder: Path, file: DataFile, train: TripleTable) -> tuple[str, str] | None:
    """Many benchmarks ship entity2id.txt beside triples of names, whose relations are words."""
    if file.path.suffix == ".del":
        return LIBKGE
    has_names = any((folder / name).exists() for name in NAME_THEN_ID)
    numbered = _is_authors(file) or all(map(NUMBER.fullmatch, train.vocabulary.relations))
    return NAME_THEN_ID if file.openke or (has_names and numbered) else None


def _features(folder: Path, kind: str, rows: int, meaning: str) -> np.ndarray | None:
    paths = sorted(p for p in folder.glob(f"{kind}_feats*") if p.suffix in (".npy", ".pt"))
    if len({path.stem for path in paths}) > 1:
        raise InputError(f"{folder} has {', '.join(p.name for p in paths)}. Keep one of them.")
    return read_features(paths[0], rows, meaning) if paths else None


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES)


def _members(path: Path) -> Iterator[tuple[str, int, IO[bytes]]]:
    """The name, size and content of each regular file."""
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zipped:
            for entry in zipped.infolist():
                if not entry.is_dir():
                    yield entry.filename, entry.file_size, zipped.open(entry)
        return
    with tarfile.open(path) as tar:
        for member in tar:
            if member.isfile() and (content := tar.extractfile(member)):
                yield member.name, member.size, content


def _unpack(path: Path, folder: Path) -> None:
    """Keeps only the folders that say what a file holds, so nothing lands outside `folder`."""
    total = 0
    for name, size, content in _members(path):
        total += size
        check_unpacked(path, total, path.stat().st_size)
        *parents, last = re.split(r"[/\\:]", name)
        if not last or last.startswith(".") or last == "_SUCCESS":
            continue
        kept = [part for part in parents if is_data_folder(part)] if is_part(last) else []
        target = folder.joinpath(*kept, last)
        target.parent.mkdir(parents=True, exist_ok=True)
        if target.exists():
            raise InputError(
                f"{path} holds two files named {target.name}. Unpack it and give one folder."
            )
        with content, target.open("wb") as copy:
            shutil.copyfileobj(content, copy)


def read_archive(path: Path, options: ReadOptions) -> TripleTable:
    with tempfile.TemporaryDirectory() as scratch:
        try:
            _unpack(path, Path(scratch))
        except _DAMAGE as error:
            raise InputError(f"{path} is a damaged or locked archive. Unpack it first.") from error
        files = list(Path(scratch).iterdir())
        try:
            if len(files) == 1 and files[0].is_file():
                table = read_file(files[0], options)
            else:
                table = read_folder(Path(scratch), options)
        except InputError as error:
            raise type(error)(str(error).replace(scratch, str(path))) from None
    for reading in table.readings:
        reading.source = reading.source.replace(scratch, str(path))
    return table
