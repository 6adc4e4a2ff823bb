"""Finds the head, relation and tail by what the columns hold, where nothing names them all.

The usual order is taken unless the content speaks against it, and so is a plain edge list.
Anything else is a question, with the likeliest answer if there is one.
"""

import itertools
import re
import statistics
from typing import NamedTuple

import numpy as np

from reed_jax.errors import InputError
from reed_jax.io.cells import Cells
from reed_jax.io.header_row import Top, is_index
from reed_jax.io.headers import DIRECTIONS, MEASURE, NUMBER, Places, Wanted, pair_for, plain
from reed_jax.io.labels import Labels
from reed_jax.io.triple_table import ROLES, TRUE, Reading

_SAMPLE_ROWS = 10_000
_MOST_COLUMNS = 40  # of which every pair is compared
_ENOUGH_ROWS = 20  # for a count of values to mean something
_MISSING = {"", "na", "n/a", "nan", "null", "none", "-"}
# A list, an object or a piece of one, or a date.
_NO_NAME = re.compile(r"""\[[\]\['"{\d].*|\{["'].*|[^{]*\}|\{\}|\d{4}-\d\d-\d\d.*""")
_DESCRIPTION = r"(?:\w*?(?:label|name|id)$|type$|description|degree|properties)"
_RELATION_TITLE = re.compile(r"rel|type|kind|pred|class|categ|mode", re.IGNORECASE)


class Column(NamedTuple):
    place: int
    title: str
    cells: list[str]  # from all over the file, since the top of a sorted one misleads
    values: set[str]
    kind: str  # names, integers, fractions, labels or other

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("integers", "fractions")

    def describes(self, other: "Column") -> bool:
        """As `itemLabel` does `item`, and `source.type` does `source.id`."""
        stem = plain(other.title).removesuffix("id")
        return bool(stem and re.match(re.escape(stem) + _DESCRIPTION, plain(self.title)))


Pair = tuple[Column, Column]


def _kind(cells: list[str], labels: Labels) -> str:
    values = set(cells) - {""}
    numbers = set(filter(NUMBER.fullmatch, values))
    filled = [cell for cell in cells if cell.casefold() not in _MISSING]
    if sum(cell in numbers for cell in filled) > 0.9 * len(filled):  # a few may be mistyped
        return "integers" if all(x.lstrip("+-").isdecimal() for x in numbers) else "fractions"
    if all(map(_NO_NAME.fullmatch, values)) or all(x.casefold() in DIRECTIONS for x in values):
        return "other"
    if statistics.median(len(value.split()) for value in values) > 6:  # sentences
        return "other"
    return "labels" if all(map(labels.is_plain, values)) else "names"


def _shared(first: Column, second: Column) -> int:
    return len(first.values & second.values)


def _is_misplaced(head: Column, relation: Column, tail: Column) -> bool:
    """Whether the content speaks against these three being a head, a relation and a tail."""
    rows, ends_share = len(head.cells), _shared(head, tail)
    heads, relations, tails = (len(column.values) for column in (head, relation, tail))
    if relation.kind in ("fractions", "other") or relation.describes(head):
        return True
    if head.kind == "fractions" and not ends_share:
        return True
    if relation.is_numeric and head.kind != tail.kind and (head.is_numeric or tail.is_numeric):
        return True  # two ids, and a word or a weight
    # The relation may be the second entity, with something lesser in one end's place.
    for end, other in ((head, tail), (tail, head)):
        if relation.is_numeric:  # small ids are shared by all, but their range tells
            is_entity = relations >= 10 and _are_alike(relation, end) and _ratio(end, other) > 2
        else:
            is_lesser = other.kind != "names" or len(other.values) < relations
            is_entity = is_lesser and _shared(relation, end) > max(3 * ends_share, 1)
        if is_entity:
            return True
    # Entities of two kinds share no names. Then only counts speak, and a relation has few values.
    if rows < _ENOUGH_ROWS or (head.kind == "names" and ends_share):
        return False
    if 2 * tails < min(heads, relations):
        return True
    if relation.is_numeric:
        return False
    is_scored = tail.is_numeric and not head.is_numeric and relations > max(heads / 2, 5)
    is_numbered = head.is_numeric and not tail.is_numeric and heads == rows < relations**2
    has_relation_first = 2 * heads < min(relations, tails) and 2 * relations > rows
    return is_scored or is_numbered or has_relation_first


