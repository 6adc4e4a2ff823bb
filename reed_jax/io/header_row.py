"""Works out from a table's first rows where its triples start: after any title and header."""

import collections
import itertools
import re
import statistics
from typing import NamedTuple

from reed_jax.errors import InputError
from reed_jax.io.cells import Row
from reed_jax.io.headers import MEASURE, NUMBER, Wanted, is_spelt_out, names_a_triple, roles_in
from reed_jax.io.labels import Labels
from reed_jax.io.triple_table import ROLES, Reading

_HEADER_ROWS = 50
_TITLE = re.compile(r"[#?]? ?[^\W\d](?:[^\d/:]|(?<!\d)\d(?!\d)){0,40}")  # unlike Q42 or /m/0k
_RULE = re.compile(r"[-=+:_ ]*[-=][-=+:_ ]*")  # what a database or Markdown draws under a header


class Top(NamedTuple):
    header: list[str]  # empty if there is none
    first: Row  # the header, or else the first row of data
    rows: list[Row]  # the first rows of data
    data_line: int
    is_guess: bool = False  # the header is in unknown words, and nobody said that there is one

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


def _counts(row: Row) -> bool:
    """What pandas writes for unnamed columns."""
    return row.filled == [str(i) for i in range(len(row.filled))]


def _shape(name: str) -> str:
    """How a name starts: Q42 is A9, and "New York" is "Aa "."""
    kinds = (
        "9" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in name
    )
    return "".join(kind for kind, _ in itertools.islice(itertools.groupby(kinds), 3))


def _chance_of(row: Row, others: list[Row]) -> float:
    """About how likely a row of data is to have only names, or shapes of names, that are new.

    In each column that is the share of the other rows whose name or shape occurs once.
    """
    chance = 1.0
    for i in range(len(row.cells)):
        cells = [cell for other in others if (cell := other.cell(i))]
        shapes = collections.Counter(map(_shape, cells))
        counts = collections.Counter(cells) if _shape(row.cell(i)) in shapes else shapes
        chance *= (list(counts.values()).count(1) + 1) / (len(cells) + 1)
    return chance


class TopFinder(NamedTuple):
    sample: list[Row]  # the first rows that are not blank
    reading: Reading
    wanted: Wanted
    labels: Labels
    has_header: bool | None  # the option

    def find(self) -> Top:
        start = self._named_header()
        has_header, is_guess = start is not None, False
        if start is None:
            start = self._after_title()
            has_header = self._is_unknown_header(self.sample[start:])
            is_guess = self.has_header is None and not _counts(self.sample[start])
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
        return Top(row_names + first.cells, first, rows, last_line + 1, is_guess)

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
        """A title is comments, lines of one cell, or lines of two that a blank line sets apart."""
        rows = self.sample
        usual = statistics.median_high(len(row.filled) for row in rows)

        def is_comment(row: Row) -> bool:
            is_unlike = len(row.filled) != usual or self.reading.how.get("delimiter") == "space"
            return is_unlike and row.cells[0].split(" ")[0] in ("#", "%")

        least = 2 if usual == 2 else 3
        starts = (i for i, r in enumerate(rows) if len(r.filled) >= least and not is_comment(r))
        start = next(starts, 0)
        title = rows[:start]
        if not title or self.reading.format not in ("text", "xlsx"):
            return 0
        apart = rows[start].line > title[-1].line + 1
        if not all(len(r.filled) == 1 or apart or r.cells[0].startswith(("#", "%")) for r in title):
            return 0
        counted = len(title) == 1 and title[0].filled[0].isdecimal()
        if (
            counted
            and least == 3
            and not self.wanted.places
            and "".join(rows[start].filled).isdecimal()
        ):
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
        first, rest = rows[0], [row for row in rows if row.cells != rows[0].cells]
        if len(first.filled) < 2 or _recurs(first, rest) or self.reading.trusts_order:
            return False
        roles = roles_in(first.cells)
        named = [i for i in roles.values() if is_spelt_out(first.cells[i])]
        if len(named) > 1 or not rest:
            return len(named) > 1
        if _counts(first):
            return not any("".join(row.filled[:3]).isdecimal() for row in rest)
        # A title above numbers or labels. A few triples may just have numbers for tails.
        over = [i for i in range(len(first.cells)) if self._is_over_numbers(first, rest, i)]
        is_clear = len(rest) >= 5 or len(over) > 1
        if any(is_clear or i > 2 or MEASURE.search(first.cells[i]) for i in over):
            return True
        if roles.keys() >= {"head", "tail"}:
            return True
        chance = _chance_of(first, rest) if all(map(_TITLE.fullmatch, first.filled)) else 1
        if (named or chance < 0.001) and self.wanted.places.keys() >= {"head", "tail"}:
            raise self._fail(
                first, f"{first.cells} could be a header or a triple. Give --header or --no-header."
            )
        if not named and 0.001 <= chance < 0.05 and len(rest) >= 20:
            self.reading.notes.append(
                f"Read {first.cells} as a triple, though its names are on no nearby line. If it is"
                " a header, give --header."
            )
        return bool(named) or chance < 0.001

    def _is_over_numbers(self, first: Row, rest: list[Row], column: int) -> bool:
        def is_value(cell: str) -> bool:
            return bool(NUMBER.fullmatch(cell)) or (column > 2 and self.labels.is_plain(cell))

        title, cells = first.cell(column), [cell for row in rest if (cell := row.cell(column))]
        return bool(title) and not is_value(title) and sum(map(is_value, cells)) > 0.9 * len(cells)
