"""RAMP on the query: the layer is run from a query's head, so that no weight belongs to an entity.

For the query (h, q, ?), H is zero except in row h. After L layers, row t describes the paths from h
to t. This is the form on the whole graph; `frontier` computes only the rows that are not zero.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array
from scipy import sparse

from reed_jax.checks import check_shape, check_triples, checked_ids, nan_unless
from reed_jax.errors import InputError
from reed_jax.graphs import add_inverses_and_self_loops, triples_to_graph
from reed_jax.layers import RampParams, check_sizes, ramp_layer
from reed_jax.models.decoders import Decoder, Encoded
from reed_jax.models.family import Bound
from reed_jax.models.leaves import Leaf, init_leaves
from reed_jax.models.own import NO_MARGIN_BOUND
from reed_jax.ops import Queries, take
from reed_jax.ops.layouts import distinct_pairs
from reed_jax.pytrees import Params

STATISTICS = 18  # of a pair of relations
PROFILES = 3  # ways in which an entity's edges under one relation are counted
# What a classifier knows of a triple beside its paths. `neighbourhoods` counts them.
COUNTS = (
    *("constant", "edges", "has edges", "both have edges", "degrees", "relation's size"),
    *("fit", "worse fit", "its square", "mean likeness", "best likeness"),
    *("common neighbours", "linked", "reversed"),
)


def inverse(relations: Any, count: int) -> Any:
    """The id of each relation read backwards, among `count` ids with the inverses."""
    return (relations + count // 2) % count


def both_ways(triples: np.ndarray, num_relations: int) -> np.ndarray:
    """The triples, and then each read backwards."""
    return np.concatenate([triples, triples[:, ::-1] + np.array([0, num_relations, 0], np.int32)])


def relation_counts(graph: jraph.GraphsTuple, num_entities: int, count: int) -> sparse.csr_array:
    """[entities, count]: the edges that leave each entity under each relation."""
    ones = np.ones(len(graph.senders), np.float32)
    return sparse.csr_array((ones, (graph.senders, graph.edges)), (num_entities, count))


def profiles(counts: np.ndarray) -> np.ndarray:
    """[n, relations * PROFILES], from the edges [n, relations] that leave some entities."""
    has = np.minimum(counts, 1)
    shares = has / np.maximum(has.sum(axis=1, keepdims=True), 1)
    return np.stack([np.log1p(counts) / 2, has / 2, 4 * shares], axis=2).reshape(len(counts), -1)


def _shares_in_common(members: sparse.csr_array) -> np.ndarray:
    """[q, r]: the share of the members of q that r has too, from 0 or 1 for [members, relations].

    The first one is not counted, since it could be the very fact that training asks about.
    """
    common = (members.T @ members).toarray()
    return np.maximum(common - 1, 0) / np.maximum(common.diagonal(), 1)[:, None]


def _statistics(graph: jraph.GraphsTuple, counts: sparse.csr_array) -> np.ndarray:
    """[q, r, STATISTICS]: how a relation r is related to the query's relation q."""
    count = counts.shape[1]
    ids = np.arange(count)
    back = inverse(ids, count)
    pairs = distinct_pairs(graph.senders, graph.receivers)[2]
    on_pairs = relation_counts(graph._replace(senders=pairs), len(pairs) + 1, count)
    of_pairs, of_heads = _shares_in_common(on_pairs.sign()), _shares_in_common(counts.sign())
    of_ends = [of_heads, of_heads[back], of_heads[:, back], of_heads[back][:, back]]
    fan_out = np.log((counts.sum(axis=0) + 1) / (counts.sign().sum(axis=0) + 1)) / 2
    is_forward = ids < count // 2
    columns = [
        1.0,
        ids[:, None] == ids,
        back[:, None] == ids,
        is_forward[:, None] == is_forward,
        *(shares for of_q in (of_pairs, *of_ends) for shares in (of_q, of_q.T)),
        *(each for of_r in (fan_out, fan_out[back]) for each in (of_r, of_r[:, None])),
    ]
    return np.stack(np.broadcast_arrays(*columns), axis=2, dtype=np.float32)


