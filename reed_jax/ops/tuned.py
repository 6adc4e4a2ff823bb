"""The operations of `plain`, with the same arguments and results, in less time and memory.

They have no hand-written reverse-mode rule, so they keep every derivative.
"""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from reed_jax.ops import plain
from reed_jax.ops.layouts import LazyRows, Pairs, Untiled, pack, take
from reed_jax.ops.plain import EdgeList, Multiply, Send


def _split(rows: Array, groups: list[Array]) -> list[Array]:
    parts = jnp.split(rows, np.cumsum([ids.size for ids in groups[:-1]], dtype=int))
    return [x.reshape(ids.shape + rows.shape[1:]) for x, ids in zip(parts, groups, strict=True)]


def _joined(groups: list[Array]) -> Array:
    return jnp.concatenate([ids.ravel() for ids in groups])


# These two gather each group straight from the table. Their tangents are written so that, when JAX
# transposes them, the gradient passes over the table once and not once for each group.
@jax.custom_jvp
def _take_each(table: Array, groups: list[Array]) -> list[Array]:
    return [take(table, ids) for ids in groups]


@_take_each.defjvp
def _take_each_jvp(primals: Any, tangents: Any) -> tuple[list[Array], list[Array]]:
    table, groups = primals
    return _take_each(table, groups), _split(take(tangents[0], _joined(groups)), groups)


@jax.custom_jvp
def _take_each_once(table: Array, groups: list[Array]) -> list[Array]:
    """`_take_each` for ids that never repeat. Its gradient is a gather, not a scatter."""
    return [take(table, ids) for ids in groups]


@_take_each_once.defjvp
def _take_each_once_jvp(primals: Any, tangents: Any) -> tuple[list[Array], list[Array]]:
    table, groups = primals
    ids = _joined(groups)
    count = len(ids)
    # A row that no id names goes to a spare place at the end.
    places = jnp.full(len(table), count).at[ids].set(jnp.arange(count))
    rows = jnp.zeros_like(tangents[0], shape=(count + 1, *table.shape[1:]))
    rows = rows.at[places].add(tangents[0], mode="promise_in_bounds")
    return _take_each_once(table, groups), _split(rows, [*groups, jnp.zeros(1)])[:-1]


def project(multiply: Multiply, factors: Any, rows: Array, pairs: Pairs) -> LazyRows:
    """Gathers a relation's factors once for a tile of rows, where `plain` does for every row."""
    arrays, structure = jax.tree.flatten(factors)
    if isinstance(pairs.tiling, Untiled) or not arrays or not len(pairs.entities):
        return plain.project(multiply, factors, rows, pairs)
    groups, slots = pairs.tiling or pack(pairs.entities, pairs.relations, len(arrays[0]))
    inputs = _take_each(rows, [tiles.entities for tiles in groups])
    # Tiles of several heights are buckets, which give each relation one tile.
    take_factors = _take_each_once if len(groups) > 1 else _take_each
    pieces = [take_factors(array, [tiles.relations for tiles in groups]) for array in arrays]
    products = []
    for tile_rows, *tile_factors in zip(inputs, *pieces, strict=True):
        product = jax.vmap(multiply)(jax.tree.unflatten(structure, tile_factors), tile_rows)
        products.append(jax.lax.collapse(product, 0, 2))
    if len(groups) == 1:
        return LazyRows(products[0], slots, groups[0].relations)
    owners = [jnp.repeat(tiles.relations, tiles.height) for tiles in groups]
    return LazyRows(jnp.concatenate(products), slots, jnp.concatenate(owners))


def propagate(send: Send, edges: EdgeList, chunk: int | None = None) -> Array:
    """With `chunk`, only that many edges' messages exist at a time."""
    count = len(edges.receivers)
    if chunk is None or count <= chunk:
        return plain.propagate(send, edges)
    # The last chunk is filled with copies of the last edge, at weight 0.
    places = jnp.arange(math.ceil(count / chunk) * chunk).reshape(-1, chunk)

    def received(places: Array) -> Array:
        chosen = jnp.minimum(places, count - 1)
        part = dataclasses.replace(
            edges,
            sources=edges.sources.take(chosen),
            receivers=edges.receivers[chosen],
            weights=jnp.where(places < count, edges.weights[chosen], 0),
        )
        return plain.propagate(send, part)

    def add_chunk(total: Array, places: Array) -> tuple[Array, None]:
        return total + received(places), None

    zeros = jnp.zeros_like(jax.eval_shape(received, places[0]))
    return jax.lax.scan(add_chunk, zeros, places)[0]


# Gathering the rows again for the gradient is faster than storing them.
dots = jax.checkpoint(plain.dots)


@jax.checkpoint
def _squared_sums(left: LazyRows, right: LazyRows) -> Array:
    return jnp.sum(jnp.square(left.rows() + right.rows()), axis=1)


def squared_distances(left: LazyRows, right: LazyRows) -> Array:
    """Negates the table, so that the gradient need not negate a row for every pair."""
    return _squared_sums(left, right.scaled(-1))


@jax.custom_jvp
def row_times_matrix(row: Array, matrix: Array) -> Array:
    """row @ matrix. The matrix's gradient is written elementwise, so it fuses with Adam's step."""
    return row @ matrix


@row_times_matrix.defjvp
def _row_times_matrix_jvp(
    primals: tuple[Array, Array], tangents: tuple[Array, Array]
) -> tuple[Array, Array]:
    row, matrix = primals
    row_change, matrix_change = tangents
    return row @ matrix, row_change @ matrix + jnp.sum(row[:, None] * matrix_change, axis=0)
