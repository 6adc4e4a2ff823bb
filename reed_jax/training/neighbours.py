"""Encodes a batch's entities from sampled neighbourhoods, with static shapes."""

import jax
import jax.numpy as jnp
import jraph
import numpy as np
from jax import Array

from reed_jax.models.graphs import Edges, as_graph
from reed_jax.models.leaves import Params
from reed_jax.models.network import Hook, Network, input_representations, layer_outputs
from reed_jax.models.ramp import Representations
from reed_jax.ops.layouts import pack_pairs
from reed_jax.ops.rows import take


def edge_starts(network: Network) -> Array:
    """[entities + 1]: where each entity's incoming edges begin, in a graph sorted by receiver."""
    ids = np.arange(network.architecture.num_entities + 1)
    return jnp.asarray(np.searchsorted(network.graph.receivers, ids), jnp.int32)


def _sample_layer(
    key: Array, network: Network, starts: Array, nodes: Array, fanout: int
) -> tuple[jraph.GraphsTuple, Array]:
    """Draws `fanout` edges into each node, with replacement, and appends their senders to `nodes`.

    Each weight is scaled by degree / fanout, so the sum of messages is unbiased.
    """
    graph, count = network.graph, len(nodes)
    first, degrees = starts[nodes][:, None], (starts[nodes + 1] - starts[nodes])[:, None]
    draws = jax.random.randint(key, (count, fanout), 0, jnp.maximum(degrees, 1), jnp.int32)
    chosen = jnp.minimum(first + draws, len(graph.senders) - 1).ravel()
    weights = graph.edges.weights[chosen] * jnp.repeat(degrees / fanout, fanout, axis=0)
    types, positions = graph.edges.sources.relations[chosen], jnp.arange(len(chosen))
    sources = pack_pairs(count + positions, types, network.architecture.num_edge_relations)
    block = as_graph(Edges(weights, sources), positions // fanout, count + len(chosen))
    return block, jnp.concatenate([nodes, graph.senders[chosen]])


def encode_sampled(
    key: Array,
    network: Network,
    params: Params,
    starts: Array,
    roots: Array,
    fanout: int,
    hook: Hook | None = None,
) -> Representations:
    """The final H for `roots` alone, in their order, and the final R."""
    nodes, graphs = roots, []
    for layer_key in jax.random.split(key, len(network.architecture.layers)):
        count = len(nodes)
        block, nodes = _sample_layer(layer_key, network, starts, nodes, fanout)
        graphs.append((block, count))
    entities, relations = input_representations(network, params)
    assert entities is not None
    inputs = Representations(take(entities, nodes), relations)
    *_, final = layer_outputs(network.architecture, params, inputs, graphs[::-1], hook=hook)
    return final
