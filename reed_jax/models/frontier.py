"""RAMP on the query, computed only on the *frontier*: the rows that a query's head has reached.

A zero row sends nothing, so this equals `query_scores`. The frontiers are found on the host, and
several queries fill one *pack*, whose arrays have fixed sizes. Queries that do not fit go into the
next pack, and a single one that is too large gets a larger pack. Nothing is ever cut off.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array
from scipy import sparse

from reed_jax.models.neighbourhoods import WORK_AT_ONCE, Neighbourhoods, QueryEdges, runs_within
from reed_jax.models.network import Network
from reed_jax.models.query import (
    diagonals,
    inverse,
    path_scores,
    phi,
    profile_weights,
    profiles,
)
from reed_jax.ops import take
from reed_jax.pytrees import Params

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


def filled(array: np.ndarray, size: int, value: int = 0) -> np.ndarray:
    filled = np.full((size, *array.shape[1:]), value, "f4" if array.dtype.kind == "f" else "i4")
    filled[: len(array)] = array
    return filled


class Frontiers(Neighbourhoods):
    """Finds the frontiers of queries in a network's graph, and packs them."""

    def __init__(self, network: Network) -> None:
        super().__init__(network)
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

    def _sends(self, places: np.ndarray, triples: np.ndarray) -> np.ndarray:
        """Those of the places that pass messages on. A query's head always does."""
        queries, entities = np.divmod(places, self.entities)
        return places[self.relays[entities] | (entities == triples[queries, 0])]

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
        self, edges: QueryEdges, sources: np.ndarray, targets: np.ndarray, hidden: QueryEdges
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
        for run in runs_within(work[:, None], np.array([WORK_AT_ONCE])):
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
            for run in runs_within(sizes, usual):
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
