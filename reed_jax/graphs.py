"""Relational graphs as `jraph.GraphsTuple`s: making and checking them, and edge weights."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array

from reed_jax.backends import best_layout
from reed_jax.checks import as_triples, check_integers, check_shape, checked_ids, holds, is_traced
from reed_jax.errors import InputError
from reed_jax.ops.layouts import Pairs, lay_out_pairs, occurrences, pair_ranks
from reed_jax.options.config import AGGREGATORS, LAYOUTS
from reed_jax.options.declare import suggestion

# Called as jraph's segment functions are: messages [edges, d], receivers, and the node count.
AggregateFunction = Callable[[Array, Array, int], Array]
Aggregator = str | Array | np.ndarray | AggregateFunction
# Maps a graph, whose `edges` are relation ids, and its node count to a weight for each edge.
WeightFunction = Callable[[jraph.GraphsTuple, int], Any]
# The (sender, relation) of each edge, tiled. They are kept only to notice another graph.
Layout = Pairs
_MOST_IDS = 2**31 - 1


class Edges(NamedTuple):
    """The `edges` of a `Network`'s graph. With one row for each edge, it can be batched."""

    weights: Array  # [edges, 1 or layers]: the entries of S_r; 0 is padding
    relations: Array  # [edges]

    def layer_weights(self, layer: int) -> Array:
        return self.weights[:, layer if self.weights.shape[1] > 1 else 0]


def edge_relations(graph: jraph.GraphsTuple) -> Array:
    """Each edge's relation id, in a caller's graph or a `Network`'s."""
    return graph.edges.relations if isinstance(graph.edges, Edges) else graph.edges


def checked_edges(
    graph: jraph.GraphsTuple,
    num_nodes: int,
    num_relations: int,
    remedy: str = "Count inverses and the self-loop among the relations.",
) -> tuple[Any, Any, Any, Array | bool]:
    """The senders, relations and receivers as int32, and `checked_ids`' verdict on them all."""
    if not isinstance(graph, jraph.GraphsTuple):
        raise InputError(
            f"The graph must be a jraph.GraphsTuple, but is a {type(graph).__name__}. "
            "`triples_to_graph` makes one."
        )
    check_integers("`graph.senders`", graph.senders, ("edges",), "Map over a stack with vmap.")
    count, types = len(graph.senders), edge_relations(graph)
    check_integers("`graph.receivers`", graph.receivers, (count,), "Give one for each sender.")
    check_integers("`graph.edges`", types, (count,), "Give each relation id.")
    if isinstance(graph.edges, Edges):
        check_shape("`graph.edges.weights`", graph.edges.weights, (count, "1 or layers"))
    of_nodes = "Give a row of H for every node, and pad with `jraph.pad_with_graphs`."
    u, valid_senders = checked_ids("Edge", "sender", graph.senders, num_nodes, of_nodes)
    v, valid_receivers = checked_ids("Edge", "receiver", graph.receivers, num_nodes, of_nodes)
    r, valid_relations = checked_ids("Edge", "relation", types, num_relations, remedy)
    return u, r, v, valid_senders & valid_receivers & valid_relations


def _spoiled_unless(valid: Array | bool, relations: Any) -> Any:
    """Once graphs are joined, a bad id could pass for a good one. Relation -1 never does."""
    return relations if valid is True else jnp.where(valid, relations, -1)


def triples_to_graph(triples: Any, nodes: Array | np.ndarray | int) -> jraph.GraphsTuple:
    """A graph with an edge from head to tail for each row of `triples`, integer ids [n, 3].

    `nodes` is H, [nodes, width], or the number of nodes if H comes later. `edges` holds the
    relation ids. Outside `jit` the ids are in NumPy, and one out of range raises `InputError`.
    """
    triples = as_triples(triples)
    heads, relations, tails = triples.T if is_traced(triples) else np.asarray(triples).T
    has_rows = not isinstance(nodes, int | np.integer)
    num_nodes: Any = np.shape(nodes)[0] if has_rows else nodes
    graph = jraph.GraphsTuple(
        nodes=nodes if has_rows else None,
        edges=relations,
        senders=heads,
        receivers=tails,
        globals=None,
        n_node=np.array([num_nodes], np.int32),
        n_edge=np.array([len(heads)], np.int32),
    )
    u, r, v, valid = checked_edges(graph, num_nodes, _MOST_IDS, "Number the relations from 0.")
    return graph._replace(senders=u, edges=_spoiled_unless(valid, r), receivers=v)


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
    if isinstance(getattr(graph, "edges", None), Edges):
        raise InputError("A network's graph has its inverses and self-loops. Use it as it is.")
    nodes, n_node = getattr(graph, "nodes", None), getattr(graph, "n_node", 0)
    if nodes is None and is_traced(n_node):
        raise InputError("Under `jit` the graph needs `nodes`, which tells how many there are.")
    num_nodes = int(np.sum(n_node)) if nodes is None else len(nodes)
    remedy = "Give `num_relations` without inverses, and add them only once."
    senders, relations, receivers, valid = checked_edges(graph, num_nodes, num_relations, remedy)
    relations = _spoiled_unless(valid, relations)
    xp: Any = jnp if is_traced(senders, relations, receivers, n_node, graph.n_edge) else np
    n_node, n_edge = xp.asarray(n_node, np.int32), xp.asarray(graph.n_edge, np.int32)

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


