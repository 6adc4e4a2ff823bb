"""Splits delimited text into cells, having worked out its delimiter and quoting."""

import collections
import csv
import itertools
import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from reed_jax.errors import InputError
from reed_jax.io.cells import BATCH, ROW, Cells, cells_of
from reed_jax.io.headers import names_a_triple
from reed_jax.io.text import MAX_LINE, check_lengths
from reed_jax.io.triple_table import TEXT, Reading
from reed_jax.options.data import ReadOptions

_DELIMITERS = {"tab": "\t", "comma": ",", "semicolon": ";", "pipe": "|", "space": " "}
_NAMES = {character: name for name, character in _DELIMITERS.items()}
_SAMPLE_LINES, _SAMPLE_CHARACTERS = 500, 2**16
_QUOTED = r'"(?:[^"]|"")*+"'


def read_delimited(lines: list[str], reading: Reading, options: ReadOptions) -> Cells:
    check_lengths(lines, reading)
    marked = [i for i in (0, len(lines) - 1) if lines and re.fullmatch(r"```\w*\s*", lines[i])]
    for i in marked:  # a language model's code fence
        lines[i] = "\n"
    filled = (line.rstrip("\r\n") for line in lines if line.strip())
    sample = list(itertools.islice(filled, _SAMPLE_LINES))
    delimiter = _given_delimiter(options.delimiter) or _guess_delimiter(sample, reading)
    all_quoted = any(line.count(f'"{delimiter}"') >= 2 for line in sample)
    quotes = options.quotes
    if quotes is None:
        quotes = _guess_quotes(_from_first_quote(lines), delimiter, all_quoted, reading)
    padded = options.trim
    if padded is None:
        padded = not (quotes and all_quoted) and _is_padded(sample, delimiter)
        if padded:
            reading.notes.append("Removed the spaces that pad its cells; --no-trim keeps them.")
    reading.how |= {"delimiter": _NAMES.get(delimiter, delimiter), "quotes": quotes, "trim": padded}
    if not quotes:
        return _plain_cells(lines, delimiter)
    deliberate = all_quoted or bool(options.quotes)
    return cells_of(_quoted_rows(lines, delimiter, padded, deliberate, reading))


def _given_delimiter(word: str | None) -> str | None:
    if word is None:
        return None
    delimiter = _DELIMITERS.get(word.lower(), word.replace("\\t", "\t"))
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise InputError(
            f"--delimiter cannot be {word!r}. Give one character, or {', '.join(_DELIMITERS)}."
        )
    return delimiter


def _roughly_split(sample: list[str], delimiter: str) -> list[list[str]]:
    """Each line on its own, with delimiters inside quoted cells masked."""
    quoted = re.compile(rf"(?<![^\s,;|]){_QUOTED}(?![^\s,;|])")
    masked = (quoted.sub(lambda m: re.sub(r"\W", "_", m[0]), line) for line in sample)
    return [line.split(None if delimiter == " " else delimiter) for line in masked]


def _guess_delimiter(sample: list[str], reading: Reading) -> str:
    """The one that reveals a header, or else the one that gives most lines the same 3+ cells.

    Failing that it is an edge list's, which most lines have.
    """
    sample = [line for line in sample if not line.startswith(("# ", "% "))] or sample
    rows = {d: _roughly_split(sample, d) for d in _NAMES}
    if 2 * sum(len(row) >= 3 for row in rows["\t"]) > len(sample):
        return "\t"
    marks = [d for d in _NAMES if d != " "]
    for delimiter in marks:
        if any(map(names_a_triple, rows[delimiter][:20])):
            return delimiter
    agreeing = {}
    for delimiter, split in rows.items():
        widths = collections.Counter(len(row) for row in split if len(row) >= 3)
        agreeing[delimiter] = max(widths.values(), default=0)
    present = {d: sum(len(row) > 1 for row in rows[d]) for d in marks}
    mixed = all(len(row) == 3 for row in rows[" "]) and 0 < present["\t"] < len(sample)
    if mixed or agreeing[" "] > max(present.values()):
        return " "
    if 2 * max(agreeing[d] for d in marks) < len(sample):
        commonest = max(marks, key=present.__getitem__)
        return commonest if 2 * present[commonest] >= len(sample) else " "
    best, second = sorted(marks, key=lambda d: (agreeing[d], present[d]), reverse=True)[:2]
    if agreeing[best] == agreeing[second] > 0 and best != "\t":
        raise InputError(
            f"{reading.source}: both {_NAMES[best]} and {_NAMES[second]} divide its lines into"
            " triples. Choose one with --delimiter."
        )
    return best


