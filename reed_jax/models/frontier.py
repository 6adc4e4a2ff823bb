"""RAMP on the query, computed only on the *frontier*: the rows that a query's head has reached.

A zero row sends nothing, so this equals `query_scores`. The frontiers are found on the host, and
several queries fill one *pack*, whose arrays have fixed sizes. Queries that do not fit go into the
next pack, and a single one that is too large gets a larger pack. Nothing is ever cut off.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array
from scipy import sparse

from reed_jax.graphs import edge_relations
from reed_jax.models.network import Network
from reed_jax.models.query import (
    diagonals,
    inverse,
    path_scores,
    phi,
    profile_weights,
    profiles,
    relation_counts,
)
from reed_jax.ops import take
from reed_jax.pytrees import Params

_WORK_AT_ONCE = 2**21  # edges and entities, summed over the queries whose frontiers are found
_PACK_EDGES = 2**18  # a pack holds fewer queries where they would have more edges than this
_PACK_QUERIES = {True: 16, False: 128}  # with every entity as an answer, and with one
_SLACK = 1.25  # a pack's room, over what average queries need
_GROWTH = 4  # from one size of pack to the next
# The powers of the sender's and the receiver's degree by which an aggregator divides.
_POWERS = {"mean": (0.0, 1.0), "symmetric": (0.5, 0.5)}


class Hop(NamedTuple):
    """One layer's edges. Each layer numbers its rows afresh, in the order of the queries."""

    senders: Any  # [edges] rows of the layer before
    kinds: Any  # [edges] query * relations + the edge's relation
    receivers: Any  # [edges]
    weights: Any  # [edges] 0 is padding
    previous: Any  # [rows] each one's row in the layer before, or -1
    places: Any  # [rows] query * entities + the row's entity, or -1 for padding


class Pack(NamedTuple):
    triples: Any  # [queries, 3]
    # Without hidden edges: the ends' profiles, [queries, 2, width], or else [queries, COUNTS].
    ends: Any
    hops: tuple[Hop, ...]


class Tables(NamedTuple):
    """All that a pack needs of the graph. Graphs that differ only in edges share a program."""

    nodes: Array
    globals: Array

    @staticmethod
    def of(network: Network) -> "Tables":
        return Tables(network.graph.nodes, network.graph.globals)


class _Edges(NamedTuple):
    """Edges of the graph, each on behalf of one query."""

    queries: np.ndarray
    ids: np.ndarray

    def take(self, rows: np.ndarray) -> "_Edges":
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows  # several times faster
        return _Edges(self.queries[rows], self.ids[rows])