def query_graph(facts: Any, num_entities: int, num_relations: int) -> jraph.GraphsTuple:
    """The graph that `query_scores` takes, from integer ids [n, 3]. Call it outside `jit`.

    Each fact is an edge, and so is its inverse, under relation `num_relations + r`. `nodes` has
    each entity's counts of edges by relation, and `globals` the statistics of each two relations.
    """
    facts = np.asarray(facts)
    check_triples(facts, num_entities, num_relations)
    graph = triples_to_graph(facts, num_entities)
    graph = add_inverses_and_self_loops(graph, num_relations, self_loops=False)
    counts = relation_counts(graph, num_entities, 2 * num_relations)
    return graph._replace(nodes=profiles(counts.toarray()), globals=_statistics(graph, counts))


def query_leaves(
    layers: int, dim: int, num_relations: int | None, ranks: bool = True, counts: bool = True
) -> tuple[Leaf, ...]:
    """Beside its paths, a model that ranks scores profiles, and one that classifies counts."""
    hidden, leaves = 2 * dim, []
    if ranks:
        leaves.append(Leaf("profile", (STATISTICS + hidden, PROFILES + 1), 0.02))
    else:
        # The first weight is on the paths, so that it costs little to switch them off.
        leaves.append(Leaf("counts", (1 + (len(COUNTS) if counts else 1), 1), 0.3))
    if ranks or layers:
        leaves.append(Leaf("hidden", (STATISTICS, hidden), 0.5))
        if num_relations is not None:
            leaves.append(Leaf("relations", (2, 2 * num_relations, hidden), 0.1))
    if layers:
        leaves += [
            Leaf("W_r", (layers, STATISTICS + hidden, dim), (STATISTICS + hidden) ** -0.5),
            Leaf("W", (2 * layers, dim, dim), dim**-0.5),  # W_0 and W_1 of each layer
            Leaf("readout", (dim + 1, hidden), dim**-0.5),
        ]
    return tuple(sorted(leaves, key=lambda leaf: leaf.name))


def init_query_ramp(
    key: Array, *, layers: int = 3, dim: int = 16, num_relations: int | None = None
) -> Params:
    """Draws the weights of `query_scores`.

    They are relation-free, and run on any graph. With `num_relations`, which leaves inverses out,
    each relation has weights of its own too.
    """
    check_sizes(layers=layers, dim=dim, num_relations=1 if num_relations is None else num_relations)
    return init_leaves(key, query_leaves(layers, dim, num_relations), {})[0]


def _describe(params: Params, statistics: Array, q: Array) -> Array:
    """[queries * relations, width]: the statistics of each pair (q, r), and a hidden layer."""
    known = take(statistics, q).reshape(-1, STATISTICS)
    hidden = known @ params["hidden"]
    if "relations" in params:
        of_q, of_r = params["relations"][0, q, None], params["relations"][1, None]
        hidden += (of_q + of_r + of_q * of_r).reshape(hidden.shape)
    return jnp.concatenate([known, jax.nn.relu(hidden)], axis=1)


def diagonals(params: Params, statistics: Array, q: Array) -> list[Array]:
    """For each layer, [queries * relations, d]: the diagonal of each query's W_r."""
    if "W_r" not in params:
        return []
    pairs = _describe(params, statistics, q)
    return [pairs @ matrix for matrix in params["W_r"]]


def profile_weights(params: Params, statistics: Array, q: Array) -> tuple[Array, Array]:
    """For each query, the weights on the profile of an answer, and a bias."""
    weights = _describe(params, statistics, q) @ params["profile"]
    weights = weights.reshape(len(q), len(statistics), PROFILES + 1)
    return weights[..., :-1].reshape(len(q), -1), weights[jnp.arange(len(q)), q, -1]


def phi(rows: Array) -> Array:
    """Brings each long row to a mean square of 1, then applies ReLU. A zero row stays zero."""
    width = rows.shape[1]
    # A product, since jaxlib 0.10 can crash on a CPU when it fuses this mean, or rounds it.
    shares = jnp.full((width, 1), 1 / width, rows.dtype)
    squares = jnp.matmul(jnp.square(rows), shares, precision="highest")
    return jax.nn.relu(rows * jax.lax.rsqrt(squares + 0.1))


