"""Whatever the pairs, each one's slot holds its entity, in a tile of its relation."""

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reed_jax.ops.layouts import bucket_pairs, pack_pairs

seeds, skews = st.integers(0, 2**32), st.sampled_from([0.02, 0.3, 50.0])
packed = jax.jit(pack_pairs, static_argnums=2)


def draw(seed, size, num_relations, skew):
    """A small `skew` puts nearly all pairs in one relation."""
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(num_relations, skew))
    columns = rng.integers(0, 900, size), rng.choice(num_relations, size, p=shares)
    return tuple(column.astype(np.int32) for column in columns)


def check_slots(pairs, entities, relations):
    pairs = jax.tree.map(np.asarray, pairs)
    rows = [(e, r) for tiles in pairs.groups for r, row in zip(*tiles, strict=True) for e in row]
    assert [rows[slot] for slot in pairs.slots] == list(zip(entities, relations, strict=True))
    assert (pairs.entities == entities).all() and (pairs.relations == relations).all()
    assert pairs.slots.min(initial=0) >= 0 and len(rows) == pairs.num_rows


@settings(max_examples=30)
@given(seeds, st.sampled_from([0, 1, 7, 3000]), st.integers(1, 40), skews)
def test_buckets_hold_each_distinct_pair_once(seed, size, num_relations, skew):
    entities, relations = draw(seed, size, num_relations, skew)
    pairs = bucket_pairs(entities, relations)
    check_slots(pairs, entities, relations)
    assert len(np.unique(pairs.slots)) == len(set(zip(entities, relations, strict=True)))
    assert sum(len(tiles.relations) for tiles in pairs.groups) == len(set(relations))


def test_one_large_relation_does_not_pad_the_small_ones():
    relations = np.repeat(np.arange(21), [1000] + [2] * 20)
    assert bucket_pairs(np.arange(1040), relations).num_rows == 1040


@pytest.mark.parametrize(("size", "num_relations"), [(1, 1), (5, 37), (64, 1), (301, 7)])
@settings(max_examples=25)
@given(seeds, skews)
def test_packing_gives_each_pair_its_own_slot(size, num_relations, seed, skew):
    entities, relations = draw(seed, size, num_relations, skew)
    pairs = packed(entities, relations, num_relations)
    check_slots(pairs, entities, relations)
    assert len(np.unique(pairs.slots)) == size