def _ranges(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which range each number is from, and the numbers of all the ranges."""
    owners = np.repeat(np.arange(len(sizes)), sizes)
    return owners, np.arange(len(owners)) + (starts - np.cumsum(sizes) + sizes)[owners]


def _unit(rows: np.ndarray) -> np.ndarray:
    """A row that is zero but for rounding stays near zero."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 0.1)


def filled(array: np.ndarray, size: int, value: int = 0) -> np.ndarray:
    filled = np.full((size, *array.shape[1:]), value, "f4" if array.dtype.kind == "f" else "i4")
    filled[: len(array)] = array
    return filled


def _runs(sizes: np.ndarray, room: np.ndarray) -> Iterator[slice]:
    """The longest runs of rows whose sums fit in `room`. A row that does not fit stands alone."""
    totals, start = np.cumsum(np.pad(sizes, ((1, 0), (0, 0))), axis=0), 0
    while start < len(sizes):
        ends = map(np.searchsorted, totals.T, totals[start] + room + 1)
        stop = max(start + 1, int(min(ends)) - 1)
        yield slice(start, stop)
        start = stop


class Frontiers:
    """Finds the frontiers of queries in a network's graph, and packs them."""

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
        self.relays = self.degrees <= (self.model.max_degree or math.inf)
        self._rooms: dict[bool, np.ndarray] = {}

    @functools.cached_property
    def _most_work(self) -> np.ndarray:
        """For each head, at least as many edges as its layers have, by counting walks."""
        links = sparse.csr_array((np.ones(len(self.u)), (self.u, self.v)), (self.entities,) * 2)
        walks, (edges, total) = self.degrees, np.zeros((2, self.entities), np.int64)
        for _ in range(self.model.layers):
            edges = np.minimum(edges + walks, len(self.u))
            total += edges.astype(np.int64)
            walks = np.minimum(links @ (walks * self.relays), len(self.u))
        return total + self.entities + self.count

    def _at(self, places: np.ndarray, order: np.ndarray) -> _Edges:
        """The edges that leave these places, or arrive at them."""
        queries, entities = np.divmod(places, self.entities)
        owners, ids = _ranges(self.starts[entities], self.degrees[entities])
        return _Edges(queries[owners], order[ids])

    def _places(self, edges: _Edges, ends: np.ndarray) -> np.ndarray:
        return edges.queries * self.entities + ends[edges.ids]

    def _marked(self, queries: int, *places: np.ndarray) -> np.ndarray:
        marks = np.zeros(queries * self.entities, bool)
        for some in places:
            marks[some] = True
        return marks

    def _sends(self, places: np.ndarray, triples: np.ndarray) -> np.ndarray:
        """Those of the places that pass messages on. A query's head always does."""
        queries, entities = np.divmod(places, self.entities)
        return places[self.relays[entities] | (entities == triples[queries, 0])]

    def _hidden(self, facts: np.ndarray) -> _Edges:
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

    def _is_hidden(self, edges: _Edges, hidden: _Edges) -> np.ndarray:
        """`np.isin` is several times slower."""
        keys, others = (some.queries * len(self.u) + some.ids for some in (edges, hidden))
        others = np.append(np.sort(others), -1)
        return others[np.searchsorted(others[:-1], keys)] == keys

    def _around(self, triples: np.ndarray, hidden: _Edges) -> tuple[_Edges, np.ndarray]:
        """The visible edges that leave the triples' ends, and their numbers by relation.

        In place of queries they have 2 i for the head of triple i, and 2 i + 1 for its tail.
        """
        ends = triples[:, ::2].ravel()
        edges = self._at(np.arange(len(ends)) * self.entities + ends, self.leaving)
        edges = edges.take(~self._is_hidden(_Edges(edges.queries // 2, edges.ids), hidden))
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

    def _counts(self, triples: np.ndarray, hidden: _Edges) -> np.ndarray:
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
        runs = _runs(work, np.array([_WORK_AT_ONCE // 4]))
        return np.concatenate([self._counts(triples[run], nothing) for run in runs])

    def _towards(self, triples: np.ndarray) -> dict[int, np.ndarray]:
        """For the later layers, the places from which each triple's tail can still be reached."""
        last = self.model.layers - 1
        needed = {last: np.arange(len(triples)) * self.entities + triples[:, 2]}
        for layer in range(last, last // 2, -1):
            senders = self._places(self._at(needed[layer], self.arriving), self.u)
            senders = self._sends(senders, triples)
            needed[layer - 1] = np.flatnonzero(self._marked(len(triples), needed[layer], senders))
        return needed

    def find(self, triples: np.ndarray, everyone: bool, without: np.ndarray) -> Pack:
        """The frontiers of these triples, without padding.

        With `everyone` they reach every answer to (head, relation, ?), and otherwise only the tail.
        A relation may be an inverse. `without` is empty, or has for each triple a fact to hide.
        """
        marked = functools.partial(self._marked, len(triples))
        hidden = self._hidden(without)
        needed = {} if everyone else self._towards(triples)
        places = np.arange(len(triples)) * self.entities + triples[:, 0]
        row_of = np.full(len(triples) * self.entities, -1, np.int32)
        row_of[places] = np.arange(len(places))
        hops = []
        for layer in range(self.model.layers):
            sending = self._sends(places, triples)
            if layer - 1 in needed:  # near the tail, there are fewer edges to look at from its side
                edges = self._at(needed[layer], self.arriving)
                edges = edges.take(marked(sending)[self._places(edges, self.u)])
            else:
                edges = self._at(sending, self.leaving)
            if layer in needed:
                is_needed = marked(needed[layer])
                edges = edges.take(is_needed[self._places(edges, self.v)])
                places = places[is_needed[places]]
            sources, targets = self._places(edges, self.u), self._places(edges, self.v)
            places = np.flatnonzero(marked(places, targets))
            senders, previous = row_of[sources], row_of[places]
            row_of[places] = np.arange(len(places))
            kinds = edges.queries * self.count + self.r[edges.ids]
            weights = self._weights(edges, sources, targets, hidden)
            hops.append(Hop(senders, kinds, row_of[targets], weights, previous, places))
        if self.model.ranks:
            ends = profiles(self._around(triples, hidden)[1]).reshape(len(triples), 2, -1)
        else:
            ends = self._counts(triples, hidden)
        return Pack(triples, ends, tuple(hops))

    def _weights(
        self, edges: _Edges, sources: np.ndarray, targets: np.ndarray, hidden: _Edges
    ) -> np.ndarray:
        """The entries of S_r, as they would be in a graph without the hidden edges."""
        weights = self.weights[edges.ids]
        if not (len(hidden.ids) and len(edges.ids)):
            return weights
        places, lost = np.unique(self._places(hidden, self.u), return_counts=True)
        is_end = np.zeros(max(places[-1], sources.max(), targets.max()) + 1, bool)
        is_end[places] = True
        degrees = self.degrees[places % self.entities]
        gains = degrees / np.maximum(degrees - lost, 1)
        near = [np.flatnonzero(is_end[ends]) for ends in (sources, targets)]
        powers = _POWERS.get(self.model.aggregator, (0.0, 0.0))
        for ends, rows, power in zip((sources, targets), near, powers, strict=True):
            weights[rows] *= gains[np.searchsorted(places, ends[rows])] ** power
        rows = near[0][is_end[targets[near[0]]]]
        weights[rows[self._is_hidden(edges.take(rows), hidden)]] = 0
        return weights

    def _sizes(self, found: Pack) -> np.ndarray:
        """For each query: 1, then the edges and the rows of each layer."""
        bounds = np.arange(len(found.triples) + 1)
        columns = [bounds]
        for hop in found.hops:
            columns.append(np.searchsorted(hop.kinds // self.count, bounds))
            columns.append(np.searchsorted(hop.places, bounds * self.entities))
        return np.diff(np.stack(columns, axis=1), axis=0)

    def _found(self, triples: np.ndarray, everyone: bool, without: np.ndarray) -> Iterator[Pack]:
        work = self._most_work[triples[:, 0]]
        if not everyone:
            work = np.maximum(work, self._most_work[triples[:, 2]]) // 4
        for run in _runs(work[:, None], np.array([_WORK_AT_ONCE])):
            yield self.find(triples[run].astype(np.int64), everyone, without[run])

    def mean_sizes(self, everyone: bool) -> np.ndarray:
        """The mean of `_sizes`, when edges of the graph are the queries."""
        if not len(self.u):
            return np.ones(1 + 2 * self.model.layers)
        ids = np.random.default_rng(0).integers(len(self.u), size=64)
        sample = np.stack([self.u[ids], self.r[ids], self.v[ids]], axis=1)
        if not everyone:  # half of the triples to classify are false
            sample[::2, 2] = np.random.default_rng(1).integers(self.entities, size=32)
        sizes = [self._sizes(found) for found in self._found(sample, everyone, sample[:0])]
        return np.concatenate(sizes).mean(axis=0)

    def room(self, everyone: bool) -> np.ndarray:
        """The sizes of the usual pack. Early layers vary most, and spare room there is cheap."""
        if everyone not in self._rooms:
            means = self.mean_sizes(everyone)
            fitting = _PACK_EDGES // max(1, means[1::2].sum())
            queries = int(np.clip(fitting, 1, _PACK_QUERIES[everyone]))
            wanted = _SLACK * queries * means + queries * means.max() / 32 + queries
            rounded = np.ceil(2 ** (np.ceil(4 * np.log2(wanted)) / 4) / 16) * 16
            self._rooms[everyone] = np.array([queries, *rounded[1:]], np.int64)
        return self._rooms[everyone]

    def _cut(self, found: Pack, start: np.ndarray, stop: np.ndarray, room: np.ndarray) -> Pack:
        """The queries between two running totals of `_sizes`, numbered from 0 and padded."""
        first = before = start[0]
        hops = []
        for layer, hop in enumerate(found.hops):
            e, n = 1 + 2 * layer, 2 + 2 * layer
            edges, rows = slice(start[e], stop[e]), slice(start[n], stop[n])
            hops.append(
                Hop(
                    filled(hop.senders[edges] - before, room[e]),
                    filled(hop.kinds[edges] - first * self.count, room[e]),
                    filled(hop.receivers[edges] - start[n], room[e]),
                    filled(hop.weights[edges], room[e]),
                    filled(np.maximum(hop.previous[rows] - before, -1), room[n], -1),
                    filled(hop.places[rows] - first * self.entities, room[n], -1),
                )
            )
            before = start[n]
        own = slice(first, stop[0])
        ends = filled(found.ends[own], room[0])
        return Pack(filled(found.triples[own], room[0]), ends, tuple(hops))

    def packs(
        self, triples: np.ndarray, everyone: bool, without: np.ndarray
    ) -> Iterator[tuple[Pack, slice]]:
        """Yields packs, each with the rows of `triples` that it begins with. See `find`."""
        usual, done = self.room(everyone), 0
        for found in self._found(triples, everyone, without):
            sizes = self._sizes(found)
            totals = np.cumsum(np.pad(sizes, ((1, 0), (0, 0))), axis=0)
            for run in _runs(sizes, usual):
                room = usual.copy()
                while (totals[run.stop] - totals[run.start] > room).any():
                    room[1:] *= _GROWTH
                pack = self._cut(found, totals[run.start], totals[run.stop], room)
                yield pack, slice(done + run.start, done + run.stop)
            done += len(sizes)


def pack_scores(params: Params, graph: Tables, pack: Pack) -> tuple[Array, Array]:
    """The margins of a pack's triples, and [queries, entities] with every entity as the tail.

    The second is only for a pack of `everyone`, and lacks a classifier's counts. Under `jit`, it
    costs nothing if it is not used.
    """
    _, q, t = jnp.asarray(pack.triples).T
    entities = len(graph.nodes)
    if "counts" in params:
        margins, everyone = pack.ends @ params["counts"][1:, 0], jnp.zeros((len(q), entities))
    else:
        on_tail, tail_bias = profile_weights(params, graph.globals, q)
        on_head, head_bias = profile_weights(params, graph.globals, inverse(q, len(graph.globals)))
        of_head = jnp.sum(pack.ends[:, 0] * on_head, axis=1) + head_bias + tail_bias
        margins = of_head + jnp.sum(pack.ends[:, 1] * on_tail, axis=1)
        everyone = of_head[:, None] + jnp.inner(on_tail, graph.nodes)
    if not pack.hops:
        return margins, everyone

    H = jnp.ones((len(q), params["W"].shape[2]))
    for layer, (hop, W_r) in enumerate(
        zip(pack.hops, diagonals(params, graph.globals, q), strict=True)
    ):
        W_0, W_1 = params["W"][2 * layer : 2 * layer + 2]
        messages = hop.weights[:, None] * take(H, hop.senders) * take(W_r, hop.kinds)
        received = jraph.segment_sum(messages, hop.receivers, len(hop.places))
        H = jnp.where(hop.previous[:, None] >= 0, take(H, jnp.maximum(hop.previous, 0)), 0)
        H += phi(H @ W_0 + received @ W_1)

    places = pack.hops[-1].places
    of_paths = jnp.where(places >= 0, path_scores(params, H), 0)
    queries, tails = jnp.divmod(jnp.maximum(places, 0), entities)
    margins += jraph.segment_sum(jnp.where(tails == t[queries], of_paths, 0), queries, len(q))
    return margins, everyone.at[queries, tails].add(of_paths)
