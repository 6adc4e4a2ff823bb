"""The triples of an audit in rounds: their row numbers, their names and their other columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from reed_jax.curate.audit import walk
from reed_jax.curate.audit.draws import Pool, graph_fingerprint
from reed_jax.curate.audit.rounds import Rounds
from reed_jax.data.ride_along import with_evidence
from reed_jax.data.triple_sets import joint_vocabulary, named
from reed_jax.io.triple_table import TRUE, TripleTable
from reed_jax.records import Labelled, among, first_rows, rows_in


class Inputs:
    """The candidates and the graph, as ids among the sorted names of both."""

    def __init__(self, candidates: TripleTable, graph: TripleTable | None) -> None:
        tables = [candidates] if graph is None else [candidates, graph]
        self.table = candidates
        self.vocabulary = joint_vocabulary(table.vocabulary for table in tables)
        ids = candidates.ids(self.vocabulary)
        self.candidates = ids[first_rows(ids)]  # distinct, and sorted by name
        self.fingerprint = Pool(self.vocabulary, self.candidates).fingerprint
        self.graph = Labelled.empty()
        self.graph_sha256 = None
        if graph is not None:
            facts = Labelled(graph.ids(self.vocabulary), graph.labels == TRUE)
            self.graph = facts.take(first_rows(facts.triples))
            self.graph_sha256 = graph_fingerprint(self.vocabulary, self.graph)

    def in_graph(self) -> list[int]:
        """The places of the candidates that the graph has a label for."""
        return np.flatnonzero(among(self.candidates, self.graph.triples)).tolist()


class AuditPool:
    """The candidates but those at the places `left_out`. A row is a place in `triples`."""

    def __init__(self, inputs: Inputs, left_out: Sequence[int]) -> None:
        self.table, self.vocabulary = inputs.table, inputs.vocabulary
        self.triples = np.delete(inputs.candidates, np.array(left_out, np.int64), axis=0)
        # The graph may have gained candidates since the audit began. They are still on trial.
        self.known = inputs.graph.take(~among(inputs.graph.triples, self.triples))
        self.duplicates = len(inputs.table) - len(inputs.candidates)
        self.known_in_pool = inputs.graph.size - self.known.size

    def __len__(self) -> int:
        return len(self.triples)

    def rows_of(self, table: TripleTable) -> np.ndarray:
        """The row of each of the table's triples, or -1."""
        ids = table.ids(self.vocabulary)
        rows, inside = np.full(len(ids), -1), among(ids, self.triples)
        rows[inside] = rows_in(ids[inside], self.triples)
        return rows

    def frame(self, rows: np.ndarray, **columns: Any) -> pd.DataFrame:
        """head, relation and tail, then `columns`, then the candidates' own."""
        triples = self.triples[rows]
        frame = named(self.vocabulary, triples, **columns)
        return with_evidence(frame, triples, self.vocabulary, self.table)

    def sheet(self, rounds: Rounds) -> pd.DataFrame:
        """The last round's rows, with any labels so far. Sorted by name, they betray no score."""
        rows = np.sort(rounds.rounds[-1].drawn)
        labels = rounds.labels[rows]
        words = np.where(np.isin(labels, (walk.TRUE, walk.FALSE)), labels == walk.TRUE, None)
        return self.frame(rows, label=words)
