"""Runs the network on bounds in place of vectors. See docs/proofs.md for the proof."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax.numpy as jnp
import jraph
from jax import Array

from reed_jax.bounds.arithmetic import Polynomial
from reed_jax.errors import InputError
from reed_jax.layers import row_norms
from reed_jax.models.family import Bound, capped_bound
from reed_jax.models.network import Network, edge_sources
from reed_jax.models.ramp import Representations


def _measured(bound: Bound, rows: Array | None) -> Bound:
    return bound if rows is None else bound.at_most(row_norms(rows))


def score_bounds(
    network: Network,
    blocks: Mapping[str, Any],
    inputs: tuple[Any, Any],
    receive: Callable[[Any, int], Any],
    triples: Array,
    actual: Sequence[Representations] | None = None,
) -> list[Any]:
    """Bounds f[0] and f[1] of each triple, in whichever arithmetic the arguments are.

    `blocks` bounds each block of each leaf, and `inputs` the rows of X_ent and X_rel.
    `receive(messages, layer)` bounds each entity's weighted sum of its edges' messages. `actual`
    is (H, R) after 0, ..., L layers without noise, whose row norms replace looser bounds.
    """
    architecture = network.architecture
    if architecture.aggregate is not None:
        raise InputError(
            "The margin bounds and order terms need each node to take a weighted sum of its "
            "messages, and this aggregator is another function. Certificates still cover it."
        )
    act = architecture.activations
    entities, relations = inputs
    senders, types, _, stored = edge_sources(network)
    if architecture.entity_table:
        entities = blocks[architecture.entity_table.name]
    if architecture.relation_table:
        relations = blocks[architecture.relation_table.name]
    if act.floor and not architecture.layers:
        entities = capped_bound(entities, act.floor)

    for index, layer in enumerate(architecture.layers):
        norms = layer.entity_message.norm(blocks, relations)
        if not isinstance(norms, int | float):
            norms = norms[stored.slots if index == 0 and stored is not None else types]
        messages = entities[senders] * norms
        if layer.relation_message:
            messages += (relations * layer.relation_message.norm(blocks, relations))[types]
        total = receive(messages * act.psi.lipschitz, index) * act.rho.lipschitz
        if layer.entity_self:
            total += entities * blocks[layer.entity_self.name]
        entities = total * act.phi.lipschitz
        entities = capped_bound(entities, act.floor) if act.floor else entities
        if layer.relation_self:
            relations *= blocks[layer.relation_self.name]
        if actual:
            entities = _measured(entities, actual[index + 1].entities)
            relations = _measured(relations, actual[index + 1].relations)
    return [architecture.decoder.bound(j, blocks, entities, relations, triples) for j in (0, 1)]


def received(network: Network, values: Array, layer: int | None) -> Array:
    """For each entity, the sum over its edges of |weight| times value; unweighted for None."""
    graph = network.graph
    weights = jnp.ones(len(graph.receivers)) if layer is None else graph.edges.layer_weights(layer)
    return jraph.segment_sum(jnp.abs(weights) * values, graph.receivers, network.num_entities)


def score_polynomial(
    network: Network, log_norm: Array | float, diffusion: Array, input_norms: tuple[Array, Array]
) -> Polynomial:
    """P(s), which bounds every score if each matrix has spectral norm at most s.

    `diffusion` bounds the total weight that an entity receives in a layer, and `input_norms` the
    rows of X_ent and X_rel. For RAMP with free matrices, P(s) is zeta_L s^(L+1) with the TD decoder
    and eta_L^2 s^(2L+1) with the SM decoder.
    """
    blocks = {leaf.name: Polynomial(log_norm, 1) for leaf in network.architecture.leaves}
    entities, relations, spread = (Polynomial(jnp.log(x), 0) for x in (*input_norms, diffusion))
    false, true = score_bounds(
        network, blocks, (entities, relations), lambda m, _: m * spread, jnp.zeros((1, 3), int)
    )
    larger = jnp.maximum(false.log_value, true.log_value)
    return Polynomial(larger, max(false.degree, true.degree))
