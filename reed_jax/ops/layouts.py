"""Groups (entity, relation) pairs by relation, so that one batched product serves them all.

A *tile* is a run of rows that share a relation. A fixed list of pairs is laid out once, on the
host, with each distinct pair in one row. Any other list is packed inside `jit`. A layout changes
the time that an operation takes, and never its result.

Pairs sort by relation, then by entity. Traced code never joins a pair into one integer, which could
overflow 32 bits.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike


def take(table: Array, ids: Array) -> Array:
    """table[ids], for ids that were checked where they came in."""
    return table.at[ids].get(mode="promise_in_bounds", wrap_negative_indices=False)


class LazyRows(NamedTuple):
    """One row for each of n pairs, kept as a smaller table until `rows` is called."""

    table: Array
    slots: Array | None = None  # [n] each pair's row of the table; None if they are in order
    # If the table is cut into equal runs of rows, each under one relation: the relation of each.
    relations: Array | None = None

    def rows(self) -> Array:
        return self.table if self.slots is None else take(self.table, self.slots)

    def scaled(self, factor: Array | float) -> "LazyRows":
        return self._replace(table=factor * self.table)

    def shifted(self, shifts: Array, relations: Array) -> "LazyRows":
        """Adds shifts[r] to each pair's row. `relations` is the pairs' own, [n]."""
        if self.relations is None or not len(self.table):
            return LazyRows(self.rows() + take(shifts, relations))
        runs = self.table.reshape(len(self.relations), -1, self.table.shape[1])
        shifted = runs + take(shifts, self.relations)[:, None]
        return self._replace(table=shifted.reshape(self.table.shape))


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


# What another bucket and another tile cost, in padded rows.
_BUCKET_COST = 300
_TILE_COST = 8
_MAX_TILE_HEIGHT = 128


class Tiles(NamedTuple):
    """Tiles of one height. Padding repeats entity 0, and no slot points at it."""

    relations: Array  # [tiles]
    entities: Array  # [tiles, height]

    @property
    def height(self) -> int:
        return self.entities.shape[1]


class Tiling(NamedTuple):
    """Where each of n pairs sits among some tiles."""

    groups: tuple[Tiles, ...]
    slots: Array | None  # [n] row in the groups, flattened and joined; None if they are in order


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Untiled:
    """In place of a tiling, asks for the plain operations."""


class StoredRows(NamedTuple):
    """Where each of n pairs is in a table that holds a row for every pair of a graph."""

    slots: Array  # [n]
    relations: Array  # the relation of each row of the table


class Pairs(NamedTuple):
    """A list of n (entity, relation) pairs. Without a tiling, they are packed when needed."""

    entities: Array  # [n]
    relations: Array  # [n]
    tiling: Tiling | Untiled | None = None
    stored: StoredRows | None = None  # for one-hot inputs

    @property
    def num_rows(self) -> int:
        """How many rows are multiplied to project these pairs."""
        if isinstance(self.tiling, Tiling):
            return sum(tiles.entities.size for tiles in self.tiling.groups)
        return len(self.entities)

    def take(self, places: Array) -> "Pairs":
        """Some of the pairs. A tiling describes the whole list, so it is dropped."""
        tiling = self.tiling if isinstance(self.tiling, Untiled) else None
        stored = self.stored and self.stored._replace(slots=self.stored.slots[places])
        return Pairs(self.entities[places], self.relations[places], tiling, stored)


class Queries(NamedTuple):
    """Triples to score, as their (head, relation) and (tail, relation) pairs."""

    heads: Pairs
    tails: Pairs

    @staticmethod
    def of(triples: ArrayLike) -> "Queries":
        heads, relations, tails = jnp.asarray(triples).T
        return Queries(Pairs(heads, relations), Pairs(tails, relations))


def single_relation(entities: Array, relation: Array) -> Pairs:
    """Pairs each of `entities` with one relation, as one tile."""
    tiling = Tiling((Tiles(relation[None], entities[None]),), None)
    return Pairs(entities, jnp.full(len(entities), relation), tiling)


def joined_ends(queries: Queries, num_relations: int) -> Pairs | None:
    """The heads and then the tails as one list, with a tail's relation r as `num_relations + r`.

    None unless both ends were laid out in tiles of one height.
    """
    heads, tails = queries
    if not (isinstance(heads.tiling, Tiling) and isinstance(tails.tiling, Tiling)):
        return None
    if len(heads.tiling.groups) > 1 or len(tails.tiling.groups) > 1:
        return None
    (first,), head_slots = heads.tiling
    (second,), tail_slots = tails.tiling
    if head_slots is None or tail_slots is None or first.height != second.height:
        return None
    tiles = Tiles(
        jnp.concatenate([first.relations, second.relations + num_relations]),
        jnp.concatenate([first.entities, second.entities]),
    )
    return Pairs(
        jnp.concatenate([heads.entities, tails.entities]),
        jnp.concatenate([heads.relations, tails.relations + num_relations]),
        Tiling((tiles,), jnp.concatenate([head_slots, tail_slots + first.entities.size])),
    )


def tile_height(num_pairs: int, num_relations: int) -> int:
    """A power of two near the height at which padding and per-tile costs balance."""
    ideal = max(1.0, math.sqrt(2 * _TILE_COST * num_pairs / num_relations))
    return min(_MAX_TILE_HEIGHT, 2 ** int(math.log2(ideal)))


@functools.partial(jax.jit, static_argnums=(2, 3))
def pack(
    entities: Array, relations: Array, num_relations: int, height: int | None = None
) -> Tiling:
    """Packs traced pairs into tiles of one height. Shapes depend only on how many there are."""
    entities, relations = entities.astype(jnp.int32), relations.astype(jnp.int32)
    n = len(entities)
    height = height or tile_height(n, num_relations)
    capacity = min(n, n // height + num_relations)
    counts = jnp.bincount(relations, length=num_relations).astype(jnp.int32)
    padded_counts = (counts + height - 1) // height * height
    padding_before = jnp.cumsum(padded_counts - counts) - (padded_counts - counts)
    ranks = (
        jnp.zeros(n, jnp.int32)
        .at[stable_order(relations, num_relations)]
        .set(jnp.arange(n, dtype=jnp.int32))
    )
    slots = ranks + padding_before[relations]
    rows = jnp.zeros(capacity * height, jnp.int32).at[slots].set(entities)
    owners = jnp.zeros(capacity, jnp.int32).at[slots // height].set(relations)
    return Tiling((Tiles(owners, rows.reshape(capacity, height)),), slots)


def _bucket_heights(counts: np.ndarray) -> np.ndarray:
    """Gives each relation a height of at least its count, trading padding against buckets."""
    sizes, repeats = np.unique(counts, return_counts=True)
    below = np.concatenate([[0], np.cumsum(repeats)])
    # The first `end` sizes cost at least cost[end], with a last bucket from start[end].
    cost = np.zeros(len(sizes) + 1)
    start = np.zeros(len(sizes) + 1, int)
    for end, height in enumerate(sizes, 1):
        options = cost[:end] + (below[end] - below[:end]) * height + _BUCKET_COST
        start[end], cost[end] = options.argmin(), options.min()
    heights = []
    end = len(sizes)
    while end:
        heights.append(sizes[end - 1])
        end = start[end]
    chosen = np.array(heights[::-1], int)
    return chosen[np.searchsorted(chosen, counts)]


def _fill_tiles(
    entities: np.ndarray, relations: np.ndarray, counts: np.ndarray, heights: np.ndarray
) -> tuple[list[tuple[np.ndarray, np.ndarray]], np.ndarray]:
    """Gives each of `relations` as many tiles of its height as its `counts` entities need.

    `entities` is sorted by relation. Returns the groups of tiles, and each entity's slot.
    """
    num_tiles = (counts + heights - 1) // heights
    sizes = num_tiles * heights
    order = np.argsort(heights, kind="stable")
    starts = np.empty_like(sizes)
    starts[order] = np.cumsum(sizes[order]) - sizes[order]
    slots = np.arange(len(entities)) + np.repeat(starts - (np.cumsum(counts) - counts), counts)
    rows = np.zeros(sizes.sum(), np.int32)
    rows[slots] = entities
    groups = []
    for height in np.unique(heights):
        members = np.flatnonzero(heights == height)
        start = starts[members[0]]
        block = rows[start : start + sizes[members].sum()].reshape(-1, height)
        groups.append((np.repeat(relations[members], num_tiles[members]), block))
    return groups, slots


def _on_device(ids: np.ndarray) -> Array:
    return jnp.asarray(np.asarray(ids, np.int32))


def lay_out_pairs(
    entities: np.ndarray, relations: np.ndarray, layout: str, height: int | None = None
) -> Pairs:
    """Lays out a fixed list. Its shapes depend on the pairs, so a new list compiles anew.

    buckets: one tile for each relation, beside relations of like size. It pads least.
    tiles: one `height` for all, and so one product. plain: no tiles.
    """
    pairs = Pairs(_on_device(entities), _on_device(relations), Untiled())
    if layout == "plain" or not len(entities):
        return pairs
    distinct, owners, ranks = distinct_pairs(entities, relations)
    present, counts = np.unique(owners, return_counts=True)
    if layout == "buckets":
        heights = _bucket_heights(counts)
    else:
        heights = np.full_like(counts, height or tile_height(len(distinct), len(present)))
    groups, slots = _fill_tiles(distinct, present, counts, heights)
    tiles = tuple(Tiles(*map(_on_device, group)) for group in groups)
    return pairs._replace(tiling=Tiling(tiles, _on_device(slots[ranks])))


def lay_out_triples(triples: np.ndarray, layout: str) -> Queries:
    """Lays out triples [n, 3] that are scored again and again."""
    heads, relations, tails = triples.T
    first = lay_out_pairs(heads, relations, layout)
    height = first.tiling.groups[0].height if isinstance(first.tiling, Tiling) else None
    return Queries(first, lay_out_pairs(tails, relations, layout, height))
