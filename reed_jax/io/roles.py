"""Decides what each column holds: by --columns, else by the header, else by position."""

from typing import NamedTuple

from reed_jax.errors import InputError
from reed_jax.io.cells import Cells, Row, unguarded
from reed_jax.io.header_row import TopFinder, is_index
from reed_jax.io.headers import Places, contest, pair_for, parse_columns, roles_in
from reed_jax.io.labels import Labels, few_words, is_machines
from reed_jax.io.positions import PositionFinder
from reed_jax.io.triple_table import ONLY_RELATION, ROLES, Reading
from reed_jax.options.data import ReadOptions


class Rival(NamedTuple):
    role: str
    name: str  # among the table's extras
    keep: str  # what --columns must hold to keep the column that was read
    switch: str  # and to read this one


class Layout(NamedTuple):
    columns: dict[str, int]  # by role
    extras: dict[str, int]  # the columns that ride along, by name
    rivals: list[Rival]
    width: int  # a row with more cells is a mistake
    first_line: int
    header: list[str]


def _still_open(claims: dict[str, list[int]], asked: Places, listed: int) -> dict[str, list[int]]:
    """The header's claims to the roles, and by the columns, that --columns has not settled."""
    free = {
        role: [i for i in places if i >= listed and i not in asked.values()]
        for role, places in claims.items()
    }
    return {role: places for role, places in free.items() if places and role not in asked}