def path_scores(params: Params, H: Array) -> Array:
    """A score for each row after the last layer. A zero row gets 0."""
    first, second = params["readout"][:-1], params["readout"][-1]
    scores = jax.nn.relu(H @ first) @ second
    return scores * params["counts"][0, 0] if "counts" in params else scores


def query_scores(
    params: Params,
    graph: jraph.GraphsTuple,
    head: Array | int,
    relation: Array | int,
    aggregator: Any = "symmetric",
) -> Array:
    """The margin of (head, relation, t) for every entity t. Map over queries with `vmap`.

        H = 1 in row `head`, and 0 elsewhere
        H' = H + phi(H W_0 + sum_r S_r H W_r W_1),   in each layer, with a diagonal W_r
        margin[t] = readout(H[t]) + (a linear score of the profiles of `head` and t)

    `graph` is from `query_graph`, and `params` from `init_query_ramp`. To ask for heads, give the
    tail and `num_relations + relation`. `aggregator` is as in `ramp_layer`; while you train, give
    edge weights that are 0 on the fact that is asked about. An id out of range raises
    `InputError`. If it is traced, the margins are NaN.
    """
    shape = ("relations", "relations", STATISTICS)
    check_shape("`graph.globals`", getattr(graph, "globals", None), shape, "Use `query_graph`.")
    nodes, statistics = jnp.asarray(graph.nodes), jnp.asarray(graph.globals)
    count = len(statistics)
    if "relations" in params:
        remedy = "Use the graph's `num_relations`, or relation-free weights."
        check_shape("The weights `relations`", params["relations"], (2, count, "width"), remedy)
    (h,), is_entity = checked_ids("Query", "head", jnp.reshape(head, 1), len(nodes), "")
    q, is_relation = checked_ids("Query", "relation", jnp.reshape(relation, 1), count, "")

    margins = jnp.zeros(len(nodes))
    if "profile" in params:
        ends = jnp.concatenate([q, inverse(q, count)])
        (on_tail, on_head), biases = profile_weights(params, statistics, ends)
        margins = nodes @ on_tail + nodes[h] @ on_head + biases.sum()
    if "W" in params:
        d = params["W"].shape[2]
        H, R = jnp.zeros((len(nodes), d)).at[h].set(1), jnp.zeros((count, d))
        for layer, W_r in enumerate(diagonals(params, statistics, q)):
            W_0, W_1 = params["W"][2 * layer : 2 * layer + 2]
            ramp = RampParams(W_0, W_r, U_r=R, U_0=jnp.eye(d))
            rho = functools.partial(_times, W_1)
            H += ramp_layer(ramp, graph._replace(nodes=H), R, aggregator, phi=phi, rho=rho)[0].nodes
        margins += path_scores(params, H)
    return nan_unless(is_entity & is_relation, margins)


def _times(matrix: Array, rows: Array) -> Array:
    return rows @ matrix


@dataclasses.dataclass(frozen=True)
class QueryRamp(Decoder):
    """The model in a `Network`, where it takes the decoder's place, with no layers before it."""

    layers: int
    dim: int
    is_relation_free: bool
    aggregator: str
    max_degree: int  # as in `Config`
    hide: str
    counts: bool
    ranks: bool

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        count = None if self.is_relation_free else self.num_relations
        return query_leaves(self.layers, self.dim, count, self.ranks, self.counts)

    def score(self, j: int, params: Params, encoded: Encoded, queries: Queries) -> Array:
        raise InputError(
            "This network finds its frontiers on the host, so it cannot be traced. Use "
            "`model.margins`, or `query_scores` under `jit`."
        )

    def bound(
        self, j: int, blocks: Mapping[str, Bound], entities: Bound, relations: Bound, triples: Array
    ) -> Bound:
        raise InputError(NO_MARGIN_BOUND)
