"""Turns a file into text: unpacks it, finds its encoding and holds it to the limits."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from reed_jax.errors import InputError
from reed_jax.io import limits
from reed_jax.io.triple_table import Reading

_PACKERS: dict[str, tuple[bytes, Callable[..., Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9]1AY&SY", bz2.open),
    "xz": (rb"\xfd7zXZ", lzma.open),
}
_MARKS = {
    "utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE),
    "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE),
    "utf-8": (codecs.BOM_UTF8,),
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_DECODED = re.compile("[^\x00-\x7f\udc80-\udcff]")


def count_lines(text: str) -> int:
    ends = text.count("\n")
    return ends + text.count("\r") - text.count("\r\n") if "\r" in text else ends


class Text:
    """A text file that has been checked from end to end, and can be read again in blocks."""

    SAMPLE = 2**16

    def __init__(self, path: Path, reading: Reading, encoding: str | None, skip: int = 0) -> None:
        self._path, self._reading, self.skipped = path, reading, skip
        self._opener: Callable[..., Any] | None = None
        with path.open("rb") as file:
            magic = file.read(10)
        for name, (pattern, opener) in _PACKERS.items():
            if re.match(pattern, magic):
                self._opener, reading.how["compression"] = opener, name
        marked = _checked_encoding(encoding) if encoding else self._marked_encoding()
        self._encoding = marked or "utf-8"
        self.start = ""  # the first lines that are not blank
        self.quoted = ""  # some lines, from the first that holds a double quote
        self._survey(may_guess=marked is None)
        reading.how["encoding"] = self._encoding

    @contextlib.contextmanager
    def _bytes(self) -> Iterator[tuple[Any, Any]]:
        """The file as it is stored, and unpacked."""
        try:
            with self._path.open("rb") as packed:
                yield packed, self._opener(packed) if self._opener else packed
        except (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile) as error:
            raise InputError(f"{self._path} is damaged or cut short. Copy it again.") from error
        except UnicodeError as error:
            raise InputError(
                f"{self._path} is not valid {self._encoding}. Name its encoding with --encoding."
            ) from error

    def _marked_encoding(self) -> str | None:
        """By the byte-order mark or, for UTF-16 without one, by where the zero bytes are."""
        with self._bytes() as (_, file):
            start = file.read(4096)
        for name, marks in _MARKS.items():
            if start.startswith(marks):
                return name
        even, odd = start[::2].count(0), start[1::2].count(0)
        if max(even, odd) > 4 * min(even, odd) + len(start) // 40:
            return "utf-16-be" if even > odd else "utf-16-le"
        return None

    def blocks(self) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each with the number of its first line.

        A block is read up to the limit on a line and then completed, so only its last line can
        be too long.
        """
        line = 1
        with (
            self._bytes() as (packed, file),
            io.TextIOWrapper(file, self._encoding, "surrogateescape", newline="") as text,
        ):
            while block := text.read(limits.MAX_LINE):
                begun = len(block) - 1 - max(block.rfind("\n"), block.rfind("\r"))
                rest = text.readline(limits.MAX_LINE + 2)
                if begun + len(rest.rstrip("\r\n")) > limits.MAX_LINE:
                    raise InputError(
                        f"{self._reading.at(line + count_lines(block))} is longer than the limit"
                        f" of {limits.MAX_LINE:,} characters. Put each triple on its own line."
                    )
                # Files joined with `cat` have byte-order marks in the middle too.
                block = (block + rest).removeprefix("\ufeff").replace("\n\ufeff", "\n")
                if line <= self.skipped:
                    lines = io.StringIO(block, newline="").readlines()
                    count = min(self.skipped + 1 - line, len(lines))
                    line, block = line + count, "".join(lines[count:])
                yield line, block
                line += count_lines(block)
                if self._opener:
                    limits.check_unpacked(self._path, file.tell(), packed.tell())

    def lines(self) -> Iterator[str]:
        for _, block in self.blocks():
            yield from io.StringIO(block, newline="")

    def _survey(self, may_guess: bool) -> None:
        """Takes the samples, and falls back on Windows-1252 if nothing in the file is UTF-8."""
        self.start = self.quoted = ""
        bad_line, decoded = 0, False
        for line, block in self.blocks():
            if "\0" in block:
                raise InputError(
                    f"{self._reading.at(line + count_lines(block[: block.index(chr(0))]))} holds a"
                    " zero byte, so this is not text. Save it as CSV, TSV, xlsx or Parquet."
                )
            if not block.isascii():
                decoded = decoded or bool(_DECODED.search(block))
                if not bad_line and (bad := _UNDECODED.search(block)):
                    bad_line = line + count_lines(block[: bad.start()])
            if not self.start.strip():
                self.start = block
            if not self.quoted and '"' in block:
                self.quoted = block[block.rfind("\n", 0, block.index('"')) + 1 :][: self.SAMPLE]
        if bad_line and may_guess and not decoded:
            self._encoding = "cp1252"
            self._reading.notes.append(
                f"Line {bad_line} is not UTF-8, so the file was read as Windows-1252. If names look"
                " wrong, give --encoding."
            )
            self._survey(may_guess=False)
        elif bad_line:
            raise InputError(
                f"{self._reading.at(bad_line)} is not valid {self._encoding}. Save the whole file"
                " as UTF-8, or name its encoding with --encoding."
            )


def _checked_encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError) as error:
        raise InputError(
            f"--encoding does not know {name!r}. Try utf-8, utf-16, cp1252 or shift_jis."
        ) from error
    return codecs.lookup(name).name
