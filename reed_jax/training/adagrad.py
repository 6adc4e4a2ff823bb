"""Adagrad with one step size for each row of a leaf, which Optax does not have.

A rare entity takes large steps when its turn comes, a hub soon takes small ones, and a row
without a gradient stays where it is. The state is one number a row, where Adam's is two an entry.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

_TINY = 1e-20


class RowAdagradState(NamedTuple):
    count: Any  # steps taken
    sums: Any  # for each row of each leaf, its gradients' mean squares, summed over the steps


def _mean_squares(array: Array) -> Array:
    return jnp.mean(jnp.square(array), axis=tuple(range(1, array.ndim)), keepdims=True)


def scale_by_row_adagrad() -> optax.GradientTransformation:
    def init(params: Any) -> RowAdagradState:
        sums = jax.tree.map(lambda leaf: jnp.zeros_like(_mean_squares(leaf)), params)
        return RowAdagradState(jnp.zeros((), jnp.int32), sums)

    def update(grads: Any, state: Any, params: Any = None) -> tuple[Any, RowAdagradState]:
        sums = jax.tree.map(lambda total, grad: total + _mean_squares(grad), state.sums, grads)
        updates = jax.tree.map(lambda grad, total: grad * jax.lax.rsqrt(total + _TINY), grads, sums)
        return updates, RowAdagradState(state.count + 1, sums)

    return optax.GradientTransformation(init, update)
