"""Works out from a table's first rows where its triples start: after any title and header."""

import itertools
import re
from typing import NamedTuple

from reed_jax.errors import InputError
from reed_jax.io.cells import Row
from reed_jax.io.headers import Wanted, is_spelt_out, names_a_triple, roles_in
from reed_jax.io.labels import Labels
from reed_jax.io.triple_table import ROLES, Reading

_HEADER_ROWS = 50
_RULE = re.compile(r"[-=+:_ ]*[-=][-=+:_ ]*")  # what a database or Markdown draws under a header


class Top(NamedTuple):
    header: list[str]  # empty if there is none
    first: Row  # the header, or else the first row of data
    rows: list[Row]  # the first rows of data
    data_line: int

    def values(self, column: int) -> set[str]:
        """A column's first cells that are filled, in lower case."""
        return {row.cell(column).casefold() for row in self.rows} - {""}


def is_index(rows: list[Row], column: int) -> bool:
    """Row numbers count up by one or, if all else is words, are at least distinct."""
    cells = [row.cell(column) for row in rows]
    if not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return False
    if len(rows) > 1 and all(int(b) == int(a) + 1 for a, b in itertools.pairwise(cells)):
        return True
    words = not any(row.cell(column + 2).isdecimal() for row in rows)
    return words and len(set(cells)) == len(cells)


def _recurs(row: Row, others: list[Row]) -> bool:
    """Data shares names with other rows; titles and headers do not."""
    names = {name for name in row.filled if not name.isdecimal()}
    return any(not names.isdisjoint(other.filled) for other in others if other.cells != row.cells)


class TopFinder(NamedTuple):
    sample: list[Row]  # the first rows that are not blank
    reading: Reading
    wanted: Wanted
    labels: Labels
    has_header: bool | None  # the option

    def find(self) -> Top:
        start = self._named_header()
        has_header = start is not None
        if start is None:
            start = self._after_title()
            has_header = self._is_unknown_header(self.sample[start:])
        if start:
            title = " ".join(self.sample[0].filled)[:60]
            lines = "a line" if start == 1 else f"{start} lines"
            self.reading.notes.append(f"Skipped {lines} of title, starting {title!r}.")
        first, *rows = self.sample[start:]
        self.reading.how["header_line"] = first.line if has_header else None
        if not has_header:
            return Top([], first, [first, *rows], first.line)
        last_line = first.line
        if rows and self.reading.format == "text" and _RULE.fullmatch("".join(rows[0].cells)):
            last_line = rows.pop(0).line
            self.reading.notes.append(f"Skipped the rule under the header, on line {last_line}.")
        # R writes a header one cell shorter than its numbered rows.
        widest = max((len(row.cells) for row in rows), default=0)
        row_names = [""] if widest == len(first.cells) + 1 and is_index(rows, 0) else []
        return Top(row_names + first.cells, first, rows, last_line + 1)

    def _fail(self, row: Row, message: str) -> InputError:
        return InputError(f"{self.reading.at(row.line)}: {message}")

    def _named_header(self) -> int | None:
        """The place of a row with known column names, or with those that --columns gives."""
        names = {name.casefold() for name in self.wanted.names.values()}
        top = self.sample[:_HEADER_ROWS]
        for i, row in enumerate([] if self.has_header is False else top):
            cells = {cell.casefold() for cell in row.filled}
            if cells >= names if names else names_a_triple(row.cells) and self._is_header(i):
                return i
        if names:
            widest = max(top, key=lambda row: len(row.filled))
            raise self._fail(
                widest,
                f"--columns asks for {list(self.wanted.names.values())}, but no header has them"
                f" all. This row is {widest.cells}. Use its names, or numbers as in head=1.",
            )
        return None

    def _is_header(self, place: int) -> bool:
        """Whether a row of header words is a header, rather than a triple that has such names."""
        if self.has_header:
            return True
        row, above = self.sample[place], self.sample[:place]
        words = [row.cell(i) for role, i in roles_in(row.cells).items() if role in ROLES]
        others = [other for other in self.sample if other.cells != row.cells]
        used = {name for other in others for name in other.filled}
        in_use = 0 if all(map(is_spelt_out, words)) else len(used.intersection(words))
        if in_use > 1:
            return False
        if in_use or any(len(r.filled) >= 3 and _recurs(r, others) for r in above):
            raise self._fail(
                row, f"{row.cells} could be a header or a triple. Give --header or --no-header."
            )
        return True

    def _after_title(self) -> int:
        """A title is lines of one cell, or lines of two that a blank line sets apart."""
        rows = self.sample
        start = next((i for i, row in enumerate(rows) if len(row.filled) >= 3), 0)
        title = rows[:start]
        if not title or self.reading.format not in ("text", "xlsx"):
            return 0
        apart = rows[start].line > title[-1].line + 1
        if not all(len(r.filled) == 1 or apart or r.cells[0].startswith("#") for r in title):
            return 0
        counted = len(title) == 1 and title[0].filled[0].isdecimal()
        if counted and not self.wanted.places and "".join(rows[start].filled).isdecimal():
            raise self._fail(
                title[0],
                "a count above ids looks like OpenKE's layout, whose order is head, tail, relation."
                " Give the folder, or --columns head,tail,relation.",
            )
        return start

    def _is_unknown_header(self, rows: list[Row]) -> bool:
        """Decides on a first row that does not name all three columns in known words."""
        if self.has_header is not None:
            return self.has_header
        first, *rest = rows
        if len(first.filled) < 3 or not rest or _recurs(first, rest):
            return False
        named = [i for i in roles_in(first.cells).values() if is_spelt_out(first.cells[i])]
        last = len(first.cells) - 1
        titles_labels = last > 2 and self.labels.fill(rest, last)
        titles_labels = titles_labels and self.labels.meaning(first.cells[last]) is None
        counts = first.filled == [str(i) for i in range(len(first.filled))]
        numeric = ["".join(row.filled[:3]).isdecimal() for row in rows]
        if counts and not any(numeric[1:]):  # what pandas writes for unnamed columns
            return True
        if named or titles_labels or (not numeric[0] and all(numeric[1:])):
            if self.wanted.places and (titles_labels or len(named) > 1):
                return True
            raise self._fail(
                first,
                f"{first.cells} looks like a header, but does not say which columns are the head,"
                " relation and tail. Name them, as in --columns head=A,relation=B,tail=C; or give"
                " --header if they are in that order, or --no-header if this is a triple.",
            )
        if len(rest) >= 20 and all(_recurs(row, rows) for row in rest[:20]):
            self.reading.notes.append(
                f"Read {first.cells} as a triple, though its names are on no nearby line. If it is"
                " a header, give --header."
            )
        return False
