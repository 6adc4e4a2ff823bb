"""Works out from a table's first rows where its triples start and what each column holds."""

import itertools
from typing import NamedTuple

from reed_jax.errors import InputError, LabelError
from reed_jax.io.cells import Row
from reed_jax.io.headers import Wanted, is_spelt_out, names_a_triple, parse_columns, roles_in
from reed_jax.io.labels import Labels
from reed_jax.io.triple_table import FALSE, ROLES, TRUE, Reading
from reed_jax.options.data import ReadOptions

_HEADER_ROWS = 50


class Layout(NamedTuple):
    columns: dict[str, int]  # by role
    width: int  # a row with more cells is a mistake
    first_line: int
    header: list[str]


def _cell(row: Row, column: int) -> str:
    return row.cells[column].strip() if column < len(row.cells) else ""


def _filled(row: Row) -> list[str]:
    return [cell.strip() for cell in row.cells if cell.strip()]


def _recurs(row: Row, others: list[Row]) -> bool:
    """Data shares names with other rows; titles and headers do not."""
    names = {name for name in _filled(row) if not name.isdecimal()}
    return any(not names.isdisjoint(_filled(other)) for other in others if other.cells != row.cells)


def _is_index(rows: list[Row], column: int) -> bool:
    """Row numbers count up by one or, if all else is words, are at least distinct."""
    cells = [_cell(row, column) for row in rows]
    if not all(cell.isdecimal() and len(cell) < 19 for cell in cells):
        return False
    if len(rows) > 1 and all(int(b) == int(a) + 1 for a, b in itertools.pairwise(cells)):
        return True
    words = not any(_cell(row, column + 2).isdecimal() for row in rows)
    return words and len(set(cells)) == len(cells)