def _from_first_quote(lines: list[str]) -> str:
    """Some whole lines, from the first that holds a double quote."""
    first = next((i for i, line in enumerate(lines) if '"' in line), len(lines))
    text = "".join(lines[first : first + _SAMPLE_CHARACTERS // 4])
    return text[: text.find("\n", _SAMPLE_CHARACTERS) + 1 or None]


def _guess_quotes(sample: str, delimiter: str, all_quoted: bool, reading: Reading) -> bool:
    """CSV always has quoting. Other files have it if their quotes are well formed and needed."""
    if not sample or delimiter in ",;":
        return bool(sample)
    inside = rf"[^\r\n{re.escape(delimiter)}]"
    cell = re.compile(rf"(?<!{inside}){_QUOTED}(?!{inside})")
    quoted = cell.findall(sample)
    needs = re.compile(rf'[",;\r\n{re.escape(delimiter)}]')
    needed = all_quoted or any(needs.search(text[1:-1]) or text == '""' for text in quoted)
    if needed and '"' not in cell.sub("", sample):
        return True
    if quoted:
        reading.notes.append(f"Kept the quotes in names like {quoted[0]}; --quotes removes them.")
    return False


def _is_padded(sample: list[str], delimiter: str) -> bool:
    """Spaces at nearly every delimiter, line start or line end are layout, not parts of names."""
    worded = [line for line in sample if any(map(str.isalnum, line))]  # a rule is never padded
    rows = [row for row in _roughly_split(worded, delimiter) if len(row) >= 2]
    rows = rows[1:] or rows  # a header may be typed differently

    def spaced(left: str, right: str) -> bool:
        return left[-1:].isspace() or right[:1].isspace()

    around = sum(all(itertools.starmap(spaced, itertools.pairwise(row[:3]))) for row in rows)
    before = sum(spaced("", row[0]) for row in rows)
    after = sum(spaced(row[-1], "") for row in rows)
    return around > 0.8 * len(rows) or max(before, after) > max(0.8 * len(rows), 1)


def _plain_cells(lines: list[str], delimiter: str) -> Cells:
    """Without quoting a line is a row, and Arrow can split many at once."""

    def split(batch: pa.Array) -> pa.Array:
        if delimiter == " ":
            return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(batch))
        return pc.split_pattern(pc.ascii_rtrim(batch, "\r\n"), delimiter)

    chunks = [split(pa.array(lines[i : i + BATCH], TEXT)) for i in range(0, len(lines), BATCH)]
    return Cells(pa.chunked_array(chunks, ROW), np.arange(1, len(lines) + 1))


def _quoted_rows(
    lines: Iterable[str], delimiter: str, padded: bool, deliberate: bool, reading: Reading
) -> Iterator[tuple[int, list[str]]]:
    """If quotes are not `deliberate`, two stray ones must not swallow the rows between them."""
    if padded:  # csv allows spaces before an opening quote, but not after a closing one
        closing = re.compile(rf"({_QUOTED})(?: +(?=[\r\n{re.escape(delimiter)}]|$))?")
        lines = (closing.sub(r"\1", text) for text in lines)
    skip = padded or delimiter == " "
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=skip, strict=True)
    usual_limit = csv.field_size_limit(MAX_LINE)
    line = 1
    try:
        for cells in reader:
            breaks = reader.line_num - line
            if breaks and not deliberate and _spans_rows(cells, delimiter, breaks):
                raise InputError(
                    f"{reading.at(line)}: a quoted cell runs over {breaks + 1} lines that look like"
                    " rows. Give --no-quotes if quotes belong to the names, or --quotes if it is"
                    " one cell."
                )
            yield line, cells
            line += breaks + 1
    except csv.Error as error:
        raise InputError(
            f"{reading.at(line)}: a double quote is unmatched or misplaced ({error}). Correct it"
            " or, if quotes belong to the names, give --no-quotes."
        ) from error
    finally:
        csv.field_size_limit(usual_limit)


def _spans_rows(cells: list[str], delimiter: str, breaks: int) -> bool:
    return "".join(cells).count(delimiter) >= max(len(cells) - 1, 2) * breaks
