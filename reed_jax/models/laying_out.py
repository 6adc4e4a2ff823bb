"""A graph's layout: an optional value, apart from the graph, that makes a fixed graph faster."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array

from reed_jax.backends import best_layout
from reed_jax.errors import InputError
from reed_jax.models.checks import holds, is_traced
from reed_jax.models.graphs import edge_relations
from reed_jax.models.network import Network
from reed_jax.ops import Pairs
from reed_jax.ops.indexing import find_pairs, pair_ranks
from reed_jax.ops.layouts import StoredRows, lay_out_pairs
from reed_jax.options.config import LAYOUTS
from reed_jax.options.declare import suggestion

# The (sender, relation) of each edge, tiled. They are kept only to notice another graph.
Layout = Pairs


def stored_rows(network: Network) -> tuple[StoredRows, Array]:
    """Each edge's row of a compact first W_r, and whether it has one."""
    assert network.stored_pairs is not None
    graph = network.graph
    slots, found = find_pairs(network.stored_pairs, (graph.senders, graph.edges.relations))
    return StoredRows(slots, network.stored_pairs[1]), found


def edge_sources(network: Network, layout: Layout | None = None) -> Pairs:
    """Each edge's (sender, relation), with whatever the layout has worked out already."""
    graph = network.graph
    sources = layout or Pairs(graph.senders, graph.edges.relations)
    if network.stored_pairs is not None and sources.stored is None:
        return sources._replace(stored=stored_rows(network)[0])
    return sources


def lay_out(graph: jraph.GraphsTuple | Network, kind: str = "auto") -> Layout:
    """Groups a fixed graph's edges by relation, on the host, for the argument `layout`.

    Each distinct (sender, relation) is then multiplied once. The result's shapes depend on the
    graph, so each graph compiles anew: for graphs that change, pass no layout. `kind` is a
    value of `Config.layout`.
    """
    if kind not in LAYOUTS:
        raise InputError(f"Unknown layout {kind!r}. {suggestion(kind, LAYOUTS)}")
    graph = graph.graph if isinstance(graph, Network) else graph
    senders, relations = graph.senders, edge_relations(graph)
    if is_traced(senders, relations):
        raise InputError(
            "A layout is made on the host. Call `lay_out` outside `jit`, or pass none."
        )
    return lay_out_pairs(np.asarray(senders), np.asarray(relations), best_layout(kind))


def lay_out_network(network: Network, kind: str) -> Layout:
    """`lay_out`, with the stored rows of a network that is as `build_network` made it."""
    layout = lay_out(network, kind)
    if network.stored_pairs is None:
        return layout
    ranks = pair_ranks(np.asarray(layout.entities), np.asarray(layout.relations))
    return layout._replace(stored=StoredRows(jax.device_put(ranks), network.stored_pairs[1]))


def fits_graph(layout: Layout, graph: jraph.GraphsTuple) -> Array | bool:
    """Whether `layout` is this graph's. If that is known and false, raises."""
    message = "The layout is another graph's. Call `lay_out` again, or pass none."
    holds(isinstance(layout, Pairs) and len(layout.entities) == len(graph.senders), message)
    same = jnp.array_equal(layout.entities, graph.senders)
    same &= jnp.array_equal(layout.relations, edge_relations(graph))
    return holds(same, message)
