"""The relation-aware message-passing (RAMP) encoder layer."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jraph
from jax import Array

from reed_jax.models.family import Family, matmul
from reed_jax.models.graphs import Edges
from reed_jax.models.leaves import Leaf, Params
from reed_jax.models.matrices import Lookup
from reed_jax.models.norms import capped
from reed_jax.ops.layouts import pack_pairs
from reed_jax.ops.rows import Products


class Activation(NamedTuple):
    """An elementwise function that is zero at zero, as the bounds and one-hot look-ups need."""

    function: Callable[[Array], Array]
    lipschitz: float = 1.0


ACTIVATION_FUNCTIONS = {
    "identity": Activation(lambda x: x),
    "relu": Activation(jax.nn.relu),
    "leaky-relu": Activation(functools.partial(jax.nn.leaky_relu, negative_slope=0.01)),
    "tanh": Activation(jnp.tanh),
    "elu": Activation(jax.nn.elu),
}


class Activations(NamedTuple):
    phi: Activation
    rho: Activation
    psi: Activation
    floor: float | None = None  # c, if entity rows become x / max(||x||, c) after phi


@dataclasses.dataclass(frozen=True)
class Layer:
    """The matrices of one layer. None is a zero matrix, except that without U_0, R' = R."""

    entity_self: Leaf | None  # W_0
    entity_message: Family  # W_r
    relation_message: Family | None = None  # U_r
    relation_self: Leaf | None = None  # U_0

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        families = filter(None, (self.entity_message, self.relation_message))
        own = filter(None, (self.entity_self, self.relation_self))
        return (*own, *(leaf for family in families for leaf in family.leaves))


class Representations(NamedTuple):
    """H and R. None stands for an identity matrix, which is never built."""

    entities: Array | None  # [entities, width]
    relations: Array | None  # [2 relations + 1, width]


def _messages(
    layer: Layer, params: Params, inputs: Representations, edges: Edges, psi: Activation
) -> Array:
    """psi(M_r)[u] [W_r; U_r] for each edge from u under r. On one-hot rows psi is a factor."""
    family, other, relations = layer.entity_message, layer.relation_message, inputs.relations
    senders, types = (None if rows is None else psi.function(rows) for rows in inputs)
    if isinstance(family, Lookup):
        products = Products(params[family.leaves[0].name], edges.rows, edges.row_relations)
    else:
        products = family.project(params, senders, relations, edges.sources)
    one = psi.function(jnp.ones((), products.table.dtype))
    if senders is None:
        products = products._replace(table=one * products.table)
    if other is None:
        return products.rows()
    shifts = other.own(params, types, relations) * (one if types is None else 1)
    return products.shifted(shifts, edges.sources.relations).rows()


def ramp_layer(
    layer: Layer,
    params: Params,
    inputs: Representations,
    graph: jraph.GraphsTuple,
    act: Activations,
    *,
    index: int,
    num_receivers: int,
    chunk: tuple[int, int] | None = None,
) -> Representations:
    """Applies one RAMP layer (Lee, Hwang and Whang, ICML 2024).

        H' = phi(H W_0 + rho(sum_r S_r psi(M_r) [W_r; U_r])),    R' = R U_0

    Row v of M_r joins H[v] to R[r]. `graph` lists the entries of every S_r, and `index` picks this
    layer's weights. H' is returned for the first `num_receivers` entities. With
    `chunk = (edges, relations)`, only that many edges' messages exist at a time.
    """
    edges: Edges = graph.edges
    weights = edges.layer_weights(index)

    def receive(edges: Edges, weights: Array, receivers: Array) -> Array:
        messages = _messages(layer, params, inputs, edges, act.psi)
        weighted = weights[:, None].astype(messages.dtype) * messages
        return jraph.segment_sum(weighted, receivers, num_receivers)

    if chunk is None or len(weights) <= chunk[0]:
        received = receive(edges, weights, graph.receivers)
    else:
        received = _receive_in_chunks(receive, graph, weights, *chunk)
    if edges.spread:
        received = jax.lax.psum(received, edges.spread.axis)
    total = act.rho.function(received)
    if layer.entity_self is not None:
        own = None if inputs.entities is None else inputs.entities[:num_receivers]
        total += matmul(own, params[layer.entity_self.name])
    entities, relations = act.phi.function(total), inputs.relations
    if layer.relation_self is not None:
        relations = matmul(relations, params[layer.relation_self.name])
    return Representations(capped(entities, act.floor) if act.floor else entities, relations)


def _receive_in_chunks(
    receive: Callable[[Edges, Array, Array], Array],
    graph: jraph.GraphsTuple,
    weights: Array,
    size: int,
    num_relations: int,
) -> Array:
    """Sums `receive` over runs of `size` edges. The last run is padded with weight 0."""
    columns = (weights, graph.senders, graph.edges.sources.relations, graph.receivers)
    chunks = jax.tree.map(
        lambda x: jnp.pad(x, (0, -len(x) % size)).reshape(-1, size), (*columns, graph.edges.rows)
    )

    def one(chunk: tuple[Array, ...]) -> Array:
        weights, senders, relations, receivers, rows = chunk
        sources = pack_pairs(senders, relations, num_relations)
        return receive(Edges(weights[:, None], sources, rows), weights, receivers)

    shape = jax.eval_shape(one, jax.tree.map(lambda x: x[0], chunks))
    start = jnp.zeros(shape.shape, shape.dtype)
    return jax.lax.scan(lambda total, chunk: (total + one(chunk), None), start, chunks)[0]
