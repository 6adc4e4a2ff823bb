"""Which files of a folder hold triples, and which split each belongs to."""

import itertools
import re
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from reed_jax.errors import InputError
from reed_jax.io.triple_table import SPLIT_WORDS

_SPLIT = rf"(?P<split>{'|'.join(SPLIT_WORDS)})"
_PACKED = r"(?:\.(?:gz|bz2|xz|zst))?"
_TABLE = rf"\.(?:txt|tsv|csv|tab|xlsx|parquet|nt|nq|ttl|jsonl|ndjson|del){_PACKED}"
_SPLIT_FILE = re.compile(
    rf"(?:.*[_.-])??{_SPLIT}(?P<openke>2id)?"
    r"(?:[_.-](?:(?P<false>neg|negatives?)|pos|positives?|triples))?"
    r"(?:-(?P<shard>[0-9]+)-of-(?P<shards>[0-9]+)(?:-[0-9a-f]+)?)?"
    rf"(?:{_TABLE}|{_PACKED})",
    re.IGNORECASE,
)
_SPLIT_FOLDER = re.compile(rf"(?:split=)?{_SPLIT}(?:\.parquet)?", re.IGNORECASE)
# What Spark, Arrow and the Hugging Face Hub call the pieces of one table.
_PART = re.compile(
    rf"part[-.].*(?:{_TABLE}|\.json{_PACKED})|(?:data[-_]|[0-9a-f]{{32}}-)?[0-9]+\.parquet"
)
_SECOND_CHOICE = re.compile(r"\.(?:del|jsonl|ndjson|nq|zst)\b", re.IGNORECASE)
_EDGES = re.compile(rf"(?:.*[_.-])?edges{_TABLE}", re.IGNORECASE)  # KGX; its nodes are not needed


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
