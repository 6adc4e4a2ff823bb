"""What lies around a triple's two ends in the graph of RAMP on the query, looked up on the host.

Many triples are handled at once. A *place* is the number query * entities + entity.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import numpy as np
from scipy import sparse

from reed_jax.graphs import edge_relations
from reed_jax.models.network import Network
from reed_jax.models.query import inverse, relation_counts

WORK_AT_ONCE = 2**21  # edges and entities, summed over the queries that are handled together


class QueryEdges(NamedTuple):
    """Edges of the graph, each on behalf of one query."""

    queries: np.ndarray
    ids: np.ndarray

    def take(self, rows: np.ndarray) -> "QueryEdges":
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows  # several times faster
        return QueryEdges(self.queries[rows], self.ids[rows])


def _ranges(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which range each number is from, and the numbers of all the ranges."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(sizes) + sizes)[owners]


def _unit(rows: np.ndarray) -> np.ndarray:
    """A row that is zero but for rounding stays near zero."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 0.1)


def runs_within(sizes: np.ndarray, room: np.ndarray) -> Iterator[slice]:
    """The longest runs of rows whose sums fit in `room`. A row that does not fit stands alone."""
    totals, start = np.cumsum(np.pad(sizes, ((1, 0), (0, 0))), axis=0), 0
    while start < len(sizes):
        ends = map(np.searchsorted, totals.T, totals[start] + room + 1)
        stop = max(start + 1, int(min(ends)) - 1)
        yield slice(start, stop)
        start = stop