class LayoutFinder:
    """Holds what the steps share. `sample` is the first rows that are not blank."""

    def __init__(
        self, cells: Cells, sample: list[Row], reading: Reading, options: ReadOptions
    ) -> None:
        self._cells = cells
        self._reading = reading
        self._reads_labels = options.reads_labels
        self._wanted = parse_columns(options.columns)
        self._labels = Labels(options.label_words, options.columns)
        finder = TopFinder(sample, reading, self._wanted, self._labels, options.header)
        self._top = finder.find()
        self._header = self._top.header
        self._rows = self._top.rows
        self._folded = [cell.strip().casefold() for cell in self._header]

    def find(self) -> Layout:
        claims, convention = contest(self._header, self._top.values, self._holds_labels)
        asked, listed = self._asked({role: places[0] for role, places in claims.items()})
        claims = _still_open(claims, asked, listed)
        places: Places = {role: claims[role][0] for role in claims}
        places |= asked
        if not places.keys() >= set(ROLES):
            places = PositionFinder(
                self._cells, self._top, places, self._wanted, self._labels, self._reading
            ).find()
        columns = {role: i for role, i in places.items() if i is not None}
        self._check_distinct(columns)
        if "relation" in claims and "label" in claims:
            self._check_relation(columns["relation"], columns["label"])
        if "relation" not in columns:
            self._reading.how["relation"] = ONLY_RELATION
        width = self._width(columns, listed)
        if not self._reads_labels:
            columns = self._without_labels(columns)
        elif "label" not in places:
            self._look_for_labels([i for i in range(listed, width) if i not in columns.values()])
        self._describe(columns, width, convention)
        extras = self._extras(columns, places, width)
        rivals = [
            Rival(role, name, self._pair(role, columns[role]), self._pair(role, i))
            for role in columns
            for name, i in extras.items()
            if i in claims.get(role, ())
        ]
        return Layout(columns, extras, rivals, width, self._top.data_line, self._header)

    def _describe(self, columns: dict[str, int], width: int, convention: str | None) -> None:
        how = self._reading.how
        in_order = sorted((i, role) for role, i in columns.items())
        how["columns"] = {role: self._name(i) for i, role in in_order}
        how["ignored_columns"] = [self._name(i) for i in range(width) if i not in columns.values()]
        if convention not in (None, "reed"):
            how["convention"] = convention

    def _fail(self, message: str) -> InputError:
        return InputError(f"{self._reading.at(self._top.first.line)}: {message}")

    def _holds_labels(self, column: int) -> bool:
        return self._labels.fill(self._rows, column)

    def _name(self, column: int) -> str | int:
        """Its name in the header, or else its number from 1."""
        return "".join(self._header[column : column + 1]).strip() or column + 1

    def _pair(self, role: str, column: int) -> str:
        return pair_for(role, column, self._header)

    def _asked(self, named: dict[str, int]) -> tuple[Places, int]:
        """The columns that --columns gives a role, and how many it lists in file order."""
        wanted = self._wanted
        places = wanted.places | {
            r: self._folded.index(n.casefold()) for r, n in wanted.names.items()
        }
        in_list = {role: roles_in(wanted.listed).get(role) for role in ROLES}
        if not wanted.listed or not named.keys() >= set(ROLES):
            return places, len(wanted.listed)
        words = [word.casefold() for word in wanted.listed]
        if list(in_list.values()) == [0, 1, 2] and set(words) <= set(self._folded):
            # The list is the header's own names, in the order of a triple.
            listed = [(role, i) for role, i in roles_in(words).items() if places.get(role) == i]
            return places | {role: self._folded.index(words[i]) for role, i in listed}, 0
        ends = {named["head"], named["tail"]}
        if in_list["relation"] is None:
            ends.add(named["relation"])
        if any(in_list[role] in ends and in_list[role] != named[role] for role in ROLES):
            raise self._fail(
                f"the header {self._header} contradicts the order in --columns. Leave the option"
                " out, or overrule the header by number, as in --columns head=3,relation=2,tail=1."
            )
        return places, len(words)

    def _check_distinct(self, columns: dict[str, int]) -> None:
        if len(set(columns.values())) < len(columns):
            raise self._fail("--columns gives one column two roles. Give each its own.")
        for role, i in columns.items():
            by_name = role not in self._wanted.places and i < len(self._header)
            if by_name and self._folded.count(self._folded[i]) > 1:
                raise self._fail(
                    f"two columns are named {self._header[i]!r}. Choose one by number, as in"
                    f" {self._wanted.advice(self._pair(role, i))}."
                )

    def _check_relation(self, relation: int, label: int) -> None:
        """Beside `type`, `label` may be the relation or its truth."""
        advice = self._wanted.advice
        if (
            self._folded[relation] == "type"
            and self._top.values(label)
            and not self._holds_labels(label)
        ):
            raise self._fail(
                f"both {self._name(relation)!r} and {self._name(label)!r} could be the relation."
                f" Give {advice(self._pair('relation', label))} or {advice('label=none')}; or, if"
                " the second says true and false in your own words, --label-words TRUE,FALSE."
            )

    def _width(self, columns: dict[str, int], listed: int) -> int:
        """The header's, or that of the columns read plus those that most rows have."""
        needed = max(1 + max(columns.values()), len(self._header), listed)
        if self._reading.format == "xlsx":  # no delimiter split a cell, so a far one is a note
            wide = self._cells.filled_from(needed).nonzero()[0]
            return max((len(self._cells.row(i).cells) for i in wide), default=needed)
        widths = sorted(len(row.cells) for row in self._rows)
        if self._header or not widths:
            return needed
        if "label" in columns or self._holds_labels(needed):
            return max(needed, widths[-1])
        return max(needed, widths[(len(widths) - 1) // 2])

    def _without_labels(self, columns: dict[str, int]) -> dict[str, int]:
        label = columns.get("label")
        if label is not None and (self._holds_labels(label) or not self._top.values(label)):
            self._reading.how["unread_labels"] = self._name(label) if self._header else "label"
        return {role: i for role, i in columns.items() if role in ROLES}

    def _look_for_labels(self, unused: list[int]) -> None:
        """False rows must not pass for facts because nothing named their column."""
        if not unused:
            return
        is_data = self._cells.filled_from(0) & (self._cells.lines >= self._top.data_line)
        columns = {}
        for i in unused:
            if self._is_index(i) or few_words(row.cell(i) for row in self._rows) is None:
                continue
            # The first rows of a sorted file have only one verdict, so all the rows count.
            cells = self._cells.column(i).filter(is_data).unique()
            title = str(self._name(i)) if self._header else ""
            if words := few_words(x for cell in cells if (x := cell.as_py()) != title or not x):
                columns[i] = (title, words)
        found = self._labels.verdicts(columns)
        if not found:
            return
        i, advice = found[0], self._wanted.advice
        names = " or ".join(repr(self._name(i)) for i in found)
        title, words = columns[i]
        choices = self._labels.choices(words, self._pair("label", i), self._pair("negated", i))
        if found[1:]:
            choices = (
                f"{advice('label=NAME')} for the one that marks the facts, or"
                f" {advice('negated=NAME')} for one that marks false triples"
            )
        whose = " by a machine, which no person may have checked" if is_machines(title) else ""
        question = (
            f"column {names} may hold labels{whose}: {sorted(words)}. Give {choices}, or"
            f" {advice('label=none')} if every row is a fact."
        )
        self._reading.how["possible_labels"] = self._name(i)
        self._reading.notes.append(f"Read no labels, but {question}")
        self._reading.open_question = question

    def _is_index(self, column: int) -> bool:
        return column == 0 and is_index(self._rows, 0)

    def _extras(self, columns: dict[str, int], places: Places, width: int) -> dict[str, int]:
        """Every other column but a nameless index, each under a name of its own."""
        fallback = dict(enumerate(self._wanted.listed)) | {i: role for role, i in places.items()}
        extras: dict[str, int] = {}
        for i in sorted(set(range(width)) - set(columns.values())):
            name = self._name(i)
            if isinstance(name, int):
                if self._is_index(i):
                    continue
                name = fallback.get(i, "").strip("_") or f"column_{i + 1}"
            name = unguarded(name)
            extras[f"{name}_{i + 1}" if name in extras else name] = i
        return extras