def _ratio(first: Column, second: Column) -> float:
    """Of the larger column's highest id to the smaller's."""
    ids = [[float(x) for x in c.values if x.isdecimal()] for c in (first, second)]
    low, high = sorted(max(each, default=0) + 1 for each in ids)
    return high / low


def _are_alike(first: Column, second: Column) -> bool:
    fewer, more = sorted(len(column.values) for column in (first, second))
    return _ratio(first, second) < 1.2 and more < 2 * fewer


def _are_twins(first: Column, second: Column) -> bool:
    """As `protein1` and `protein2` are, or `gene_a` and `gene_b`."""
    one, two = plain(first.title), plain(second.title)
    return one[:-1] == two[:-1] != "" and one[-1] + two[-1] in ("12", "ab")


def _entity_pair(columns: list[Column]) -> Pair | None:
    """Two columns that draw on the same many names. Words win over ids, and the first of equals."""
    shared = {}
    for first, second in itertools.combinations(columns, 2):
        if first.kind != second.kind or first.kind not in ("names", "integers"):
            continue
        if _are_twins(second, first):
            first, second = second, first
        if len(first.values | second.values) > 2 and _are_twins(first, second):
            return first, second
        rows = len(first.cells)
        is_copy = 2 * sum(a == b for a, b in zip(first.cells, second.cells, strict=True)) > rows
        if not is_copy and len(first.values | second.values) ** 2 >= rows:
            shared[first.place, second.place] = _shared(first, second)
    by_place = {column.place: column for column in columns}
    pairs = [(by_place[i], by_place[j], count) for (i, j), count in shared.items() if count > 1]
    pairs = [pair for pair in pairs if pair[0].kind == "names"] or pairs
    return next(((a, b) for a, b, n in pairs if 2 * n > max(p[2] for p in pairs)), None)


def _likeliest_ends(columns: list[Column]) -> tuple[Pair | None, bool]:
    """A head and a tail, if any two columns look like them, and whether that is beyond doubt."""
    pair = _entity_pair(columns)
    if pair and (pair[0].kind == "names" or _are_twins(*pair)):
        return pair, True
    ids = [column for column in columns if column.kind == "integers"]
    names = [column for column in columns if column.kind == "names"]
    if len(names) == 2 and len(ids) < 2:  # entities of two kinds, or entities and attributes
        is_scored = any(MEASURE.search(c.title) for c in columns if c.is_numeric)
        return (names[0], names[1]), len(columns) == 2 or is_scored
    if len(ids) == 2 and len(names) < 2:
        return (ids[0], ids[1]), not names
    three = names if len(names) == 3 else [] if names else ids[:3]
    if len(three) == 3 and not _is_misplaced(*three):
        return (three[0], three[2]), False
    for relation in three[::2] if len(three) == 3 else ():
        head, tail = (column for column in three if column is not relation)
        if 2 * len(relation.values) < min(len(head.values), len(tail.values)):
            return (head, tail), False
    return pair, False


def _relation_candidates(columns: list[Column], head: Column, tail: Column) -> list[Column]:
    """The columns that could hold relations, or the one that stands out among them."""
    others = [c for c in columns if c is not head and c is not tail]
    others = [c for c in others if not c.describes(head) and not c.describes(tail)]
    has_measure = any(MEASURE.search(column.title) for column in others)

    def could_be(column: Column) -> bool:
        if column.kind == "integers":
            return bool(_RELATION_TITLE.search(column.title)) or not has_measure
        is_id = len(column.values) == len(column.cells) > 1 and (
            plain(column.title).endswith("id") or column.place < min(head.place, tail.place)
        )
        is_untitled_middle = not column.title and head.place < column.place < tail.place
        return is_untitled_middle or (column.kind == "names" and not is_id)

    found = [column for column in others if could_be(column)]
    found = [column for column in found if column.kind == "names"] or found
    found = [column for column in found if all(column.cells)] or found
    return [column for column in found if head.place < column.place < tail.place] or found


