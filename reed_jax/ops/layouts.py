"""Groups (entity, relation) pairs by relation, so that one batched product serves them all.

A tile is a run of rows that share a relation. `bucket_pairs` lays out a fixed list on the host
with little padding; `pack_pairs` lays out a list that changes at each step, inside `jit`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

# What another bucket and another tile cost, in padded rows.
_BUCKET_COST = 300
_TILE_COST = 8
_MAX_TILE_HEIGHT = 128


class Tiles(NamedTuple):
    """Tiles of one height. Padding repeats entity 0, and no slot points at it."""

    relations: Array  # [tiles]
    entities: Array  # [tiles, height]


class Pairs(NamedTuple):
    """A list of n pairs, and where each sits among the tiles."""

    entities: Array  # [n]
    relations: Array  # [n]
    groups: tuple[Tiles, ...]
    slots: Array  # [n] row in the groups, flattened and joined

    @property
    def num_rows(self) -> int:
        return sum(tiles.entities.size for tiles in self.groups)


def distinct_pairs(entities: np.ndarray, relations: np.ndarray) -> tuple[np.ndarray, ...]:
    """Returns the distinct pairs' entities and relations, relation first, and each pair's rank."""
    stride = int(entities.max(initial=0)) + 1
    keys, ranks = np.unique(relations.astype(np.int64) * stride + entities, return_inverse=True)
    return tuple(x.astype(np.int32) for x in (keys % stride, keys // stride, ranks))


def _bucket_heights(counts: np.ndarray) -> np.ndarray:
    """Gives each relation a height of at least its count, trading padding against buckets."""
    sizes, repeats = np.unique(counts, return_counts=True)
    below = np.concatenate([[0], np.cumsum(repeats)])
    cost, start = np.zeros(len(sizes) + 1), np.zeros(len(sizes) + 1, int)
    for end, height in enumerate(sizes, 1):
        options = cost[:end] + (below[end] - below[:end]) * height + _BUCKET_COST
        start[end], cost[end] = options.argmin(), options.min()
    heights, end = [], len(sizes)
    while end:
        heights.append(sizes[end - 1])
        end = start[end]
    chosen = np.array(heights[::-1], int)
    return chosen[np.searchsorted(chosen, counts)]


def bucket_pairs(entities: np.ndarray, relations: np.ndarray) -> Pairs:
    """Gives each relation one tile of its distinct pairs, beside relations of like size.

    The shapes depend on the pairs, so a new list means a new compilation.
    """
    distinct, owners, ranks = distinct_pairs(entities, relations)
    present, first, counts = np.unique(owners, return_index=True, return_counts=True)
    heights = _bucket_heights(counts)
    order = np.argsort(heights, kind="stable")
    starts = np.empty_like(heights)
    starts[order] = np.cumsum(heights[order]) - heights[order]
    slots = np.arange(len(distinct)) + np.repeat(starts - first, counts)
    rows = np.zeros(heights.sum(), np.int32)
    rows[slots] = distinct
    groups = []
    for height in np.unique(heights):
        members = np.flatnonzero(heights == height)
        block = rows[starts[members[0]] :][: len(members) * height].reshape(-1, height)
        groups.append(Tiles(present[members], block))  # type: ignore[arg-type]
    pairs = Pairs(entities, relations, tuple(groups), slots[ranks])  # type: ignore[arg-type]
    return jax.tree.map(lambda x: jnp.asarray(x, jnp.int32), pairs)


def tile_height(num_pairs: int, num_relations: int) -> int:
    """A power of two near the height at which padding and per-tile costs balance."""
    ideal = max(1.0, (2 * _TILE_COST * num_pairs / num_relations) ** 0.5)
    return min(_MAX_TILE_HEIGHT, 2 ** int(np.log2(ideal)))


def pack_pairs(entities: Array, relations: Array, num_relations: int) -> Pairs:
    """Packs the pairs into tiles of one height. Shapes depend only on how many there are."""
    n = len(entities)
    height = tile_height(n, num_relations)
    capacity = min(n, n // height + num_relations)
    counts = jnp.bincount(relations, length=num_relations)
    tiles = -(-counts // height)
    shifts = (jnp.cumsum(tiles) - tiles) * height - (jnp.cumsum(counts) - counts)
    order = jnp.argsort(relations)
    slots = jnp.zeros(n, jnp.int32).at[order].set(jnp.arange(n, dtype=jnp.int32))
    slots += shifts[relations].astype(jnp.int32)
    rows = jnp.zeros(capacity * height, entities.dtype).at[slots].set(entities)
    owners = jnp.zeros(capacity, relations.dtype).at[slots // height].set(relations)
    return Pairs(entities, relations, (Tiles(owners, rows.reshape(capacity, height)),), slots)


def single_relation(entities: Array, relation: Array) -> Pairs:
    """Pairs each of `entities` with one relation, as one tile."""
    tile = Tiles(relation[None], entities[None])
    return Pairs(entities, jnp.full(len(entities), relation), (tile,), jnp.arange(len(entities)))


class Queries(NamedTuple):
    """Triples to score, as their (head, relation) and (tail, relation) pairs."""

    heads: Pairs
    tails: Pairs


def bucket_triples(triples: np.ndarray) -> Queries:
    """The layout for triples [n, 3] that are scored again and again."""
    return Queries(*(bucket_pairs(triples[:, end], triples[:, 1]) for end in (0, 2)))


def pack_triples(triples: Array, num_relations: int) -> Queries:
    """The layout for triples [n, 3] that are known only inside `jit`."""
    return Queries(*(pack_pairs(triples[:, end], triples[:, 1], num_relations) for end in (0, 2)))
