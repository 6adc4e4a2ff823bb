"""Two columns with an equal claim to one role: harmless if they agree, and else a question."""

from typing import NamedTuple

import numpy as np

from reed_jax.errors import InputError
from reed_jax.io.column_option import parse_columns
from reed_jax.io.labels import Labels
from reed_jax.io.triple_table import ROLES, UNLABELLED, TripleTable, encode
from reed_jax.options.data import ReadOptions


class Rival(NamedTuple):
    role: str
    name: str  # among the table's extras
    keep: str  # what --columns must hold to keep the column that was read
    switch: str  # and to read this one


def check_rivals(
    table: TripleTable, rivals: list[Rival], header: list[str], options: ReadOptions
) -> None:
    # In what reed_jax writes, the first three columns are the triple, and the rest rode along.
    is_ours = tuple(header[:3]) == ROLES
    for group in _groups(rivals):
        role, advice = group[0].role, parse_columns(options.columns).advice
        rows = _disputed(table, group, options)
        if not rows.size:
            continue
        reading = table.readings[0]
        keep, switch = advice(*(r.keep for r in group)), advice(*(r.switch for r in group))
        dispute = (
            f"{reading.how['columns'][role]!r} and {group[0].name!r} could each be the {role},"
            " and they disagree"
        )
        if role in ROLES and is_ours:
            reading.notes.append(f"{dispute}. Read the first; {switch} reads the second.")
        else:
            raise InputError(f"{table.where(rows[0])}: {dispute}. Give {keep} or {switch}.")


def _groups(rivals: list[Rival]) -> list[list[Rival]]:
    """Heads and tails are one kind of name, so a rival for each is judged together."""
    heads, tails = ([r for r in rivals if r.role == role] for role in ("head", "tail"))
    if len(heads) != len(tails):
        return [[rival] for rival in rivals]
    ends = [list(pair) for pair in zip(heads, tails, strict=True)]
    return ends + [[rival] for rival in rivals if rival not in heads + tails]


def _disputed(table: TripleTable, group: list[Rival], options: ReadOptions) -> np.ndarray:
    """The rows that would be labelled otherwise, or whose names would merge or part."""
    values, theirs = encode([chunk for r in group for chunk in table.extras[r.name].chunks])
    if group[0].role == "label":
        meanings = map(Labels(options.label_words).meaning, values)
        labels = np.array([UNLABELLED if m is None else m for m in meanings], np.int8)[theirs]
        return np.flatnonzero((labels != UNLABELLED) & (labels != table.labels))
    if group[0].role not in ROLES or values == ("",):
        return np.zeros(0, int)
    ours = np.concatenate([table.triples[:, ROLES.index(r.role)] for r in group])
    differs = _first_alike(ours) != _first_alike(theirs)
    return np.flatnonzero(differs.reshape(len(group), -1).any(axis=0))


def _first_alike(ids: np.ndarray) -> np.ndarray:
    _, first, places = np.unique(ids, return_index=True, return_inverse=True)
    return first[places]
