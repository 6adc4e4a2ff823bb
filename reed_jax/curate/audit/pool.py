"""The triples that an audit is about: how they are read, and their row numbers, names and columns.

Ids are places among sorted names, so nothing depends on the order of a file or on which triples
were drawn.
"""

import functools
import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from reed_jax.curate.judging.names import name_notes
from reed_jax.curate.judging.user_columns import used_columns
from reed_jax.data.ride_along import with_evidence
from reed_jax.data.sources import read_source
from reed_jax.data.triple_sets import (
    apart_from,
    ids_of,
    joint_vocabulary,
    labelled_rows,
    name_rows,
    named,
    read_ignoring_labels,
)
from reed_jax.errors import InputError
from reed_jax.io.triple_table import TRUE, TripleTable, compacted, table_of
from reed_jax.options.data import ReadOptions
from reed_jax.records import Dataset, Labelled, Vocabulary, among, first_rows, rows_in

_LOG = logging.getLogger("reed_jax")
Names = tuple[str, str, str]


def fingerprint(sorted_names: Vocabulary, triples: np.ndarray) -> str:
    """A hash of a set of triples that depends on nothing but their names."""
    vocabulary, ids = compacted(sorted_names, triples[first_rows(triples)])
    return hashlib.sha256(json.dumps(vocabulary).encode() + ids.astype("<i4").tobytes()).hexdigest()


class Reader:
    """The reading options apply to the files that `options_for` lists."""

    def __init__(self, reading: ReadOptions, options_for: str) -> None:
        self._reading, self._options_for = reading, options_for

    def options(self, role: str) -> ReadOptions:
        return self._reading if role in self._options_for.split(",") else ReadOptions()

    def _read(self, read: Callable[..., TripleTable], source: Any, role: str) -> TripleTable:
        try:
            return read(source, self.options(role))
        except InputError as error:
            if self._reading == ReadOptions() or self._options_for == "candidates,graph":
                raise
            raise InputError(
                f"{error} The reading options apply to {self._options_for}; change that with "
                "--options-for."
            ) from error

    def candidates(self, source: Any) -> TripleTable:
        return self._read(read_ignoring_labels, source, "candidates")

    def graph(self, source: Any) -> TripleTable | None:
        if source is None:
            return None
        table = self._read(read_source, source, "graph")
        table, blank = labelled_rows(table, self.options("graph"))
        if blank:
            _LOG.warning("Left out %s triples of the graph whose label is blank.", f"{blank:,}")
        return table


class Inputs:
    """The candidates and the graph. `drawn` are candidates too, though their file may lack them."""

    def __init__(
        self, table: TripleTable, graph: TripleTable | None, drawn: Sequence[Names] = ()
    ) -> None:
        ends, relations = (n for row in drawn for n in row[::2]), (row[1] for row in drawn)
        vocabularies = [table.vocabulary, Vocabulary(tuple(ends), tuple(relations))]
        if graph is not None:
            graph = apart_from(graph, table)
            vocabularies.append(graph.vocabulary)
        self.table, self.vocabulary = table, joint_vocabulary(vocabularies)
        listed = table.ids(self.vocabulary)
        self.duplicates = len(listed) - len(first_rows(listed))
        ids = np.concatenate([listed, ids_of(drawn, self.vocabulary)])
        self.candidates = ids[first_rows(ids)]  # distinct, and sorted by name
        self.fingerprint = fingerprint(self.vocabulary, self.candidates)
        self.graph, self.graph_sha256 = Labelled.empty(), None
        if graph is not None:
            facts = Labelled(graph.ids(self.vocabulary), graph.labels == TRUE)
            self.graph = facts.take(first_rows(facts.triples))
            parts = (facts.triples[facts.labels], facts.triples[~facts.labels])
            joined = "".join(fingerprint(self.vocabulary, part) for part in parts)
            self.graph_sha256 = hashlib.sha256(joined.encode()).hexdigest()

    def in_graph(self) -> list[int]:
        """The places of the candidates that the graph has a label for."""
        return np.flatnonzero(among(self.candidates, self.graph.triples)).tolist()


def pairs_of(triples: np.ndarray) -> np.ndarray:
    """Rows that are equal for triples between the same two entities, in either direction."""
    ends = np.sort(triples[:, ::2], axis=1)
    return np.insert(ends, 1, 0, axis=1)


