"""Finds repeated triples, and settles those with two labels or in two splits."""

import logging
from typing import Any, NamedTuple

import numpy as np

from reed_jax.errors import InputError
from reed_jax.io.triple_table import FALSE, TRUE, UNLABELLED, TripleTable
from reed_jax.options.data import ReadOptions

_LOG = logging.getLogger("reed_jax")
_EXAMPLES = 5
_LABEL_NAMES = {TRUE: "true", FALSE: "false", UNLABELLED: "unlabelled"}


class Repeats:
    """The rows of a table, grouped by triple. Arrays have one entry per distinct triple."""

    def __init__(self, table: TripleTable) -> None:
        self.table = table
        keys = table.keys()
        self._order = np.argsort(keys, kind="stable")
        self._starts = np.flatnonzero(np.diff(keys[self._order], prepend=-1))
        self.repeated = np.diff(self._starts, append=len(table)) > 1
        self.conflicts = self._any(table.labels == TRUE) & self._any(table.labels == FALSE)
        splits = np.zeros(len(table), np.int8) if table.splits is None else table.splits
        labelled = table.labels != UNLABELLED
        self.leaks = np.sum([self._any(labelled & (splits == i)) for i in range(3)], axis=0) > 1
        # The row that stands for a triple: labelled if any is, then by split, then the first.
        rank = np.where(labelled, splits, 3).astype(np.int64) * len(table) + np.arange(len(table))
        self.rows = np.minimum.reduceat(rank[self._order], self._starts) % max(len(table), 1)
        self.duplicates = len(table) - len(self.rows)

    def _any(self, flags: np.ndarray) -> np.ndarray:
        return np.logical_or.reduceat(flags[self._order], self._starts)

    def examples(self, chosen: np.ndarray) -> list[dict[str, Any]]:
        """The first few of the `chosen` triples, each with the places where it stands."""
        groups = np.flatnonzero(chosen)
        ends = np.append(self._starts[1:], len(self.table))
        first = groups[np.argsort(self.rows[groups])[:_EXAMPLES]]
        return [self._example(self._order[self._starts[g] : ends[g]]) for g in first]

    def _example(self, rows: np.ndarray) -> dict[str, Any]:
        table = self.table
        # Many repeats must not crowd out the one row that differs.
        kinds = table.labels[rows] + (0 if table.splits is None else 3 * table.splits[rows])
        shown = np.union1d(rows[:_EXAMPLES], rows[np.unique(kinds, return_index=True)[1]])
        places = [f"{table.where(row)} ({_LABEL_NAMES[table.labels[row]]})" for row in shown]
        return {"triple": list(table.names(rows[0])), "places": places}

    def report(self, chosen: np.ndarray, problem: str) -> str:
        count = int(chosen.sum())
        lines = [f"{count:,} {'triple is' if count == 1 else 'triples are'} {problem}:"]
        for example in self.examples(chosen):
            lines.append(f"  {tuple(example['triple'])}: {'; '.join(example['places'])}")
        if count > _EXAMPLES:
            lines.append("  ...")
        return "\n".join(lines)


class Distinct(NamedTuple):
    """One row per triple, in input order, and what it took to get there."""

    table: TripleTable
    duplicates: int  # rows that repeat another row's triple
    conflicts: int  # triples that had both labels
    leaks: int  # triples that were in two splits


def distinct(table: TripleTable, conflicts: str = "error", leaks: str = "error") -> Distinct:
    """Merges repeated triples. A blank label yields to a label on another row of the triple.

    `conflicts` and `leaks` are the fields of `ReadOptions`.
    """
    ReadOptions(conflicts=conflicts, leaks=leaks)
    repeats = Repeats(table)
    both = "labelled both true and false"
    _announce(repeats, repeats.conflicts, both, "--conflicts", conflicts, "true, false or drop")
    _announce(repeats, repeats.leaks, "in two splits", "--leaks", leaks, "first or drop")
    if repeats.duplicates:
        _LOG.warning("Duplicate rows merged: %s.", f"{repeats.duplicates:,}")
    labels = table.labels.copy()
    labels[repeats.rows[repeats.conflicts]] = TRUE if conflicts == "true" else FALSE
    dropped = (repeats.conflicts & (conflicts == "drop")) | (repeats.leaks & (leaks == "drop"))
    settled = table.labelled_as(labels) if table.has_labels else table
    merged = settled.take(np.sort(repeats.rows[~dropped]))
    counts = (int(repeats.conflicts.sum()), int(repeats.leaks.sum()))
    return Distinct(merged, repeats.duplicates, *counts)


def _announce(
    repeats: Repeats, chosen: np.ndarray, problem: str, flag: str, choice: str, choices: str
) -> None:
    if not chosen.any():
        return
    report = repeats.report(chosen, problem)
    if choice == "error":
        raise InputError(f"{report}\nCorrect the data, or settle it with {flag} {choices}.")
    _LOG.warning("%s\nSettled by %s %s.", report, flag, choice)
