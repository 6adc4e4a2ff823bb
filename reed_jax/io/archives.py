"""Reads a zip or tar archive as the folder, or the one file, that it holds."""

import lzma
import re
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from reed_jax.errors import InputError
from reed_jax.io.folder_files import is_data_folder, is_part
from reed_jax.io.folders import read_folder
from reed_jax.io.formats import read_file
from reed_jax.io.limits import check_unpacked
from reed_jax.io.triple_table import TripleTable
from reed_jax.options.data import ReadOptions

_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")
# zipfile raises RuntimeError for a password and for an unknown compression.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError)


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
