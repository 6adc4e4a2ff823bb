"""Numbers, counts and finds (entity, relation) pairs. Pairs sort by relation, then by entity.

The traced functions never join a pair into one integer, which could overflow 32 bits.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array


def distinct_pairs(entities: np.ndarray, relations: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns the distinct pairs' entities and relations, sorted, and each pair's rank."""
    stride = int(entities.max(initial=0)) + 1
    keys, ranks = np.unique(relations.astype(np.int64) * stride + entities, return_inverse=True)
    return tuple(x.astype(np.int32) for x in (keys % stride, keys // stride, ranks))


def pair_ranks(entities: Any, relations: Any) -> Any:
    """Each pair's rank among the distinct ones. NumPy stays NumPy."""
    if isinstance(entities, np.ndarray) and isinstance(relations, np.ndarray):
        return distinct_pairs(entities, relations)[2]
    entities, relations = jnp.asarray(entities), jnp.asarray(relations)
    order = jnp.lexsort((entities, relations))
    differs = (jnp.diff(entities[order]) != 0) | (jnp.diff(relations[order]) != 0)
    return jnp.zeros(len(order), jnp.int32).at[order[1:]].set(jnp.cumsum(differs, dtype=jnp.int32))


def stable_order(ids: Array, num_ids: int) -> Array:
    """`argsort` of int32 ids. If they fit one key with their places, sorting that is faster."""
    n = len(ids)
    if n * num_ids >= 2**31:
        return jnp.argsort(ids)
    return jax.lax.sort(ids * n + jnp.arange(n, dtype=jnp.int32), is_stable=False) % n


def occurrences(ids: Any, num_ids: int) -> Any:
    """How often each entry's value occurs in `ids`. NumPy stays NumPy."""
    if isinstance(ids, np.ndarray):
        return np.bincount(ids, minlength=num_ids)[ids]
    return jnp.bincount(ids, length=num_ids)[ids]


@jax.jit
def find_pairs(table: tuple[Array, Array], wanted: tuple[Array, Array]) -> tuple[Array, Array]:
    """Each wanted pair's place in a sorted table, and whether it is there.

    Both arguments are (entities, relations). A missing pair gets some valid place.
    """
    (table_entities, table_relations), (entities, relations) = table, wanted
    size = len(table_entities)
    if not size:
        return jnp.zeros(len(entities), jnp.int32), jnp.zeros(len(entities), bool)

    def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = ends
        middle = low + (high - low) // 2
        same_relation = table_relations[middle] == relations
        too_early = jnp.where(
            same_relation, table_entities[middle] < entities, table_relations[middle] < relations
        )
        low = jnp.where(too_early, jnp.minimum(middle + 1, high), low)
        return low, jnp.where(too_early, high, middle)

    first = jnp.zeros(len(entities), jnp.int32)
    places, _ = jax.lax.fori_loop(0, size.bit_length(), halve, (first, first + size - 1))
    found = (table_entities[places] == entities) & (table_relations[places] == relations)
    return places, found
