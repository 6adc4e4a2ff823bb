"""RAMP, TD and SM as pure functions of plain arrays, for models of your own.

They run the equations in `ramp` and `decoders` that every trained model runs.
Vectors are rows, and there are no biases.
"""

import jax.numpy as jnp
import jraph
from jax import Array

from reed_jax import ops
from reed_jax.models.activations import Activations, Function, as_activation
from reed_jax.models.aggregators import Aggregator, edge_weights, function_of, through
from reed_jax.models.checks import as_triples, check_triples, nan_unless
from reed_jax.models.decoders import Encoded, Semantic, Translational
from reed_jax.models.graphs import check_graph, edge_relations
from reed_jax.models.layer_params import (
    RampParams,
    SMParams,
    TDParams,
    describe_layer,
    describe_sm,
    describe_td,
)
from reed_jax.models.laying_out import Layout, fits_graph
from reed_jax.models.leaves import Params
from reed_jax.models.ramp import Propagate, Representations, apply_ramp


def ramp_layer(
    params: RampParams,
    graph: jraph.GraphsTuple,
    relations: Array,
    aggregator: Aggregator = "mean",
    *,
    phi: str | Function = "leaky-relu",
    rho: str | Function = "identity",
    psi: str | Function = "identity",
    layout: Layout | None = None,
) -> tuple[jraph.GraphsTuple, Array]:
    """Applies one relation-aware message-passing layer. Returns the graph with H', and R'.

        H'[v] = phi(H[v] W_0 + rho(aggregate of psi(H[u]) W_r + psi(R[r]) U_r)),    R' = R U_0

    The aggregate is over the edges u -> v, each with its relation r; no edge is added.
    `graph.nodes` is H, `graph.edges` holds the relation ids, and `relations` is R.

    `aggregator` is "sum", "mean", "relation-mean" or "symmetric"; or a weight for each edge, to sum
    with; or a function of (messages, receivers, number of nodes), as `jraph.segment_max` is. An
    activation is a function or a name. `layout` is `lay_out(graph)`, for a graph that is fixed.

    An id out of range raises `InputError`. If it is traced, H' is NaN.
    """
    layer, leaves = describe_layer(params, "layer", getattr(graph, "nodes", None), relations)
    num_nodes = len(graph.nodes)
    valid = check_graph(graph, num_nodes, len(relations))
    sources = ops.Pairs(jnp.asarray(graph.senders), jnp.asarray(edge_relations(graph)))
    if layout is not None:
        valid &= fits_graph(layout, graph)
        sources = layout

    function = function_of(aggregator)
    propagate: Propagate = ops.propagate if function is None else through(function)
    weights = edge_weights("sum" if function else aggregator, graph, num_nodes)
    edges = ops.EdgeList(sources, jnp.asarray(graph.receivers), jnp.asarray(weights), num_nodes)
    inputs = Representations(jnp.asarray(graph.nodes), jnp.asarray(relations))
    activations = Activations(as_activation(phi), as_activation(rho), as_activation(psi))
    nodes, new_relations = apply_ramp(layer, leaves, inputs, edges, activations, propagate)
    assert nodes is not None and new_relations is not None
    return graph._replace(nodes=nan_unless(valid, nodes)), new_relations


def _scores(
    decoder: Translational | Semantic, leaves: Params, encoded: Encoded, triples: Array
) -> Array:
    triples = as_triples(triples)
    valid = check_triples(triples, len(encoded.entities), decoder.num_relations)
    return nan_unless(valid, decoder.scores(leaves, encoded, ops.Queries.of(triples)))


def td_scores(params: TDParams, entities: Array, relations: Array, triples: Array) -> Array:
    """The translational-distance scores [n, 2] of ids [n, 3], for false (j = 0) and true.

        f(h, r, t)[j] = -|| H[h] Wbar_r[j] + R[r] Ubar_r[j] - H[t] V_r[j] ||_2

    `entities` is H and `relations` is R, whose rows beyond the scored relations are ignored. The
    gradient at distance zero is zero. Ids are checked as in `ramp_layer`.
    """
    decoder, leaves = describe_td(params, entities, relations)
    encoded = Encoded(jnp.asarray(entities), jnp.asarray(relations)[: decoder.num_relations])
    return _scores(decoder, leaves, encoded, triples)


def sm_scores(params: SMParams, entities: Array, triples: Array) -> Array:
    """The semantic-matching scores [n, 2] of ids [n, 3], for false (j = 0) and true.

        f(h, r, t)[j] = H[h] Ubar_r[j] H[t]^T

    `entities` is H. Ids are checked as in `ramp_layer`.
    """
    decoder, leaves = describe_sm(params, entities)
    return _scores(decoder, leaves, Encoded(jnp.asarray(entities), None), triples)
