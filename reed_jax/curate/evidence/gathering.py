"""Gathers all the evidence about triples, from a graph that never holds the triple itself.

A saved judge's trees read these numbers, so a change to one of them needs a new format version.
"""

import functools
from collections.abc import Iterator

import numpy as np
import pandas as pd

from reed_jax.curate.evidence.closeness import closeness
from reed_jax.curate.evidence.counts import counts
from reed_jax.curate.evidence.graph import Graph
from reed_jax.curate.evidence.paths import PathRules
from reed_jax.curate.evidence.traits import Traits
from reed_jax.curate.evidence.vectors import Vectors, resemblance
from reed_jax.records import among, first_rows, rows_in

FOLDS = 10
_CHUNK = 2**14  # triples


class Witness:
    """One graph with its rules. Its `evidence` is only for triples that it does not hold."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.paths, self.traits = graph, PathRules(graph), Traits(graph)

    def _of_chunk(self, triples: np.ndarray, vectors: Vectors | None) -> pd.DataFrame:
        graph, (heads, relations, tails) = self.graph, triples.T
        of_heads = self.traits.evidence(heads, relations, tails)
        of_tails = self.traits.evidence(tails, graph.inverse(relations), heads)
        found = {
            "relation": relations,
            **counts(graph, triples),
            **self.paths.evidence(triples),
            **{f"head_{name}": values for name, values in of_heads.items()},
            **{f"tail_{name}": values for name, values in of_tails.items()},
            **({} if vectors is None else resemblance(graph, self.traits, triples, vectors)),
        }
        return pd.DataFrame(found, dtype=np.float32)

    def evidence(self, triples: np.ndarray, vectors: Vectors | None = None) -> pd.DataFrame:
        """A row of numbers for each of at least one triple. NaN is a number that does not exist."""
        triples = self.graph.ids(triples)
        order = np.lexsort((triples[:, 2], triples[:, 1]))  # so that a chunk claims few traits
        parts = [
            self._of_chunk(triples[rows], vectors and vectors.take(rows)).set_axis(rows)
            for rows in np.array_split(order, -(-len(order) // _CHUNK))
        ]
        near = pd.DataFrame(closeness(self.graph, triples), dtype=np.float32)
        return pd.concat([pd.concat(parts).sort_index(), near], axis=1)


class Facts:
    """A graph's facts, dealt into folds. A fact is judged on the graph without its fold.

    Facts about one pair, or about one entity with few edges, go to different folds. So a fact
    seldom loses the very facts that would vouch for it.
    """

    def __init__(self, facts: np.ndarray, num_entities: int, num_relations: int) -> None:
        facts = facts[first_rows(facts)]
        self.sizes = (num_entities, num_relations)
        heads, _, tails = facts.T
        degrees = np.bincount(facts[:, ::2].ravel(), minlength=num_entities)
        rank = np.argsort(np.argsort(degrees, kind="stable"))
        rarer = np.where(rank[heads] < rank[tails], heads, tails)
        # The other ends come in a random order, or the folds would follow the order of the names.
        shuffled = np.random.PCG64(0).random_raw(num_entities)
        others = shuffled[heads + tails - rarer] * (shuffled[rarer] | np.uint64(1))
        self.triples = facts[np.lexsort((others, rarer))]
        self.folds = np.arange(len(facts)) % FOLDS

    @functools.cached_property
    def whole(self) -> Witness:
        return Witness(Graph(self.triples, *self.sizes))

    def without(self, fold: int) -> Witness:
        return Witness(Graph(self.triples[self.folds != fold], *self.sizes))

    def witnesses(self, triples: np.ndarray) -> Iterator[tuple[np.ndarray, Witness]]:
        """Shares out the rows of `triples`, each to a graph that does not hold it."""
        folds, held = np.full(len(triples), -1), among(triples, self.triples)
        folds[held] = self.folds[rows_in(triples[held], self.triples)]
        for fold in np.unique(folds):
            yield np.flatnonzero(folds == fold), self.whole if fold < 0 else self.without(fold)

    def evidence(self, triples: np.ndarray, vectors: Vectors | None = None) -> pd.DataFrame:
        """For ids [n, 3], with n > 0 and -1 for a new entity. No row depends on the other rows."""
        parts = [
            witness.evidence(triples[rows], vectors and vectors.take(rows)).set_axis(rows)
            for rows, witness in self.witnesses(triples)
        ]
        return pd.concat(parts).sort_index()