class Pool:
    """The candidates but those at the places `left_out`. A row is a place in `triples`.

    `known` are the graph's triples that a judge may learn from, and none of them is in the pool.
    With `wary`, none joins the two entities of a candidate either: it may be a label's inverse.
    """

    def __init__(self, inputs: Inputs, left_out: Sequence[int], *, wary: bool = False) -> None:
        self.inputs, self.left_out, self.table = inputs, list(left_out), inputs.table
        triples, graph = np.delete(inputs.candidates, self.left_out, axis=0), inputs.graph
        is_inside = among(graph.triples, triples)
        is_near = among(pairs_of(graph.triples), pairs_of(triples)) if wary else is_inside
        known, inside = graph.take(~is_near), graph.take(is_inside)
        self.vocabulary, ids = compacted(
            inputs.vocabulary, np.concatenate([triples, known.triples])
        )
        self.triples, self.known = ids[: len(triples)], known._replace(triples=ids[len(triples) :])
        self.in_graph = inside._replace(triples=self.triples[rows_in(inside.triples, triples)])
        self.counts = {
            "candidates": len(triples),
            "duplicates": inputs.duplicates,
            "known_facts": known.size,
            "known_left_out": len(self.left_out),
            "known_in_pool": inside.size,
            "known_withheld": int(is_near.sum()) - inside.size,
        }

    def __len__(self) -> int:
        return len(self.triples)

    @functools.cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.vocabulary, self.triples)

    @functools.cached_property
    def places(self) -> np.ndarray:
        """Each triple's first row in the candidates' table, or -1."""
        return _found(self.triples, self.table.ids(self.vocabulary))

    @property
    def other_columns(self) -> list[str]:
        """The titles of the candidates' columns, but for their triples and their own labels."""
        labels = {reading.how.get("unread_labels") for reading in self.table.readings}
        return [title for title in self.table.extras if title not in labels]

    def names(self, rows: np.ndarray) -> tuple[Names, ...]:
        return name_rows(self.vocabulary, self.triples[rows])

    def rows_of(self, names: Sequence[Names]) -> np.ndarray:
        """The row of each of these triples, or -1."""
        return _found(ids_of(names, self.vocabulary), self.triples)

    def columns(self, use: str | None) -> pd.DataFrame | None:
        """The columns that `use` lists, with a row for each triple."""
        columns = used_columns(self.table, use)
        if columns is None:
            return None
        if (missing := np.flatnonzero(self.places < 0)).size:
            raise InputError(
                f"--use needs every labelled triple among the candidates, but {len(missing):,} are "
                f"not, such as {self.names(missing[:1])[0]}. Give the whole file of candidates."
            )
        return columns.iloc[self.places].reset_index(drop=True)

    def frame(self, rows: np.ndarray, **columns: Any) -> pd.DataFrame:
        """head, relation and tail, then `columns`, then the candidates' own."""
        triples, is_listed = self.triples[rows], self.places[rows] >= 0
        frame = named(self.vocabulary, triples, **columns)
        whole = with_evidence(frame[is_listed], triples[is_listed], self.vocabulary, self.table)
        return frame.join(whole.drop(columns=frame.columns))

    def notes(self, rows: np.ndarray, learned: Labelled) -> dict[str, np.ndarray]:
        """`note`, as `predict` has it, if any of `rows` has a name that none of `learned` does."""
        notes = name_notes(self.triples[rows], learned.triples)
        return {"note": notes} if learned.size and (notes != "").any() else {}

    def accepted(
        self, true: np.ndarray, certified: np.ndarray, scores: np.ndarray, **columns: Any
    ) -> pd.DataFrame:
        """accepted.csv: the rows labelled `true`, and then the `certified`."""
        rows = np.concatenate([true, certified])
        basis = np.repeat(["labelled", "certified"], [len(true), len(certified)])
        chosen = {name: cells[rows] for name, cells in columns.items()}
        notes = self.notes(rows, self.known)
        return self.frame(rows, basis=basis, score=scores[rows], **chosen, **notes)

    def generated(self, source: Any) -> int:
        """How many of the triples are negatives that were sampled for `source`, a `Dataset`."""
        if not isinstance(source, Dataset):
            return 0
        negatives = table_of(source).take(source.generated)
        return int(among(self.triples, negatives.ids(self.vocabulary)).sum())


def _found(triples: np.ndarray, others: np.ndarray) -> np.ndarray:
    rows, inside = np.full(len(triples), -1), among(triples, others)
    rows[inside] = rows_in(triples[inside], others)
    return rows
