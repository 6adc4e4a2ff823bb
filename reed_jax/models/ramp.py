"""The equation of the relation-aware message-passing (RAMP) layer. Every encoder runs this."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from reed_jax import ops
from reed_jax.models.activations import Activation, Activations
from reed_jax.models.family import Family, matmul
from reed_jax.models.leaves import Leaf, Params
from reed_jax.models.norms import capped
from reed_jax.ops.plain import Send

Propagate = Callable[[Send, ops.EdgeList], Array]


@dataclasses.dataclass(frozen=True)
class Layer:
    """The matrices of one layer. None is a zero matrix, except that without U_0, R' = R."""

    entity_self: Leaf | None  # W_0
    entity_message: Family  # W_r
    relation_message: Family | None = None  # U_r
    relation_self: Leaf | None = None  # U_0

    @property
    def leaves(self) -> tuple[Leaf, ...]:
        """Every leaf that the layer reads."""
        families = filter(None, (self.entity_message, self.relation_message))
        own = filter(None, (self.entity_self, self.relation_self))
        return (*own, *(leaf for family in families for leaf in family.leaves))


class Representations(NamedTuple):
    """H and R. None stands for an identity matrix, which is never built."""

    entities: Array | None  # [entities, width]
    relations: Array | None  # [relations with inverses and the self-loop, width]


def _activated(psi: Activation, rows: Array | None, dtype: jnp.dtype) -> tuple[Array | None, Array]:
    """psi(rows), as rows and a factor. For one-hot rows, psi(I) = psi(1) I."""
    one = jnp.ones((), dtype)
    return (None, psi(one)) if rows is None else (psi(rows), one)


def apply_ramp(
    layer: Layer,
    params: Params,
    inputs: Representations,
    edges: ops.EdgeList,
    activations: Activations,
    propagate: Propagate = ops.propagate,
) -> Representations:
    """Applies one RAMP layer (Lee, Hwang and Whang, ICML 2024).

        H' = phi(H W_0 + rho(sum_r S_r psi(M_r) [W_r; U_r])),    R' = R U_0

    Row u of M_r joins H[u] to R[r]. `edges` lists the entries of every S_r, and `propagate` takes
    the sum. H' is returned for the first `edges.num_receivers` entities.
    """
    H, R = inputs
    phi, rho, psi, floor = activations
    dtype = jnp.result_type(1.0, *(params[leaf.name] for leaf in layer.leaves))
    psi_H, entity_factor = _activated(psi, H, dtype)
    psi_R, relation_factor = _activated(psi, R, dtype)

    def messages(sources: ops.Pairs) -> ops.LazyRows:
        """psi(H[u]) W_r + psi(R[r]) U_r, for each sender u and relation r."""
        from_entities = layer.entity_message.project(params, psi_H, R, sources)
        from_entities = from_entities.scaled(entity_factor)
        if layer.relation_message is None:
            return from_entities
        from_relations = relation_factor * layer.relation_message.own(params, psi_R, R)
        return from_entities.shifted(from_relations, sources.relations)

    total = rho(propagate(messages, edges))
    if layer.entity_self is not None:
        receiving = None if H is None else H[: edges.num_receivers]
        total += matmul(receiving, params[layer.entity_self.name])
    new_H = phi(total) if floor is None else capped(phi(total), floor)
    new_R = R if layer.relation_self is None else matmul(R, params[layer.relation_self.name])
    return Representations(new_H, new_R)
