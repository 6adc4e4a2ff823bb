"""The message graph: every S_r as one list of weighted edges in a `jraph.GraphsTuple`."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array

from reed_jax.errors import InputError
from reed_jax.ops.layouts import Pairs, bucket_pairs, distinct_pairs
from reed_jax.options.config import AGGREGATORS
from reed_jax.options.declare import suggestion


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Spread:
    """Marks edges as one device's share: sums over them continue along a `shard_map` axis."""

    axis: str


class Edges(NamedTuple):
    """The `edges` field of a message graph."""

    weights: Array  # [edges, 1 or layers]: the entries of S_r; 0 is padding
    sources: Pairs  # each edge's (sender, relation)
    rows: Array | None = None  # [edges] rank of that pair among the distinct ones
    row_relations: Array | None = None  # the relation of each distinct pair
    spread: Spread | None = None

    def layer_weights(self, layer: int) -> Array:
        return self.weights[:, layer if self.weights.shape[1] > 1 else 0]


def check_ids(triples: np.ndarray, num_entities: int, num_relations: int) -> None:
    """Rejects ids that a JAX gather would silently map to another entity or relation."""
    if triples.ndim != 2 or triples.shape[1] != 3 or triples.dtype.kind not in "iu":
        raise InputError(
            f"Triples must be an integer array [n, 3] of head, relation and tail ids, but have "
            f"type {triples.dtype} and shape {triples.shape}."
        )
    limits = np.array([num_entities, num_relations, num_entities])
    for row, column in np.argwhere((triples < 0) | (triples >= limits))[:1]:
        raise InputError(
            f"Triple {row} has {('head', 'relation', 'tail')[column]} id {triples[row, column]}, "
            f"but ids run from 0 to {limits[column] - 1}. Use the model's own vocabulary."
        )


def message_edges(
    facts: np.ndarray, num_entities: int, num_relations: int, *, self_loops: bool = True
) -> np.ndarray:
    """Returns [sender, relation, receiver] rows: facts, inverses as |R| + r, self-loops as 2|R|."""
    check_ids(facts, num_entities, num_relations)
    nodes = np.arange(num_entities if self_loops else 0)
    loops = np.stack([nodes, np.full_like(nodes, 2 * num_relations), nodes], axis=1)
    inverses = facts[:, ::-1] + np.array([0, num_relations, 0], np.int32)
    return np.concatenate([facts, inverses, loops], dtype=np.int32)


def edge_weights(edges: np.ndarray, aggregator: str) -> np.ndarray:
    """The entry of S_r for each edge from u to v.

    sum: 1. mean: 1 / in-degree(v), over all relations. relation-mean: 1 / in-degree(v) within the
    edge's relation. symmetric: 1 / sqrt(out-degree(u) in-degree(v)).
    """
    senders, relations, receivers = edges.T

    def degree(ids: np.ndarray) -> np.ndarray:
        return np.bincount(ids)[ids]

    match aggregator:
        case "sum":
            return np.ones(len(edges))
        case "mean":
            return 1 / degree(receivers)
        case "relation-mean":
            return 1 / degree(distinct_pairs(receivers, relations)[2])
        case "symmetric":
            return 1 / np.sqrt(degree(senders) * degree(receivers))
    raise InputError(f"Unknown aggregator {aggregator!r}. {suggestion(aggregator, AGGREGATORS)}")


def as_graph(edges: Edges, receivers: Array, num_entities: int) -> jraph.GraphsTuple:
    return jraph.GraphsTuple(
        nodes=None,
        edges=edges,
        senders=edges.sources.entities,
        receivers=receivers,
        globals=None,
        n_node=jnp.array([num_entities]),
        n_edge=jnp.array([len(receivers)]),
    )


def message_graph(
    edges: np.ndarray, num_entities: int, aggregator: str | Sequence[str] | np.ndarray
) -> jraph.GraphsTuple:
    """Builds the graph of [sender, relation, receiver] rows, sorted by receiver.

    `aggregator` is a name, one name per layer, or the weights themselves as [edges, layers].
    """
    if not isinstance(aggregator, np.ndarray):
        names = [aggregator] if isinstance(aggregator, str) else aggregator
        aggregator = np.stack([edge_weights(edges, name) for name in names], axis=1)
    if aggregator.ndim != 2 or len(aggregator) != len(edges):
        raise InputError(
            f"Edge weights must have shape [{len(edges)}, layers], but have {aggregator.shape}."
        )
    order = np.argsort(edges[:, 2], kind="stable")
    senders, relations, receivers = edges[order].T
    _, owners, rows = map(jnp.asarray, distinct_pairs(senders, relations))
    features = Edges(jnp.asarray(aggregator[order]), bucket_pairs(senders, relations), rows, owners)
    return as_graph(features, jnp.asarray(receivers), num_entities)
