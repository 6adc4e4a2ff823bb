"""Describes a stack of `ramp_layer`s and a decoder as a `Network`, so that the bounds apply."""

from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import jraph
from jax import Array

from reed_jax.errors import InputError
from reed_jax.models.activations import Activations, Function, as_activation, provable_activation
from reed_jax.models.aggregators import Aggregator, edge_weights, function_of
from reed_jax.models.architecture import Architecture, input_table
from reed_jax.models.checks import check_shape
from reed_jax.models.decoders import Decoder
from reed_jax.models.graphs import Edges, check_graph, edge_relations
from reed_jax.models.layer_params import describe_layer, describe_sm, describe_td
from reed_jax.models.leaves import Params, Weights
from reed_jax.models.network import Network
from reed_jax.models.ramp import Representations
from reed_jax.models.weights import named_arrays


def _weighted(graph: jraph.GraphsTuple, aggregator: Any, num_layers: int) -> jraph.GraphsTuple:
    """The graph with a column of edge weights for all layers, or one for each."""
    each = aggregator if isinstance(aggregator, list | tuple) else [aggregator]
    if len(each) not in (1, max(1, num_layers)):
        raise InputError(f"Give one aggregator, or one for each of the {num_layers} layers.")
    if any(map(function_of, each)):
        raise InputError(
            "No bound is proved for an aggregator that is a function. The proof needs each node to "
            "take a weighted sum of its messages, with weights that no parameter changes; max and "
            "attention do not. Give a name or fixed edge weights, or use `certify_pool`, which "
            "covers any model."
        )
    columns = [jnp.asarray(edge_weights(one, graph, len(graph.nodes)), float) for one in each]
    edges = Edges(jnp.stack(columns, axis=1), edge_relations(graph))
    return jax.tree.map(jnp.asarray, graph._replace(nodes=None, edges=edges, globals=None))


def _check_modules(layers: Sequence[Any], aggregator: Any, activations: dict[str, Any]) -> None:
    """Refuses an NNX layer that has another aggregator or activation than the one described."""
    each = aggregator if isinstance(aggregator, list | tuple) else [aggregator]
    for index, layer in enumerate(layers):
        given = each[index % len(each)]
        differing = [
            name
            for name, function in activations.items()
            if as_activation(getattr(layer, name, function)).function
            is not as_activation(function).function
        ]
        # Edge weights are given in a call, where they replace the layer's own aggregator.
        if isinstance(given, str) and getattr(layer, "aggregator", given) != given:
            differing.append("aggregator")
        if differing:
            name = differing[0]
            raise InputError(
                f"Layer {index} has {name}={getattr(layer, name)!r}, so the bound would be for "
                f"another model. Pass that {name} to `stack_network`."
            )


def _decoder(params: Any, entities: Any, relations: Any) -> tuple[Decoder, Params]:
    if any(name == "V_r" for name, _, _ in named_arrays(params)):
        return describe_td(params, entities, relations)
    return describe_sm(params, entities)


def stack_network(
    layers: Sequence[Any],
    decoder: Any,
    graph: jraph.GraphsTuple,
    relations: Array,
    aggregator: Aggregator | Sequence[Aggregator],
    *,
    learned: Collection[str],
    phi: str | Function = "leaky-relu",
    rho: str | Function = "identity",
    psi: str | Function = "identity",
) -> tuple[Network, Weights]:
    """Returns the network and weights that `measure_factors` and the margin bounds take.

    They describe `ramp_layer` applied with each of `layers` in turn, on `graph` and `relations`,
    and then `td_scores` or `sm_scores` with `decoder`, and nothing in between. Each of those may be
    a Flax module's parameters. These do not say how they were used, so give the `aggregator` and
    activations that your model has. The result is differentiable in every real argument.

    `learned` names the inputs that are trained: "nodes", "relations", both or neither. They count
    as weights. **The other inputs, and any edge weights, must be fixed before the training triples
    are drawn.** Attention scores are not, even when they are passed as an array.

    Raises `InputError` for an aggregator or an activation that the proof does not cover.
    """
    if isinstance(learned, str) or not set(learned) <= {"nodes", "relations"}:
        raise InputError(
            f"`learned` must be a list of 'nodes' and 'relations', or empty, but is {learned!r}."
        )
    if not isinstance(layers, list | tuple) or hasattr(layers, "_fields"):
        raise InputError("`layers` must be a list, with the parameters of one layer in each entry.")
    check_shape("`graph.nodes`", getattr(graph, "nodes", None), ("nodes", "entity_dim"))
    check_shape("`relations`", relations, ("relations", "relation_dim"))
    check_graph(graph, len(graph.nodes), len(relations))

    params: Params = {}
    tables, features = [], []
    inputs = [("nodes", "entities", graph.nodes), ("relations", "relations", relations)]
    for given, name, rows in inputs:
        is_learned = given in learned
        tables.append(input_table(name, *rows.shape) if is_learned else None)
        features.append(None if is_learned else jnp.asarray(rows, float))
        if is_learned:
            params[name] = jnp.asarray(rows)

    described = []
    H: Any = graph.nodes  # from here on, only the shapes of H and R
    R: Any = relations
    for index, layer_params in enumerate(layers):
        layer, leaves = describe_layer(layer_params, f"layer{index}", H, R)
        described.append(layer)
        params |= leaves
        H = jax.ShapeDtypeStruct((H.shape[0], leaves[f"layer{index}/W_0"].shape[2]), H.dtype)
        R = jax.ShapeDtypeStruct((R.shape[0], leaves[f"layer{index}/U_0"].shape[2]), R.dtype)
    scoring, leaves = _decoder(decoder, H, R)

    architecture = Architecture(
        num_entities=len(graph.nodes),
        num_relations=scoring.num_relations,
        num_edge_relations=len(relations),
        entity_table=tables[0],
        relation_table=tables[1],
        layers=tuple(described),
        activations=Activations(
            provable_activation("phi", phi),
            provable_activation("rho", rho),
            provable_activation("psi", psi),
        ),
        decoder=scoring,
    )
    graph = _weighted(graph, aggregator, len(layers))
    _check_modules(layers, aggregator, {"phi": phi, "rho": rho, "psi": psi})
    return Network(architecture, graph, Representations(*features), {}), Weights(
        params | leaves, {}
    )
