"""Turns a file into text, within limits that stop a wrong or hostile one filling the memory."""

import io
import json
from pathlib import Path

from xopen import xopen

from reed_jax.errors import InputError
from reed_jax.io.triple_table import Reading

MAX_LINE = 1_000_000  # characters
MAX_UNPACKED = 16 * 2**30  # bytes
# Triples pack about 5 to 30 times. Small files may pack better, so they get an allowance.
MAX_RATIO = 200
ALLOWANCE = 256 * 2**20
_PACKERS = {b"\x1f\x8b": "gzip", b"BZ": "bzip2", b"\xfd7": "xz"}


def check_unpacked(source: object, unpacked: int, packed: int) -> None:
    limit = min(MAX_UNPACKED, max(ALLOWANCE, MAX_RATIO * packed))
    if unpacked > limit:
        raise InputError(
            f"{source} unpacks to more than {limit / 2**20:,.0f} MiB, the limit for a file of its"
            " size. If it really holds triples, unpack it or divide it first."
        )


def read_lines(path: Path, reading: Reading, encoding: str | None, skip: int = 0) -> list[str]:
    """Each line with its end. The first `skip` are blank, so that the others keep their numbers."""
    content = _unpacked(path, reading)
    reading.how["encoding"] = chosen = encoding or _encoding(content)
    try:
        lines = io.TextIOWrapper(io.BytesIO(content), chosen, newline="").readlines()
    except LookupError as error:
        raise InputError(f"--encoding does not know {chosen!r}. Try utf-8 or cp1252.") from error
    except UnicodeError as error:
        valid = content.decode(chosen, "replace").partition("\N{REPLACEMENT CHARACTER}")[0]
        raise InputError(
            f"{reading.at(len(f'{valid}.'.encode().splitlines()))} is not valid {chosen}. Save the"
            " whole file as UTF-8, or name its encoding with --encoding."
        ) from error
    if chosen == "cp1252" and not encoding:
        reading.notes.append("Read as Windows-1252. If names look wrong, give --encoding.")
    lines[:skip] = ["\n"] * len(lines[:skip])
    if not content.isascii():  # files joined with `cat` have byte-order marks in the middle too
        lines = [line.removeprefix("\ufeff") for line in lines]
    if b"\0" in content or max(map(len, lines), default=0) > MAX_LINE:
        _check(lines, reading)
    return lines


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


def _encoding(content: bytes) -> str:
    """Names are not prose, so only the bytes count, and not how natural a sample looks."""
    if (marked := json.detect_encoding(content)) != "utf-8":
        return marked.removesuffix("-sig")
    even, odd = (content[i:4096:2].count(0) for i in (0, 1))  # halves of delimiters, in UTF-16
    if max(even, odd) > 4 * min(even, odd) + len(content[:4096]) // 40:
        return "utf-16-be" if even > odd else "utf-16-le"
    is_legacy = not content.isascii() and content.decode(errors="ignore").isascii()
    return "cp1252" if is_legacy else "utf-8"


def _check(lines: list[str], reading: Reading) -> None:
    for number, line in enumerate(lines, 1):
        if len(line.rstrip("\r\n")) > MAX_LINE:
            raise InputError(
                f"{reading.at(number)} is longer than the limit of {MAX_LINE:,} characters."
                " Put each triple on its own line."
            )
        if "\0" in line and reading.format == "text":  # RDF allows one in a literal
            raise InputError(
                f"{reading.at(number)} holds a zero byte, so this is not text. Save it as CSV, TSV,"
                " xlsx or Parquet, or give --encoding."
            )