class Neighbourhoods:
    """A network's edges by entity. It finds those to hide, and a classifier's counts."""

    def __init__(self, network: Network) -> None:
        assert network.architecture.query
        self.model = network.architecture.query
        graph = jax.device_get(network.graph._replace(nodes=None, globals=None))
        self.entities, self.count = network.num_entities, 2 * self.model.num_relations
        self.u, self.r, self.v = graph.senders, edge_relations(graph), graph.receivers
        self.weights = graph.edges.weights[:, 0]
        self.degrees = np.bincount(self.u, minlength=self.entities)
        self.starts = np.cumsum(self.degrees) - self.degrees
        # Each edge has its inverse, so an entity has as many of these as of those.
        self.leaving, self.arriving = (np.argsort(ends, kind="stable") for ends in (self.u, self.v))
        self.counts = relation_counts(graph._replace(edges=self.r), self.entities, self.count)

    def _at(self, places: np.ndarray, order: np.ndarray) -> QueryEdges:
        """The edges that leave these places, or arrive at them."""
        queries, entities = np.divmod(places, self.entities)
        owners, ids = _ranges(self.starts[entities], self.degrees[entities])
        return QueryEdges(queries[owners], order[ids])

    def _places(self, edges: QueryEdges, ends: np.ndarray) -> np.ndarray:
        return edges.queries * self.entities + ends[edges.ids]

    def _marked(self, queries: int, *places: np.ndarray) -> np.ndarray:
        marks = np.zeros(queries * self.entities, bool)
        for some in places:
            marks[some] = True
        return marks

    def _hidden(self, facts: np.ndarray) -> QueryEdges:
        """The edges that would give away each query's fact, if it is in the graph."""
        ends = np.arange(len(facts))[:, None] * self.entities + facts[:, ::2]
        edges = self._at(np.unique(ends), self.leaving)
        h, q, t = facts[edges.queries].T
        u, r, v = self.u[edges.ids], self.r[edges.ids], self.v[edges.ids]
        out, back = (u == h) & (v == t), (u == t) & (v == h)
        hidden = (out & (r == q)) | (back & (r == inverse(q, self.count)))
        if self.model.hide == "pair":
            hidden = np.isin(edges.queries, edges.queries[hidden]) & (out | back)
        return edges.take(hidden)

    def _is_hidden(self, edges: QueryEdges, hidden: QueryEdges) -> np.ndarray:
        """`np.isin` is several times slower."""
        keys, others = (some.queries * len(self.u) + some.ids for some in (edges, hidden))
        others = np.append(np.sort(others), -1)
        return others[np.searchsorted(others[:-1], keys)] == keys

    def _around(self, triples: np.ndarray, hidden: QueryEdges) -> tuple[QueryEdges, np.ndarray]:
        """The visible edges that leave the triples' ends, and their numbers by relation.

        In place of queries they have 2 i for the head of triple i, and 2 i + 1 for its tail.
        """
        ends = triples[:, ::2].ravel()
        edges = self._at(np.arange(len(ends)) * self.entities + ends, self.leaving)
        edges = edges.take(~self._is_hidden(QueryEdges(edges.queries // 2, edges.ids), hidden))
        kinds = edges.queries * self.count + self.r[edges.ids]
        counts = np.bincount(kinds, minlength=len(ends) * self.count).astype(np.float32)
        return edges, counts.reshape(len(ends), self.count)

    @functools.cached_property
    def _directions(self) -> tuple[sparse.csr_array, np.ndarray]:
        """Each entity's log counts at unit length, and their sum over each relation's heads."""
        logs = self.counts.log1p()
        lengths = np.sqrt((logs * logs).sum(axis=1))
        directions = sparse.csr_array(logs / np.maximum(lengths, 1e-9)[:, None])
        return directions, (self.counts.sign().T @ directions).toarray()

    def _counts(self, triples: np.ndarray, hidden: QueryEdges) -> np.ndarray:
        """[triples, COUNTS]. Two entities are alike as far as their log counts point one way.

        An end's *fit* is its likeness to all the others on its side of the relation. Its *likeness*
        is to those of them that have the relation with the triple's other end.
        """
        if not self.model.counts:
            return np.ones((len(triples), 1), np.float32)
        edges, counts = self._around(triples, hidden)
        ends, rows = triples[:, ::2].ravel(), np.arange(len(counts))
        kinds = np.stack([triples[:, 1], inverse(triples[:, 1], self.count)], axis=1).ravel()
        directions, sums = self._directions
        own, number = _unit(np.log1p(counts)), counts[rows, kinds]
        is_member = self.counts[ends, kinds][:, None] > 0
        fit = np.sum(own * _unit(sums[kinds] - is_member * directions[ends].toarray()), axis=1)

        r, v = self.r[edges.ids], self.v[edges.ids]
        is_peer = r == kinds[edges.queries]
        compared = edges.queries[is_peer] ^ 1
        likeness = (directions @ own.T)[v[is_peer], compared]
        mean = np.bincount(compared, likeness, len(ends)) / np.maximum(number[rows ^ 1], 1)
        best = np.zeros(len(ends), likeness.dtype)
        np.maximum.at(best, compared, likeness)

        neighbours = edges.queries // 2 * self.entities + v
        sides = (self._marked(len(triples), neighbours[edges.queries % 2 == i]) for i in (0, 1))
        common = np.flatnonzero(np.logical_and(*sides))
        is_link = (edges.queries % 2 == 0) & (v == ends[edges.queries ^ 1])
        is_reverse = is_link & (r == kinds[edges.queries ^ 1])

        def both(of_ends: np.ndarray) -> np.ndarray:
            return of_ends[::2] + of_ends[1::2]

        def number_of(queries: np.ndarray) -> np.ndarray:
            return np.bincount(queries, minlength=len(triples))

        sizes, worse = self.counts.sum(axis=0), 4 * np.minimum(fit[::2], fit[1::2]) - 2
        # They are shifted and scaled so that weights of one size, near 1, suit them all.
        columns = [
            np.ones(len(triples)),
            both(np.log1p(number)) / 2 - 1,
            both(1.0 * (number > 0)) - 1.5,
            (number[::2] > 0) * (number[1::2] > 0) - 0.5,
            both(np.log1p(counts.sum(axis=1))) / 2 - np.log1p(self.degrees.mean()),
            np.log((sizes[kinds[::2]] + 1) / (sizes.mean() + 1)) / 2,
            2 * both(fit) - 2,
            worse,
            worse**2 / 2 - 1,
            2 * both(mean) - 2,
            4 * both(best) - 5,
            np.log1p(number_of(common // self.entities)) / 2,
            number_of(edges.queries[is_link] // 2) > 0,
            number_of(edges.queries[is_reverse] // 2) > 0,
        ]
        return np.stack(columns, axis=1, dtype=np.float32)

    def counts_of(self, triples: np.ndarray) -> np.ndarray:
        """[triples, COUNTS], with no fact hidden."""
        work = (
            self.degrees[triples[:, ::2]].sum(axis=1, keepdims=True)
            + self.count
            + self.entities // 16
        )
        nothing = self._hidden(triples[:0])
        runs = runs_within(work, np.array([WORK_AT_ONCE // 4]))
        return np.concatenate([self._counts(triples[run], nothing) for run in runs])
