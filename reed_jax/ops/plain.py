"""The operations as their definitions read. They take any indices, and have every derivative."""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import jraph
from jax import Array

from reed_jax.ops.layouts import LazyRows, Pairs, take

# Maps one relation's factors and some rows [n, a] to rows @ M_r, [n, b].
Multiply = Callable[[Any, Array], Array]
# Maps (sender, relation) pairs to the message that each sends.
Send = Callable[[Pairs], LazyRows]


@dataclasses.dataclass(frozen=True)
class EdgeList:
    """The entries of every S_r: edge i adds weights[i] to S_r[receiver, sender]."""

    sources: Pairs  # each edge's (sender, relation)
    receivers: Array
    weights: Array  # 0 is padding
    num_receivers: int


def project(multiply: Multiply, factors: Any, rows: Array, pairs: Pairs) -> LazyRows:
    """rows[e] @ M_r for each pair (e, r). `factors` has the relations along each first axis."""
    own_factors = jax.tree.map(lambda factor: take(factor, pairs.relations), factors)
    products = jax.vmap(multiply)(own_factors, take(rows, pairs.entities)[:, None])
    return LazyRows(products[:, 0])


def propagate(send: Send, edges: EdgeList) -> Array:
    """For each receiver, the sum over its edges of weight times message."""
    messages = send(edges.sources).rows()
    weighted = edges.weights[:, None].astype(messages.dtype) * messages
    return jraph.segment_sum(weighted, edges.receivers, edges.num_receivers)


def dots(left: LazyRows, right: LazyRows) -> Array:
    """The inner product of each pair of rows."""
    return jnp.sum(left.rows() * right.rows(), axis=1)


def squared_distances(left: LazyRows, right: LazyRows) -> Array:
    """The squared distance between each pair of rows."""
    return jnp.sum(jnp.square(left.rows() - right.rows()), axis=1)
