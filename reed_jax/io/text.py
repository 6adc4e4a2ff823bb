"""Turns a file into numbered lines of text, within the limits."""

import bz2
import gzip
import io
import json
import lzma
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
from xopen import xopen

from reed_jax.errors import InputError
from reed_jax.io import limits
from reed_jax.io.triple_table import Reading

_PACKERS = {gzip.GzipFile: "gzip", bz2.BZ2File: "bzip2", lzma.LZMAFile: "xz"}


class Passage(NamedTuple):
    """A run of whole lines."""

    first_line: int
    text: str


def read_text(path: Path, reading: Reading, encoding: str | None, skip: int = 0) -> list[Passage]:
    """The file after its first `skip` lines."""
    content = _unpacked(path, reading)
    reading.how["encoding"] = chosen = encoding or _encoding(content)
    try:
        text = io.TextIOWrapper(io.BytesIO(content), chosen, newline="")
        passages = list(_passages(text, reading, skip))
    except LookupError as error:
        raise InputError(f"--encoding does not know {chosen!r}. Try utf-8 or cp1252.") from error
    except UnicodeError as error:
        raise _undecodable(content, chosen, reading) from error
    if chosen == "cp1252" and not encoding:
        if not content.decode(errors="ignore").isascii():  # some of it is UTF-8
            raise _undecodable(content, "utf-8", reading)
        reading.notes.append("Read as Windows-1252. If names look wrong, give --encoding.")
    return passages


def _undecodable(content: bytes, encoding: str, reading: Reading) -> InputError:
    valid = content.decode(encoding, "replace").partition("\N{REPLACEMENT CHARACTER}")[0]
    return InputError(
        f"{reading.at(1 + _line_ends(valid))} is not valid {encoding}. Save the whole file as"
        " UTF-8, or name its encoding with --encoding."
    )


def _line_ends(text: str) -> int:
    ends = text.count("\n")
    return ends + text.count("\r") - text.count("\r\n") if "\r" in text else ends


def numbered_lines(passages: Iterable[Passage]) -> Iterator[tuple[int, str]]:
    for first_line, text in passages:
        yield from enumerate(io.StringIO(text, newline=""), first_line)


def _unpacked(path: Path, reading: Reading) -> bytes:
    packed = path.read_bytes()
    content = io.BytesIO()
    try:
        with xopen(source := io.BytesIO(packed), "rb", threads=0) as file:
            if file is source:
                return packed
            kinds = (name for kind, name in _PACKERS.items() if isinstance(file, kind))
            reading.how["compression"] = next(kinds, "zstd")
            while content.write(file.read(2**20)):
                limits.check_unpacked(path, content.tell(), len(packed))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each kind of compression has its own
        raise InputError(f"{path} is damaged or cut short. Copy it again.") from error
    return content.getvalue()


def _encoding(content: bytes) -> str:
    """The Unicode encoding that the first bytes show, or Windows-1252 if it is not valid UTF-8."""
    unicode = json.detect_encoding(content)
    if unicode != "utf-8":
        return unicode.removesuffix("-sig")
    # Names are not prose, so only validity may count, and not how natural a sample looks.
    match = charset_normalizer.from_bytes(
        content, steps=1, chunk_size=1, threshold=100, cp_isolation=["utf_8", "cp1252"]
    ).best()
    return "cp1252" if match and match.encoding == "cp1252" else unicode


def _passages(text: io.TextIOWrapper, reading: Reading, skip: int) -> Iterator[Passage]:
    """Each is read up to the limit on a line and then completed, so only its last can be long."""
    line = 1
    while line <= skip and text.readline():
        line += 1
    while start := text.read(limits.MAX_LINE):
        begun = len(start) - 1 - max(start.rfind("\n"), start.rfind("\r"))
        rest = text.readline(limits.MAX_LINE + 2)
        if begun + len(rest.rstrip("\r\n")) > limits.MAX_LINE:
            raise InputError(
                f"{reading.at(line + _line_ends(start))} is longer than the limit"
                f" of {limits.MAX_LINE:,} characters. Put each triple on its own line."
            )
        # Files joined with `cat` have byte-order marks in the middle too.
        whole = (start + rest).removeprefix("\ufeff").replace("\n\ufeff", "\n")
        # RDF allows a zero in a literal, and its parser refuses what is not text.
        if reading.format == "text" and (zero := whole.find("\0")) >= 0:
            raise InputError(
                f"{reading.at(line + _line_ends(whole[:zero]))} holds a zero byte, so this is not"
                " text. Save it as CSV, TSV, xlsx or Parquet, or give --encoding."
            )
        yield Passage(line, whole)
        line += _line_ends(whole)
