"""Encodes a batch's entities from sampled neighbourhoods, with static shapes."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from reed_jax import ops
from reed_jax.models.forward import Hook, input_representations, run_layers
from reed_jax.models.network import Network
from reed_jax.models.ramp import Representations
from reed_jax.pytrees import Params


def edge_starts(network: Network) -> Array:
    """[entities + 1]: where each entity's incoming edges begin, in a graph sorted by receiver."""
    ids = np.arange(network.num_entities + 1)
    return jax.device_put(np.searchsorted(network.graph.receivers, ids).astype(np.int32))


def _sample_layer(
    key: Array, network: Network, layer: int, starts: Array, nodes: Array, fanout: int
) -> tuple[ops.EdgeList, Array]:
    """Draws `fanout` edges into each node, with replacement, and appends their senders to `nodes`.

    Each weight is scaled by degree / fanout, so the sum of messages is unbiased.
    """
    graph, count = network.graph, len(nodes)
    first = starts[nodes]
    degrees = starts[nodes + 1] - first
    draws = jax.random.randint(key, (count, fanout), 0, jnp.maximum(degrees, 1)[:, None], jnp.int32)
    chosen = jnp.minimum(first[:, None] + draws, len(graph.senders) - 1).ravel()
    weights = graph.edges.layer_weights(layer)[chosen] * jnp.repeat(degrees / fanout, fanout)
    places = jnp.arange(len(chosen))
    sources = ops.Pairs(count + places, graph.edges.relations[chosen])
    edges = ops.EdgeList(sources, places // fanout, weights, count)
    return edges, jnp.concatenate([nodes, graph.senders[chosen]])


def sample_neighbourhoods(
    key: Array, network: Network, starts: Array, roots: Array, fanout: int
) -> tuple[Array, list[ops.EdgeList]]:
    """The entities whose inputs are read, with `roots` first, and each layer's edges among them."""
    num_layers = len(network.architecture.layers)
    nodes = roots
    edge_lists: list[ops.EdgeList] = []
    for depth, layer_key in enumerate(jax.random.split(key, num_layers), 1):
        edges, nodes = _sample_layer(layer_key, network, num_layers - depth, starts, nodes, fanout)
        edge_lists.insert(0, edges)
    return nodes, edge_lists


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
    nodes, edge_lists = sample_neighbourhoods(key, network, starts, roots, fanout)
    entities, relations = input_representations(network, params)
    assert entities is not None
    inputs = Representations(ops.take(entities, nodes), relations)
    return run_layers(network.architecture, params, inputs, edge_lists, hook=hook)[-1]
