"""Turns a file into text, within limits that stop a wrong or hostile one filling the memory."""

import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from xopen import xopen

from reed_jax.errors import InputError
from reed_jax.io.triple_table import RDF_FORMATS, Reading

MAX_LINE = 1_000_000  # characters
MAX_UNPACKED = 16 * 2**30  # bytes
# Triples pack about 5 to 30 times. Small files may pack better, so they get an allowance.
MAX_RATIO = 200
ALLOWANCE = 256 * 2**20
# Tried in turn, unless a byte-order mark settles it. Any bytes are Latin-1: it ends the search.
_ENCODINGS = ["utf-8", "windows-1252", "latin-1"]
_ACCENTED = re.compile(rb"\w{0,20}[\x80-\xff][\w\x80-\xff]{0,20}")
_PACKERS = {b"\x1f\x8b": "gzip", b"BZ": "bzip2", b"\xfd7": "xz"}


def check_unpacked(source: object, unpacked: int, packed: int) -> None:
    limit = min(MAX_UNPACKED, max(ALLOWANCE, MAX_RATIO * packed))
    if unpacked > limit:
        raise InputError(
            f"{source} unpacks to more than {limit / 2**20:,.0f} MiB, the limit for a file of its"
            " size. If it really holds triples, unpack it or divide it first."
        )


def within_limits(
    rows: Iterable[tuple[int, list[str]]], reading: Reading
) -> Iterator[tuple[int, list[str]]]:
    """For formats whose rows are not lines, and which can spell a long name in a few bytes."""
    total, packed = 0, Path(reading.source).stat().st_size
    for line, cells in rows:
        size = sum(map(len, cells)) + len(cells)
        total += size
        if size > MAX_LINE:
            raise _too_long(line, reading)
        if total > ALLOWANCE:
            check_unpacked(reading.source, total, packed)
        yield line, cells


def _too_long(line: int, reading: Reading) -> InputError:
    return InputError(
        f"{reading.at(line)} is longer than the limit of {MAX_LINE:,} characters. Shorten it, or"
        " give each triple a row of its own."
    )


def read_lines(path: Path, reading: Reading, encoding: str | None, skip: int = 0) -> list[str]:
    """Each line with its end. The first `skip` are blank, so that the others keep their numbers."""
    from bs4 import UnicodeDammit

    content = _unpacked(path, reading)
    if encoding is None:
        decoded = UnicodeDammit(content or b"\n", user_encodings=_ENCODINGS)
        content, encoding = decoded.detector.markup, decoded.original_encoding
        del decoded  # it holds a second copy of the file
        if encoding == _ENCODINGS[-1]:
            raise InputError(
                f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8, or name its"
                " encoding with --encoding."
            )
        if encoding == "windows-1252" and (word := _ACCENTED.search(content)):
            reading.notes.append(
                f"Read as Windows-1252, which gives {word[0].decode(encoding)!r}. If that is wrong,"
                " give --encoding, or save the whole file as UTF-8."
            )
    reading.how["encoding"] = encoding
    try:
        lines = io.TextIOWrapper(io.BytesIO(content), encoding, newline="").readlines()
    except LookupError as error:
        raise InputError(f"--encoding does not know {encoding!r}. Try utf-8 or cp1252.") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not valid {encoding}. Correct --encoding.") from error
    zeros = [n for n, line in enumerate(lines, 1) if "\0" in line] if b"\0" in content else []
    if zeros and reading.format not in RDF_FORMATS:  # RDF allows one in a literal
        raise InputError(
            f"{path}, line {zeros[0]} holds a zero byte, so this is not text. Save it as CSV, TSV,"
            " xlsx or Parquet; or give --encoding utf-16-le if it is UTF-16 without a mark."
        )
    lines[:skip] = ["\n"] * len(lines[:skip])
    if not content.isascii():  # files joined with `cat` have byte-order marks in the middle too
        lines = [line.removeprefix("\ufeff") for line in lines]
    return lines


def check_lengths(lines: list[str], reading: Reading) -> None:
    if max(map(len, lines), default=0) > MAX_LINE:
        for number, line in enumerate(lines, 1):
            if len(line.rstrip("\r\n")) > MAX_LINE:
                raise _too_long(number, reading)


def _unpacked(path: Path, reading: Reading) -> bytes:
    packed, content = path.read_bytes(), io.BytesIO()
    try:
        with xopen(source := io.BytesIO(packed), "rb", threads=0) as file:
            if file is source:
                return packed
            while content.write(file.read(2**20)):
                check_unpacked(path, content.tell(), len(packed))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each kind of compression has its own
        raise InputError(f"{path} is damaged or cut short. Copy it again.") from error
    reading.how["compression"] = _PACKERS.get(packed[:2], "zstd")
    return content.getvalue()
