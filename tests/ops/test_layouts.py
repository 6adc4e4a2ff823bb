"""Whatever the pairs, each one's slot holds its entity, in a tile of its relation."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reed_jax.ops.layouts import (
    Pairs,
    distinct_pairs,
    find_pairs,
    lay_out_pairs,
    pack,
    pair_ranks,
    stable_order,
)

seeds, skews = st.integers(0, 2**32), st.sampled_from([0.02, 0.3, 50.0])


def draw(seed, size, num_relations, skew):
    """A small `skew` puts nearly all pairs in one relation."""
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(num_relations, skew))
    columns = rng.integers(0, 900, size), rng.choice(num_relations, size, p=shares)
    return tuple(column.astype(np.int32) for column in columns)


def check_slots(pairs, entities, relations):
    pairs = jax.tree.map(np.asarray, pairs)
    rows = [
        (e, r) for tiles in pairs.tiling.groups for r, row in zip(*tiles, strict=True) for e in row
    ]
    assert [rows[slot] for slot in pairs.tiling.slots] == list(
        zip(entities, relations, strict=True)
    )
    assert (pairs.entities == entities).all() and (pairs.relations == relations).all()
    assert pairs.tiling.slots.min(initial=0) >= 0 and len(rows) == pairs.num_rows


@settings(max_examples=30)
@given(seeds, st.sampled_from([1, 7, 3000]), st.integers(1, 40), skews)
def test_buckets_hold_each_distinct_pair_once(seed, size, num_relations, skew):
    entities, relations = draw(seed, size, num_relations, skew)
    pairs = lay_out_pairs(entities, relations, "buckets")
    check_slots(pairs, entities, relations)
    assert len(np.unique(pairs.tiling.slots)) == len(set(zip(entities, relations, strict=True)))
    assert sum(len(tiles.relations) for tiles in pairs.tiling.groups) == len(set(relations))


def test_one_large_relation_does_not_pad_the_small_ones():
    relations = np.repeat(np.arange(21), [1000] + [2] * 20)
    assert lay_out_pairs(np.arange(1040), relations, "buckets").num_rows == 1040


@pytest.mark.parametrize(("size", "num_relations"), [(1, 1), (5, 37), (64, 1), (301, 7)])
@settings(max_examples=25)
@given(seeds, skews)
def test_packing_gives_each_pair_its_own_slot(size, num_relations, seed, skew):
    entities, relations = draw(seed, size, num_relations, skew)
    pairs = Pairs(entities, relations, pack(entities, relations, num_relations))
    check_slots(pairs, entities, relations)
    assert len(np.unique(pairs.tiling.slots)) == size


@settings(max_examples=30)
@given(seeds, st.sampled_from([1, 7, 3000]), st.integers(1, 40), skews)
def test_tiles_of_one_height_hold_each_distinct_pair_once(seed, size, num_relations, skew):
    entities, relations = draw(seed, size, num_relations, skew)
    pairs = lay_out_pairs(entities, relations, "tiles")
    check_slots(pairs, entities, relations)
    assert len(pairs.tiling.groups) == 1
    assert len(np.unique(pairs.tiling.slots)) == len(set(zip(entities, relations, strict=True)))


@pytest.mark.parametrize("size", [1, 2, 8, 100])
@settings(max_examples=10)
@given(seeds)
def test_pairs_are_ranked_and_found_as_a_sorted_list_would(size, seed):
    """Entity ids near 2^31 would overflow any single key."""
    rng = np.random.default_rng(seed)
    entities = (2**31 - 1 - rng.integers(0, 40, 300)).astype(np.int32)
    relations = rng.integers(0, 7, 300).astype(np.int32)
    wanted = list(zip(relations, entities, strict=True))
    ordered = sorted(set(wanted))
    assert jax.jit(pair_ranks)(entities, relations).tolist() == [ordered.index(x) for x in wanted]

    kept = np.sort(rng.permutation(len(ordered))[:size])
    table = tuple(column[kept] for column in distinct_pairs(entities, relations)[:2])
    places, found = jax.device_get(find_pairs(table, (entities, relations)))
    stored = [ordered[i] for i in kept]
    assert found.tolist() == [x in stored for x in wanted]
    assert places[found].tolist() == [stored.index(x) for x in wanted if x in stored]
    assert places.min() >= 0 and places.max() < size


@pytest.mark.parametrize("num_ids", [5, 2**31 // 1000, 2**31 // 1000 + 1, 2**30])
def test_the_stable_order_holds_where_one_key_would_overflow(num_ids):
    ids = (num_ids - 1 - np.random.default_rng(0).integers(0, 5, 1000)).astype(np.int32)
    order = jax.jit(stable_order, static_argnums=1)(ids, num_ids)
    np.testing.assert_array_equal(order, np.argsort(ids, kind="stable"))