class PositionFinder:
    """`known` is the roles that the header or --columns did give."""

    def __init__(
        self, cells: Cells, top: Top, known: Places, wanted: Wanted, labels: Labels, at: Reading
    ) -> None:
        self._top, self._known, self._wanted, self._labels = top, known, wanted, labels
        self._reading = at
        self._rows = top.rows or [top.first]
        used = sorted({i for row in self._rows for i, cell in enumerate(row.cells) if cell.strip()})
        # A cell that is missing, or one too many, is a fault of its row and is reported with it.
        self._width = statistics.median_high(len(row.filled) for row in self._rows)
        self._used = used if len(used) > 1 else [0, 1, 2]
        body = cells.lines >= top.data_line
        chosen = body & (np.arange(len(body)) % (int(body.sum()) // _SAMPLE_ROWS + 1) == 0)
        rows = [row for row in cells.rows.filter(chosen).to_pylist() if row != top.header]
        rows = [row for row in rows if sum(map(bool, row)) > 1 and not row[0].startswith("# ")]
        places = {*self._used, *(i for i in known.values() if i is not None)}
        self._columns = {i: self._column(i, rows) for i in places}

    def _column(self, place: int, rows: list[list[str]]) -> Column:
        cells = [row[place].strip() if place < len(row) else "" for row in rows]
        title, values = "".join(self._top.header[place : place + 1]).strip(), set(cells) - {""}
        return Column(place, title, cells, values, _kind(cells, self._labels))

    def find(self) -> Places:
        order = self._in_order()
        if order and not self._top.is_guess and self._is_plausible(order):
            if self._top.header:
                self._reading.notes.append(f"Took the columns {self._top.header} in order.")
            return order | self._known
        ends, is_sure = self._ends()
        usual: list[Places] = (
            [{**order}] if order and not is_sure and self._is_possible(order) else []
        )
        if ends is None:
            raise self._question(usual)
        places: Places = {"head": ends[0].place, "tail": ends[1].place}
        relations, is_named = [self._known.get("relation")], self._known.keys() >= places.keys()
        if "relation" not in self._known:
            found = _relation_candidates(self._free(), *ends)
            is_clear = not is_named and any(c.kind == "names" for c in found)
            is_clear = is_clear or any(ends[0].place < c.place < ends[1].place for c in found)
            relations = [column.place for column in found] + ([] if is_clear else [None])
        if relations == [None] and is_sure:
            if not is_named:
                under = f" under the header {self._top.header}" if self._top.is_guess else ""
                self._reading.notes.append(f"Read as an edge list{under}: it has one relation.")
            return places | {"relation": None} | self._known
        if order and "label" in order:
            places["label"] = order["label"]
        answers = [places | {"relation": place} for place in relations]
        raise self._question(answers + [each for each in usual if each not in answers])

    def _in_order(self) -> dict[str, int] | None:
        """Head, relation, tail and perhaps a label, after an index column if there is one."""
        used, rows = self._used, self._top.rows
        fourth, fifth = (i < len(used) and self._labels.fill(rows, used[i]) for i in (3, 4))
        if len(used) > 3 and (fifth or not fourth) and is_index(self._rows, used[0]):
            second, third, last = (self._columns[i] for i in used[1:4])
            # Sorted ids look like an index too, but then a weight follows the tail.
            is_weight = last.kind == "fractions" or len(second.values) < len(third.values)
            if last.is_numeric and is_weight and not self._top.header:
                return None
            used, fourth = used[1:], fifth
        # Among nothing but numbers, as in ICEWS, a column of zeros may be a time or a filler.
        if fourth and len(used) > 4 and all(c.is_numeric for c in self._columns.values()):
            fourth = TRUE in map(self._labels.meaning, self._top.values(used[3]))
        if len(used) == 2 or self._width == 2:
            return None
        order = dict(zip(ROLES, used, strict=False))
        if fourth and used[3] not in self._known.values():
            order["label"] = used[3]
        extra = [] if fourth else [i for i in used[3:] if i not in self._known.values()]
        is_wider = extra and 2 * sum(bool(row.cell(extra[0])) for row in rows) > len(rows)
        return None if is_wider else order

    def _is_possible(self, order: dict[str, int]) -> bool:
        return all(self._known.get(role, order[role]) == order[role] for role in ROLES)

    def _is_plausible(self, order: dict[str, int]) -> bool:
        if not self._is_possible(order):
            return False
        head, relation, tail = (self._columns[order[role]] for role in ROLES)
        if self._reading.trusts_order or not (relation.values and tail.values):
            return True
        for opening, closing in ("()", "[]", "<>", "{}"):
            opens = [cell.count(opening) > cell.count(closing) for cell in head.cells]
            closes = [cell.count(opening) < cell.count(closing) for cell in tail.cells]
            if 2 * min(sum(opens), sum(closes)) > len(opens):
                raise InputError(
                    f"{self._reading.at(self._top.data_line)}: the triples are wrapped in"
                    f" brackets, which would become part of names such as {head.cells[0]!r}."
                    " Remove the brackets and whatever stands outside them."
                )
        return "relation" in self._known or not _is_misplaced(head, relation, tail)

    def _free(self) -> list[Column]:
        """The columns that have no role yet, but for a row number and any that few rows have."""
        taken = [i for role, i in self._known.items() if role not in ("head", "tail")]
        free = [self._columns[i] for i in self._used[:_MOST_COLUMNS] if i not in taken]
        if not self._top.header:
            free = [c for c in free if 2 * sum(map(bool, c.cells)) > len(c.cells)]
        ends = self._known.get("head"), self._known.get("tail")
        free = [c for c in free if c.place in ends or not any(map(c.describes, free))]
        if len(free) < 3 or free[0].place in ends or not is_index(self._rows, free[0].place):
            return free
        # Sorted heads count up too, but are followed by ids and a weight; and ids may be distinct.
        is_weighted = free[1].is_numeric and free[-1].kind == "fractions" and not self._top.header
        numbers = [int(row.cell(free[0].place)) for row in self._rows]
        is_unsorted = len(free) == 3 and numbers != sorted(numbers)
        return free if is_weighted or is_unsorted else free[1:]

    def _ends(self) -> tuple[Pair | None, bool]:
        """The likeliest head and tail, and whether they are beyond doubt."""
        head, tail = self._known.get("head"), self._known.get("tail")
        if head is not None and tail is not None:
            return (self._columns[head], self._columns[tail]), True
        pair, is_sure = _likeliest_ends(self._free())
        if pair and self._width == 2 and self._reading.how.get("delimiter") == "space":
            # A list of names such as New York is no edge list.
            is_sure = pair[0].is_numeric or bool(self._top.header or _shared(*pair))
        if pair and not self._top.header and pair[0].place > self._used[0]:
            # What looks like a row number may be the head.
            is_sure = pair[0].kind == "names" and _shared(*pair) > 1
        if not self._top.header and any(cell.startswith("{") for cell in self._top.first.cells):
            is_sure = False  # NetworkX writes an edge's data so, and a relation may be among it
        if pair and (pair[1].place == head or pair[0].place == tail):
            pair = pair[1], pair[0]
        if pair and (head not in (None, pair[0].place) or tail not in (None, pair[1].place)):
            pair = None
        return pair, is_sure

    def _advice(self, places: Places) -> str:
        header, wanted = self._top.header, self._wanted
        if header or wanted.text:
            roles = [role for role in (*ROLES, "label") if role in places.keys() - self._known]
            return wanted.advice(*(pair_for(role, places[role], header) for role in roles))
        roles_at = {place: role for role, place in places.items()}
        return wanted.advice(*(roles_at.get(i, "_") for i in range(self._used[-1] + 1)))

    def _question(self, answers: list[Places]) -> InputError:
        shown = [
            f"  {c.place + 1}{c.title and f' {c.title!r}'}: {len(c.values):,} values, such as"
            f" {next(filter(None, c.cells), '')[:50]!r}"
            for c in (self._columns[i] for i in self._used[:_MOST_COLUMNS])
        ]
        choices = [
            f"If the graph has only one relation, give {self._advice(places)}."
            if (place := places["relation"]) is None
            else f"If column {place + 1} holds the relations, give {self._advice(places)}."
            for places in answers[:3] + answers[3:][-1:]
        ]
        choices.append(
            f"{'Otherwise name' if answers else 'Name'} each by its number or title in --columns,"
            " in the form head=N,relation=N,tail=N. An edge list has relation=none."
        )
        if self._top.is_guess:
            choices.append(f"If {self._top.header} is a triple and no header, give --no-header.")
        elif not self._top.header:
            choices.append("Add --header if this first row holds the columns' titles.")
        opening = "cannot tell which columns are the head, the relation and the tail. They hold:"
        lines = [f"{self._reading.at(self._top.first.line)}: {opening}", *shown, *choices]
        return InputError("\n".join(lines))