class OwnAggregator(NamedTuple):
    """A registered aggregator. It has one of the two."""

    weights: WeightFunction | None
    function: AggregateFunction | None


OWN_AGGREGATORS: dict[str, OwnAggregator] = {}


def function_of(aggregator: Any) -> AggregateFunction | None:
    """The function that `aggregator` is or names, or None if it takes a weighted sum."""
    if isinstance(aggregator, str) and aggregator in OWN_AGGREGATORS:
        return OWN_AGGREGATORS[aggregator].function
    return aggregator if callable(aggregator) else None


def _own_weights(name: str, graph: jraph.GraphsTuple, num_nodes: int) -> Any:
    weigh = OWN_AGGREGATORS[name].weights
    if weigh is None:
        raise InputError(
            f"The aggregator {name!r} is a function, and has no edge weights. Give it to every "
            "layer, as the config's `aggregator`."
        )
    weights = weigh(graph._replace(edges=edge_relations(graph)), num_nodes)
    remedy = "Return a weight for each edge."
    check_shape(f"The weights of the aggregator {name!r}", weights, (len(graph.senders),), remedy)
    return 1.0 * weights


def edge_weights(aggregator: Any, graph: jraph.GraphsTuple, num_nodes: int) -> Any:
    """The entry of S_r for each edge from u to v: those given, or those of a named aggregator.

    sum: 1. mean: 1 / in-degree(v), over all relations. relation-mean: 1 / in-degree(v) within the
    edge's relation. symmetric: 1 / sqrt(out-degree(u) in-degree(v)). NumPy stays NumPy.
    """
    senders, receivers = graph.senders, graph.receivers
    if not isinstance(aggregator, str):
        remedy = "Give a name, a function, or a weight for each edge, inverses and loops included."
        check_shape("`aggregator`", aggregator, (len(senders),), remedy)
        return jnp.asarray(aggregator)
    if aggregator == "sum":
        return np.ones(len(senders))
    if aggregator == "mean":
        return 1 / occurrences(receivers, num_nodes)
    if aggregator == "relation-mean":
        return 1 / occurrences(pair_ranks(receivers, edge_relations(graph)), len(senders))
    if aggregator == "symmetric":
        return occurrences(senders, num_nodes) ** -0.5 * occurrences(receivers, num_nodes) ** -0.5
    if aggregator in OWN_AGGREGATORS:
        return _own_weights(aggregator, graph, num_nodes)
    raise InputError(f"Unknown aggregator {aggregator!r}. {suggestion(aggregator, AGGREGATORS)}")


def lay_out(graph: Any, kind: str = "auto") -> Layout:
    """Groups the edges of a fixed graph or `Network` by relation, for the argument `layout`.

    Each distinct (sender, relation) is then multiplied once. The result's shapes depend on the
    graph, so each graph compiles anew: for graphs that change, pass no layout. `kind` is a
    value of `Config.layout`.
    """
    if kind not in LAYOUTS:
        raise InputError(f"Unknown layout {kind!r}. {suggestion(kind, LAYOUTS)}")
    graph = getattr(graph, "graph", graph)
    senders, relations, _, _ = checked_edges(graph, _MOST_IDS, _MOST_IDS)
    if is_traced(senders, relations):
        raise InputError(
            "A layout is made on the host. Call `lay_out` outside `jit`, or pass none."
        )
    return lay_out_pairs(senders, relations, best_layout(kind))


def fits_graph(layout: Layout, graph: jraph.GraphsTuple) -> Array | bool:
    """Whether `layout` is this graph's. If that is known and false, raises."""
    message = "The layout is another graph's. Call `lay_out` again, or pass none."
    holds(isinstance(layout, Pairs) and len(layout.entities) == len(graph.senders), message)
    same = jnp.array_equal(layout.entities, graph.senders)
    same &= jnp.array_equal(layout.relations, edge_relations(graph))
    return holds(same, message)
