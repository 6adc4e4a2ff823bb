"""Gives the columns their roles by position, where neither a header nor --columns does."""

import re

from reed_jax.errors import InputError
from reed_jax.io.header_row import Top, is_index
from reed_jax.io.headers import Places, Wanted, names_a_triple
from reed_jax.io.labels import Labels
from reed_jax.io.triple_table import ROLES, TRUE, Reading

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?", re.IGNORECASE)


def by_position(
    top: Top, known: Places, wanted: Wanted, labels: Labels, reading: Reading
) -> Places:
    """Head, relation, tail and perhaps a label, after an index column if there is one."""

    def unclear(advice: str) -> InputError:
        return InputError(
            f"{reading.at(top.first.line)}: cannot tell which of {top.first.cells} are the head,"
            f" relation and tail. Give {advice}."
        )

    rows = top.rows or [top.first]
    used = sorted({i for row in rows for i, cell in enumerate(row.cells) if cell.strip()})
    if len(used) < 3:
        used = [0, 1, 2]  # the cell that is missing is reported with its line
    fourth, fifth = (i < len(used) and labels.fill(top.rows, used[i]) for i in (3, 4))
    indexed = len(used) > 3 and (fifth or not fourth) and is_index(rows, used[0])
    if indexed and _may_end_in_a_weight(top, *used[1:4]):
        raise unclear(
            f"{_in_order(top, used[0])} or {_in_order(top, used[1])} if the first column numbers"
            " the rows"
        )
    used, labelled = (used[1:], fifth) if indexed else (used, fourth)
    if labelled and len(used) > 4 and _is_padding(top, used[3], labels):
        labelled = False
    guess: Places = dict(zip(ROLES, used, strict=False))
    if labelled and used[3] not in known.values():
        guess["label"] = used[3]
    contradicted = any(known.get(role, guess[role]) != guess[role] for role in ROLES)
    # As in Gephi's Source, Target, Type: the header's word for the relation misled.
    discredited = names_a_triple(top.header) and not wanted.text
    if contradicted or discredited:
        missing = [f"{role}=NAME" for role in ROLES if role not in known]
        raise unclear(f"{wanted.advice(*missing)} with a column's name or number for NAME")
    # Unless most rows have it, an extra cell is a fault of its row.
    extra = [] if labelled else [i for i in used[3:] if i not in known.values()]
    if extra and 2 * sum(bool(row.cell(extra[0])) for row in rows) > len(rows):
        raise unclear(
            f"{_in_order(top, used[0])} if that is their order. Put label in place of a _ that"
            " says true or false (with --label-words if the words are unusual), and add"
            " --header if this row names the columns"
        )
    if top.header:
        reading.notes.append(f"Took the columns {top.header} as head, relation, tail.")
    return guess | known


def _may_end_in_a_weight(top: Top, second: int, third: int, fourth: int) -> bool:
    """Sorted ids look like an index, but then a number follows, and the relations come second."""
    if top.header or not all(map(_NUMBER.fullmatch, top.values(fourth))):
        return False
    fractions = not "".join(top.values(fourth)).isdecimal()
    return fractions or len(top.values(second)) < len(top.values(third))


def _is_padding(top: Top, column: int, labels: Labels) -> bool:
    """Among nothing but numbers, as in ICEWS, a column of zeros may be a time or a filler."""
    are_numbers = all(_NUMBER.fullmatch(cell) for row in top.rows for cell in row.filled)
    return are_numbers and TRUE not in map(labels.meaning, top.values(column))


def _in_order(top: Top, start: int) -> str:
    after = len(top.first.cells) - start - 3
    return "--columns " + ",".join(["_"] * start + [*ROLES] + ["_"] * after)