class LayoutFinder:
    """Holds what the steps share. `sample` is the first rows that are not blank."""

    def __init__(self, sample: list[Row], reading: Reading, options: ReadOptions) -> None:
        self._sample, self._reading, self._header_option = sample, reading, options.header
        self._wanted: Wanted = parse_columns(options.columns)
        self._labels = Labels(options.label_words)

    def find(self) -> Layout:
        start = self._named_header()
        has_header = start is not None
        if start is None:
            start = self._after_title()
            has_header = self._is_unknown_header(self._sample[start:])
        header = self._sample[start] if has_header else None
        rows = self._sample[start + has_header :]
        if start:
            title = " ".join(_filled(self._sample[0]))[:60]
            lines = "a line" if start == 1 else f"{start} lines"
            self._reading.notes.append(f"Skipped {lines} of title, starting {title!r}.")
        cells = [] if header is None else header.cells
        if header and rows and _has_row_names(header, rows):
            cells = ["", *cells]
        columns = self._columns(cells, header or rows[0], rows)
        width = self._width(columns, cells, rows)
        self._describe(columns, cells, rows, width)
        self._reading.how["header_line"] = header.line if header else None
        return Layout(columns, width, header.line + 1 if header else rows[0].line, cells)

    def _fail(self, row: Row, message: str) -> InputError:
        return InputError(f"{self._reading.at(row.line)}: {message}")

    def _named_header(self) -> int | None:
        """The place of a row with known column names, or with those that --columns gives."""
        names = {name.casefold() for name in self._wanted.names.values()}
        for i, row in enumerate(
            [] if self._header_option is False else self._sample[:_HEADER_ROWS]
        ):
            cells = {cell.casefold() for cell in _filled(row)}
            if cells >= names if names else names_a_triple(row.cells) and self._is_header(i):
                return i
        if names:
            first = max(self._sample[:_HEADER_ROWS], key=lambda row: len(_filled(row)))
            raise self._fail(
                first,
                f"--columns asks for {list(self._wanted.names.values())}, but no header has them"
                f" all. This row is {first.cells}. Use its names, or numbers as in head=1.",
            )
        return None

    def _is_header(self, place: int) -> bool:
        """Whether a row of header words is a header, rather than a triple that has such names."""
        if self._header_option:
            return True
        row, above = self._sample[place], self._sample[:place]
        words = [_cell(row, i) for role, i in roles_in(row.cells).items() if role in ROLES]
        others = [other for other in self._sample if other.cells != row.cells]
        used = {name for other in others for name in _filled(other)}
        in_use = 0 if all(map(is_spelt_out, words)) else len(used.intersection(words))
        if in_use > 1:
            return False
        if in_use or any(len(_filled(r)) >= 3 and _recurs(r, others) for r in above):
            raise self._fail(
                row, f"{row.cells} could be a header or a triple. Give --header or --no-header."
            )
        return True

    def _after_title(self) -> int:
        """A title is lines of one cell, or lines of two that a blank line sets apart."""
        rows = self._sample
        start = next((i for i, row in enumerate(rows) if len(_filled(row)) >= 3), 0)
        title = rows[:start]
        if not title or self._reading.format == "rows":
            return 0
        apart = rows[start].line > title[-1].line + 1
        if not all(len(_filled(r)) == 1 or apart or r.cells[0].startswith("#") for r in title):
            return 0
        counted = len(title) == 1 and _filled(title[0])[0].isdecimal()
        if counted and not self._wanted.places and "".join(_filled(rows[start])).isdecimal():
            raise self._fail(
                title[0],
                "a count above ids looks like OpenKE's layout, whose order is head, tail, relation."
                " Give the folder, or --columns head,tail,relation.",
            )
        return start

    def _is_unknown_header(self, rows: list[Row]) -> bool:
        """Decides on a first row that does not name all three columns in known words."""
        if self._header_option is not None:
            return self._header_option
        first, rest = rows[0], rows[1:]
        if len(_filled(first)) < 3 or not rest or _recurs(first, rest):
            return False
        named = [i for i in roles_in(first.cells).values() if is_spelt_out(first.cells[i])]
        last = len(first.cells) - 1
        titles_labels = last > 2 and self._holds_labels(rest, last)
        titles_labels = titles_labels and self._labels.meaning(first.cells[last]) is None
        counts = _filled(first) == [str(i) for i in range(len(_filled(first)))]
        numeric = ["".join(_filled(row)[:3]).isdecimal() for row in rows]
        if counts and not any(numeric[1:]):  # what pandas writes for unnamed columns
            self._header_option = True
            return True
        if named or titles_labels or (not numeric[0] and all(numeric[1:])):
            if self._wanted.places and (titles_labels or len(named) > 1):
                return True
            raise self._fail(
                first,
                f"{first.cells} looks like a header, but does not say which columns are the head,"
                " relation and tail. Name them, as in --columns head=A,relation=B,tail=C; or give"
                " --header if they are in that order, or --no-header if this is a triple.",
            )
        if len(rest) >= 20 and all(_recurs(row, rows) for row in rest[:20]):
            self._reading.notes.append(
                f"Read {first.cells} as a triple, though its names are on no nearby line. If it is"
                " a header, give --header."
            )
        return False

    def _holds_labels(self, rows: list[Row], column: int) -> bool:
        """Most cells that are filled are labels; the others are reported later, by line."""
        cells = [cell for row in rows if (cell := _cell(row, column))]
        return 2 * sum(self._labels.meaning(cell) is not None for cell in cells) > len(cells)

    def _columns(self, header: list[str], first: Row, rows: list[Row]) -> dict[str, int]:
        wanted, named = self._wanted, roles_in(header)
        folded = [cell.strip().casefold() for cell in header]
        asked = wanted.places | {
            role: folded.index(n.casefold()) for role, n in wanted.names.items()
        }
        if wanted.listed and names_a_triple(header) and any(asked[r] != named[r] for r in ROLES):
            raise self._fail(
                first,
                f"the header {header} contradicts the order in --columns. Leave the option out, or"
                " overrule the header by number, as in --columns head=3,relation=2,tail=1.",
            )
        free = {r: i for r, i in named.items() if i >= wanted.listed and i not in asked.values()}
        columns = free | asked
        if not columns.keys() >= set(ROLES):
            columns = self._by_position(columns, header, first, rows)
        elif not header and "label" not in columns:
            after = max(wanted.listed, 1 + max(i for i in columns.values() if i is not None))
            columns |= {"label": after} if self._holds_labels(rows, after) else {}
        chosen = {role: i for role, i in columns.items() if i is not None}
        if len(set(chosen.values())) < len(chosen):
            raise self._fail(first, "--columns gives one column two roles. Give each its own.")
        place = chosen["relation"]
        by_name = "relation" in free.keys() - asked.keys()
        if by_name and "label" in roles_in([header[place]]) and self._holds_labels(rows, place):
            raise self._fail(
                first,
                f"no column is named relation, and {header[place]!r} holds true and false labels."
                f" Add a relation column, or give --columns relation={place + 1} if this is it.",
            )
        for role, i in chosen.items():
            if role not in wanted.places and header[i:] and folded.count(folded[i]) > 1:
                raise self._fail(
                    first,
                    f"two columns are named {header[i]!r}. Choose one by number, as in --columns"
                    f" {role}={i + 1}.",
                )
        return chosen

    def _by_position(
        self, known: dict[str, int | None], header: list[str], first: Row, rows: list[Row]
    ) -> dict[str, int | None]:
        """Head, relation, tail and perhaps a label, after an index column if there is one."""
        rows = rows or [first]
        used = sorted({i for row in rows for i, cell in enumerate(row.cells) if cell.strip()})
        if len(used) < 3:
            used = [0, 1, 2]  # the cell that is missing is reported with its line
        fourth, fifth = (i < len(used) and self._holds_labels(rows, used[i]) for i in (3, 4))
        indexed = len(used) > 3 and (fifth or not fourth) and _is_index(rows, used[0])
        used, labelled = (used[1:], fifth) if indexed else (used, fourth)
        guess: dict[str, int | None] = dict(zip(ROLES, used, strict=False))
        guess |= {"label": used[3]} if labelled else {}
        extra = [] if labelled else [i for i in used[3:] if i not in known.values()]
        # Unless most rows have it, an extra cell is a fault of its row.
        unexplained = extra and 2 * sum(bool(_cell(row, extra[0])) for row in rows) > len(rows)
        if unexplained or any(known.get(role, guess[role]) != guess[role] for role in ROLES):
            raise LabelError(
                f"{self._reading.at(first.line)}: cannot tell which of {first.cells} are the head,"
                " relation and tail. Say so, as in --columns head,relation,tail,_ (with"
                " --label-words if labels are unusual)."
            )
        if header:
            self._reading.notes.append(f"Took the columns {header} as head, relation, tail.")
        return guess | known

    def _width(self, columns: dict[str, int], header: list[str], rows: list[Row]) -> int:
        """The header's, or that of the columns read plus those that most rows have."""
        needed = max(1 + max(columns.values()), len(header), self._wanted.listed)
        widths = sorted(len(row.cells) for row in rows)
        if header or not widths:
            return needed
        return max(needed, widths[-1] if "label" in columns else widths[(len(widths) - 1) // 2])

    def _describe(
        self, columns: dict[str, int], header: list[str], rows: list[Row], width: int
    ) -> None:
        def name(i: int) -> str | int:
            return header[i].strip() if i < len(header) and header[i].strip() else i + 1

        how = self._reading.how
        ignored = [i for i in range(width) if i not in columns.values()]
        how["columns"] = {role: name(i) for role, i in sorted(columns.items(), key=lambda c: c[1])}
        how["ignored_columns"] = [name(i) for i in ignored]
        if "label" in columns or "label" in self._wanted.places:
            return
        for i in ignored:
            meanings = {self._labels.meaning(_cell(row, i)) for row in rows}
            binary = meanings >= {TRUE, FALSE} and None not in meanings
            if binary and i >= self._wanted.listed and not (i == 0 and _is_index(rows, 0)):
                how["possible_labels"] = name(i)
                self._reading.notes.append(
                    f"Column {name(i)!r} was not read as labels; --columns label={i + 1} would."
                )
                return


def _has_row_names(header: Row, rows: list[Row]) -> bool:
    """R writes a header one cell shorter than its numbered rows."""
    return max(len(row.cells) for row in rows) == len(header.cells) + 1 and _is_index(rows, 0)
