"""The pure functions that run a `Network`: its layers in turn, and then its decoder."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from reed_jax import ops
from reed_jax.checks import at_least_float32, check_shape, checked_triples, holds, nan_unless
from reed_jax.errors import InputError
from reed_jax.graphs import Edges, Layout, checked_edges, fits_graph
from reed_jax.models.architecture import Architecture
from reed_jax.models.decoders import Encoded
from reed_jax.models.family import capped
from reed_jax.models.network import Network, edge_sources, find_weights, own_graph, stored_rows
from reed_jax.models.ramp import Propagate, Representations, apply_ramp, through
from reed_jax.pytrees import Params, check_stamp, find_params

# Applied to the rows of H after the given number of layers; training passes dropout.
Hook = Callable[[int, Array], Array]


def checked(network: Network, layout: Layout | None = None) -> Network:
    """Refuses a graph that does not fit the network. If it is traced, its weights become NaN."""
    architecture, graph = network.architecture, network.graph
    if not isinstance(graph.edges, Edges):
        raise InputError(
            "A network's graph needs the `edges` that `build_network` gives it, with weights and "
            "relation ids. For a graph of your own, use `ramp_layer` or `stack_network`."
        )
    entities, relations = network.features
    if entities is not None:
        check_shape("`features.entities`", entities, ("entities", "width"))
    if relations is not None:
        check_shape("`features.relations`", relations, (architecture.num_edge_relations, "width"))
    u, r, v, valid = checked_edges(graph, network.num_entities, architecture.num_edge_relations)
    if layout is not None:
        valid &= fits_graph(layout, graph)
    if network.stored_pairs is not None:
        valid &= holds(
            stored_rows(network)[1].all(),
            "The graph has a (sender, relation) for which this one-hot network has no weights. "
            "Use its own graph or a part of it, or train on features or with inputs='embedding'.",
        )
    reals = (graph.edges.weights, network.features)
    weights, features = jax.tree.map(lambda x: at_least_float32(x)[0][0], reals)
    graph = graph._replace(senders=u, edges=Edges(nan_unless(valid, weights), r), receivers=v)
    return network.replace(graph=jax.tree.map(jnp.asarray, graph), features=features)


def input_representations(network: Network, params: Params) -> Representations:
    """H^(0) and R^(0)."""
    entity_table = network.architecture.entity_table
    relation_table = network.architecture.relation_table
    return Representations(
        params[entity_table.name] if entity_table else network.features.entities,
        params[relation_table.name] if relation_table else network.features.relations,
    )


def _without_layers(
    architecture: Architecture, params: Params, inputs: Representations
) -> Representations:
    """A decoder needs H written out, and normalized as a layer would leave it."""
    entities, floor = inputs.entities, architecture.activations.floor
    if entities is None:
        dtype = jnp.result_type(float, *params.values())
        entities = jnp.eye(architecture.num_entities, dtype=dtype)
    return inputs._replace(entities=entities if floor is None else capped(entities, floor))


def run_layers(
    architecture: Architecture,
    params: Params,
    inputs: Representations,
    edge_lists: Sequence[ops.EdgeList],
    *,
    hook: Hook | None = None,
    propagate: Propagate = ops.propagate,
) -> list[Representations]:
    """(H, R) after 0, 1, ..., L layers. Each layer has its own list of edges."""
    outputs: list[Representations] = []
    if architecture.aggregate is not None:
        propagate = through(architecture.aggregate)

    def keep(rows: Representations) -> None:
        if hook is not None and rows.entities is not None:
            rows = rows._replace(entities=hook(len(outputs), rows.entities))
        outputs.append(rows)

    keep(inputs if architecture.layers else _without_layers(architecture, params, inputs))
    for layer, edges in zip(architecture.layers, edge_lists, strict=True):
        keep(apply_ramp(layer, params, outputs[-1], edges, architecture.activations, propagate))
    return outputs


def all_representations(
    network: Network,
    params: Params,
    layout: Layout | None = None,
    *,
    hook: Hook | None = None,
    propagate: Propagate = ops.propagate,
) -> list[Representations]:
    """(H, R) after 0, 1, ..., L layers on the whole graph. Nothing is checked."""
    graph, sources = network.graph, edge_sources(network, layout)
    edge_lists = [
        ops.EdgeList(sources, graph.receivers, graph.edges.layer_weights(i), network.num_entities)
        for i in range(len(network.architecture.layers))
    ]
    inputs = input_representations(network, params)
    return run_layers(
        network.architecture, params, inputs, edge_lists, hook=hook, propagate=propagate
    )


def in_chunks(chunk: int | None) -> Propagate:
    return functools.partial(ops.propagate, chunk=chunk)


def for_decoder(network: Network, final: Representations, key: Array | None = None) -> Encoded:
    """Drops the inverse and self-loop relations, which are never scored."""
    entities, relations = final
    assert entities is not None
    if network.architecture.own:
        return Encoded(entities, None, own_graph(network.graph, final), key)
    count = network.architecture.num_relations
    return Encoded(entities, None if relations is None else relations[:count])


def encode(
    network: Network, weights: Any, *, chunk: int | None = None, layout: Layout | None = None
) -> Representations:
    """Returns H^(L) and R^(L), the entities' and relations' rows after the last layer.

    `weights` is as in `find_weights`. With `chunk`, only that many edges' messages exist at a
    time. `layout` is `lay_out(network)`, which makes a fixed graph faster.
    """
    architecture = network.architecture
    check_stamp(weights, architecture.stamp)
    params = find_params(weights, {leaf.name: leaf.shape for leaf in architecture.encoder_leaves})
    network = checked(network, layout)
    return all_representations(network, params, layout, propagate=in_chunks(chunk))[-1]


def decode(network: Network, params: Params, final: Representations, triples: Array) -> Array:
    """The scores [n, 2] of ids [n, 3], from the encoder's output."""
    architecture = network.architecture
    encoded = for_decoder(network, final)
    triples, valid = checked_triples(triples, len(encoded.entities), architecture.num_relations)
    return nan_unless(valid, architecture.decoder.scores(params, encoded, ops.Queries.of(triples)))


def scores(
    network: Network, weights: Any, triples: Array, *, layout: Layout | None = None
) -> Array:
    """Returns f(h, r, t) as [n, 2], false then true, for ids [n, 3].

    The other arguments are as in `encode`. An id out of range raises `InputError`. If it is
    traced, the scores are NaN.
    """
    params = find_weights(network, weights).params
    final = all_representations(checked(network, layout), params, layout)[-1]
    return decode(network, params, final, triples)
