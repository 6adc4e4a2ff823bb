"""Relational graphs as `jraph.GraphsTuple`s: making them, reading them and checking them."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array

from reed_jax.errors import InputError
from reed_jax.models.checks import as_triples, check_integers, check_shape, ids_in_range, is_traced


class Edges(NamedTuple):
    """The `edges` of a `Network`'s graph. With one row for each edge, it can be batched."""

    weights: Array  # [edges, 1 or layers]: the entries of S_r; 0 is padding
    relations: Array  # [edges]

    def layer_weights(self, layer: int) -> Array:
        return self.weights[:, layer if self.weights.shape[1] > 1 else 0]

    @property
    def sources(self) -> "Edges":
        """Keeps `edges.sources.relations` working, which is how release 0.1.0 spelt `relations`."""
        return self


def edge_relations(graph: jraph.GraphsTuple) -> Array:
    """Each edge's relation id, in a caller's graph or a `Network`'s."""
    return graph.edges.relations if isinstance(graph.edges, Edges) else graph.edges


def _check_edge_shapes(graph: jraph.GraphsTuple) -> None:
    if not isinstance(graph, jraph.GraphsTuple):
        raise InputError(
            f"The graph must be a jraph.GraphsTuple, but is a {type(graph).__name__}. "
            "`triples_to_graph` makes one."
        )
    check_integers("`graph.senders`", graph.senders, ("edges",), "Map over a stack with vmap.")
    count = len(graph.senders)
    check_integers("`graph.receivers`", graph.receivers, (count,), "Give one for each sender.")
    check_integers("`graph.edges`", edge_relations(graph), (count,), "Give each relation id.")
    if isinstance(graph.edges, Edges):
        check_shape("`graph.edges.weights`", graph.edges.weights, (count, "1 or layers"))


def check_graph(graph: jraph.GraphsTuple, num_nodes: int, num_relations: int) -> Array | bool:
    """Checks the shapes of the edges, and their ids as `ids_in_range` does."""
    _check_edge_shapes(graph)
    of_nodes = "Give a row of H for every node, and pad with `jraph.pad_with_graphs`."
    of_relations = "Count inverses and the self-loop among the relations."
    return (
        ids_in_range("Edge", "sender", graph.senders, num_nodes, of_nodes)
        & ids_in_range("Edge", "receiver", graph.receivers, num_nodes, of_nodes)
        & ids_in_range("Edge", "relation", edge_relations(graph), num_relations, of_relations)
    )


def triples_to_graph(triples: Any, nodes: Array | np.ndarray | int) -> jraph.GraphsTuple:
    """A graph with an edge from head to tail for each row of `triples`, integer ids [n, 3].

    `nodes` is H, [nodes, width], or the number of nodes if H comes later. `edges` holds the
    relation ids. NumPy arrays stay in NumPy.
    """
    heads, relations, tails = as_triples(triples).T
    has_rows = not isinstance(nodes, int | np.integer)
    return jraph.GraphsTuple(
        nodes=nodes if has_rows else None,
        edges=relations,
        senders=heads,
        receivers=tails,
        globals=None,
        n_node=np.array([np.shape(nodes)[0] if has_rows else nodes], np.int32),
        n_edge=np.array([len(heads)], np.int32),
    )


def _graph_numbers(sizes: Any, total: int, xp: Any) -> Any:
    """The graph that each of `total` nodes or edges is in, for a batch of these `sizes`."""
    return xp.searchsorted(xp.cumsum(sizes), xp.arange(total), side="right")


def add_inverses_and_self_loops(
    graph: jraph.GraphsTuple, num_relations: int, *, inverses: bool = True, self_loops: bool = True
) -> jraph.GraphsTuple:
    """Adds each edge backwards, under relation `num_relations + r`, and a loop on each node.

    The loops get the next free id, so with both there are `2 * num_relations + 1` relations. Each
    graph of a batch keeps its edges together: its own, then their inverses, then its loops. This
    works under `jit` too; outside it the result is in NumPy, so that nothing is compiled.
    """
    _check_edge_shapes(graph)
    if isinstance(graph.edges, Edges):
        raise InputError("A network's graph has its inverses and self-loops. Use it as it is.")
    remedy = "Give `num_relations` without inverses, and add them only once."
    valid = ids_in_range("Edge", "relation", graph.edges, num_relations, remedy)
    indices = (graph.senders, graph.edges, graph.receivers, graph.n_node, graph.n_edge)
    xp: Any = jnp if is_traced(indices) else np
    senders, relations, receivers, n_node, n_edge = (xp.asarray(x, np.int32) for x in indices)
    if graph.nodes is None and is_traced(n_node):
        raise InputError("Under `jit` the graph needs `nodes`, which tells how many there are.")
    num_nodes = int(n_node.sum()) if graph.nodes is None else len(graph.nodes)
    # A traced id that is out of range must not pass for an inverse's.
    relations = xp.where(valid, relations, -1)

    numbers = _graph_numbers(n_edge, len(senders), xp)
    parts = [(senders, relations, receivers, numbers)]
    if inverses:
        parts.append((receivers, relations + num_relations, senders, numbers))
        n_edge = 2 * n_edge
    if self_loops:
        nodes = xp.arange(num_nodes, dtype=np.int32)
        loop = xp.full_like(nodes, len(parts) * num_relations)
        parts.append((nodes, loop, nodes, _graph_numbers(n_node, num_nodes, xp)))
        n_edge = n_edge + n_node
    senders, relations, receivers, numbers = map(xp.concatenate, zip(*parts, strict=True))
    order = xp.argsort(numbers, stable=True)
    return graph._replace(
        senders=senders[order], edges=relations[order], receivers=receivers[order], n_edge=n_edge
    )
