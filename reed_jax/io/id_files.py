"""Folders whose triples are ids, and the files that give each id its name and its features."""

import dataclasses
import pickletools
import re
import zipfile
import zlib
from pathlib import Path

import numpy as np

from reed_jax.errors import InputError
from reed_jax.io.text import check_unpacked, read_lines
from reed_jax.io.triple_table import ROLES, Reading, TripleTable
from reed_jax.options.data import ReadOptions
from reed_jax.records import Vocabulary

NAME_THEN_ID = ("entity2id.txt", "relation2id.txt")
LIBKGE = ("entity_ids.del", "relation_ids.del")  # id, then name
NUMBER = re.compile(r"-?[0-9]{1,18}")
_STORAGES = {"torch HalfStorage": "<f2", "torch FloatStorage": "<f4", "torch DoubleStorage": "<f8"}
_INTEGERS = ("BININT", "BININT1", "BININT2", "LONG1")


def check_count(path: Path, stated: int, found: int) -> None:
    if stated != found:
        raise InputError(
            f"{path}, line 1: the count is {stated}, but {found} rows follow. The file may be cut"
            " short; if it is whole, correct the count."
        )


def read_names(path: Path, options: ReadOptions) -> tuple[str, ...]:
    """Lines of name and id, in any order, perhaps after a count."""
    form = "id, tab, name" if path.name in LIBKGE else "name, tab, id"
    if not path.exists():
        raise InputError(f"{path} is missing. Triples of ids need it: lines of {form}.")
    reading = Reading(str(path))
    numbered = enumerate(read_lines(path, reading, options.encoding), 1)
    lines = [(number, line.rstrip()) for number, line in numbered if line.strip()]
    if lines and NUMBER.fullmatch(lines[0][1]):
        check_count(path, int(lines.pop(0)[1]), len(lines))
    names: dict[int, str] = {}
    seen = set()
    for number, line in lines:
        name, _, text = line.rpartition("\t" if "\t" in line else " ")
        if path.name in LIBKGE:
            text, _, name = line.partition("\t")
        if not name or not NUMBER.fullmatch(text.strip()):
            raise InputError(f"{reading.at(number)}: expected {form}, but found {line!r}.")
        if name in seen or int(text) in names or not 0 <= int(text) < len(lines):
            raise InputError(
                f"{reading.at(number)}: {name!r} has id {text}, but each name and each id from 0"
                f" to {len(lines) - 1} must occur exactly once."
            )
        seen.add(name)
        names[int(text)] = name
    return tuple(names[i] for i in range(len(names)))


def as_ids(table: TripleTable, vocabulary: Vocabulary, files: tuple[str, str]) -> TripleTable:
    """Takes the cells as ids, and rejects those that a JAX gather would silently clamp."""
    numbers = [
        np.array([int(name) if NUMBER.fullmatch(name.strip()) else -1 for name in names], np.int64)
        for names in table.vocabulary
    ]
    ids = np.stack([numbers[i % 2][table.triples[:, i]] for i in range(3)], axis=1)
    sizes = [len(vocabulary[i % 2]) for i in range(3)]
    wrong = np.argwhere((ids < 0) | (ids >= np.array(sizes)))
    if wrong.size:
        row, i = wrong[0]
        raise InputError(
            f"{table.where(row)}: the {ROLES[i]} id {table.names(row)[i]!r} is out of range;"
            f" {files[i % 2]} has ids 0 to {sizes[i] - 1}. Correct the id or add it there, or"
            " give the order of the columns with --columns."
        )
    return dataclasses.replace(table, vocabulary=vocabulary, triples=ids.astype(np.int32))


def _read_tensor(path: Path) -> np.ndarray:
    """`torch.save` writes a zip of raw storage and a pickle, which is disassembled, never run.

    The integers of one matrix's pickle are: storage size, offset, two sizes and two strides.
    """
    with zipfile.ZipFile(path) as archive:
        check_unpacked(path, sum(e.file_size for e in archive.infolist()), path.stat().st_size)
        (pickled,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
        (stored,) = (name for name in archive.namelist() if name.split("/")[-2:-1] == ["data"])
        steps = [(code.name, value) for code, value, _ in pickletools.genops(archive.read(pickled))]
        (dtype,) = (np.dtype(_STORAGES[value]) for _, value in steps if value in _STORAGES)
        storage = archive.read(stored)
    numbers = [value for code, value in steps if code in _INTEGERS and isinstance(value, int)]
    _, offset, rows, width, *strides = numbers
    if rows * width * dtype.itemsize > len(storage):
        raise ValueError("the matrix is larger than its storage")
    in_bytes = [stride * dtype.itemsize for stride in strides]
    return np.ndarray((rows, width), dtype, storage, offset * dtype.itemsize, in_bytes)


def read_features(path: Path, rows: int, meaning: str) -> np.ndarray:
    """float32 [rows, width]. `meaning` says what the rows stand for."""
    try:
        matrix = _read_tensor(path) if path.suffix == ".pt" else np.load(path, mmap_mode="r")
        matrix = np.array(matrix, np.float32, order="C")
    except (ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path} is not one matrix of numbers. Save the matrix with numpy.save."
        ) from error
    if matrix.ndim != 2 or len(matrix) != rows or not matrix.size:
        raise InputError(f"{path} has shape {matrix.shape}, but needs {rows} rows: {meaning}.")
    bad = np.flatnonzero(~np.isfinite(matrix).all(axis=1))
    if bad.size:
        raise InputError(f"{path} has a value that is not finite for id {bad[0]}. Replace it.")
    return matrix
