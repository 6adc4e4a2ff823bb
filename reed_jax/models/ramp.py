"""The RAMP layer of `layers.py`, for any families of matrices. Every named encoder runs this."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from reed_jax import ops
from reed_jax.checks import check_shape
from reed_jax.errors import InputError
from reed_jax.graphs import AggregateFunction
from reed_jax.layers import ACTIVATIONS, Function, activation
from reed_jax.models.family import Family, capped, matmul
from reed_jax.models.leaves import Leaf
from reed_jax.ops.plain import Send
from reed_jax.pytrees import Params


class Activation(NamedTuple):
    """An elementwise function that is zero at zero, with its Lipschitz constant, for the bounds."""

    function: Function
    lipschitz: float

    def __call__(self, rows: Array) -> Array:
        return self.function(rows)


NAMED = {name: Activation(function, 1.0) for name, function in ACTIVATIONS.items()}


class Activations(NamedTuple):
    phi: Activation  # after a layer
    rho: Activation  # on the aggregated messages
    psi: Activation  # on a message's input
    floor: float | None = None  # c, if entity rows become x / max(||x||, c) after phi


def as_activation(given: str | Function) -> Activation:
    """Looks a name or a known function up. Any other function gets an infinite constant."""
    if isinstance(given, Activation):
        return given
    function = activation(given)
    known = (named for named in NAMED.values() if named.function is function)
    return next(known, Activation(function, np.inf))


def provable_activation(symbol: str, given: str | Function) -> Activation:
    """`as_activation`, for a function that the bounds' proof covers.

    A declared constant is tried on a grid. That catches a slip, and proves nothing.
    """
    declared = as_activation(given)
    if declared in NAMED.values():
        return declared
    if not 0 < declared.lipschitz < np.inf:
        raise InputError(
            f"The bounds need the Lipschitz constant of {symbol}. Pass "
            f"{symbol}=reed_jax.Activation(function, lipschitz), or one of: {', '.join(NAMED)}."
        )
    outer = np.geomspace(10.1, 1e4, 100)
    grid = np.concatenate([-outer[::-1], np.arange(-320, 321) / 32, outer]).astype(np.float32)
    table = np.stack([grid, np.roll(grid, 100), 3 * grid[::-1] + 1])
    with jax.ensure_compile_time_eval():
        together = np.asarray(declared(jnp.asarray(table)), float)
        alone = jax.vmap(declared.function)(jnp.asarray(table).reshape(-1, 1, 1))
    apart = np.asarray(alone, float).reshape(table.shape)
    values = apart[0]
    if not np.allclose(together, apart, rtol=1e-4, atol=1e-6):
        raise InputError(f"The bounds need {symbol} to act on each entry alone, and it does not.")
    at_zero = values[grid == 0].item()
    if at_zero != 0:
        raise InputError(
            f"The bounds need {symbol}(0) = 0, but it is {at_zero:.3g}. Subtract that value."
        )
    slope = np.max(np.abs(np.diff(values) / np.diff(grid)))
    if not slope <= declared.lipschitz * (1 + 1e-4):
        raise InputError(
            f"{symbol} has a slope of {slope:.4g}, above the Lipschitz constant "
            f"{declared.lipschitz} that was declared. Declare one that holds everywhere."
        )
    return declared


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


def through(aggregate: AggregateFunction) -> Propagate:
    """Passes the weighted messages to `aggregate`, in place of summing them."""

    def propagate(send: Send, edges: ops.EdgeList) -> Array:
        messages = send(edges.sources).rows()
        messages *= edges.weights[:, None].astype(messages.dtype)
        received = aggregate(messages, edges.receivers, edges.num_receivers)
        shape = (edges.num_receivers, messages.shape[1])
        check_shape("The aggregator's result", received, shape, "Return one row for each node.")
        return received

    return propagate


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
